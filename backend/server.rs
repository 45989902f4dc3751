//! `skep server`, which wires the engine, the site and the server's own worker together.

use std::fs::File;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use rustix::process::{Resource, getrlimit, setrlimit};
use skep_api::{Connections, Server};
use skep_engine::{Engine, Serving, Settings};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::config::Config;
use crate::own_worker::OwnWorker;

const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";
/// When the server is told to stop, the requests that are under way have this long to finish.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    /// Where to keep the database, files and logs [default: ~/.local/share/skep/server].
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The address to serve on; 0.0.0.0:8080 lets other machines in [default: 127.0.0.1:8080].
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<String>,
    /// A TOML file of settings.
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    machine: MachineFlags,
    /// Run no jobs on this machine.
    #[arg(long)]
    no_worker: bool,
}

#[derive(clap::Args)]
struct MachineFlags {
    /// Cores that this machine's worker offers [default: all].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=4096))]
    cores: Option<u32>,
    /// The UDP port on which jobs' private networks reach this machine's worker.
    #[arg(long, value_name = "PORT")]
    tunnel_port: Option<NonZeroU16>,
    /// Where one more MPI is installed, for this machine's worker; may be repeated.
    #[arg(long, value_name = "PREFIX")]
    mpi: Vec<PathBuf>,
    /// A card for this machine's worker to offer, as for "skep worker"; may be repeated.
    #[arg(long, value_name = "MODEL=DEVICE")]
    gpu: Vec<skep_worker::DeclaredGpu>,
    /// A program that tests this machine, as for "skep worker"; may be repeated.
    #[arg(long, value_name = "PROGRAM")]
    check: Vec<PathBuf>,
    /// The time between checks [default: 30s].
    #[arg(long, value_name = "TIME", value_parser = skep_model::parse_duration)]
    check_every: Option<u32>,
    /// Offer this machine's MPIs before their first self-test, as for "skep worker".
    #[arg(long)]
    quick_start: bool,
}

impl MachineFlags {
    fn into_worker_options(self) -> skep_worker::Options {
        skep_worker::Options {
            cores: self.cores,
            tunnel_port: self.tunnel_port,
            mpi: self.mpi,
            gpu: self.gpu,
            check: self.check,
            check_every: self.check_every,
            quick_start: self.quick_start,
            ..Default::default()
        }
    }
}

pub async fn run(options: Options, config: Config) -> anyhow::Result<()> {
    let Config {
        process,
        mut settings,
    } = config;
    let data = skep_ops::data_folder(options.data.or(process.data), "server")?;
    let unusable = || format!("Cannot use {} as the data folder", data.display());
    let _lock = lock_data_folder(&data, &settings).with_context(unusable)?;
    #[cfg(target_env = "gnu")]
    give_back_large_blocks();
    raise_open_file_limit();

    let listener = listen(options.listen, process.listen).await?;
    let endpoint = Endpoint::new(listener.local_addr()?, process.tls.is_some())?;
    let tls = skep_ops::tls::prepare(process.tls.as_ref(), &data, endpoint.host_names(&settings))?;
    settings.serving = Serving {
        url: Some(endpoint.outer_url.clone()),
        address: Some(endpoint.address),
        has_tls: endpoint.has_tls,
        pin: tls.pin,
    };
    let engine = Engine::start(&data, settings)
        .await
        .with_context(unusable)?;
    let stop_signal = skep_worker::stop_signal()?;

    let has_worker = !options.no_worker && process.own_worker != Some(false);
    let mut site = RunningSite::new(engine, has_worker);
    if has_worker {
        let machine = options.machine.into_worker_options().or(process.worker);
        site.add_worker(&endpoint, &data, machine, options.config.as_deref())
            .await?;
    }

    announce(&site.engine, &endpoint, &data).await?;
    let acceptor = tls.config.map(|config| Arc::new(config).into());
    let notebooks = site
        .server
        .clone()
        .serve_notebook_ports(site.engine.clone(), acceptor.clone());
    site.listeners.spawn(notebooks);
    let serving = site.server.clone().serve(listener, acceptor);
    site.listeners.spawn(serving);

    let result = site.run_until(stop_signal).await;
    site.shut_down().await;
    result
}

