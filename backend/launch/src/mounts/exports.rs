//! The folders that a job's first node serves to its other nodes.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use skep_files::Input;
use skep_model::Task;
use skep_sandbox::{SCRATCH_DIR, WORK_DIR};

// The first node serves the job's folders under these names.
pub(crate) const JOB_EXPORT: &str = "job";
pub(crate) const SCRATCH_EXPORT: &str = "scratch";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ServedFolder {
    pub name: String,
    pub path: PathBuf,
    /// The inputs in the folder of which the other nodes have copies.
    pub inputs: Vec<Input>,
}

impl ServedFolder {
    fn new(name: &str, path: &str) -> Self {
        Self {
            name: name.into(),
            path: path.into(),
            inputs: Vec::new(),
        }
    }
}

pub(crate) fn export_names(task: &Task) -> &'static [&'static str] {
    if task.has_scratch() {
        &[JOB_EXPORT, SCRATCH_EXPORT]
    } else {
        &[JOB_EXPORT]
    }
}

/// Returns the folders that this task's node serves, which on most nodes are none.
pub(crate) fn served_folders(task: &Task) -> Vec<ServedFolder> {
    if !task.is_first() || !task.uses_file_service() {
        return Vec::new();
    }

    let mut job = ServedFolder::new(JOB_EXPORT, WORK_DIR);
    let mut scratch = ServedFolder::new(SCRATCH_EXPORT, SCRATCH_DIR);
    for file in task.copied_inputs() {
        let input_at = |path: &str| Input {
            path: path.into(),
            copy: file.digest.to_string(),
        };
        match task.path_in_scratch(&file.path) {
            Some(path) => scratch.inputs.push(input_at(path)),
            None => job.inputs.push(input_at(file.path.as_str())),
        }
    }

    if task.has_scratch() {
        vec![job, scratch]
    } else {
        vec![job]
    }
}
