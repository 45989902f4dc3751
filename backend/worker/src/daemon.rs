//! The life of an ordinary worker: it joins, opens its node, and stays connected until it is
//! stopped.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use anyhow::{bail, ensure};
use skep_model::NodeName;
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};

use crate::connection::{Disconnect, stay_connected};
use crate::identity::{self, IfJoined};
use crate::node::{Node, lock_data_folder};
use crate::{Options, doctor};

/// The server no longer accepts this node's credential. Starting again will not help.
#[derive(Debug)]
pub struct Revoked(NodeName);

impl fmt::Display for Revoked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "The server does not accept the credential of node {}. Join again with --join and a \
             new token.",
            self.0
        )
    }
}

impl std::error::Error for Revoked {}

/// Returns a future that ends at the first SIGTERM or SIGINT after this call.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Gets the node's credential for a later worker to use, and does nothing else.
pub async fn join(options: &Options, data: &Path) -> anyhow::Result<NodeName> {
    let _lock = lock_data_folder(data)?;
    let membership = identity::load_or_join(options, data, IfJoined::Keep).await?;
    Ok(membership.name)
}

/// Runs until a signal ends it. Running jobs carry on, and the next worker takes them over.
pub async fn run(options: Options, data: PathBuf) -> anyhow::Result<()> {
    let _lock = lock_data_folder(&data)?;
    let stop = stop_signal()?;
    let mut stdin = tokio::io::stdin();

    let mut node = None;
    let result = tokio::select! {
        result = serve(&options, &data, &mut node) => result,
        () = stop => Ok(()),
        _ = stdin.read_u8(), if options.embedded => Ok(()),
    };

    if let Some(node) = node {
        node.mark_connected(false);
        node.cgroup.release();
    }
    result
}

/// Puts the node in `opened`, so that the caller can close it after dropping this future.
async fn serve(
    options: &Options,
    data: &Path,
    opened: &mut Option<Arc<Node>>,
) -> anyhow::Result<()> {
    // These come before joining, so that a mistyped path does not use up the token.
    let mpis = skep_launch::discover(&options.mpi)?;
    let checks = options.checks();
    checks.verify()?;
    crate::DeclaredGpu::verify(&options.gpu)?;

    let mut if_joined = IfJoined::Keep;
    loop {
        let membership = identity::load_or_join(options, data, if_joined).await?;
        let client = membership.client()?;
        let node = Node::open(data, membership.name, options, mpis.clone())?;
        let node = opened.insert(Arc::new(node));

        node.fault.send_replace(checks.run_scripts().await);
        if node.is_idle() && !options.quick_start {
            // A fault of the sandbox is found again, and reported, when the worker connects.
            doctor::self_test(node).await;
        }

        let disconnect = tokio::select! {
            disconnect = stay_connected(node, &client, options.address) => disconnect,
            never = checks.keep_checking(node) => match never {},
        };
        if matches!(disconnect, Disconnect::Revoked) {
            node.discard_all().await;
            bail!(Revoked(node.name.clone()));
        }

        // A disk image that was copied after it had joined gives every machine the same credential.
        let can_join_again = options.name.is_none() && identity::join_token(options)?.is_some();
        ensure!(
            can_join_again,
            "Another worker has connected as {}. Each needs a --data folder of its own, and not \
             a copy.",
            node.name
        );
        node.discard_all().await;
        tracing::warn!(
            "Another worker has connected as {}, so this one joins under a new name.",
            node.name
        );
        if_joined = IfJoined::JoinAgain;
    }
}
