//! The node's unpacked software environments, each named by the digest of its archive.
//!
//! ```text
//! DIGEST/tree/     what a sandbox shows
//! DIGEST/size      its size; the time of this file is that of the last use
//! DIGEST/synced    there once the tree would outlast a power cut
//! ```
//!
//! A task's folder has a hard link to `size`. So an environment whose `size` has a second link is in
//! use, which holds across restarts of the worker.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use anyhow::ensure;
use bytesize::ByteSize;
use skep_launch::{ENVIRONMENTS, TaskFolder, environment_tree, unpack_environment};
use skep_model::{Digest, TaskEnvironment};
use tokio::task::spawn_blocking;

use crate::node::{open_to_jobs, remove_tree};

const SIZE_FILE: &str = "size";
const SYNCED_FILE: &str = "synced";
/// The name of the link in a task's folder.
const USE_MARK: &str = "environment";

/// An environment does not stay on a node for longer than this after its last use.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

/// An environment cannot be unpacked. That fails the job, and is no fault of the node.
#[derive(Debug, thiserror::Error)]
#[error("The job's environment cannot be unpacked on its node: {0:#}.")]
pub(crate) struct Unusable(anyhow::Error);

#[derive(Clone)]
pub(crate) struct Environments {
    /// The worker's folder of tasks. A sandbox can be given only what is beneath it.
    work: PathBuf,
    max_bytes: u64,
    /// This is held while an environment is taken into use or dropped.
    using: Arc<Mutex<()>>,
    /// This is held while one is unpacked, so that tasks that start together unpack it once.
    unpacking: Arc<Mutex<()>>,
}

struct Entry {
    folder: PathBuf,
    bytes: u64,
    last_use: SystemTime,
    is_in_use: bool,
}

fn lock(mutex: &Mutex<()>) -> MutexGuard<'_, ()> {
    mutex.lock().expect("no holder of this lock panics")
}

impl Environments {
    pub fn open(work: &Path, max_bytes: u64) -> io::Result<Self> {
        let folder = work.join(ENVIRONMENTS);
        fs::create_dir_all(&folder)?;
        open_to_jobs(&folder)?;
        let environments = Self {
            work: work.to_owned(),
            max_bytes,
            using: Arc::default(),
            unpacking: Arc::default(),
        };

        // A task that is still running keeps the tree that it has mounted, but a power cut may have
        // spoilt it for others.
        for entry in environments.entries() {
            if !entry.is_in_use && !entry.folder.join(SYNCED_FILE).exists() {
                environments.drop_entry(&entry)?;
            }
        }
        Ok(environments)
    }

    fn folder_of(&self, archive: &Digest) -> PathBuf {
        environment_tree(&self.work, archive).with_file_name("")
    }

    /// Marks an environment as used by the task in this folder. Returns false if it is not here.
    pub fn take(&self, environment: &TaskEnvironment, task: &TaskFolder) -> bool {
        let size_file = self.folder_of(&environment.archive.digest).join(SIZE_FILE);
        let _using = lock(&self.using);
        let _ = File::open(&size_file).and_then(|file| file.set_modified(SystemTime::now()));
        fs::hard_link(size_file, task.0.join(USE_MARK)).is_ok()
    }

    /// Unpacks an environment, and marks it as [`Self::take`] does. At least `reserve_bytes` of the
    /// disk stay free.
    pub async fn add(
        &self,
        environment: &TaskEnvironment,
        archive: File,
        task: &TaskFolder,
        reserve_bytes: u64,
    ) -> anyhow::Result<()> {
        let environments = self.clone();
        let environment = environment.clone();
        let task = task.clone();
        spawn_blocking(move || {
            let _unpacking = lock(&environments.unpacking);
            if environments.take(&environment, &task) {
                return Ok(());
            }
            environments.evict(environment.unpacked_bytes);
            environments
                .unpack(&environment, archive, &task, reserve_bytes)
                .map_err(|cause| Unusable(cause).into())
        })
        .await?
    }

