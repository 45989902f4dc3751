//! `skep server`: wires the engine, the site and the server's own worker together.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use skep_api::{Connections, Server};
use skep_engine::{Engine, Serving, Settings};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use tokio::task::JoinSet;
use url::Url;

use crate::config::Config;
use crate::own_worker::OwnWorker;

/// For the requests that are under way when it is told to stop.
const LAST_ANSWERS: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    /// Where to keep the database, files and logs [default: ~/.local/share/skep/server]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The address to serve on; 0.0.0.0:8080 lets other machines in [default: 127.0.0.1:8080]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<String>,
    /// A TOML file of settings
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Cores that this machine's worker offers [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=4096))]
    cores: Option<u32>,
    /// The UDP port on which jobs' private networks reach this machine's worker
    #[arg(long, value_name = "PORT")]
    tunnel_port: Option<std::num::NonZeroU16>,
    /// Where one more MPI is installed, for this machine's worker; may be repeated
    #[arg(long, value_name = "PREFIX")]
    mpi: Vec<PathBuf>,
    /// A program that tests this machine, as for "skep worker"; may be repeated
    #[arg(long, value_name = "PROGRAM")]
    check: Vec<PathBuf>,
    /// The time between checks [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = skep_model::parse_duration)]
    check_every: Option<u32>,
    /// Run no jobs on this machine
    #[arg(long)]
    no_worker: bool,
}

/// Left to itself, glibc keeps the 19 MiB of a password's hashing for each thread that has ever done one.
#[cfg(target_env = "gnu")]
fn give_back_large_blocks() {
    for setting in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        #[allow(unsafe_code)]
        // SAFETY: it takes no pointer, and sets only the size from which memory is mapped or released.
        unsafe {
            libc::mallopt(setting, 4 << 20);
        }
    }
}