/// The parts of a server that has started.
struct RunningSite {
    engine: Engine,
    server: Server,
    /// The tasks that accept connections.
    listeners: JoinSet<()>,
    worker: Option<OwnWorker>,
    /// `/healthz` fails until this is set.
    is_ready: Arc<AtomicBool>,
}

impl RunningSite {
    fn new(engine: Engine, awaits_worker: bool) -> Self {
        let is_ready = Arc::new(AtomicBool::new(!awaits_worker));
        let pages = skep_frontend::pages(&engine);
        let open_file_limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let server = Server {
            site: skep_api::site(engine.clone(), pages, is_ready.clone()),
            connections: Connections::new(open_file_limit),
            stopping: CancellationToken::new(),
        };
        Self {
            engine,
            server,
            listeners: JoinSet::new(),
            worker: None,
            is_ready,
        }
    }

    async fn add_worker(
        &mut self,
        endpoint: &Endpoint,
        data: &Path,
        mut machine: skep_worker::Options,
        config: Option<&Path>,
    ) -> anyhow::Result<()> {
        let mut url = endpoint.local_url.clone();
        if endpoint.has_tls {
            // The site's certificate is for another name, so the worker could not check it. The
            // worker therefore gets a port of its own on the loopback interface, without TLS.
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
            url = format!("http://{}", listener.local_addr()?).parse()?;
            let serving = self.server.clone().serve(listener, None);
            self.listeners.spawn(serving);

            let ip = endpoint.address.ip();
            if ip.is_ipv4() && !ip.is_unspecified() {
                machine.address.get_or_insert(ip);
            }
        }

        let worker_data = data.join("worker");
        let worker = OwnWorker::enrol(&self.engine, worker_data, url, &machine, config).await?;
        self.worker = Some(worker);
        Ok(())
    }

    /// Keeps the worker running until the signal comes or the engine fails.
    async fn run_until(&mut self, stop_signal: impl Future<Output = ()>) -> anyhow::Result<()> {
        let supervise_worker = async {
            if let Some(worker) = &mut self.worker {
                let node = worker.node.clone();
                let become_ready = async {
                    self.engine.cluster.nodes.wait_until_connected(&node).await;
                    self.is_ready.store(true, Ordering::Relaxed);
                };
                tokio::join!(worker.keep_running(), become_ready);
            }
            // The server goes on without a worker.
            std::future::pending::<()>().await;
        };

        let failure = "The queue has stopped. Running jobs carry on; start the server again.";
        tokio::select! {
            () = self.engine.failed() => Err(anyhow!(failure)),
            () = supervise_worker => Ok(()),
            () = stop_signal => Ok(()),
        }
    }

    async fn shut_down(self) {
        tracing::info!("Stopping. Running jobs carry on.");
        self.server.stopping.cancel();
        let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, self.listeners.join_all()).await;
        if let Some(worker) = self.worker {
            worker.stop().await;
        }
        if let Err(error) = self.engine.checkpoint().await {
            tracing::warn!(
                "Cannot empty the write-ahead log, so keep skep.db-wal with skep.db: {error}"
            );
        }
    }
}

/// The address on which the server listens, and the URLs that lead to it.
struct Endpoint {
    address: SocketAddr,
    has_tls: bool,
    /// This machine reaches the server at this URL.
    local_url: Url,
    /// Other machines reach the server at this URL.
    outer_url: Url,
}

