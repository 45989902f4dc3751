//! Lists, drains, revokes and removes nodes, and makes the tokens with which new ones join.

use std::collections::BTreeMap;
use std::sync::Arc;

use skep_model::words::{count, seconds};
use skep_model::{Action, NodeName, NodeState, Timestamp, User};
use skep_protocol::rest;
use skep_protocol::rest::{JoinToken, NewJoinToken, OpenJoinToken};
use skep_protocol::worker::with_pin;
use skep_queue::NodeStatus;
use skep_store::{JoinTokenRecord, Store};
use tokio::sync::watch;

use crate::access::{Resource, allowed, authorize, authorize_admin};
use crate::audit::log::AuditLog;
use crate::cluster::gpus::node_gpus;
use crate::cluster::monitor::Monitor;
use crate::queue::commands::{Command, NodeCommand, QueueHandle};
use crate::queue::feed::QueueFeed;
use crate::settings::Settings;
use crate::support::secrets::new_secret;
use crate::support::text::one_line;
use crate::support::{now, to_the_end};
use crate::{Error, Result};

const DEFAULT_JOIN_TOKEN_LIFE_S: u32 = 24 * 3600;

pub struct Nodes {
    pub(crate) store: Store,
    pub(crate) settings: Arc<Settings>,
    pub(crate) audit: Arc<AuditLog>,
    pub(crate) queue: QueueHandle,
    pub(crate) feed: Arc<QueueFeed>,
    pub(crate) monitor: Arc<Monitor>,
}

/// Counts a node's cards by their models.
fn gpu_models(status: &NodeStatus) -> Vec<rest::GpuModel> {
    let cards = status.machine.iter().flat_map(|machine| &machine.cards);
    let mut models = BTreeMap::new();
    for card in cards {
        let counts = models.entry(&card.model).or_insert_with(|| rest::GpuModel {
            model: card.model.clone(),
            count: 0,
            in_use: 0,
        });
        counts.count += 1;
        counts.in_use += u32::from(status.booked_cards.contains(&card.id));
    }
    models.into_values().collect()
}

impl Nodes {
    /// Every user may see every node.
    pub fn list(&self, actor: &User) -> Vec<rest::Node> {
        self.feed
            .nodes()
            .iter()
            .map(|status| self.view(actor, status))
            .collect()
    }

    pub fn get(&self, actor: &User, name: &str) -> Result<rest::Node> {
        match self
            .feed
            .nodes()
            .iter()
            .find(|status| status.name.as_str() == name)
        {
            Some(status) => Ok(self.view(actor, status)),
            None => Err(Error::NotFound(format!("node \"{name}\""))),
        }
    }

    fn view(&self, actor: &User, status: &NodeStatus) -> rest::Node {
        let machine = status.machine.as_deref().cloned().unwrap_or_default();
        let mut actions = vec![Action::Drain, Action::Delete];
        let mut reason = status.reason.clone();
        if status.revoked {
            reason = Some("Its credential was revoked.".into());
        } else {
            actions.push(Action::Revoke);
        }
        rest::Node {
            name: status.name.clone(),
            state: status.state,
            reason,
            needs_resuming: status.needs_resuming,
            revoked: status.revoked,
            cores: machine.resources.cores,
            cores_in_use: status.in_use.cores,
            gpu_models: gpu_models(status),
            gpus: node_gpus(&machine.cards, &self.monitor.gpu_readings(status)),
            labels: status.labels.clone(),
            memory_mb: machine.resources.memory_mb,
            health: self.monitor.load(status).map(|load| load.health),
            address: machine.address.map(|address| address.to_string()),
            toolchain: machine.toolchain,
            version: machine.version,
            processor: machine.processor,
            system: machine.system,
            unenforced: machine.unenforced,
            reaches_homes: machine.reaches_homes,
            tunnel_port: machine.tunnel.map(|tunnel| tunnel.port),
            actions: allowed(actor, actions, Resource::Cluster),
        }
    }

    /// Wakes when any node's status or readings change.
    pub fn watch(&self) -> watch::Receiver<()> {
        self.feed.node_changes.subscribe()
    }

    /// Returns when the node's worker has connected, or when it never will because the node is revoked.
    pub async fn wait_until_connected(&self, name: &NodeName) {
        let is_decided = |status: &NodeStatus| {
            status.name == *name
                && (status.revoked || !matches!(status.state, NodeState::Unknown | NodeState::Down))
        };
        let mut changes = self.watch();
        while !self.feed.nodes().iter().any(is_decided) {
            if changes.changed().await.is_err() {
                return;
            }
        }
    }

