//! What the queue wants done in the world outside it.

use std::sync::Arc;

use skep_model::records::{ChangeSet, NodeChange};
use skep_model::{Event, FileOrigin, Job, JobFile, JobId, NodeName, Timestamp};
use skep_protocol::worker::ToWorker;

#[derive(Default)]
pub struct Effects {
    /// These must be committed before anything else is done.
    pub changes: ChangeSet,
    pub messages: Vec<(NodeName, ToWorker)>,
    /// Slurm's nodes whose connections are to be closed, after those messages.
    pub dismissed_nodes: Vec<NodeName>,
    /// Slurm has something to be told, or may have something to tell.
    pub wakes_slurm: bool,
    /// This many members of groups were cancelled without ever having been made.
    pub unmade_cancelled: u32,
}

impl Effects {
    pub(crate) fn send(&mut self, node: &NodeName, message: ToWorker) {
        self.messages.push((node.clone(), message));
    }

    pub(crate) fn save_job(&mut self, job: Arc<Job>) {
        self.changes.jobs.insert(job.id, job);
    }

    pub(crate) fn save_event(&mut self, job: JobId, at: Timestamp, event: Event) {
        self.changes
            .events
            .push(skep_model::records::JobEvent { job, at, event });
    }

    pub(crate) fn save_files(&mut self, job: JobId, origin: FileOrigin, files: &[JobFile]) {
        if !files.is_empty() {
            self.changes.files.push((job, origin, files.to_vec()));
        }
    }

    pub(crate) fn save_node(&mut self, node: &NodeName, change: NodeChange) {
        self.changes.nodes.push((node.clone(), change));
    }
}
