//! Ends a run, and gives it its outcome.
//!
//! A job is a gang. Once its task has ended on one node, the others are killed. The job finishes, and its
//! cores are free, only when every node has reported its end or has been lost.

use std::time::Duration;

use skep_diagnosis::SeenLaunch;
use skep_model::records::LeftoverFolder;
use skep_model::{Cause, Event, Finding, JobId, NodeAssignment, NodeName, Outcome, TaskResult};
use skep_protocol::worker::{Collected, ToWorker};

use crate::Queue;
use crate::jobs::losses::runs_again;
use crate::jobs::reports::TaskOutcome;
use crate::tables::jobs::ActiveJob;

/// A node keeps a folder whose results did not all come back for this long.
pub const KEPT_FOLDER_S: u32 = 24 * 3600;

/// Says which results stayed on the node, if any did, and how to get them.
pub fn describe_left_behind(node: &NodeName, collected: &Collected) -> Option<String> {
    let what = collected.left_behind.clone()?;
    if !collected.is_kept {
        return Some(what);
    }
    Some(format!(
        "{what} The job's folder stays on {node} for a day. Until then its files can be downloaded, or \
         collected again once there is room."
    ))
}

/// What the nodes' reports say about a run as a whole.
struct Verdict {
    outcome: Outcome,
    finding: Option<Finding>,
    notes: Vec<String>,
}

/// Returns the report of each node that was not lost, in the order of the job's placement.
fn reports_of(active: &ActiveJob) -> Vec<(&NodeName, &TaskOutcome)> {
    let nodes = active
        .job()
        .placement
        .iter()
        .map(|assignment| &assignment.node);
    nodes
        .filter_map(|node| Some((node, active.task.ends[node].as_ref()?)))
        .collect()
}

fn judge_run(active: &ActiveJob, launch: SeenLaunch) -> Verdict {
    let job = active.job();
    let reports = reports_of(active);
    let results: Vec<_> = reports
        .iter()
        .map(|(node, ended)| (*node, &ended.result))
        .collect();
    let (mut outcome, finding) = match job.stopping.clone() {
        Some(outcome) => (outcome, None),
        None => skep_diagnosis::run_outcome(&job.plan, &results),
    };

    let mut notes = Vec::new();
    for (_, ended) in &reports {
        notes.extend_from_slice(&ended.result.notes);
        notes.extend_from_slice(&ended.collected.notes);
    }
    notes.extend(skep_diagnosis::blame_scripts_build(&mut outcome, &results));
    if let Some(note) = skep_diagnosis::serial_note(&job.plan, &results) {
        notes.push(note);
        outcome = outcome.offering_builds(&job.plan);
    }
    // Without every node's figures, advice on the job's size would mislead.
    if reports.len() == active.task.ends.len() {
        notes.extend(advise_on_resources(active, &results, launch));
    }

    let left_behind = reports
        .iter()
        .find_map(|(node, ended)| describe_left_behind(node, &ended.collected));
    match left_behind {
        Some(what) if outcome.cause == Cause::Completed => {
            let message =
                format!("The program succeeded, but not all of its results came back. {what}");
            outcome = Outcome::new(Cause::ResultsIncomplete, message);
        }
        what => notes.extend(what),
    }
    Verdict {
        outcome,
        finding,
        notes,
    }
}

fn advise_on_resources(
    active: &ActiveJob,
    results: &[(&NodeName, &TaskResult)],
    launch: SeenLaunch,
) -> Vec<String> {
    let Some(elapsed_ms) = results.iter().map(|(_, result)| result.elapsed_ms).max() else {
        return Vec::new();
    };
    let cpu_ms: f64 = results.iter().map(|(_, result)| result.cpu_ms as f64).sum();
    let peak_memory_mb = |assignment: &NodeAssignment| {
        let ended = active.task.ends[&assignment.node].as_ref();
        ended.map_or(0, |ended| ended.peak_memory_mb)
    };
    let elapsed = Duration::from_millis(elapsed_ms);
    let mut advice = skep_diagnosis::resource_advice(
        active.job(),
        elapsed,
        cpu_ms / elapsed_ms as f64,
        launch,
        peak_memory_mb,
    );

    let gpu_loads: Vec<_> = reports_of(active)
        .iter()
        .flat_map(|(_, ended)| &ended.gpu_loads)
        .copied()
        .collect();
    advice.extend(skep_diagnosis::idle_gpu_advice(
        active.job().gpus() as usize,
        &gpu_loads,
        elapsed,
    ));
    advice
}

impl Queue {
    /// Notes that the run has ended on one node. A node that was lost has no report.
    pub(crate) fn end_run_on(&mut self, id: JobId, node: &NodeName, ended: Option<TaskOutcome>) {
        let active = &mut self.jobs[id];
        active.task.ends.insert(node.clone(), ended);
        if active.busy_nodes().next().is_none() {
            self.end_attempt(id);
        } else if active.task.ends.len() == 1 {
            self.tell_busy_nodes(id, |task| ToWorker::Kill { task });
        }
    }

    fn end_attempt(&mut self, id: JobId) {
        let timers = self.jobs[id]
            .task
            .ends
            .values()
            .flatten()
            .map(|ended| ended.result.elapsed_ms);
        if let Some(longest_ms @ 1..) = timers.max() {
            self.check_run_time(id, Duration::from_millis(longest_ms));
        }
        self.forget_task(id);

        let job = self.jobs[id].job();
        match &job.stopping {
            Some(outcome) if runs_again(job, outcome) => self.requeue(id, outcome.message.clone()),
            _ => self.finish_run(id),
        }
    }

    fn finish_run(&mut self, id: JobId) {
        let explained = self.jobs[id]
            .task
            .ends
            .values_mut()
            .flatten()
            .find_map(|ended| ended.explained.take());
        let (explanation, profiles) = explained
            .map(|explained| (explained.explanation, explained.profiles))
            .unwrap_or_default();
        if let Some(profiles) = profiles {
            self.effects.changes.profiles.push((id, profiles));
        }
        self.save_kept_folders(id);

        let Verdict {
            mut outcome,
            finding,
            notes,
        } = judge_run(&self.jobs[id], explanation.longest_launch);
        let reports = reports_of(&self.jobs[id]);
        let changed_result = reports
            .iter()
            .find_map(|(_, ended)| ended.result.changed_result.clone());
        for note in notes {
            self.add_note(id, note);
        }
        for finding in explanation.findings(&mut outcome, finding, changed_result.as_ref()) {
            self.record(id, Event::Found { finding });
        }
        self.record(id, Event::Finished { outcome });
    }

    fn save_kept_folders(&mut self, id: JobId) {
        let active = &self.jobs[id];
        for (node, ended) in reports_of(active) {
            if ended.collected.left_behind.is_some() && ended.collected.is_kept {
                self.effects.changes.leftovers.push(LeftoverFolder {
                    task: active.job().task_id(),
                    node: node.clone(),
                    kept_until: Some(self.now.plus_seconds(KEPT_FOLDER_S)),
                });
            }
        }
    }
}
