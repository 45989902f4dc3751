//! Storage that several nodes have, such as a Lustre or CephFS mount. A job whose nodes all have it
//! keeps its folders there, and needs no FUSE.
//!
//! ```text
//! STORAGE/skep-storage-id   a random number, by which nodes know that they have the same storage
//! STORAGE/TASK/job/         the job's folder; the task's folder on each node links to it
//! STORAGE/TASK/scratch/     likewise, the job's /scratch

//! ```

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use skep_launch::TaskFolder;
use skep_model::TaskId;

const ID_FILE: &str = "skep-storage-id";

pub(crate) struct SharedStorage {
    path: PathBuf,
    /// A number that is the same on all nodes that can share a job's folder here.
    pub id: u64,
}

impl SharedStorage {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        Self::identify(path)
            .with_context(|| format!("Cannot use {} as shared storage", path.display()))
    }

    fn identify(path: &Path) -> anyhow::Result<Self> {
        let path = path.canonicalize()?;
        let user = rustix::process::geteuid();

        let mut candidate = tempfile::NamedTempFile::new_in(&path)?;
        let random_number = getrandom::u64().map_err(anyhow::Error::msg)?;
        writeln!(candidate, "{random_number}")?;
        if user.is_root() {
            // An export that squashes root would fail every job at this step.
            std::os::unix::fs::fchown(&candidate, Some(0), Some(0))
                .context("root has no rights there")?;
        }

        // Whichever node comes first decides the number.
        let _ = candidate.persist_noclobber(path.join(ID_FILE));
        let number: u64 = fs::read_to_string(path.join(ID_FILE))?.trim().parse()?;

        // Workers under different users run a job under different ids, which could not share its
        // files.
        let id = number ^ u64::from(user.as_raw());
        Ok(Self { path, id })
    }

    /// Returns the folder that holds what a task's folder would hold of the job's own files.
    pub fn folder(&self, task: TaskId) -> TaskFolder {
        TaskFolder(self.path.join(task.to_string()))
    }

    /// Makes the job's folders unless another node has, and replaces the empty ones of `local` with
    /// links to them.
    pub fn link(&self, task: TaskId, local: &TaskFolder) -> io::Result<()> {
        let shared = self.folder(task);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&shared.0)?;
        for (target, link) in shared.job_folders().into_iter().zip(local.job_folders()) {
            fs::create_dir_all(&target)?;
            fs::remove_dir(&link)?;
            std::os::unix::fs::symlink(target, link)?;
        }
        Ok(())
    }
}
