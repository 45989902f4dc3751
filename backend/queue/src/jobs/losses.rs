//! What becomes of a job that loses a node: it is stopped on the others, and then fails or runs again.

use std::sync::Arc;

use skep_model::records::{LeftoverFolder};
use skep_model::words::join;
use skep_model::{
    Cause, Event, Exit, Job, JobId, NodeName, Outcome, Phase, TaskEnd, TaskId, WaitReason, Waiting,
};
use skep_protocol::worker::ToWorker;

use super::Queue;
use super::membership::Link;

/// A job may well be what brings its nodes down.
const MAX_ATTEMPTS: u32 = 4;

/// Whether an attempt that ends like this is followed by another.
pub(super) fn runs_again(job: &Job, outcome: &Outcome) -> bool {
    outcome.cause == Cause::NodeLost && job.plan.may_requeue && job.attempt < MAX_ATTEMPTS
}

/// `how` follows the node's name in a sentence.
pub(super) fn lost(node: &NodeName, how: &str) -> Outcome {
    Outcome::new(
        Cause::NodeLost,
        format!("Node {node} {how}, so the job was stopped."),
    )
}

/// Two attempts must not write to a shared folder at once.
pub(super) fn wait_for_lost_attempt(job: &Job) -> Option<Waiting> {
    (!job.scheduling.lost_on.is_empty()).then(|| Waiting {
        reason: WaitReason::LostAttempt,
        message: format!(
            "Its lost attempt may still be writing to a shared folder. It runs again when {} is back, or an admin releases it.",
            join(&job.scheduling.lost_on)
        ),
        position: None,
        estimated_start: None,
    })
}

impl Queue {
    pub(super) fn lose_part(&mut self, id: JobId, node: &NodeName, how: &str) {
        self.lose_part_with(id, node, lost(node, how));
    }

    pub(super) fn lose_part_with(&mut self, id: JobId, node: &NodeName, lost: Outcome) {
        let active = &self.jobs[&id];
        if active.job.builder.is_some() {
            let last = active
                .job
                .stopping
                .clone()
                .or((active.job.build_attempt >= MAX_ATTEMPTS).then_some(lost));
            self.forget_task(id);
            self.active(id).quiet.clear();
            return self.record(
                id,
                last.map_or(Event::BuildAbandoned, |outcome| Event::Finished { outcome }),
            );
        }
        // One of Slurm's nodes never comes back.
        if self
            .members
            .get(node)
            .is_some_and(|member| member.link != Link::Connected)
        {
            self.effects.batch.leftovers.push(LeftoverFolder {
                task: active.task_id(),
                node: node.clone(),
                kept_until: None,
            });
        }

        // A program that failed meanwhile may well have failed for lack of that node.
        let first = active
            .ends
            .get(&active.job.placement[0].node)
            .and_then(Option::as_ref);
        if first.is_some_and(|ended| {
            matches!(
                ended.result.ending,
                TaskEnd::Exited(Exit::Code(0)) | TaskEnd::TimeLimit
            )
        }) {
            self.note(id, format!("Node {node} was lost after the program ended, with any last output of its ranks."));
        } else {
            self.stop(id, lost);
        }
        self.end_part(id, node, None);
    }

    /// Every part of its attempt has ended or been lost.
    pub(super) fn requeue(&mut self, id: JobId, cause: String) {
        let now = self.now;
        let shares_files = self.settings.mounts.iter().any(|mount| mount.writable);
        let active = self.active(id);
        let task = active.task_id();
        let attempt = Job {
            finished_at: Some(now),
            ..Job::clone(&active.job)
        };
        let lost = std::mem::take(&mut active.ends)
            .into_iter()
            .filter(|(_, ended)| shares_files && ended.is_none());
        let lost_on: Vec<NodeName> = lost.map(|(node, _)| node).collect();
        (active.quiet, active.remote_starts, active.remote_exits) = Default::default();
        lost_on.iter().for_each(|node| self.ask_if_gone(node, task));
        // Its array must have heard of its start.
        self.follow_up();
        if let Some(member) = attempt.member {
            let whole = &mut self.active(member.array).job;
            Arc::make_mut(whole)
                .progress
                .iter_mut()
                .for_each(|progress| progress.running -= 1);
            let whole = whole.clone();
            self.effects.batch.jobs.insert(member.array, whole);
        }
        self.charge(&attempt);
        self.effects.batch.lost_attempts.push(attempt);
        self.note(
            id,
            format!("Attempt {} does not count. {cause}", task.attempt),
        );
        self.record(id, Event::Requeued { cause, lost_on });
        self.settle_anew([id], true);
    }

    fn ask_if_gone(&mut self, node: &NodeName, task: TaskId) {
        self.effects
            .messages
            .push((node.clone(), ToWorker::Abandon { task }));
    }

    /// `node` has connected, and has these tasks.
    pub(super) fn ask_after_lost_attempts(&mut self, node: &NodeName, kept: &[TaskId]) {
        let awaiting = self
            .jobs
            .values()
            .filter(|active| active.job.scheduling.lost_on.contains(node));
        for task in awaiting.map(|active| active.task_id()).collect::<Vec<_>>() {
            if kept.contains(&task) {
                self.ask_if_gone(node, task)
            } else {
                self.on_gone(node, task)
            }
        }
    }

    pub(super) fn on_gone(&mut self, node: &NodeName, task: TaskId) {
        let job = self
            .jobs
            .get(&task.job)
            .map(|active| &active.job)
            .filter(|_| task.phase == Phase::Run);
        if job
            .is_some_and(|job| job.attempt == task.attempt && job.scheduling.lost_on.contains(node))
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
