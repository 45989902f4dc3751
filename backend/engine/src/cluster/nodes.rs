//! Nodes: listing, joining, draining and removing them, and the file contents that they may send and fetch.

use skep_model::words::{count, seconds};
use skep_model::{NodeName, NodeState, Timestamp, User};
use skep_protocol::rest::{self, JoinToken, NewJoinToken, OpenJoinToken};
use skep_protocol::worker::{Identity, Join, with_pin};
use skep_store::{JoinResult, JoinTokenRecord};
use tokio::sync::watch;

use crate::owner::Command;
use crate::queue::NodeStatus;

use crate::slurm::Ticket;

use crate::{Engine, Error, Result, new_secret, now, one_line, require_admin};

const DEFAULT_JOIN_TOKEN_LIFE_S: u32 = 24 * 3600;

/// A worker that has shown its credential.
pub struct NodeLogin {
    pub name: NodeName,
    pub(crate) ticket: Option<Ticket>,
}

impl Engine {
    /// Every user may see every node.
    pub fn nodes(&self, _actor: &User) -> Vec<rest::Node> {
        self.feeds
            .nodes()
            .iter()
            .map(|status| self.node_view(status))
            .collect()
    }

    pub fn node(&self, _actor: &User, name: &str) -> Result<rest::Node> {
        let statuses = self.feeds.nodes();
        let found = statuses.iter().find(|status| status.name.as_str() == name);
        found
            .map(|status| self.node_view(status))
            .ok_or_else(|| Error::NotFound(format!("node \"{name}\"")))
    }

    fn node_view(&self, status: &NodeStatus) -> rest::Node {
        let machine = status.machine.as_deref().cloned().unwrap_or_default();
        rest::Node {
            name: status.name.clone(),
            state: status.state,
            reason: if status.revoked {
                Some("Its credential was revoked.".into())
            } else {
                status.reason.clone()
            },
            needs_resuming: status.needs_resuming,
            revoked: status.revoked,
            cores: machine.resources.cores,
            cores_in_use: status.cores_in_use,
            labels: status.labels.clone(),
            memory_mb: machine.resources.memory_mb,
            health: self.monitor.load(status).map(|load| load.health),
            address: machine.address.map(|address| address.to_string()),
            toolchain: machine.toolchain,
            version: machine.version,
            processor: machine.processor,
            system: machine.system,
            unenforced: machine.unenforced,
            tunnel_port: machine.tunnel.map(|tunnel| tunnel.port),
        }
    }

    pub fn watch_nodes(&self) -> watch::Receiver<()> {
        self.feeds.any_node.subscribe()
    }

    /// Returns when the node's worker has connected, or never will since it is revoked.
    pub async fn wait_for_node(&self, node: &NodeName) {
        let settled = |status: &NodeStatus| {
            status.revoked || !matches!(status.state, NodeState::Unknown | NodeState::Down)
        };
        let mut changes = self.watch_nodes();
        while !self
            .feeds
            .nodes()
            .iter()
            .any(|status| status.name == *node && settled(status))
            && changes.changed().await.is_ok()
        {}
    }

    pub async fn add_join_token(&self, actor: &User, new: NewJoinToken) -> Result<JoinToken> {
        require_admin(actor)?;
        let uses = new.uses.unwrap_or(1);
        let life_s = new.expires_in_s.unwrap_or(DEFAULT_JOIN_TOKEN_LIFE_S);
        if uses == 0 || life_s == 0 {
            return Err(Error::invalid(
                "uses and expires_in_s must each be at least 1.",
            ));
        }
        let token = new_secret("join");
        let expires_at = now().plus_seconds(life_s);
        let id = self
            .store
            .add_join_token(&token, uses, actor.id, expires_at)
            .await?;
        self.record(
            actor,
            "join_token_made",
            format!(
                "Made join token {id}, for {} within {}.",
                count(uses, "node"),
                seconds(life_s)
            ),
        )
        .await;
        Ok(JoinToken {
            id,
            token: with_pin(&token, self.settings.serving.pin.as_ref()),
            uses,
            expires_at,
        })
    }

    pub async fn join_tokens(&self, actor: &User) -> Result<Vec<OpenJoinToken>> {
        require_admin(actor)?;
        let view = |JoinTokenRecord {
                        id,
                        uses_left,
                        created_by,
                        expires_at,
                    }| OpenJoinToken {
            id,
            uses_left: uses_left as u32,
            created_by,
            expires_at: Timestamp::from_millis(expires_at),
        };
        Ok(self
            .store
            .join_tokens(now())
            .await?
            .into_iter()
            .map(view)
            .collect())
    }

