//! Gives a running job more time, if that delays nobody. The time is for the present attempt only.

use skep_intake::MAX_TIME_LIMIT_S;
use skep_model::words::seconds;
use skep_model::{Event, Job, JobId, NodeAssignment, NodeName, UserName};
use skep_protocol::worker::ToWorker;
use skep_scheduler::{ExtensionLimit, Obstacle, extension_limit};

use crate::scheduling::pass::{PassEntry, ask_scheduler};
use crate::{Error, Queue, Result};

/// The most time that one rule leaves a job, and the end of a sentence that names the rule.
struct Allowance {
    extra_s: u32,
    reason: String,
}

impl Queue {
    pub fn on_extend(&mut self, id: JobId, by: &UserName, extra_s: u32) -> Result<()> {
        if extra_s == 0 {
            return Err(Error::Invalid("Ask for at least 1 second more.".into()));
        }
        self.refresh_view();
        self.check_extendable(id)?;

        let job = self.jobs[id].job();
        let by_limits = self.allowance_by_limits(job);
        let allowance = match self.allowance_by_schedule(job, by) {
            Some(by_schedule) if by_schedule.extra_s < by_limits.extra_s => by_schedule,
            _ => by_limits,
        };
        if extra_s > allowance.extra_s {
            let possible = match allowance.extra_s {
                0 => "No more time is possible now.".to_owned(),
                possible_s => format!("At most {} more is possible now.", seconds(possible_s)),
            };
            return Err(Error::WrongState(format!(
                "Job {id} cannot have {} more: {}. {possible}",
                seconds(extra_s),
                allowance.reason
            )));
        }

        let time_limit_s = job.plan.time_limit_s + extra_s;
        self.record(
            id,
            Event::Extended {
                by: by.clone(),
                extra_s,
                time_limit_s,
            },
        );
        self.tell_busy_nodes(id, |task| ToWorker::Extend { task, time_limit_s });
        Ok(())
    }

    fn check_extendable(&self, id: JobId) -> Result<()> {
        let refuse = |message: String| Err(Error::WrongState(message));
        let Some(active) = self
            .jobs
            .get(id)
            .filter(|active| active.job().started_at.is_some())
        else {
            return refuse(format!(
                "Job {id} is not running, so it cannot be extended. The time limit of a waiting job can be changed."
            ));
        };
        let job = active.job();
        if job.is_group() {
            return refuse(format!(
                "Job {id} stands for several jobs. Extend those that need more time, one by one."
            ));
        }
        if job.allocation().is_some() {
            return refuse(format!(
                "Job {id} runs in the Slurm queue \"{}\", and Slurm lets only its own admins extend a job.",
                job.plan.needs.queue
            ));
        }
        if active.is_ending() {
            return refuse(format!("Job {id} is already ending."));
        }

        for node in active.nodes() {
            if !self.can_extend_on(node) {
                return refuse(format!(
                    "The worker on node {node} is too old to extend a job. Ask the admin to upgrade it."
                ));
            }
            // The node would stop the job at its present limit, whatever was promised here.
            if !self.is_connected(node) {
                return refuse(format!(
                    "Node {node} is out of touch, so job {id} was not extended. Try again when it is back."
                ));
            }
        }
        if !job.scheduling.is_extendable {
            return refuse(format!(
                "Job {id} was started by a worker that was too old to extend a job."
            ));
        }
        Ok(())
    }

    fn allowance_by_limits(&self, job: &Job) -> Allowance {
        let name = &job.plan.needs.queue;
        let queue_limit_s = self
            .cluster
            .view
            .queue(name)
            .and_then(|queue| queue.max_time_s);
        let limit_s = queue_limit_s.unwrap_or(MAX_TIME_LIMIT_S);
        let whose = match queue_limit_s {
            Some(_) => format!("queue \"{name}\""),
            None => "the cluster".to_owned(),
        };
        Allowance {
            extra_s: limit_s.saturating_sub(job.plan.time_limit_s),
            reason: format!("{whose} allows a job {} in all", seconds(limit_s)),
        }
    }

    /// The reason names another job only by its number and its owner, which every user can see in
    /// the schedule.
    fn allowance_by_schedule(&self, job: &Job, reader: &UserName) -> Option<Allowance> {
        let entries: Vec<PassEntry> = self.jobs.iter().map(PassEntry::from).collect();
        let view = &self.cluster.view;
        let ExtensionLimit { extra_s, obstacle } =
            ask_scheduler(view, &self.ledger, entries.iter(), self.now, |snapshot| {
                let running = snapshot
                    .running
                    .iter()
                    .find(|running| running.id == job.id)?;
                extension_limit(snapshot, running)
            })?;

        let describe = |id: JobId| match &self.jobs[id].job().owner_name {
            owner if owner == reader => format!("your own job {id}"),
            owner => format!("job {id} of {owner}"),
        };
        let reason = match obstacle {
            Obstacle::Booking(id) => format!("that would delay {}", describe(id)),
            Obstacle::Unbooked(id) => format!(
                "that could delay {}, which waits for the same nodes",
                describe(id)
            ),
            Obstacle::Reservation(name) => {
                format!("that would reach into the reservation \"{name}\"")
            }
        };
        Some(Allowance { extra_s, reason })
    }

    fn can_extend_on(&self, node: &NodeName) -> bool {
        self.machine(node).is_some_and(|machine| machine.can_extend)
    }

    /// This must be called just before the job's start is recorded, which stores the answer.
    pub(crate) fn note_if_extendable(&mut self, id: JobId, placement: &[NodeAssignment]) {
        let is_extendable = placement.iter().all(|part| self.can_extend_on(&part.node));
        self.jobs
            .edit(id, |job| job.scheduling.is_extendable = is_extendable);
    }

    /// Repeats the job's time limit to a node that may have missed an extension.
    pub(crate) fn repeat_extension(&mut self, id: JobId, node: &NodeName) {
        let job = self.jobs[id].job();
        if job.scheduling.extended_s > 0 && self.can_extend_on(node) {
            let message = ToWorker::Extend {
                task: job.task_id(),
                time_limit_s: job.plan.time_limit_s,
            };
            self.effects.send(node, message);
        }
    }
}
