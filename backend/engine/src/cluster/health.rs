//! How the nodes are, and how they have been. Every user may see this for every node.

use std::collections::BTreeMap;
use std::sync::Arc;

use skep_model::{Action, Health, JobState, Name, NodeState, User};
use skep_protocol::rest::{GpuHistory, History, Node, NodeEvent, NodeJob, Overview, Span};
use skep_store::{Store, Tier};

use crate::Result;
use crate::access::{Resource, may};
use crate::cluster::gpus;
use crate::cluster::load::{NodeLoad, history_point};
use crate::cluster::monitor::{CLUSTER_HISTORY, Monitor};
use crate::cluster::nodes::Nodes;
use crate::queue::feed::QueueFeed;
use crate::support::now;

/// A node's history marks at most this many jobs.
const MAX_JOBS_MARKED: u32 = 200;

pub struct ClusterHealth {
    pub(crate) store: Store,
    pub(crate) feed: Arc<QueueFeed>,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) nodes: Arc<Nodes>,
    pub(crate) array_limit: u32,
}

/// A group counts as its members.
#[derive(Debug, Clone, Copy, Default)]
pub struct JobCounts {
    pub running: u32,
    pub waiting: u32,
}

impl ClusterHealth {
    pub fn overview(&self) -> Overview {
        let nodes = self.feed.nodes();
        let load = nodes
            .iter()
            .filter_map(|node| self.monitor.load(node))
            .fold(NodeLoad::default(), NodeLoad::plus);
        let by_queue = self.jobs_by_queue();
        Overview {
            nodes: nodes.iter().filter(|node| !node.revoked).count() as u32,
            nodes_up: nodes
                .iter()
                .filter(|node| node.state == NodeState::Up)
                .count() as u32,
            cores: load.cores,
            cores_in_use: load.cores_in_use,
            health: load.health,
            jobs_running: by_queue.values().map(|counts| counts.running).sum(),
            jobs_waiting: by_queue.values().map(|counts| counts.waiting).sum(),
            array_limit: self.array_limit,
        }
    }

    pub fn jobs_by_queue(&self) -> BTreeMap<Name, JobCounts> {
        let snapshot = self.feed.snapshot();
        let mut by_queue: BTreeMap<&Name, JobCounts> = snapshot
            .setup
            .queues
            .iter()
            .map(|queue| (&queue.name, JobCounts::default()))
            .collect();
        for job in snapshot.jobs() {
            let counts = by_queue.entry(&job.plan.needs.queue).or_default();
            counts.running += u32::from(!job.is_group() && job.started_at.is_some());
            counts.waiting += job.waiting_count();
        }
        by_queue
            .into_iter()
            .map(|(queue, counts)| (queue.clone(), counts))
            .collect()
    }

    /// Counts the jobs that have ended in each way since the server started.
    pub fn jobs_ended(&self) -> [(JobState, u64); 3] {
        let ended = self.feed.ended();
        [
            (JobState::Succeeded, ended.succeeded),
            (JobState::Failed, ended.failed),
            (JobState::Cancelled, ended.cancelled),
        ]
    }

    pub async fn cluster_history(&self, span: Span) -> Result<History> {
        self.read_history(CLUSTER_HISTORY, span, self.overview().health)
            .await
    }

    /// The history also marks the jobs that ran on the node. It names only those that the actor may see.
    pub async fn node_history(&self, actor: &User, name: &str, span: Span) -> Result<History> {
        let node = self.nodes.get(actor, name)?;
        let mut history = self
            .read_history(node.name.as_str(), span, node.health.unwrap_or_default())
            .await?;
        for record in self
            .store
            .jobs_on_node(&node.name, history.from, MAX_JOBS_MARKED)
            .await?
        {
            let job = Resource::Job {
                id: record.job,
                owner: record.owner,
                // This makes no difference to who may see the job.
                is_from_home: false,
            };
            history.jobs.push(NodeJob {
                id: record.job,
                name: may(actor, Action::View, job).then_some(record.name),
                owner: record.owner_name,
                cores: record.cores,
                started_at: record.started_at,
                finished_at: record.finished_at,
            });
        }
        history.gpus = self.read_gpu_histories(&node, span).await?;
        Ok(history)
    }

    async fn read_gpu_histories(&self, node: &Node, span: Span) -> Result<Vec<GpuHistory>> {
        let mut histories = Vec::new();
        for (card, index) in node.gpus.iter().zip(0..) {
            let name = gpus::history_name(&node.name, &card.id);
            let slots = self
                .store
                .history
                .read(&name, Tier(span as usize), now())
                .await?;
            if !slots.is_empty() {
                histories.push(GpuHistory {
                    node: node.name.clone(),
                    index,
                    id: card.id.clone(),
                    memory_mb: card.memory_mb,
                    points: slots.into_iter().map(gpus::history_point).collect(),
                });
            }
        }
        Ok(histories)
    }

    async fn read_history(&self, name: &str, span: Span, present: Health) -> Result<History> {
        let tier = Tier(span as usize);
        let to = now();
        let slots = self.store.history.read(name, tier, to).await?;
        Ok(History {
            from: to.plus_millis(-1000 * i64::from(tier.length_s())),
            to,
            step_s: tier.step_s(),
            points: slots
                .into_iter()
                .map(|(at, readings)| history_point(at, readings, present))
                .collect(),
            jobs: Vec::new(),
            gpus: Vec::new(),
        })
    }

    /// Lists the newest events first.
    pub async fn node_events(&self, actor: &User, name: &str) -> Result<Vec<NodeEvent>> {
        let node = self.nodes.get(actor, name)?;
        let events = self.store.node_events(&node.name).await?;
        Ok(events
            .into_iter()
            .map(|(at, message)| NodeEvent { at, message })
            .collect())
    }
}