    /// Nodes that have joined with it stay.
    pub async fn revoke_join_token(&self, actor: &User, id: i64) -> Result<()> {
        require_admin(actor)?;
        if !self.store.delete_join_token(id).await? {
            return Err(Error::NotFound(format!("join token {id}")));
        }
        self.record(
            actor,
            "join_token_revoked",
            format!("Revoked join token {id}."),
        )
        .await;
        Ok(())
    }

    pub async fn join(&self, join: Join) -> Result<Identity> {
        self.enrol(Some(&join.token), join.name, join.may_rename)
            .await
    }

    /// For the worker that the server itself starts.
    pub async fn join_own_worker(&self, name: NodeName) -> Result<Identity> {
        self.enrol(None, name, true).await
    }

    async fn enrol(
        &self,
        token: Option<&str>,
        name: NodeName,
        may_rename: bool,
    ) -> Result<Identity> {
        let numbered = (2..10_000)
            .take_while(|_| may_rename)
            .filter_map(|number| format!("{name:.58}-{number}").parse().ok());
        let credential = new_secret("node");
        match self
            .store
            .enrol(
                token,
                std::iter::once(name.clone()).chain(numbered),
                &credential,
                now(),
            )
            .await?
        {
            JoinResult::Joined(name) => {
                self.owner.ask(Command::Enrolled(name.clone())).await?;
                self.record_as(None, "node_joined", format!("Node {name} joined."))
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

    /// In a task of its own, so that a client that hangs up cannot leave it half done.
    async fn order_node<F>(
        &self,
        actor: &User,
        name: &str,
        done: &str,
        detail: &str,
        work: impl FnOnce(Self, NodeName) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        require_admin(actor)?;
        let node = self.node(actor, name)?.name;
        tokio::spawn(work(self.clone(), node))
            .await
            .map_err(Error::internal)??;
        self.record(
            actor,
            &format!("node_{done}"),
            format!("Node {name} was {done}.{detail}"),
        )
        .await;
        Ok(())
    }

    /// The node's running jobs fail, and its name is free to join again.
    pub async fn revoke_node(&self, actor: &User, name: &str) -> Result<rest::Node> {
        let revoke = async |engine: Self, node| {
            engine.store.revoke_node(&node).await?;
            engine.owner.ask(Command::Revoked(node)).await.map(drop)
        };
        self.order_node(actor, name, "revoked", "", revoke)
            .await
            .and_then(|()| self.node(actor, name))
    }

    /// Its running jobs go on, and it gets no more. With no `reason` it is resumed.
    pub async fn drain_node(
        &self,
        actor: &User,
        name: &str,
        reason: Option<&str>,
    ) -> Result<rest::Node> {
        require_admin(actor)?;
        let reason = reason
            .map(|reason| one_line("Draining needs a reason", reason, 1..=200))
            .transpose()?;
        let (done, detail) = reason.map_or(("resumed", String::new()), |reason| {
            ("drained", format!(" {reason}"))
        });
        let by = actor.name.clone();
        let reason = reason.map(str::to_owned);
        let drain = async |engine: Self, node| {
            engine
                .owner
                .ask(Command::Drain { node, by, reason })
                .await
                .map(drop)
        };
        self.order_node(actor, name, done, &detail, drain)
            .await
            .and_then(|()| self.node(actor, name))
    }

    /// Removes the node with its credential, its labels and its history. Without `force`, it is refused if that
    /// would leave a queue, a reservation or a waiting job without nodes.
    pub async fn remove_node(&self, actor: &User, name: &str, force: bool) -> Result<()> {
        let remove = async move |engine: Self, node: NodeName| {
            engine
                .owner
                .ask(Command::Remove {
                    node: node.clone(),
                    force,
                })
                .await
                .map(|_| engine.store.history.remove(node.as_str()))
        };
        self.order_node(actor, name, "removed", "", remove).await
    }

    /// A worker has called that this server cannot talk to. Its jobs are still running, so its node is not given up.
    pub async fn note_other_protocol(&self, login: NodeLogin, explanation: String) {
        // If the queue has stopped, the server is about to exit.
        let _ = self
            .owner
            .tell(Command::OtherProtocol {
                node: login.name,
                explanation,
            })
            .await;
    }

    pub async fn node_with_credential(&self, credential: &str) -> Result<NodeLogin> {
        let login = match self.slurm_key.read_credential(credential) {
            Some((ticket, name)) => {
                let job = self.store.job(ticket.job).await?;
                let is_current = job.as_ref().and_then(Ticket::of) == Some(ticket);
                let is_taken = self.feeds.nodes().iter().any(|status| status.name == name);
                (is_current && !is_taken).then_some(NodeLogin {
                    name,
                    ticket: Some(ticket),
                })
            }
            None => self
                .store
                .node_with_credential(credential)
                .await?
                .map(|name| NodeLogin { name, ticket: None }),
        };
        login.ok_or(Error::Unauthenticated(
            "The node's credential is wrong or has been revoked.",
        ))
    }
}
