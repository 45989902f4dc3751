//! What nodes report about their tasks. A job is a gang: once one part has ended the others are
//! killed, and it finishes, and its cores are free, only when every part has ended or been lost.

use skep_model::records::{ReusableBuild, LeftoverFolder};
use skep_model::{
    Cause, Event, FileOrigin, Finding, JobFile, JobId, NodeAssignment, NodeName, Outcome, Phase,
    RemoteExit, RemoteStart, TaskId, TaskResult,
};
use skep_protocol::worker::{Collected, ToWorker};

use super::losses::runs_again;
use super::{Active, BuildKey, Queue};
use crate::recovery::{KEPT_S, left_behind_on};
use crate::watch::Explained;

pub(crate) enum TaskReport {
    RemoteStart(RemoteStart),
    RemoteExit(RemoteExit),
    Quiet,
    Gone,
    Deadlocked(Finding),
    Ended(Box<Ended>),
}

pub(crate) struct Ended {
    pub result: TaskResult,
    /// What a build made. The results of a run are stored without the queue.
    pub built: Vec<JobFile>,
    pub collected: Collected,
    /// Worked out by the session, since it takes the log.
    pub build_failure: Option<Outcome>,
    /// The most that its samples showed.
    pub peak_memory_mb: u64,
    pub explained: Option<Explained>,
}

impl Ended {
    pub fn of(result: TaskResult) -> Self {
        Self {
            result,
            built: Vec::new(),
            collected: Collected::default(),
            build_failure: None,
            peak_memory_mb: 0,
            explained: None,
        }
    }
}

impl Active {
    /// Whether nothing is left that a kill could cut short.
    pub(super) fn is_over(&self) -> bool {
        !self.ends.is_empty() || self.nodes().all(|node| self.quiet.contains(node))
    }
}

impl Queue {
    /// Drops a report on an earlier attempt, a repeated end, and one from a node that has no part.
    pub fn on_report(&mut self, node: &NodeName, task: TaskId, report: TaskReport) {
        if matches!(report, TaskReport::Gone) {
            return self.on_gone(node, task);
        }
        let id = task.job;
        let current = self.jobs.get_mut(&id).filter(|active| {
            active.task_id() == task && active.busy_nodes().any(|name| name == node)
        });
        let Some(active) = current else { return };
        let first_node = active.nodes().next().expect("this node is one").clone();
        match report {
            TaskReport::Ended(ended) if ended.result.was_lost => self.lose_part(
                id,
                node,
                "was restarted, or the job's supervisor there was killed",
            ),
            TaskReport::Ended(ended) => {
                let owner = active.job.owner;
                self.count_failure(node, owner, &ended.result);
                if task.phase == Phase::Build {
                    self.end_build(id, node, *ended)
                } else {
                    self.end_part(id, node, Some(*ended))
                }
            }
            TaskReport::RemoteStart(start) => {
                let known = active.remote_starts.contains(&start)
                    || active.remote_exits.iter().any(|exit| exit.id == start.id);
                if !known
                    && *node == first_node
                    && active.busy_nodes().any(|name| *name == start.node)
                {
                    active.remote_starts.push(start.clone());
                    self.effects
                        .messages
                        .push((start.node.clone(), ToWorker::RemoteStart { task, start }));
                }
            }
            TaskReport::RemoteExit(exit) if !active.remote_exits.contains(&exit) => {
                active.remote_starts.retain(|start| start.id != exit.id);
                active.remote_exits.push(exit);
                self.effects
                    .messages
                    .push((first_node, ToWorker::RemoteExit { task, exit }));
            }
            TaskReport::RemoteExit(_) | TaskReport::Gone => {}
            TaskReport::Deadlocked(finding) => {
                // Ranks that are left waiting while a job ends for another reason are no deadlock.
                if active.job.stopping.is_none()
                    && active.ends.is_empty()
                    && active.quiet.is_empty()
                {
                    let outcome = Outcome::new(Cause::Deadlock, finding.message.clone());
                    self.record(id, Event::Found { finding });
                    self.stop(id, outcome);
                }
            }
            TaskReport::Quiet => {
                let is_first = active.quiet.is_empty();
                active.quiet.insert(node.clone());
                if active.is_over() && active.ends.is_empty() {
                    // The others are killed once the first has ended, or its mpirun would complain of losing them.
                    self.effects
                        .messages
                        .push((first_node, ToWorker::Kill { task }));
                } else if active.is_over() {
                    self.tell_busy_nodes(id, |task| ToWorker::Kill { task });
                } else if is_first {
                    // Each node times the job by itself, and this one's limit came first.
                    self.tell_busy_nodes(id, |task| ToWorker::Stop { task });
                }
            }
        }
    }

