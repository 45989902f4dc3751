//! The state of unfinished jobs and of nodes, as a state machine with no I/O and no clock.
//!
//! The caller sets the time, and then calls an `on_*` method of [`Queue`] for each thing that has
//! happened. Each method changes memory and adds to the [`Effects`]. After [`Queue::dispatch`], the caller
//! must commit the effects' changes before it sends their messages. If that commit fails, it must
//! restore the queue from the database.
//!
//! A task's reports are kept only in memory until its job's next event. That is safe because a worker
//! repeats them on every connection, until it is told to forget the task.
//!
//! | Folder | What it holds |
//! |---|---|
//! | `tables` | the jobs, the nodes and Slurm's nodes, each of which keeps its own indexes right |
//! | `jobs` | a job's way from submission to its end |
//! | `nodes` | nodes that connect, are lost and are drained |
//! | `scheduling` | the calls to the scheduler, and the snapshot that readers share |
//! | `setup` | changes to queues, groups, reservations and labels |
//! | `slurm` | jobs in Slurm's queues |

mod clock;
mod effects;
mod error;
mod jobs;
mod mail;
mod nodes;
mod scheduling;
mod settings;
mod setup;
mod slurm;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use skep_model::records::{NodeRecord, UserCharges};
use skep_model::{Job, JobId, Setup, Timestamp, UserId};
use skep_scheduler::Ledger;

use crate::scheduling::dispatch::Passes;
use crate::scheduling::feasibility::ClusterState;
use crate::tables::jobs::JobTable;
use crate::tables::nodes::NodeTable;
use crate::tables::slurm::SlurmTable;

pub use effects::Effects;
pub use error::{Error, Result};
pub use jobs::builds::BuildKey;
pub use jobs::control::{ControlRequest, Controller};
pub use jobs::dependencies::{AwaitedState, AwaitedStates, never_met};
pub use jobs::ending::{KEPT_FOLDER_S, describe_left_behind};
pub use jobs::environments::{ENVIRONMENT_BUILD_TIME_S, EnvironmentEnd};
pub use jobs::reports::{Explained, TaskOutcome, TaskReport};
pub use jobs::submission::{EarlierBuild, Submission};
pub use jobs::tasks::task_owner;
pub use nodes::draining::CheckResult;
pub use nodes::status::NodeStatus;
pub use scheduling::snapshot::QueueSnapshot;
pub use settings::{BacklogLimits, QueueSettings};
pub use setup::change::SetupChange;
pub use setup::users::UserChanges;
pub use slurm::status::SlurmStatus;
pub use tables::jobs::JobFiles;

pub struct Queue {
    settings: QueueSettings,
    /// The time of the events that are being handled.
    now: Timestamp,
    jobs: JobTable,
    nodes: NodeTable,
    slurm: SlurmTable,
    cluster: ClusterState,
    /// The usage on which fair share rests.
    ledger: Arc<Ledger>,
    /// Jobs as they were on starting or ending, until their groups and dependents have been told.
    unannounced: VecDeque<Arc<Job>>,
    users_over_quota: HashSet<UserId>,
    passes: Passes,
    effects: Effects,
}

/// What the database has, from which a queue is restored.
pub struct StoredState {
    pub last_id: JobId,
    pub jobs: Vec<(Arc<Job>, JobFiles)>,
    pub nodes: Vec<NodeRecord>,
    pub setup: Setup,
    pub charges: Vec<UserCharges>,
}

impl Queue {
    /// Every node starts out of touch, with a fresh grace period.
    pub fn restore(settings: QueueSettings, stored: StoredState, now: Timestamp) -> Self {
        let mut queue = Self {
            now,
            jobs: JobTable::new(stored.last_id),
            nodes: NodeTable::restore(stored.nodes, now),
            slurm: SlurmTable::default(),
            cluster: ClusterState::new(stored.setup),
            ledger: restore_ledger(&stored.charges, &settings).into(),
            unannounced: VecDeque::new(),
            users_over_quota: HashSet::new(),
            passes: Passes::default(),
            effects: Effects::default(),
            settings,
        };
        for (job, files) in stored.jobs {
            queue.admit(job, files);
        }
        queue.bring_times_out_of_the_future();

        // The server may have stopped between a revocation and its effect on jobs.
        for node in queue.nodes.revoked() {
            queue.give_up_revoked(&node);
        }
        queue
    }

    /// Sets the time of the events that follow.
    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    pub fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    /// Returns the time at which [`Self::expire_nodes`] or [`Self::dispatch`] next has work.
    pub fn next_deadline(&self) -> Timestamp {
        let absences = self.nodes.absences().chain(self.slurm.absences());
        let grace_ends = absences.map(|(_, since)| since.plus_seconds(self.settings.node_grace_s));
        grace_ends
            .chain(self.passes.next)
            .fold(self.cluster.view_expires_at, Timestamp::min)
    }
}

fn restore_ledger(all_charges: &[UserCharges], settings: &QueueSettings) -> Ledger {
    let mut ledger = Ledger::default();
    for charges in all_charges {
        ledger.note_turn(&charges.user, &charges.queue, charges.last_turn);
        if let Some(end) = charges.last_end {
            ledger.charge(
                &charges.user,
                charges.group.as_ref(),
                settings
                    .policy
                    .cost(charges.core_seconds, charges.gpu_seconds),
                end,
                &settings.policy,
            );
        }
    }
    ledger
}
