//! The daemon on each node. It dials the server, stages files, starts a supervisor for each task
//! and relays its reports.
//!
//! All that matters is on disk or in the supervisors, so a new connection and a restarted worker
//! are the same case, and neither disturbs a running job.

mod cache;
mod connection;
pub mod doctor;
mod health;
mod identity;
mod node;
mod options;
mod progress;
mod results;
mod slurm;
mod staging;
mod tasks;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use skep_client::Client;
use skep_model::NodeName;
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};

pub use identity::Membership;
pub use node::machine::host_name;
pub use options::Options;
pub use slurm::serve_one_job;

use crate::connection::Disconnect;
use crate::node::Node;

/// How many of one task's requests for files are under way at once.
const MAX_TRANSFERS: usize = 4;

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

/// SIGTERM or SIGINT, from now on.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Only gets the node's credential, for a later worker to use.
pub async fn join(options: &Options, data: &Path) -> anyhow::Result<NodeName> {
    let _lock = node::lock_data_folder(data)?;
    Ok(identity::load_or_join(options, data, false).await?.name)
}

/// Runs until a signal ends it. Running jobs carry on, and the next worker takes them over.
pub async fn run(options: Options, data: PathBuf) -> anyhow::Result<()> {
    let _lock = node::lock_data_folder(&data)?;
    let stop = stop_signal()?;
    let mut stdin = tokio::io::stdin();
    let mut node = None;
    let result = tokio::select! {
        result = serve(&options, data, &mut node) => result,
        () = stop => Ok(()),
        _ = stdin.read_u8(), if options.embedded => Ok(()),
    };
    if let Some(node) = node {
        node.mark_connected(false);
        node.cgroup.release();
    }
    result
}

async fn serve(
    options: &Options,
    data: PathBuf,
    opened: &mut Option<Arc<Node>>,
) -> anyhow::Result<()> {
    // Before joining, so that a mistyped prefix does not use up the token.
    let mpis = skep_launch::discover(&options.mpi)?;
    let checks = options.checks();
    checks.verify()?;
    let mut is_a_clone = false;
    loop {
        let membership = identity::load_or_join(options, &data, is_a_clone).await?;
        let client = membership.client()?;
        let node = opened.insert(Node::open(&data, membership.name, options, mpis.clone())?.into());
        node.fault.send_replace(checks.run_scripts().await);
        if node.is_idle() {
            // A fault of the sandbox is found again, and reported, when the worker connects.
            doctor::self_test(node).await;
        }
        let disconnect = tokio::select! {
            disconnect = stay_connected(node, &client, options.address) => disconnect,
            never = checks.keep_checking(node) => match never {},
        };
        // A disk image that was copied after it had joined gives every machine the same credential.
        is_a_clone = matches!(disconnect, Disconnect::Replaced)
            && options.name.is_none()
            && identity::join_token(options)?.is_some();
        anyhow::ensure!(
            is_a_clone || matches!(disconnect, Disconnect::Revoked),
            "Another worker has connected as {}. Each needs a --data folder of its own, and not a copy.",
            node.name
        );
        node.discard_all().await;
        anyhow::ensure!(is_a_clone, Revoked(node.name.clone()));
        tracing::warn!(
            "Another worker has connected as {}, so this one joins under a new name.",
            node.name
        );
    }
}

async fn stay_connected(node: &Arc<Node>, client: &Client, address: Option<IpAddr>) -> Disconnect {
    let mut pause = Backoff::default();
    loop {
        let disconnect = connection::serve(node, client, address, &mut pause).await;
        node.mark_connected(false);
        match disconnect {
            Disconnect::Lost(cause) => pause.wait_after(&cause).await,
            disconnect => return disconnect,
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
    pub async fn wait_after(&mut self, cause: &impl std::fmt::Display) {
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
pub(crate) async fn retry<T, F>(mut request: impl FnMut() -> F) -> Result<T, skep_client::Error>
where
    F: Future<Output = Result<T, skep_client::Error>>,
{
    let mut pause = Backoff::default();
    loop {
        match request().await {
            Err(error) if error.is_transient() || error.is_outdated() => {
                pause.wait_after(&error).await
            }
            result => return result,
        }
    }
}
