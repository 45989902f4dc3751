//! `skep server`: wires the engine, the site and the server's own worker together.

use std::fs::File;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, bail, ensure};
use axum::serve::ListenerExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use skep_engine::Engine;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use url::Url;

use crate::own_worker::OwnWorker;

#[derive(clap::Args)]
pub struct Options {
    /// Where to keep the database, files and logs [default: ~/.local/share/skep/server]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The address to serve on; 0.0.0.0:8080 lets other machines in
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    listen: String,
    /// A TOML file of settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Cores that this machine's worker offers [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=4096))]
    cores: Option<u32>,
    /// The UDP port on which jobs' private networks reach this machine's worker
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    tunnel_port: Option<u16>,
    /// Where one more MPI is installed, for this machine's worker; may be repeated
    #[arg(long, value_name = "PREFIX")]
    mpi: Vec<PathBuf>,
    #[command(flatten)]
    checks: skep_worker::Checks,
    /// Run no jobs on this machine
    #[arg(long)]
    no_worker: bool,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let data = skep_ops::data_folder(options.data, "server")?;
    let unusable = || format!("Cannot use {} as the data folder", data.display());
    let real_data = std::fs::create_dir_all(&data).and_then(|()| data.canonicalize()).with_context(unusable)?;
    let settings = crate::config::read(options.config.as_deref(), Some(&real_data))?;
    let _lock = lock(&data).with_context(unusable)?;
    // Each node has a socket, and the usual limit is 1024.
    setrlimit(Resource::Nofile, Rlimit { current: getrlimit(Resource::Nofile).maximum, ..getrlimit(Resource::Nofile) })
        .ok();
    let listener =
        TcpListener::bind(&options.listen).await.with_context(|| format!("Cannot listen on {}", options.listen))?;
    let address = listener.local_addr()?;
    let engine = Engine::start(&data, settings).await.with_context(unusable)?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

    let local_url = local_url(address)?;
    let mut worker = match options.no_worker {
        true => None,
        false => Some(
            OwnWorker::enrol(
                &engine,
                data.join("worker"),
                local_url.clone(),
                options.cores,
                options.tunnel_port,
                &options.mpi,
                &options.checks,
            )
            .await?,
        ),
    };
    let public_url = engine.settings().public_url.clone().unwrap_or(local_url);
    if !address.ip().is_loopback() && public_url.scheme() == "http" {
        tracing::warn!(
            "Passwords and tokens cross the network unencrypted. Use a trusted network, or a proxy with TLS."
        );
    }
    println!("Skep is serving at {public_url} with its data in {}", data.display());
    if let Some(token) = engine.setup_token().await? {
        println!("\nOpen this link to create the first admin. It works once.\n\n    {public_url}setup/{token}\n");
    }

    let ready = Arc::new(AtomicBool::new(worker.is_none()));
    let site = skep_api::site(engine.clone(), skep_frontend::pages(&engine), ready.clone());
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let keep_worker = async {
        if let Some(worker) = &mut worker {
            let node = worker.node.clone();
            let registered = async {
                engine.wait_for_node(&node).await;
                ready.store(true, Ordering::Relaxed);
            };
            tokio::join!(worker.keep_running(), registered);
        }
        std::future::pending::<()>().await;
    };
    tokio::select! {
        result = axum::serve(listener, site.into_make_service_with_connect_info::<SocketAddr>()) => result?,
        () = engine.failed() => bail!("The queue has stopped. Running jobs carry on; start the server again."),
        () = keep_worker => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    if let Some(worker) = worker {
        worker.stop().await;
    }
    Ok(())
}

fn lock(data: &Path) -> anyhow::Result<File> {
    let file = File::create(data.join("server.lock"))?;
    ensure!(file.try_lock().is_ok(), "another server is using it");
    Ok(file)
}

/// How this machine reaches a server that listens on `address`.
fn local_url(mut address: SocketAddr) -> Result<Url, url::ParseError> {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    format!("http://{address}").parse()
}
