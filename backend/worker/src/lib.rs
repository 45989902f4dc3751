//! The daemon on each node. It dials the server, stages files, starts a supervisor for each task
//! and relays its reports.
//!
//! All that matters is on disk or in the supervisors, so a new connection and a restarted worker
//! are the same case, and neither disturbs a running job.

mod checks;
mod collect;
mod connection;
pub mod doctor;
mod follow;
mod identity;
mod images;
mod machine;
mod node;
mod sampler;
mod spares;
mod stage;
mod task_use;

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use skep_client::Client;
use skep_model::NodeName;
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};
use url::Url;

pub use checks::Checks;
pub use identity::{load_identity, save_identity};
pub use machine::host_name;

use crate::connection::Parting;
use crate::node::Node;

/// How many of one task's files travel at once.
const TRANSFERS: usize = 8;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The server's address
    #[arg(long, value_name = "URL", value_parser = skep_client::parse_server_url)]
    pub server: Url,
    /// A join token from the admin page; needed only the first time
    #[arg(long, value_name = "TOKEN", env = "SKEP_JOIN", hide_env_values = true)]
    pub join: Option<String>,
    /// Where to keep the credential and running jobs [default: ~/.local/share/skep/worker]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// The node's name, when it joins [default: the host name]
    #[arg(long)]
    pub name: Option<NodeName>,
    /// Cores to offer; with more than there are, ranks are not pinned [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=4096))]
    pub cores: Option<u32>,
    /// Where other nodes reach this one [default: the address that reaches the server]
    #[arg(long, value_name = "IP")]
    pub address: Option<IpAddr>,
    /// The UDP port on which jobs' private networks reach this node [default: from 20000 to 29999, by the data folder's path]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    pub tunnel_port: Option<u16>,
    /// Where one more MPI is installed, such as /opt/openmpi-5; may be repeated
    #[arg(long, value_name = "PREFIX")]
    pub mpi: Vec<PathBuf>,
    #[command(flatten)]
    pub checks: Checks,
    /// Exit when standard input closes, which is how a server's own worker ends with it
    #[arg(long, hide = true)]
    pub embedded: bool,
}

/// The server no longer accepts this node's credential. Starting again will not help.
#[derive(Debug)]
pub struct Revoked(NodeName);

impl std::fmt::Display for Revoked {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "The server does not accept the credential of node {}. Join again with --join and a new token.",
            self.0
        )
    }
}

impl std::error::Error for Revoked {}

/// Runs until a signal ends it. Running jobs carry on, and the next worker takes them over.
pub async fn run(options: Options, data: PathBuf) -> anyhow::Result<()> {
    let _lock = node::claim(&data)?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (mut stdin, mut node) = (tokio::io::stdin(), None);
    let result = tokio::select! {
        result = serve(&options, data, &mut node) => result,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        _ = stdin.read_u8(), if options.embedded => Ok(()),
    };
    if let Some(node) = node {
        node.cgroup.release();
    }
    result
}

async fn serve(options: &Options, data: PathBuf, opened: &mut Option<Arc<Node>>) -> anyhow::Result<()> {
    // Before joining, so that a mistyped prefix does not use up the token.
    let mpis = skep_launch::discover(&options.mpi)?;
    options.checks.verify()?;
    let mut is_a_clone = false;
    loop {
        let identity = identity::establish(options, &data, is_a_clone).await?;
        let client = Client::new(options.server.clone(), Some(&identity.credential))?;
        let node = opened.insert(Arc::new(Node::open(
            &data,
            identity.name,
            options.cores,
            options.tunnel_port,
            mpis.clone(),
        )?));
        node.fault.send_replace(options.checks.run_scripts().await);
        let parting = tokio::select! {
            parting = stay_connected(node, &client, options.address) => parting,
            never = options.checks.keep_checking(node) => match never {},
        };
        // A disk image that was copied after it had joined gives every machine the same credential.
        is_a_clone = matches!(parting, Parting::Replaced) && options.join.is_some() && options.name.is_none();
        anyhow::ensure!(
            is_a_clone || matches!(parting, Parting::Revoked),
            "Another worker has connected as {}. Each needs a --data folder of its own, and not a copy.",
            node.name
        );
        node.discard_all().await;
        anyhow::ensure!(is_a_clone, Revoked(node.name.clone()));
        tracing::warn!("Another worker has connected as {}, so this one joins under a new name.", node.name);
    }
}

async fn stay_connected(node: &Arc<Node>, client: &Client, address: Option<IpAddr>) -> Parting {
    let mut pause = Backoff::default();
    loop {
        match connection::serve(node, client, address, &mut pause).await {
            Parting::Lost(cause) => pause.after(&cause).await,
            parting => return parting,
        }
    }
}

/// Pauses between tries, longer each time, and logs a cause only when it changes.
#[derive(Default)]
pub(crate) struct Backoff {
    tries: u32,
    last_cause: String,
}

impl Backoff {
    pub async fn after(&mut self, cause: &impl std::fmt::Display) {
        let cause = format!("{cause:#}");
        if cause != self.last_cause {
            tracing::warn!("{cause} Trying again.");
            self.last_cause = cause;
        }
        tokio::time::sleep(Duration::from_millis(100 << self.tries.min(5))).await;
        self.tries += 1;
    }
}

/// Repeats `request` for as long as the server is unreachable or in trouble.
pub(crate) async fn persist<T, F>(mut request: impl FnMut() -> F) -> Result<T, skep_client::Error>
where
    F: Future<Output = Result<T, skep_client::Error>>,
{
    let mut pause = Backoff::default();
    loop {
        match request().await {
            Err(error) if error.is_transient() => pause.after(&error).await,
            result => return result,
        }
    }
}