    fn unpack(
        &self,
        environment: &TaskEnvironment,
        archive: File,
        task: &TaskFolder,
        reserve_bytes: u64,
    ) -> anyhow::Result<()> {
        let size = environment.unpacked_bytes;
        let disk = rustix::fs::statvfs(&self.work)?;
        let room = (disk.f_bavail * disk.f_frsize).saturating_sub(reserve_bytes);
        ensure!(
            size <= room,
            "it takes {}, and the disk has room for {}",
            ByteSize(size),
            ByteSize(room)
        );

        let draft = tempfile::Builder::new()
            .prefix("unpacking-")
            .tempdir_in(&self.work)?
            .keep();
        let folder = self.folder_of(&environment.archive.digest);
        let fill = || -> anyhow::Result<()> {
            open_to_jobs(&draft)?;
            unpack_environment(BufReader::new(archive), &draft.join("tree"), size)?;
            fs::write(draft.join(SIZE_FILE), size.to_string())?;
            // The task may have been cancelled meanwhile, and the next one still finds this.
            let _ = fs::hard_link(draft.join(SIZE_FILE), task.0.join(USE_MARK));
            Ok(fs::rename(&draft, &folder)?)
        };
        if let Err(error) = fill() {
            tokio::spawn(remove_tree(draft));
            return Err(error);
        }

        // Writing it all out can take seconds, for which no job need wait.
        std::thread::spawn(move || -> io::Result<()> {
            rustix::fs::syncfs(File::open(&folder)?)?;
            fs::write(folder.join(SYNCED_FILE), "")
        });
        Ok(())
    }

    /// Drops the environments that are too old, and then the least recently used until there is room
    /// for `new_bytes` more.
    pub fn evict(&self, new_bytes: u64) {
        let _using = lock(&self.using);
        let mut entries = self.entries();
        entries.sort_by_key(|entry| entry.last_use);

        let mut total = entries
            .iter()
            .map(|entry| entry.bytes)
            .fold(new_bytes, u64::saturating_add);
        for entry in entries {
            let is_expired = entry.last_use.elapsed().unwrap_or_default() > MAX_AGE;
            if !entry.is_in_use
                && (is_expired || total > self.max_bytes)
                && self.drop_entry(&entry).is_ok()
            {
                total = total.saturating_sub(entry.bytes);
            }
        }
    }

    fn entries(&self) -> Vec<Entry> {
        let folders = fs::read_dir(self.work.join(ENVIRONMENTS))
            .into_iter()
            .flatten()
            .flatten();
        let read = |folder: PathBuf| {
            let size_file = folder.join(SIZE_FILE);
            let metadata = size_file.metadata().ok();
            Entry {
                bytes: fs::read_to_string(size_file)
                    .ok()
                    .and_then(|text| text.parse().ok())
                    .unwrap_or(0),
                last_use: metadata
                    .as_ref()
                    .and_then(|metadata| metadata.modified().ok())
                    .unwrap_or(SystemTime::UNIX_EPOCH),
                is_in_use: metadata.is_some_and(|metadata| metadata.nlink() > 1),
                folder,
            }
        };
        folders.map(|folder| read(folder.path())).collect()
    }

    /// Moves an environment out of sight at once, and deletes it in the background.
    fn drop_entry(&self, entry: &Entry) -> io::Result<()> {
        let trash = tempfile::Builder::new()
            .prefix("trash-")
            .tempdir_in(&self.work)?
            .keep();
        let moved = fs::rename(&entry.folder, &trash);
        tokio::spawn(remove_tree(trash));
        moved
    }
}

#[cfg(test)]
mod tests {
    use skep_model::Content;

    use super::*;

    /// Puts an environment of 10 bytes in the cache, which was last used this many minutes ago.
    fn plant(environments: &Environments, number: u8, minutes_ago: u64) -> TaskEnvironment {
        let digest = Digest::from([number; 32]);
        let folder = environments.folder_of(&digest);
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join(SIZE_FILE), "10").unwrap();
        let last_use = SystemTime::now() - Duration::from_secs(60 * minutes_ago);
        File::open(folder.join(SIZE_FILE))
            .unwrap()
            .set_modified(last_use)
            .unwrap();
        TaskEnvironment {
            archive: Content { digest, size: 1 },
            unpacked_bytes: 10,
            mpi: None,
        }
    }

    #[tokio::test]
    async fn the_least_recently_used_go_first_and_one_in_use_never_does() {
        let work = tempfile::tempdir().unwrap();
        let task = TaskFolder(work.path().to_owned());
        let environments = Environments::open(work.path(), 20).unwrap();
        let planted =
            [(1, 30), (2, 20), (3, 10)].map(|(number, age)| plant(&environments, number, age));
        let present = || {
            planted
                .each_ref()
                .map(|one| environments.folder_of(&one.archive.digest).exists())
        };

        assert!(environments.take(&planted[0], &task));
        environments.evict(0);
        assert_eq!(present(), [true, false, true]);

        environments.evict(1000);
        assert_eq!(present(), [true, false, false]);

        // It was never marked as written out, so a new worker does not trust it once it is unused.
        fs::remove_file(work.path().join(USE_MARK)).unwrap();
        Environments::open(work.path(), 20).unwrap();
        assert!(!environments.take(&planted[0], &task));
    }
}
