//! A job that loses a node is stopped on its other nodes. It then fails, or runs again.

use skep_model::records::LeftoverFolder;
use skep_model::words::join;
use skep_model::{
    Cause, Event, Exit, Job, JobId, NodeName, Outcome, Phase, TaskEnd, TaskId, WaitReason, Waiting,
};
use skep_protocol::worker::ToWorker;

use crate::Queue;
use crate::scheduling::feasibility::ShapeChoice;
use crate::tables::jobs::ActiveJob;
use crate::tables::nodes::Contact;

/// A job may well be what brings its nodes down, so it is not tried for ever.
const MAX_ATTEMPTS: u32 = 4;

/// Whether an attempt that ends with this outcome is followed by another.
pub(crate) fn runs_again(job: &Job, outcome: &Outcome) -> bool {
    let counted_attempts = job.attempt - job.scheduling.requested_requeues;
    let may_retry = job.plan.may_requeue && counted_attempts < MAX_ATTEMPTS;
    job.scheduling.is_requeue_requested || (outcome.cause == Cause::NodeLost && may_retry)
}

/// Returns the outcome of a job that has lost a node. `how` follows the node's name in a sentence.
pub(crate) fn node_lost(node: &NodeName, how: &str) -> Outcome {
    Outcome::new(
        Cause::NodeLost,
        format!("Node {node} {how}, so the job was stopped."),
    )
}

/// Two attempts must not write to a shared folder at once, so a job waits until its lost one has stopped.
pub(crate) fn wait_for_lost_attempt(job: &Job) -> Option<Waiting> {
    if job.scheduling.lost_on.is_empty() {
        return None;
    }
    let message = format!(
        "Its lost attempt may still be writing to a shared folder. It runs again when {} is back, or an \
         admin releases it.",
        join(&job.scheduling.lost_on)
    );
    Some(Waiting::new(WaitReason::LostAttempt, message))
}

impl Queue {
    /// Gives up the job's task on one node. `outcome` is the job's if it fails for that.
    pub(crate) fn lose_node_of(&mut self, id: JobId, node: &NodeName, outcome: Outcome) {
        let active = &self.jobs[id];
        let job = active.job();
        if job.builder.is_some() {
            return self.lose_builder(id, outcome);
        }

        // One of the cluster's nodes may come back with its files. One of Slurm's never does.
        if self
            .nodes
            .get(node)
            .is_some_and(|lost| lost.contact != Contact::Connected)
        {
            self.effects.changes.leftovers.push(LeftoverFolder {
                task: job.task_id(),
                node: node.clone(),
                kept_until: None,
            });
        }

        // A program that has failed meanwhile may well have failed for lack of that node.
        let first_end = active
            .task
            .ends
            .get(&job.placement[0].node)
            .and_then(Option::as_ref);
        let has_run_its_course = first_end.is_some_and(|ended| {
            matches!(
                ended.result.ending,
                TaskEnd::Exited(Exit::Code(0)) | TaskEnd::TimeLimit
            )
        });
        if has_run_its_course {
            self.add_note(id, format!("Node {node} was lost after the program ended, with any last output of its ranks."));
        } else {
            self.stop(id, outcome);
        }
        self.end_run_on(id, node, None);
    }

    fn lose_builder(&mut self, id: JobId, outcome: Outcome) {
        let job = self.jobs[id].job();
        let event = match job.stopping.clone() {
            Some(outcome) => Event::Finished { outcome },
            None if job.build_attempt >= MAX_ATTEMPTS => Event::Finished { outcome },
            None => Event::BuildAbandoned,
        };
        self.forget_task(id);
        self.jobs[id].task.quiet.clear();
        self.record(id, event);
    }

    /// Puts a job back in the queue, once its attempt has ended or been lost on every node.
    pub(crate) fn requeue(&mut self, id: JobId, cause: String) {
        let attempt = Job {
            finished_at: Some(self.now),
            ..Job::clone(self.jobs[id].job())
        };
        let task = attempt.task_id();
        let ends = std::mem::take(&mut self.jobs[id].task).ends;

        let mut lost_on = Vec::new();
        let has_writable_mount = self.settings.mounts.iter().any(|mount| mount.writable);
        if has_writable_mount || attempt.plan.in_place.is_some() {
            lost_on.extend(
                ends.into_iter()
                    .filter(|(_, ended)| ended.is_none())
                    .map(|(node, _)| node),
            );
        }
        for node in &lost_on {
            self.effects.send(node, ToWorker::Abandon { task });
        }

        // The job's group must have counted its start before that is taken back.
        self.announce_starts_and_ends();
        if let Some(member) = attempt.member {
            self.edit_progress(member.array, |progress| progress.running -= 1);
        }
        self.charge(&attempt);
        // Requests have no limit, so they are only in the history, which is not kept in memory.
        if !attempt.scheduling.is_requeue_requested {
            self.add_note(
                id,
                format!("Attempt {} does not count. {cause}", task.attempt),
            );
        }
        self.effects.changes.lost_attempts.push(attempt);

        let not_before = self.pause_after_requeue(id);
        self.record(
            id,
            Event::Requeued {
                cause,
                lost_on,
                not_before,
            },
        );
        self.choose_shapes([id], ShapeChoice::KeepIfPossible);
    }

    /// Has a node that has just connected stop its lost attempts. `kept` are the tasks that it still has.
    pub(crate) fn stop_lost_attempts(&mut self, node: &NodeName, kept: &[TaskId]) {
        let waiting = self
            .jobs
            .iter()
            .map(ActiveJob::job)
            .filter(|job| job.scheduling.lost_on.contains(node));
        let tasks: Vec<TaskId> = waiting.map(|job| job.task_id()).collect();
        for task in tasks {
            if kept.contains(&task) {
                self.effects.send(node, ToWorker::Abandon { task });
            } else {
                self.on_attempt_gone(node, task);
            }
        }
    }

    pub(crate) fn on_attempt_gone(&mut self, node: &NodeName, task: TaskId) {
        let Some(job) = self.jobs.get(task.job).map(ActiveJob::job) else {
            return;
        };
        if task.phase == Phase::Run
            && job.attempt == task.attempt
            && job.scheduling.lost_on.contains(node)
        {
            self.record(
                task.job,
                Event::AttemptGone {
                    node: Some(node.clone()),
                },
            );
        }
    }
}
