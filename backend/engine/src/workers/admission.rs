//! Lets nodes join, and recognises their workers afterwards.

use std::sync::Arc;

use skep_model::{AllocationId, NodeName};
use skep_protocol::worker::{Identity, Join};
use skep_store::{JoinResult, Store};

use crate::audit::log::AuditLog;
use crate::queue::commands::{Command, NodeCommand, QueueHandle};
use crate::queue::feed::QueueFeed;
use crate::slurm::key::SlurmKey;
use crate::support::now;
use crate::support::secrets::new_secret;
use crate::{Error, Result};

/// A worker that has shown its credential.
pub struct NodeLogin {
    pub name: NodeName,
    /// This is set only for a worker that Slurm has started.
    pub(crate) allocation: Option<AllocationId>,
}

pub struct Admission {
    pub(crate) store: Store,
    pub(crate) audit: Arc<AuditLog>,
    pub(crate) queue: QueueHandle,
    pub(crate) feed: Arc<QueueFeed>,
    pub(crate) slurm_key: SlurmKey,
}

impl Admission {
    pub async fn join(&self, join: Join) -> Result<Identity> {
        self.add_node(Some(&join.token), join.name, join.may_rename)
            .await
    }

    /// The worker that the server itself starts needs no token.
    pub async fn join_own_worker(&self, name: NodeName) -> Result<Identity> {
        self.add_node(None, name, true).await
    }

    async fn add_node(
        &self,
        token: Option<&str>,
        name: NodeName,
        may_rename: bool,
    ) -> Result<Identity> {
        let numbers = if may_rename { 2..10_000 } else { 0..0 };
        let numbered = numbers.filter_map(|number| format!("{name:.58}-{number}").parse().ok());
        let candidates = std::iter::once(name.clone()).chain(numbered);
        let credential = new_secret("node");

        match self
            .store
            .join_node(token, candidates, &credential, now())
            .await?
        {
            JoinResult::Joined(name) => {
                self.queue
                    .ask(Command::Node(name.clone(), NodeCommand::Joined))
                    .await?;
                self.audit
                    .record_as(None, "node_joined", format!("Node {name} joined."))
                    .await;
                Ok(Identity { name, credential })
            }
            JoinResult::BadToken => Err(Error::Unauthenticated(
                "The join token is wrong, used up or expired. Make a new one on the admin page.",
            )),
            JoinResult::NameTaken => Err(Error::NameTaken(format!(
                "There is already a node named {name}. Choose another --name, or revoke that node first."
            ))),
        }
    }

    pub async fn node_with_credential(&self, credential: &str) -> Result<NodeLogin> {
        const REFUSAL: Error =
            Error::Unauthenticated("The node's credential is wrong or has been revoked.");
        let Some((allocation, name)) = self.slurm_key.read_credential(credential) else {
            let name = self
                .store
                .node_with_credential(credential)
                .await?
                .ok_or(REFUSAL)?;
            return Ok(NodeLogin {
                name,
                allocation: None,
            });
        };

        let job = self.store.job(allocation.job).await?;
        let is_current = job.as_ref().and_then(AllocationId::of) == Some(allocation);
        let is_name_taken = self.feed.nodes().iter().any(|status| status.name == name);
        if !is_current || is_name_taken {
            return Err(REFUSAL);
        }
        Ok(NodeLogin {
            name,
            allocation: Some(allocation),
        })
    }

    /// A worker has called that this server cannot talk to. Its jobs are still running, so its node is not
    /// given up.
    pub async fn note_other_protocol(&self, login: NodeLogin, explanation: String) {
        // If the queue has stopped, the server is about to exit.
        let _ = self
            .queue
            .tell(Command::Node(
                login.name,
                NodeCommand::OtherProtocol { explanation },
            ))
            .await;
    }
}
