//! Names the paths outside its folders that a job has tried to write to.
//!
//! The sandbox refuses such a write, but many programs ignore the error or crash later for it. Two
//! sources tell us of one: the probe in each rank, and error messages in the job's output.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use skep_sandbox::{HOME, TEMPORARY_DIR};

use crate::setup::runtime::Runtime;

/// The C library's description of `EROFS`.
const READ_ONLY: &str = "Read-only file system";
const MAX_NOTES: usize = 3;
/// Libraries try to write caches and devices in these folders, and cope with a refusal.
const SYSTEM_FOLDERS: [&str; 8] = [
    "/dev", "/etc", "/lib", "/proc", "/run", "/sys", "/usr", "/var",
];

pub(crate) struct RefusedWrites {
    has_scratch: bool,
    noted_paths: BTreeSet<String>,
}

impl RefusedWrites {
    pub fn new(has_scratch: bool) -> Self {
        Self {
            has_scratch,
            noted_paths: BTreeSet::new(),
        }
    }

    /// Returns a note for the job, unless it has had one for this path or enough for others.
    pub fn note_on(&mut self, path: &str) -> Option<String> {
        if self.noted_paths.len() == MAX_NOTES || !self.noted_paths.insert(path.to_owned()) {
            return None;
        }

        let or_scratch = if self.has_scratch {
            ", or one beneath /scratch"
        } else {
            ""
        };
        Some(format!(
            "The job could not write to \"{path}\", which is outside its folder. Use \
             a path inside the job's folder{or_scratch}."
        ))
    }

    pub fn notes_on_output(&mut self, output: &str) -> Vec<String> {
        if !output.contains(READ_ONLY) {
            return Vec::new();
        }

        let mut notes = Vec::new();
        for path in output.lines().filter_map(path_in_message) {
            if let Some(note) = self.note_on(path) {
                notes.push(note);
            }
        }
        notes
    }
}

/// Finds the path in an error message. Most programs put it before the error's description, and
/// Python puts it after.
fn path_in_message(line: &str) -> Option<&str> {
    let (before, after) = line.split_once(READ_ONLY)?;
    let text = if after.contains('/') { after } else { before };

    let is_path = |word: &&str| word.starts_with('/') || word.starts_with("../");

    let last_part = text.trim_end_matches([':', ' ']).rsplit(": ").next()?;
    let quoted = last_part.split(['\'', '"', '‘', '’']).rfind(is_path);
    quoted.or_else(|| last_part.split(' ').rfind(is_path))
}

/// Returns whether a write to this absolute path failed for being outside the job's folders, and
/// not for a folder that is missing within them.
pub(crate) fn is_outside(runtime: &Runtime, path: &Path) -> bool {
    let mut resolved = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => {
                resolved.pop();
            }
            part => resolved.push(part),
        }
    }

    let own = runtime.shared_folders.iter().map(PathBuf::as_path);
    let ignored = SYSTEM_FOLDERS
        .into_iter()
        .chain([HOME, TEMPORARY_DIR])
        .map(Path::new);
    !own.chain(ignored)
        .any(|folder| resolved.starts_with(folder))
}

#[cfg(test)]
mod tests {
    use super::path_in_message;

    #[test]
    fn the_path_is_found_in_the_messages_of_common_programs() {
        for (message, path) in [
            (
                "mkdir: cannot create directory ‘/my data’: Read-only file system",
                "/my data",
            ),
            (
                "/job/run.sh: line 3: ../out.txt: Read-only file system",
                "../out.txt",
            ),
            (
                "OSError: [Errno 30] Read-only file system: '/data'",
                "/data",
            ),
            (
                "Fortran runtime error: Cannot open file '/x.dat': Read-only file system",
                "/x.dat",
            ),
            ("cannot open /out.h5: Read-only file system", "/out.h5"),
        ] {
            assert_eq!(path_in_message(message), Some(path));
        }
        assert_eq!(path_in_message("fopen: Read-only file system"), None);
    }
}
