//! The steps that all parts of the queue take with a job: admitting it, recording its events, stopping
//! it, and passing on the news of its start or end.

use std::sync::Arc;

use skep_model::{Cause, Event, Job, JobId, Outcome, TaskId, UserName};
use skep_protocol::worker::ToWorker;

use crate::Queue;
use crate::jobs::losses::runs_again;
use crate::slurm::status::wait_for_slurm;
use crate::tables::jobs::{JobFiles, Obstacles};

impl Queue {
    pub(crate) fn admit(&mut self, job: Arc<Job>, files: JobFiles) {
        let mut obstacles = Obstacles {
            storage: self.storage_wait(&job),
            ..Obstacles::default()
        };
        if job.allocation().is_some() {
            obstacles.slurm = Some(wait_for_slurm("Waiting for news from Slurm."));
        }
        self.slurm.restore(&job, self.now);
        self.jobs.insert(job, files, obstacles);
    }

    /// Gives out `count` new ids, and returns the first.
    pub(crate) fn reserve_ids(&mut self, count: u32) -> JobId {
        let first = self.jobs.reserve_ids(count);
        self.effects.changes.last_id = Some(self.jobs.last_id());
        first
    }

    /// Applies an event to a job, and has both stored.
    pub(crate) fn record(&mut self, id: JobId, event: Event) {
        let had_allocation = self.jobs[id].job().allocation().is_some();
        let job = self.jobs.apply(id, &event, self.now);

        if had_allocation != job.allocation().is_some() {
            self.effects.wakes_slurm = true;
            self.effects.dismissed_nodes.extend(self.slurm.release(id));
        }
        if matches!(event, Event::Started { .. } | Event::Finished { .. }) {
            self.unannounced.push_back(job.clone());
        }
        self.effects.save_job(job);
        self.effects.save_event(id, self.now, event);
    }

    /// Makes and stores a change that is no part of the job's history, such as a group's counts.
    pub(crate) fn edit_job(&mut self, id: JobId, change: impl FnOnce(&mut Job)) {
        let job = self.jobs.edit(id, change);
        self.effects.save_job(job);
    }

    /// Adds a note to a job, which may have ended.
    pub fn on_note(&mut self, id: JobId, note: String) {
        if self.jobs.contains(id) {
            self.add_note(id, note);
        } else {
            self.effects.changes.late_notes.push((id, self.now, note));
        }
    }

    pub(crate) fn add_note(&mut self, id: JobId, note: String) {
        if !self.jobs[id].job().notes.contains(&note) {
            self.record(id, Event::Noted { note });
        }
    }

    /// Does nothing to a job that has ended or is already stopping.
    pub fn on_cancel(&mut self, id: JobId, by: &UserName) {
        // A member that is made only to be cancelled takes no lasting room, so the backlog is not checked.
        self.make_member(id);
        self.stop(
            id,
            Outcome::new(Cause::Cancelled, format!("Cancelled by {by}.")),
        );
    }

    /// Ends a job with this outcome. If it has processes, it ends once its nodes confirm that they are gone.
    pub(crate) fn stop(&mut self, id: JobId, outcome: Outcome) {
        let Some(active) = self.jobs.get(id) else {
            return;
        };
        let job = active.job();
        if let Some(earlier) = &job.stopping {
            // A job that is stopping only in order to run again can still be cancelled for good.
            let overrules = outcome.cause == Cause::Cancelled && runs_again(job, earlier);
            if !overrules {
                return;
            }
        }

        if job.progress.is_some() {
            self.stop_group(id, &outcome);
        } else if active.nodes().next().is_none() {
            self.record(id, Event::Finished { outcome });
        } else {
            self.record(id, Event::StopRequested { outcome });
            self.tell_busy_nodes(id, |task| ToWorker::Stop { task });
        }
    }

    pub(crate) fn tell_busy_nodes(&mut self, id: JobId, message: impl Fn(TaskId) -> ToWorker) {
        let active = &self.jobs[id];
        for node in active.busy_nodes() {
            self.effects.send(node, message(active.job().task_id()));
        }
    }

    /// Lets the job's nodes delete its present task. They hear of that only after the commit.
    pub(crate) fn forget_task(&mut self, id: JobId) {
        let active = &self.jobs[id];
        let task = active.job().task_id();
        for node in active.nodes() {
            self.effects.send(node, ToWorker::Forget { task });
        }
    }

    /// Carries out what follows from jobs' starts and ends, which may end further jobs. Returns whether
    /// that met a dependency of some job.
    pub(crate) fn announce_starts_and_ends(&mut self) -> bool {
        let mut has_met_dependency = false;
        while let Some(job) = self.unannounced.pop_front() {
            self.charge(&job);
            self.mail_owner(&job);
            self.tell_group(&job);
            self.tell_environment_users(&job);
            has_met_dependency |= self.tell_dependents(&job);
        }
        has_met_dependency
    }

    /// Charges the job's owner for its attempt, if that has ended.
    pub(crate) fn charge(&mut self, job: &Job) {
        let Some((start, end)) = job.started_at.zip(job.charged_until()) else {
            return;
        };
        let core_seconds =
            self.settings.policy.cost(job.cores(), job.gpus()) * end.since(start).as_secs_f64();
        let ledger = Arc::make_mut(&mut self.ledger);
        ledger.charge(
            &job.owner_name,
            job.plan.group.as_ref(),
            core_seconds,
            end.min(self.now),
            &self.settings.policy,
        );
        self.passes.freed_cores += job.cores() as usize;
    }
}