pub async fn run(
    options: Options,
    Config {
        process,
        mut settings,
    }: Config,
) -> anyhow::Result<()> {
    let Options {
        data,
        listen,
        config,
        cores,
        tunnel_port,
        mpi,
        check,
        check_every,
        no_worker,
    } = options;
    let data = skep_ops::data_folder(data.or(process.data), "server")?;
    let unusable = || format!("Cannot use {} as the data folder", data.display());
    let _lock = claim(&data, &settings).with_context(unusable)?;
    #[cfg(target_env = "gnu")]
    give_back_large_blocks();
    // Each node has a socket, and the usual limit is 1024.
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: getrlimit(Resource::Nofile).maximum,
            ..getrlimit(Resource::Nofile)
        },
    )
    .ok();
    let listen = listen
        .or(process.listen.map(|address| address.to_string()))
        .unwrap_or("127.0.0.1:8080".into());
    let listener = TcpListener::bind(&listen)
        .await
        .with_context(|| format!("Cannot listen on {listen}"))?;
    let address = listener.local_addr()?;
    let has_tls = process.tls.is_some();
    let [local_url, outer_url] = urls(address, has_tls)?;
    let hosts = [&local_url, &outer_url]
        .into_iter()
        .chain(&settings.public_url)
        .filter_map(Url::host_str);
    let names = hosts
        .chain(["localhost"])
        .map(|host| host.trim_matches(['[', ']']).to_owned())
        .collect();
    let (tls, pin) = skep_ops::tls::prepare(process.tls.as_ref(), &data, names)?;
    let shown_url = settings
        .public_url
        .clone()
        .unwrap_or(if has_tls { &outer_url } else { &local_url }.clone());
    settings.serving = Serving {
        url: Some(outer_url),
        has_tls,
        pin,
    };
    let engine = Engine::start(&data, settings)
        .await
        .with_context(unusable)?;
    let stop = skep_worker::stop_signal()?;

    let has_worker = !no_worker && process.own_worker != Some(false);
    let ready = Arc::new(AtomicBool::new(!has_worker));
    let server = Server {
        site: skep_api::site(engine.clone(), skep_frontend::pages(&engine), ready.clone()),
        connections: Connections::new(getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)),
        stopping: CancellationToken::new(),
    };
    let mut machine = skep_worker::Options {
        cores,
        tunnel_port,
        mpi,
        check,
        check_every,
        ..Default::default()
    }
    .or(process.worker);
    let mut doors = JoinSet::new();
    let mut worker_url = local_url;
    if has_tls && has_worker {
        // It could check no certificate of the site's, which is for another name.
        let back_door = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        worker_url = format!("http://{}", back_door.local_addr()?).parse()?;
        machine.address = machine
            .address
            .or(Some(address.ip()).filter(|ip| ip.is_ipv4() && !ip.is_unspecified()));
        doors.spawn(server.clone().serve(back_door, None));
    }
    let mut worker = match has_worker {
        true => Some(
            OwnWorker::enrol(
                &engine,
                data.join("worker"),
                worker_url,
                &machine,
                config.as_deref(),
            )
            .await?,
        ),
        false => None,
    };
    if !address.ip().is_loopback() && !has_tls {
        tracing::warn!(
            "Passwords and tokens cross the network unencrypted. Add [tls] to the configuration file."
        );
    }
    announce(&engine, &shown_url, &data).await?;
    doors.spawn(
        server
            .clone()
            .serve(listener, tls.map(|tls| Arc::new(tls).into())),
    );

    let keep_worker = async {
        if let Some(worker) = &mut worker {
            let node = worker.node.clone();
            let registered = async {
                engine.cluster.nodes.wait_until_connected(&node).await;
                ready.store(true, Ordering::Relaxed);
            };
            tokio::join!(worker.keep_running(), registered);
        }
        std::future::pending::<()>().await;
    };
    let result = tokio::select! {
        () = engine.failed() => Err(anyhow!("The queue has stopped. Running jobs carry on; start the server again.")),
        () = keep_worker => Ok(()),
        () = stop => Ok(()),
    };
    tracing::info!("Stopping. Running jobs carry on.");
    server.stopping.cancel();
    let _ = tokio::time::timeout(LAST_ANSWERS, doors.join_all()).await;
    if let Some(worker) = worker {
        worker.stop().await;
    }
    if let Err(error) = engine.checkpoint().await {
        tracing::warn!(
            "Cannot empty the write-ahead log, so keep skep.db-wal with skep.db: {error}"
        );
    }
    result
}

fn claim(data: &Path, settings: &Settings) -> anyhow::Result<std::fs::File> {
    std::fs::create_dir_all(data)?;
    let real = data.canonicalize()?;
    for path in settings.mounts.iter().map(|mount| &mount.path) {
        let is_around = real.starts_with(path.canonicalize().as_ref().unwrap_or(path));
        ensure!(
            !is_around,
            "the mount {} would show jobs the data folder",
            path.display()
        );
    }
    Ok(skep_store::lock(data)?)
}

async fn announce(engine: &Engine, url: &Url, data: &Path) -> anyhow::Result<()> {
    println!(
        "Skep is serving at {url} with its data in {}",
        data.display()
    );
    if let Some(pin) = &engine.settings.serving.pin {
        println!(
            "It has signed its own certificate, so browsers will warn. The SHA-256 fingerprint is {}",
            pin.0
        );
    }
    if let Some(token) = engine.accounts.logins.setup_token().await? {
        println!(
            "\nOpen this link to create the first admin. It works once.\n\n    {url}setup/{token}\n"
        );
    }
    Ok(())
}

/// How this machine, and then how others, would reach a server that listens on `address`.
fn urls(address: SocketAddr, has_tls: bool) -> Result<[Url; 2], url::ParseError> {
    let local_ip = match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    let scheme = if has_tls { "https" } else { "http" };
    let local: Url = format!("{scheme}://{}", SocketAddr::new(local_ip, address.port())).parse()?;
    let mut outer = local.clone();
    if address.ip().is_unspecified() {
        outer
            .set_host(Some(&rustix::system::uname().nodename().to_string_lossy()))
            .ok();
    }
    Ok([local, outer])
}
