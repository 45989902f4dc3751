//! What the queue's task publishes after each commit. Readers never wait for that task.

use std::sync::{Arc, Mutex};

use jiff::tz::TimeZone;
use skep_intake::Cluster;
use skep_model::{JobState, Setup, User};
use skep_queue::{Effects, NodeStatus, QueueSnapshot};
use tokio::sync::{Notify, watch};

use crate::settings::Settings;
use crate::support::{lock, now};

#[derive(Default)]
pub(crate) struct QueueFeed {
    snapshot: Mutex<Arc<QueueSnapshot>>,
    nodes: Mutex<Arc<Vec<NodeStatus>>>,
    ended: Mutex<EndedJobs>,
    /// This signals a change to any node's status or readings.
    pub node_changes: watch::Sender<()>,
    /// This signals that the snapshot has something new for Slurm.
    pub slurm_changes: Notify,
}

/// How many jobs have ended since the server started. A group counts as its members.
#[derive(Clone, Copy, Default)]
pub(crate) struct EndedJobs {
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
}

impl QueueFeed {
    pub fn snapshot(&self) -> Arc<QueueSnapshot> {
        lock(&self.snapshot).clone()
    }

    pub fn setup(&self) -> Arc<Setup> {
        lock(&self.snapshot).setup.clone()
    }

    pub fn nodes(&self) -> Arc<Vec<NodeStatus>> {
        lock(&self.nodes).clone()
    }

    /// Returns what planning a job of this user's needs to know about the cluster.
    pub fn cluster_for(&self, actor: &User, settings: &Settings) -> Cluster {
        Cluster {
            mounts: settings.mounts.clone(),
            view: self.snapshot().view.clone(),
            user: actor.name.clone(),
            now: now().in_zone(&TimeZone::system()),
        }
    }

    pub fn ended(&self) -> EndedJobs {
        *lock(&self.ended)
    }

    /// Returns the snapshot that this one replaces.
    pub(super) fn publish_snapshot(&self, snapshot: Arc<QueueSnapshot>) -> Arc<QueueSnapshot> {
        std::mem::replace(&mut lock(&self.snapshot), snapshot)
    }

    pub(super) fn publish_nodes(&self, statuses: Vec<NodeStatus>) {
        let mut nodes = lock(&self.nodes);
        if **nodes != statuses {
            *nodes = statuses.into();
            self.node_changes.send_replace(());
        }
    }

    pub(super) fn count_ended(&self, effects: &Effects) {
        let mut ended = lock(&self.ended);
        ended.cancelled += u64::from(effects.unmade_cancelled);
        for job in effects
            .changes
            .jobs
            .values()
            .filter(|job| job.progress.is_none())
        {
            match job.state {
                JobState::Succeeded => ended.succeeded += 1,
                JobState::Failed => ended.failed += 1,
                JobState::Cancelled => ended.cancelled += 1,
                _ => {}
            }
        }
    }
}