impl Endpoint {
    fn new(address: SocketAddr, has_tls: bool) -> Result<Self, url::ParseError> {
        let local_ip = match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        let scheme = if has_tls { "https" } else { "http" };
        let local_address = SocketAddr::new(local_ip, address.port());
        let local_url: Url = format!("{scheme}://{local_address}").parse()?;

        let mut outer_url = local_url.clone();
        if address.ip().is_unspecified() {
            // A host name that a URL cannot hold leaves the local address in place.
            let system = rustix::system::uname();
            let _ = outer_url.set_host(Some(&system.nodename().to_string_lossy()));
        }
        Ok(Self {
            address,
            has_tls,
            local_url,
            outer_url,
        })
    }

    /// Returns the names that a generated certificate should have.
    fn host_names(&self, settings: &Settings) -> Vec<String> {
        let urls = [&self.local_url, &self.outer_url]
            .into_iter()
            .chain(&settings.public_url);
        urls.filter_map(Url::host_str)
            .chain(["localhost"])
            .map(|host| host.trim_matches(['[', ']']).to_owned())
            .collect()
    }
}

async fn listen(
    from_flag: Option<String>,
    from_file: Option<SocketAddr>,
) -> anyhow::Result<TcpListener> {
    let address = from_flag
        .or(from_file.map(|address| address.to_string()))
        .unwrap_or(DEFAULT_ADDRESS.into());
    TcpListener::bind(&address)
        .await
        .with_context(|| format!("Cannot listen on {address}"))
}

/// Makes sure that the data folder exists and that jobs see neither it nor the homes. No other
/// server can use it until the returned file is closed.
fn lock_data_folder(data: &Path, settings: &Settings) -> anyhow::Result<File> {
    std::fs::create_dir_all(data)?;
    let real_data = data.canonicalize()?;
    let homes = settings
        .homes_folder
        .clone()
        .unwrap_or(real_data.join(skep_engine::HOMES_FOLDER));
    let real_homes = homes.canonicalize().unwrap_or(homes);
    for mount in &settings.mounts {
        let real_mount = mount.path.canonicalize().unwrap_or(mount.path.clone());
        ensure!(
            !real_data.starts_with(&real_mount),
            "the mount {} would show jobs the data folder",
            mount.path.display()
        );
        ensure!(
            !real_homes.starts_with(&real_mount) && !real_mount.starts_with(&real_homes),
            "the mount {} would show jobs other users' home folders",
            mount.path.display()
        );
    }
    Ok(skep_store::lock(data)?)
}

/// Hashing a password takes 19 MiB. Left to itself, glibc keeps that much for each thread that has
/// ever hashed one.
#[cfg(target_env = "gnu")]
fn give_back_large_blocks() {
    const THRESHOLD_BYTES: i32 = 4 << 20;
    for setting in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        #[allow(unsafe_code)]
        // SAFETY: The call takes no pointer. It sets only the size from which memory is mapped or
        // released.
        unsafe {
            libc::mallopt(setting, THRESHOLD_BYTES);
        }
    }
}

/// Each node has a socket, and the usual limit is only 1024 open files.
fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
}

/// Tells the admin where the server is, and what to do next.
async fn announce(engine: &Engine, endpoint: &Endpoint, data: &Path) -> anyhow::Result<()> {
    if !endpoint.has_tls && !endpoint.address.ip().is_loopback() {
        tracing::warn!(
            "Passwords and tokens cross the network unencrypted. \
             Add [tls] to the configuration file."
        );
    }

    let url = match &engine.settings.public_url {
        Some(url) => url,
        None if endpoint.has_tls => &endpoint.outer_url,
        None => &endpoint.local_url,
    };
    println!(
        "Skep is serving at {url} with its data in {}",
        data.display()
    );
    if let Some(pin) = &engine.settings.serving.pin {
        println!(
            "It has signed its own certificate, so browsers will warn. \
             The SHA-256 fingerprint is {}",
            pin.0
        );
    }
    if let Some(token) = engine.accounts.logins.setup_token().await? {
        println!("\nOpen this link to create the first admin. It works once.");
        println!("\n    {url}setup/{token}\n");
    }
    Ok(())
}