    /// The node's running jobs fail, and its name is free to join again.
    pub async fn revoke(&self, actor: &User, name: &str) -> Result<rest::Node> {
        authorize(actor, Action::Revoke, Resource::Cluster)?;
        let node = self.get(actor, name)?.name;
        let store = self.store.clone();
        let queue = self.queue.clone();
        to_the_end(async move {
            store.revoke_node(&node).await?;
            queue.ask(Command::Node(node, NodeCommand::Revoked)).await
        })
        .await?;

        self.audit
            .record(actor, "node_revoked", format!("Node {name} was revoked."))
            .await;
        self.get(actor, name)
    }

    /// The node's running jobs go on, and it gets no more. With no `reason`, it is resumed.
    pub async fn drain(
        &self,
        actor: &User,
        name: &str,
        reason: Option<&str>,
    ) -> Result<rest::Node> {
        authorize(actor, Action::Drain, Resource::Cluster)?;
        let reason = reason
            .map(|reason| one_line("Draining needs a reason", reason, 1..=200))
            .transpose()?;
        let node = self.get(actor, name)?.name;
        let command = NodeCommand::Drain {
            by: actor.name.clone(),
            reason: reason.map(str::to_owned),
        };
        self.queue.ask(Command::Node(node, command)).await?;

        let (action, message) = match reason {
            Some(reason) => ("node_drained", format!("Node {name} was drained. {reason}")),
            None => ("node_resumed", format!("Node {name} was resumed.")),
        };
        self.audit.record(actor, action, message).await;
        self.get(actor, name)
    }

    /// Removes the node with its credential, its labels and its history. Without `force`, this is refused
    /// if it would leave a queue, a reservation or a waiting job without nodes.
    pub async fn remove(&self, actor: &User, name: &str, force: bool) -> Result<()> {
        authorize(actor, Action::Delete, Resource::Cluster)?;
        let node = self.get(actor, name)?.name;
        let history = self.store.history.clone();
        let queue = self.queue.clone();
        to_the_end(async move {
            queue
                .ask(Command::Node(node.clone(), NodeCommand::Remove { force }))
                .await?;
            history.remove(node.as_str());
            Ok(())
        })
        .await?;

        self.audit
            .record(actor, "node_removed", format!("Node {name} was removed."))
            .await;
        Ok(())
    }

    pub async fn add_join_token(&self, actor: &User, new: NewJoinToken) -> Result<JoinToken> {
        authorize_admin(actor)?;
        let uses = new.uses.unwrap_or(1);
        let life_s = new.expires_in_s.unwrap_or(DEFAULT_JOIN_TOKEN_LIFE_S);
        if uses == 0 || life_s == 0 {
            return Err(Error::invalid(
                "uses and expires_in_s must each be at least 1.",
            ));
        }

        let secret = new_secret("join");
        let expires_at = now().plus_seconds(life_s);
        let id = self
            .store
            .add_join_token(&secret, uses, actor.id, expires_at)
            .await?;
        let message = format!(
            "Made join token {id}, for {} within {}.",
            count(uses, "node"),
            seconds(life_s)
        );
        self.audit.record(actor, "join_token_made", message).await;
        Ok(JoinToken {
            id,
            token: with_pin(&secret, self.settings.serving.pin.as_ref()),
            uses,
            expires_at,
        })
    }

    pub async fn join_tokens(&self, actor: &User) -> Result<Vec<OpenJoinToken>> {
        authorize_admin(actor)?;
        let view = |record: JoinTokenRecord| OpenJoinToken {
            id: record.id,
            uses_left: record.uses_left as u32,
            created_by: record.created_by,
            expires_at: Timestamp::from_millis(record.expires_at),
        };
        Ok(self
            .store
            .join_tokens(now())
            .await?
            .into_iter()
            .map(view)
            .collect())
    }

    /// The nodes that have joined with the token stay.
    pub async fn revoke_join_token(&self, actor: &User, id: i64) -> Result<()> {
        authorize_admin(actor)?;
        if !self.store.delete_join_token(id).await? {
            return Err(Error::NotFound(format!("join token {id}")));
        }
        self.audit
            .record(
                actor,
                "join_token_revoked",
                format!("Revoked join token {id}."),
            )
            .await;
        Ok(())
    }
}
