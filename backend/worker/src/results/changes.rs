//! Finds what a task has made or changed, and how much of it fits within the limits.

use std::collections::HashMap;
use std::time::SystemTime;

use bytesize::ByteSize;
use skep_launch::TaskFolder;
use skep_model::words::count;
use skep_model::{FilePath, JobFile, Phase, Task, TaskLimits};
use skep_protocol::transfer::LARGE_FILE_BYTES;

use crate::cache::digest_of;
use crate::results::job_folders::{FoundFile, JobFolders};

/// Folders cost nothing to make, so a job could otherwise keep the walk going for hours.
const LEAST_ENTRIES: usize = 2_000_000;
/// A build's files are listed in the message that starts the run.
const MAX_BUILT_NAME_BYTES: usize = 4 << 20;

/// The files that a task started with.
pub(crate) struct InitialFiles {
    pub files: HashMap<FilePath, JobFile>,
    handed_over_at: Option<SystemTime>,
}

impl InitialFiles {
    pub fn of(folder: &TaskFolder) -> Self {
        let files = folder.first_files().into_iter();
        Self {
            files: files.map(|file| (file.path.clone(), file)).collect(),
            handed_over_at: folder.handed_over_at(),
        }
    }

    /// Whether this is one of them, and nothing has been done to it since the task began.
    pub fn is_untouched(&self, path: &FilePath, found: &FoundFile) -> bool {
        self.files.get(path).is_some_and(|first| {
            first.size == found.size
                && first.modified_at == Some(found.modified.into())
                && Some(found.changed) <= self.handed_over_at
        })
    }

    /// Whether this is one of them, with the content that it had.
    fn is_unchanged(&self, folders: &JobFolders, path: &FilePath, found: &FoundFile) -> bool {
        let Some(first) = self.files.get(path) else {
            return false;
        };
        if first.size != found.size || first.executable != found.executable {
            return false;
        }
        // Times are coarse, so they are trusted only where reading the file would take long.
        if found.size >= LARGE_FILE_BYTES && self.is_untouched(path, found) {
            return true;
        }
        folders
            .open(path, found)
            .and_then(digest_of)
            .is_ok_and(|digest| digest == first.digest)
    }
}

#[derive(Default)]
pub(crate) struct Changes {
    /// The smallest come first.
    pub results: Vec<(FilePath, FoundFile)>,
    /// Files that it started with and has deleted, which later jobs are not to inherit.
    pub removed: Vec<JobFile>,
    pub notes: Vec<String>,
    /// Sentences on data that cannot be sent.
    pub left_behind: Vec<String>,
}

pub(crate) fn find_changes(folders: &JobFolders, first: &InitialFiles, task: &Task) -> Changes {
    let is_build = task.id.phase == Phase::Build;
    let max_entries = LEAST_ENTRIES.max(2 * task.limits.result_files as usize);
    let listing = folders.list(max_entries);
    let mut survey = Changes::default();

    if !is_build && !listing.is_cut_short && listing.unreadable.is_empty() {
        let missing = first
            .files
            .values()
            .filter(|file| !listing.files.contains_key(&file.path));
        survey.removed = missing.cloned().collect();
    }
    for (path, found) in listing.files {
        if is_build && path.folders().any(|folder| folder.ends_with("CMakeFiles")) {
            continue;
        }
        // A build that makes the very file that was uploaded has still made it.
        let was_rebuilt =
            is_build && found.executable && found.modified > SystemTime::from(task.submitted_at);
        if was_rebuilt || !first.is_unchanged(folders, &path, &found) {
            survey.results.push((path, found));
        }
    }

    let some_of = |paths: &[String]| {
        let example = paths.iter().min()?;
        Some(format!(
            "{}, such as {example:?}",
            count(paths.len() as u64, "path")
        ))
    };
    if let Some(special) = some_of(&listing.special) {
        survey.notes.push(format!(
            "Special files, and links to anything but a file of the job, are not kept: {special}."
        ));
    }
    if let Some(unreadable) = some_of(&listing.unreadable) {
        survey.left_behind.push(format!(
            "Paths were left out that cannot be read, are longer than 1024 bytes, or would be stored under the name of another: {unreadable}."
        ));
    }
    if listing.is_cut_short {
        survey.left_behind.push(format!(
            "Only the first {max_entries} entries of the job's folder were looked at."
        ));
    }
    let max_name_bytes = if is_build {
        MAX_BUILT_NAME_BYTES
    } else {
        usize::MAX
    };
    survey.keep_within(task.limits, max_name_bytes);
    survey
}

impl Changes {
    /// Keeps the smallest results, so that one huge dump does not cost those beside it.
    fn keep_within(&mut self, limits: TaskLimits, max_name_bytes: usize) {
        self.results.sort_by_key(|(_, found)| found.size);
        let mut bytes = 0u64;
        let mut name_bytes = 0;
        let fitting = self
            .results
            .iter()
            .take(limits.result_files as usize)
            .take_while(|(path, found)| {
                bytes = bytes.saturating_add(found.size);
                name_bytes += path.encoded_len();
                bytes <= limits.result_bytes && name_bytes <= max_name_bytes
            });
        let kept = fitting.count();
        let left_out = self.results.split_off(kept);
        if let Some((largest, _)) = left_out.last() {
            self.left_behind.push(format!(
                "Results are limited to {} and {}, which left out {}, such as \"{largest}\".",
                count(limits.result_files, "file"),
                ByteSize(limits.result_bytes),
                count(left_out.len() as u64, "file")
            ));
        }
    }
}