    fn end_build(&mut self, id: JobId, node: &NodeName, ended: Ended) {
        self.forget_task(id);
        let Active { job, inputs, .. } = &self.jobs[&id];
        let incomplete = ended.collected.left_behind.map(|what| {
            Outcome::new(
                Cause::BuildFailed,
                format!("Not all that its build made could be stored. {what}"),
            )
        });
        let failure = ended
            .build_failure
            .map(|outcome| outcome.offering_builds(&job.plan));
        if let Some(outcome) = job.stopping.clone().or(failure).or(incomplete) {
            ended
                .result
                .notes
                .into_iter()
                .for_each(|note| self.note(id, note));
            return self.record(id, Event::Finished { outcome });
        }
        let toolchain = self
            .machine(node)
            .map(|machine| machine.toolchain.clone())
            .unwrap_or_default();
        let key = BuildKey {
            owner: (job.owner, &job.owner_name),
            inputs,
            plan: &job.plan,
            toolchain: &toolchain,
            mounts: &self.settings.mounts,
            setup: &self.setup,
        };
        let reusable = ended.collected.build_record.map(|record| ReusableBuild {
            key: key.hash(),
            node: node.clone(),
            record,
        });

        ended
            .result
            .notes
            .into_iter()
            .chain(ended.collected.notes)
            .for_each(|note| self.note(id, note));
        self.accept_build(id, reusable, ended.built, None);
    }

    pub(super) fn accept_build(
        &mut self,
        id: JobId,
        reusable: Option<ReusableBuild>,
        built: Vec<JobFile>,
        reused_from: Option<JobId>,
    ) {
        self.save_files(id, FileOrigin::Build, &built);
        // Even if it is not clear what to run, so that choosing costs no second build.
        self.effects
            .batch
            .builds
            .extend(reusable.map(|build| (id, build)));
        let owner = self.jobs[&id].job.owner;
        if !self
            .backlog
            .has_room_for_build(&self.settings, owner, &built)
        {
            let message = "Its build made more files than there is room to list beside its owner's other unfinished jobs. Run it again when some of those have ended.";
            return self.record(
                id,
                Event::Finished {
                    outcome: Outcome::new(Cause::BuildFailed, message),
                },
            );
        }

        let active = self.active(id);
        match skep_intake::program_after_build(
            &active.job.spec,
            &active.job.plan,
            &active.files(),
            &built,
        ) {
            Ok(program) => {
                let built = self.backlog.add_files(owner, built.into());
                let earlier = std::mem::replace(&mut self.active(id).built, built);
                self.backlog.remove_files(owner, &earlier);

                let active = self.active(id);
                active.quiet.clear();
                let was_only_to_build =
                    active.job.plan.job_group.is_some() && active.job.allocation().is_some();
                self.record(
                    id,
                    Event::Built {
                        reused_from,
                        program,
                    },
                );
                if was_only_to_build {
                    self.record(id, Event::TakenBack);
                }
                self.multiply(id);
            }
            Err(outcome) => self.record(id, Event::Finished { outcome }),
        }
    }

