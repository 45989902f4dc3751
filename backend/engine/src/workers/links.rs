//! Sends messages straight to nodes, and waits for their answers.
//!
//! This bypasses the queue, so it is only for messages that change no job.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use skep_model::NodeName;
use skep_protocol::worker::ToWorker;
use tokio::io::DuplexStream;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::content::download::Download;
use crate::support::lock;
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct NodeLinks {
    /// Each node's latest connection.
    connections: Mutex<HashMap<NodeName, NodeLink>>,
    pub file_requests: PendingRequests<Option<Download>>,
    pub build_checks: PendingRequests<bool>,
    /// A node that has no stream to give answers with `None`.
    pub streams: PendingRequests<Option<DuplexStream>>,
}

struct NodeLink {
    outbox: mpsc::WeakSender<ToWorker>,
    closed: CancellationToken,
}

/// The requests of one kind that nodes have yet to answer, by node and number.
pub(crate) struct PendingRequests<T>(Mutex<HashMap<(NodeName, u64), oneshot::Sender<T>>>);

impl<T> Default for PendingRequests<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> PendingRequests<T> {
    /// Passes an answer on. Returns false if nobody waits for it any more.
    pub fn answer(&self, node: NodeName, request: u64, answer: T) -> bool {
        let asker = lock(&self.0).remove(&(node, request));
        asker.is_some_and(|asker| asker.send(answer).is_ok())
    }
}

impl NodeLinks {
    /// The connection counts as closed once the returned guard is dropped.
    pub fn add(&self, node: NodeName, outbox: mpsc::WeakSender<ToWorker>) -> DropGuard {
        let closed = CancellationToken::new();
        let mut connections = lock(&self.connections);
        connections.retain(|_, link| !link.closed.is_cancelled());
        connections.insert(
            node,
            NodeLink {
                outbox,
                closed: closed.clone(),
            },
        );
        closed.drop_guard()
    }

    /// Returns a token that is cancelled when the node's present connection closes. A node's streams
    /// end then too, because only that connection has heartbeats to show that the node has gone.
    pub fn until_closed(&self, node: &NodeName) -> Result<CancellationToken> {
        let closed = lock(&self.connections)
            .get(node)
            .map(|link| link.closed.child_token());
        closed.ok_or_else(|| Error::NodeAway(node.clone()))
    }

    pub fn tell(&self, node: &NodeName, message: ToWorker) -> Result<()> {
        let outbox = lock(&self.connections)
            .get(node)
            .and_then(|link| link.outbox.upgrade());
        let sent = outbox.and_then(|outbox| outbox.try_send(message).ok());
        sent.ok_or_else(|| Error::NodeAway(node.clone()))
    }

    /// Sends the request that `message` makes from a number, and waits for the answer to that number.
    pub async fn ask<T>(
        &self,
        node: &NodeName,
        pending: &PendingRequests<T>,
        timeout: Duration,
        message: impl FnOnce(u64) -> ToWorker,
    ) -> Result<T> {
        // The number is random, so that a late answer to an earlier server cannot pass for this one.
        let request = getrandom::u64().map_err(Error::internal)?;
        let (reply, answer) = oneshot::channel();
        {
            let mut waiting = lock(&pending.0);
            waiting.retain(|_, asker| !asker.is_closed());
            waiting.insert((node.clone(), request), reply);
        }

        self.tell(node, message(request))?;
        match tokio::time::timeout(timeout, answer).await {
            Ok(Ok(answer)) => Ok(answer),
            _ => Err(Error::NodeAway(node.clone())),
        }
    }
}
