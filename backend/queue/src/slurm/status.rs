//! Acts on what Slurm says about the jobs that it has been given.

use std::sync::Arc;

use skep_model::words::seconds;
use skep_model::{
    Allocation, AllocationId, Cause, Event, JobId, NodeName, Outcome, Timestamp, WaitReason,
    Waiting,
};

use crate::Queue;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SlurmStatus {
    /// Slurm has the job under this id.
    Accepted(u64),
    Refused(String),
    /// Slurm cannot be asked, or takes no more jobs for now. The text is its own.
    Delayed(String),
    Pending {
        reason: String,
        start: Option<Timestamp>,
    },
    Running,
    Ended(Outcome),
}

pub(crate) fn wait_for_slurm(message: impl Into<String>) -> Arc<Waiting> {
    Waiting::new(WaitReason::Slurm, message).into()
}

impl Queue {
    /// Drops the status of an allocation that the job no longer has.
    pub fn on_slurm_status(&mut self, allocation_id: AllocationId, status: SlurmStatus) {
        let id = allocation_id.job;
        let Some(allocation) = self.allocation(allocation_id) else {
            return;
        };
        let slurm_id = allocation.slurm_id.unwrap_or_default();
        let has_nodes = !allocation.nodes.is_empty();

        match status {
            SlurmStatus::Accepted(slurm_id) => self.note_slurm_id(id, slurm_id),
            SlurmStatus::Ended(outcome) => self.on_allocation_ended(id, outcome),
            // Once its workers have connected, they tell more than Slurm does.
            _ if has_nodes => {}
            SlurmStatus::Refused(cause) => self.lose_allocation(
                id,
                Outcome::new(Cause::SlurmRefused, format!("Slurm refused it: {cause}.")),
            ),
            SlurmStatus::Delayed(cause) => {
                let message = format!("Waiting for Slurm to answer or to take it: {cause}.");
                self.jobs[id].obstacles.slurm = Some(wait_for_slurm(message));
            }
            SlurmStatus::Pending { reason, start } => {
                let message = match &*reason {
                    "None" => format!("Waiting in Slurm as job {slurm_id}."),
                    _ => format!("Waiting in Slurm as job {slurm_id}, for the reason {reason}."),
                };
                let waiting = Waiting {
                    estimated_start: start,
                    ..Waiting::new(WaitReason::Slurm, message)
                };
                self.jobs[id].obstacles.slurm = Some(waiting.into());
            }
            SlurmStatus::Running => self.await_workers(id),
        }
    }

    fn await_workers(&mut self, id: JobId) {
        let started_at = self.slurm.note_started(id, self.now);
        if !self.has_grace_passed(started_at) {
            self.jobs[id].obstacles.slurm = Some(wait_for_slurm(
                "Slurm has started it. Waiting for its workers to connect.",
            ));
            return;
        }
        let message = format!(
            "Slurm started it, but its workers did not all reach the server within {}. They were told to use {}.",
            seconds(self.settings.node_grace_s),
            self.settings.url_for_slurm
        );
        self.lose_allocation(id, Outcome::new(Cause::LaunchFailed, message));
    }

    fn on_allocation_ended(&mut self, id: JobId, outcome: Outcome) {
        self.lose_allocation(id, outcome);

        // Slurm has seen to it that nothing of the attempt is left, so a requeued job need not wait for that.
        if let Some(active) = self.jobs.get(id) {
            for node in active.job().scheduling.lost_on.clone() {
                self.record(id, Event::AttemptGone { node: Some(node) });
            }
        }
    }

    /// Returns the allocation, if its job still has it.
    pub(crate) fn allocation(&self, id: AllocationId) -> Option<&Allocation> {
        let allocation = self.jobs.get(id.job)?.job().allocation()?;
        (allocation.asked_at == id.asked_at).then_some(allocation)
    }

    pub(crate) fn note_slurm_id(&mut self, id: JobId, slurm_id: u64) {
        let allocation = self.jobs[id].job().allocation();
        if allocation.is_some_and(|allocation| allocation.slurm_id.is_none()) {
            self.record(id, Event::SlurmAccepted { slurm_id });
        }
    }

    pub(crate) fn lose_allocation(&mut self, id: JobId, outcome: Outcome) {
        let active = &self.jobs[id];
        let job = active.job();
        if outcome.cause == Cause::NodeLost
            && let Some(builder) = job.builder.clone()
        {
            // The build is tried again, in a new allocation.
            self.lose_node_of(id, &builder, outcome);
            if self.jobs.contains(id) {
                self.record(id, Event::TakenBack);
            }
        } else if job.started_at.is_none() {
            let outcome = job.stopping.clone().unwrap_or(outcome);
            self.record(id, Event::Finished { outcome });
        } else {
            let nodes: Vec<NodeName> = active.busy_nodes().cloned().collect();
            for node in nodes {
                self.lose_node_of(id, &node, outcome.clone());
            }
        }
    }
}
