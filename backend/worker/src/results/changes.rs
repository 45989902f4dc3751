//! Finds what a task has made or changed, and how much of it fits within the limits.

use std::collections::HashMap;
use std::time::SystemTime;

use bytesize::ByteSize;
use skep_launch::TaskFolder;
use skep_model::words::count;
use skep_model::{FilePath, JobFile, Phase, Task, TaskLimits};
use skep_protocol::transfer::LARGE_FILE_BYTES;

use super::job_folders::{FoundFile, JobFolders, Listing};
use crate::cache::digest_of;

/// The walk stops after this many entries, or twice the limit on results if that is more. Folders
/// cost nothing to make, so a job could otherwise keep it going for hours.
const DEFAULT_MAX_ENTRIES: usize = 2_000_000;
/// The names of a build's files are limited, since the message that starts the run lists them.
const MAX_BUILT_NAME_BYTES: usize = 4 << 20;

/// The files that a task started with.
pub(super) struct InitialFiles {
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

    /// Returns whether this is an initial file to which nothing has been done since the task began.
    pub fn is_untouched(&self, path: &FilePath, found: &FoundFile) -> bool {
        let Some(initial) = self.files.get(path) else {
            return false;
        };
        initial.size == found.size
            && initial.modified_at == Some(found.modified.into())
            && self
                .handed_over_at
                .is_some_and(|start| found.changed <= start)
    }

    /// Returns whether this is an initial file that has the content that it had.
    fn is_unchanged(&self, folders: &JobFolders, path: &FilePath, found: &FoundFile) -> bool {
        let Some(initial) = self.files.get(path) else {
            return false;
        };
        if initial.size != found.size || initial.executable != found.executable {
            return false;
        }
        // Times are coarse, so they are trusted only where reading the file would take long.
        if found.size >= LARGE_FILE_BYTES && self.is_untouched(path, found) {
            return true;
        }
        folders
            .open(path, found)
            .and_then(digest_of)
            .is_ok_and(|digest| digest == initial.digest)
    }
}

#[derive(Default)]
pub(super) struct Changes {
    /// The files that the task has made or changed, the smallest first.
    pub results: Vec<(FilePath, FoundFile)>,
    /// The files that the task started with and has deleted, which later jobs are not to inherit.
    pub removed: Vec<JobFile>,
    pub notes: Vec<String>,
    /// Sentences on data that cannot be sent.
    pub left_behind: Vec<String>,
}

pub(super) fn find_changes(folders: &JobFolders, initial: &InitialFiles, task: &Task) -> Changes {
    let is_build = task.id.phase == Phase::Build;
    let max_entries = DEFAULT_MAX_ENTRIES.max(2 * task.limits.result_files as usize);
    let listing = folders.list(max_entries);
    let mut changes = Changes::default();
    changes.describe_omissions(&listing, max_entries);

    // Only a complete listing proves that a file is gone.
    let is_complete = !listing.is_cut_short && listing.unreadable.is_empty();
    if !is_build && is_complete {
        changes.removed = initial
            .files
            .values()
            .filter(|file| !listing.files.contains_key(&file.path))
            .cloned()
            .collect();
    }

    for (path, found) in listing.files {
        if is_build && path.folders().any(|folder| folder.ends_with("CMakeFiles")) {
            continue;
        }
        // A build that makes the very file that was uploaded has still made it.
        let was_rebuilt =
            is_build && found.executable && found.modified > SystemTime::from(task.submitted_at);
        if was_rebuilt || !initial.is_unchanged(folders, &path, &found) {
            changes.results.push((path, found));
        }
    }

    let max_name_bytes = if is_build {
        MAX_BUILT_NAME_BYTES
    } else {
        usize::MAX
    };
    changes.keep_within(task.limits, max_name_bytes);
    changes
}

/// Returns a count of the paths with one example, or `None` if there are none.
fn summarise(paths: &[String]) -> Option<String> {
    let example = paths.iter().min()?;
    Some(format!(
        "{}, such as {example:?}",
        count(paths.len() as u64, "path")
    ))
}

impl Changes {
    fn describe_omissions(&mut self, listing: &Listing, max_entries: usize) {
        if let Some(special) = summarise(&listing.special) {
            self.notes.push(format!(
                "Special files, and links to anything but a file of the job, are not kept: \
                 {special}."
            ));
        }
        if let Some(unreadable) = summarise(&listing.unreadable) {
            self.left_behind.push(format!(
                "Paths were left out that cannot be read, are longer than 1024 bytes, or would be \
                 stored under the name of another: {unreadable}."
            ));
        }
        if listing.is_cut_short {
            self.left_behind.push(format!(
                "Only the first {max_entries} entries of the job's folder were looked at."
            ));
        }
    }

    /// Keeps the smallest results, so that one huge dump does not cost those beside it.
    fn keep_within(&mut self, limits: TaskLimits, max_name_bytes: usize) {
        self.results.sort_by_key(|(_, found)| found.size);

        let mut kept = 0;
        let mut bytes = 0u64;
        let mut name_bytes = 0;
        for (path, found) in self.results.iter().take(limits.result_files as usize) {
            bytes = bytes.saturating_add(found.size);
            name_bytes += path.encoded_len();
            if bytes > limits.result_bytes || name_bytes > max_name_bytes {
                break;
            }
            kept += 1;
        }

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