    pub(super) fn end_part(&mut self, id: JobId, node: &NodeName, ended: Option<Ended>) {
        let active = self.active(id);
        active.ends.insert(node.clone(), ended);
        if active.busy_nodes().next().is_some() {
            if active.ends.len() == 1 {
                self.tell_busy_nodes(id, |task| ToWorker::Kill { task });
            }
            return;
        }
        let timers = active
            .ends
            .values()
            .flatten()
            .map(|ended| ended.result.elapsed_ms);
        if let Some(longest_ms @ 1..) = timers.max() {
            self.check_run_time(id, std::time::Duration::from_millis(longest_ms));
        }

        let active = self.active(id);
        if let Some(outcome) = active
            .job
            .stopping
            .clone()
            .filter(|outcome| runs_again(&active.job, outcome))
        {
            self.forget_task(id);
            return self.requeue(id, outcome.message);
        }
        let explained = active
            .ends
            .values_mut()
            .flatten()
            .find_map(|ended| ended.explained.take());
        let (explanation, profiles) = explained
            .map(|it| (it.explanation, it.profiles))
            .unwrap_or_default();
        self.effects
            .batch
            .profiles
            .extend(profiles.map(|profiles| (id, profiles)));
        self.forget_task(id);
        let active @ Active { job, ends, .. } = &self.jobs[&id];
        let parts: Vec<(&NodeName, &Ended)> = job
            .placement
            .iter()
            .filter_map(|part| Some((&part.node, ends[&part.node].as_ref()?)))
            .collect();
        let results: Vec<_> = parts
            .iter()
            .map(|(node, ended)| (*node, &ended.result))
            .collect();
        let (mut outcome, finding) = job.stopping.clone().map_or_else(
            || skep_diagnosis::run_outcome(&job.plan, &results),
            |outcome| (outcome, None),
        );
        let mut left_behind = None;
        for (node, ended) in parts
            .iter()
            .filter(|(_, ended)| ended.collected.left_behind.is_some())
        {
            left_behind = left_behind.or_else(|| left_behind_on(node, &ended.collected));
            if ended.collected.is_kept {
                self.effects.batch.leftovers.push(LeftoverFolder {
                    task: active.task_id(),
                    node: (*node).clone(),
                    kept_until: Some(self.now.plus_seconds(KEPT_S)),
                });
            }
        }
        let mut notes: Vec<String> = parts
            .iter()
            .flat_map(|(_, ended)| ended.result.notes.iter().chain(&ended.collected.notes))
            .cloned()
            .collect();
        notes.extend(skep_diagnosis::blame_scripts_build(&mut outcome, &results));
        if let Some(note) = skep_diagnosis::serial_note(&job.plan, &results) {
            notes.push(note);
            outcome = outcome.offering_builds(&job.plan);
        }
        if let Some(elapsed_ms) = results
            .iter()
            .map(|(_, result)| result.elapsed_ms)
            .max()
            .filter(|_| parts.len() == ends.len())
        {
            let busy_cores = results
                .iter()
                .map(|(_, result)| result.cpu_ms as f64)
                .sum::<f64>()
                / elapsed_ms as f64;
            let peak = |part: &NodeAssignment| {
                ends[&part.node]
                    .as_ref()
                    .map_or(0, |ended| ended.peak_memory_mb)
            };
            notes.extend(skep_diagnosis::resource_advice(
                job,
                std::time::Duration::from_millis(elapsed_ms),
                busy_cores,
                peak,
            ));
        }
        match left_behind {
            Some(what) if outcome.cause == Cause::Completed => {
                let message =
                    format!("The program succeeded, but not all of its results came back. {what}");
                outcome = Outcome::new(Cause::ResultsIncomplete, message);
            }
            what => notes.extend(what),
        }
        notes.into_iter().for_each(|note| self.note(id, note));
        explanation
            .findings(&mut outcome, finding)
            .into_iter()
            .for_each(|finding| self.record(id, Event::Found { finding }));
        self.record(id, Event::Finished { outcome });
    }
}
