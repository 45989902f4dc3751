//! What nodes report about their tasks. A job is a gang: once one part has ended the others are
//! killed, and it finishes, and its cores are free, only when every part has ended or been lost.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use skep_model::{
    Cause, Event, FileOrigin, FilePath, JobFile, JobId, NodeName, Outcome, Phase, RemoteExit, RemoteStart, TaskId,
    TaskResult,
};
use skep_protocol::worker::ToWorker;

use super::{Active, Queue, build_key, overlay};

pub(crate) enum TaskReport {
    RemoteStart(RemoteStart),
    RemoteExit(RemoteExit),
    Quiet,
    Ended(Box<Ended>),
}

pub(crate) struct Ended {
    pub result: TaskResult,
    pub files: Vec<JobFile>,
    pub notes: Vec<String>,
    /// Worked out by the session, since it takes the log.
    pub build_failure: Option<Outcome>,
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
        let id = task.job;
        let current = self
            .jobs
            .get_mut(&id)
            .filter(|active| active.task_id() == task && active.busy_nodes().any(|name| name == node));
        let Some(active) = current else { return };
        let first_node = active.nodes().next().expect("this node is one").clone();
        match report {
            TaskReport::Ended(ended) if task.phase == Phase::Build => self.end_build(id, node, *ended),
            TaskReport::Ended(ended) => self.end_part(id, node, Some(*ended)),
            TaskReport::RemoteStart(start) => {
                let known =
                    active.remote_starts.contains(&start) || active.remote_exits.iter().any(|exit| exit.id == start.id);
                if !known && *node == first_node && active.busy_nodes().any(|name| *name == start.node) {
                    active.remote_starts.push(start.clone());
                    self.effects.messages.push((start.node.clone(), ToWorker::RemoteStart { task, start }));
                }
            }
            TaskReport::RemoteExit(exit) if !active.remote_exits.contains(&exit) => {
                active.remote_starts.retain(|start| start.id != exit.id);
                active.remote_exits.push(exit);
                self.effects.messages.push((first_node, ToWorker::RemoteExit { task, exit }));
            }
            TaskReport::RemoteExit(_) => {}
            TaskReport::Quiet => {
                let is_first = active.quiet.is_empty();
                active.quiet.insert(node.clone());
                if active.is_over() {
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
        let Active { job, files, .. } = &self.jobs[&id];
        if let Some(outcome) = job.stopping.clone().or(ended.build_failure) {
            return self.record(id, Event::Finished { outcome });
        }
        let toolchain = self.machine(node).map(|machine| machine.toolchain.clone()).unwrap_or_default();
        let key = build_key(job.owner, files, job.plan.build.as_deref().unwrap_or_default(), &toolchain);
        ended.notes.into_iter().for_each(|note| self.note(id, note));
        self.accept_build(id, key, ended.files, None);
    }

    pub(super) fn accept_build(&mut self, id: JobId, key: String, built: Vec<JobFile>, reused_from: Option<JobId>) {
        self.save_files(id, FileOrigin::Build, &built);
        let active = self.active(id);
        match skep_intake::program_after_build(&active.job.plan, &active.files, &built) {
            Ok(program) => {
                active.files = overlay(std::mem::take(&mut active.files), &built);
                active.quiet.clear();
                self.effects.batch.build_keys.push((id, key));
                self.record(id, Event::Built { reused_from, program });
            }
            Err(cause) => self.record(id, Event::Finished { outcome: Outcome::new(Cause::BuildFailed, cause.0) }),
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
        self.forget_task(id);
        let Active { job, ends, .. } = &self.jobs[&id];
        let parts: Vec<(&NodeName, &Ended)> =
            job.placement.iter().filter_map(|part| Some((&part.node, ends[&part.node].as_ref()?))).collect();
        let results: Vec<_> = parts.iter().map(|(node, ended)| (*node, &ended.result)).collect();
        let outcome = job.stopping.clone().unwrap_or_else(|| skep_diagnosis::run_outcome(&job.plan, &results));
        let (files, mut notes) = merge_outputs(&parts);
        notes.extend(skep_diagnosis::serial_note(&job.plan, &results));
        self.save_files(id, FileOrigin::Output, &files);
        notes.into_iter().for_each(|note| self.note(id, note));
        self.record(id, Event::Finished { outcome });
    }
}

/// Nodes share no file system, so two may have written different files under one name.
fn merge_outputs(parts: &[(&NodeName, &Ended)]) -> (Vec<JobFile>, Vec<String>) {
    let mut files: BTreeMap<FilePath, JobFile> = BTreeMap::new();
    let mut notes: Vec<String> = parts.iter().flat_map(|(_, ended)| ended.notes.clone()).collect();
    let mut clashes = Vec::new();
    for (node, file) in parts.iter().flat_map(|(node, ended)| ended.files.iter().map(move |file| (node, file))) {
        match files.entry(file.path.clone()) {
            Entry::Vacant(free) => drop(free.insert(file.clone())),
            Entry::Occupied(taken) if taken.get().digest != file.digest => clashes.push((node, file)),
            Entry::Occupied(_) => {}
        }
    }
    if let Some((node, JobFile { path, .. })) = clashes.first() {
        notes.push(format!(
            "Nodes share no file system, and several wrote \"{path}\". The first node's has that name; the others' are like \"{node}/{path}\"."
        ));
    }
    for (node, file) in clashes {
        match format!("{node}/{}", file.path).parse::<FilePath>().ok().filter(|path| !files.contains_key(path)) {
            Some(path) => drop(files.insert(path.clone(), JobFile { path, ..file.clone() })),
            None => notes.push(format!("Some files from {node} had no free name, and are not kept.")),
        }
    }
    (files.into_values().collect(), notes)
}
