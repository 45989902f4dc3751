//! Shows the download's sandbox the files and folders that the node's settings name, such as a
//! local index or a certificate.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use url::Url;
use walkdir::WalkDir;

/// Each is shown beneath this folder, by its whole path. Its own place may be taken in a sandbox.
const SHOWN_BENEATH: &str = "/node";

const OWNER_EXECUTE: u32 = 0o100;
const OTHERS_READ: u32 = 0o004;
const OTHERS_EXECUTE: u32 = 0o001;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ShownPath {
    /// The path is absolute, or else relative to the task's folder.
    pub source: PathBuf,
    pub target: PathBuf,
}

pub(super) struct LocalPaths<'a> {
    task_folder: &'a Path,
    shown: Vec<ShownPath>,
    copies: usize,
}

fn in_sandbox(path: &Path) -> PathBuf {
    Path::new(SHOWN_BENEATH).join(path.strip_prefix("/").unwrap_or(path))
}

impl<'a> LocalPaths<'a> {
    pub fn new(task_folder: &'a Path) -> Self {
        Self {
            task_folder,
            shown: Vec::new(),
            copies: 0,
        }
    }

    pub fn into_shown(self) -> Vec<ShownPath> {
        self.shown
    }

    /// Returns a setting as the sandbox needs it. If it is a path or a `file:` URL, what it names is
    /// shown there.
    pub fn translate(&mut self, value: &str) -> anyhow::Result<String> {
        if let Ok(url) = Url::parse(value)
            && url.scheme() == "file"
            && let Ok(path) = url.to_file_path()
        {
            self.show(&path)?;
            return Ok(format!("file://{SHOWN_BENEATH}{}", url.path()));
        }

        let path = match (value.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ if value.starts_with('/') => PathBuf::from(value),
            _ => return Ok(value.to_owned()),
        };
        self.show(&path)?;
        Ok(in_sandbox(&path).display().to_string())
    }

    /// Shows a file or a folder at `target`, if it exists.
    pub fn show_at(&mut self, path: &Path, target: PathBuf) -> anyhow::Result<()> {
        if path.exists()
            && !self
                .shown
                .iter()
                .any(|shown| target.starts_with(&shown.target))
        {
            let shown = self.make_reachable(path, target)?;
            self.shown.push(shown);
        }
        Ok(())
    }

    fn show(&mut self, path: &Path) -> anyhow::Result<()> {
        self.show_at(path, in_sandbox(path))?;

        // A mirror of PyPI has its pages in one folder, and its files in the next.
        if path.ends_with("simple") {
            self.show(&path.with_file_name("packages"))?;
        }
        Ok(())
    }

    /// A root worker's sandbox has an id of its own, so it gets a copy of what only root may read.
    pub fn make_reachable(&mut self, path: &Path, target: PathBuf) -> anyhow::Result<ShownPath> {
        let mut source = path.canonicalize()?;
        if rustix::process::geteuid().is_root() && !is_public(&source) {
            self.copies += 1;
            let copy = PathBuf::from(format!("setting-{}", self.copies));
            copy_for_all(&source, &self.task_folder.join(&copy))
                .with_context(|| format!("copying {}", path.display()))?;
            source = copy;
        }
        Ok(ShownPath { source, target })
    }
}

fn has_mode(path: &Path, bit: u32) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.mode() & bit != 0)
}

/// Returns whether anybody may read this, and run or enter it if its owner may.
fn is_open_to_others(path: &Path) -> bool {
    has_mode(path, OTHERS_READ)
        && (has_mode(path, OTHERS_EXECUTE) || !has_mode(path, OWNER_EXECUTE))
}

fn is_public(path: &Path) -> bool {
    // The worker's own folder covers this one while a sandbox is being made.
    !path.starts_with("/dev/shm")
        && is_open_to_others(path)
        && path
            .ancestors()
            .skip(1)
            .all(|folder| has_mode(folder, OTHERS_EXECUTE))
}

/// Copies a file or a folder, and links where that will do. The worker's data folder keeps
/// everybody else from the copy.
fn copy_for_all(source: &Path, copy: &Path) -> io::Result<()> {
    for entry in WalkDir::new(source)
        .follow_links(true)
        .into_iter()
        .flatten()
    {
        let mut target = copy.to_owned();
        target.extend(entry.path().components().skip(source.components().count()));

        if entry.file_type().is_dir() {
            fs::create_dir(&target)?;
        } else if entry.file_type().is_file() {
            let file = entry.path().canonicalize()?;
            if is_open_to_others(&file) && fs::hard_link(&file, &target).is_ok() {
                continue;
            }
            fs::copy(file, &target)?;
        } else {
            continue;
        }
        fs::set_permissions(target, Permissions::from_mode(0o755))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_only_its_owner_may_run_is_copied_for_all() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("micromamba");
        fs::write(&program, "").unwrap();
        fs::set_permissions(&program, Permissions::from_mode(0o744)).unwrap();

        let copy = folder.path().join("copy");
        copy_for_all(&program, &copy).unwrap();
        assert!(has_mode(&copy, OTHERS_EXECUTE));
        assert!(!is_open_to_others(&program));
    }
}
