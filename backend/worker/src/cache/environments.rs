//! The node's unpacked software environments, each named by the digest of its archive.
//!
//! ```text
//! DIGEST/tree/     what a sandbox shows
//! DIGEST/size      its size; the time of this file is that of the last use
//! DIGEST/boot      the boot of the machine during which it was unpacked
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
use skep_model::{Digest, TaskEnvironment, TaskLimits};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use crate::node::{open_to_jobs, remove_tree};

const SIZE_FILE: &str = "size";
const BOOT_FILE: &str = "boot";
const SYNCED_FILE: &str = "synced";
/// The name of the link in a task's folder.
const USE_MARK: &str = "environment";

/// An environment does not stay on a node for longer than this after its last use.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

/// By this time the kernel has written a new tree out by itself. Forcing that at once would flush
/// the whole disk, and hold up every other writer, just as the job starts.
const SYNC_DELAY: Duration = Duration::from_secs(60);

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

        // A power cut may have spoilt a tree that was not written out. The task that it ended still
        // has its mark, so such a tree goes even if it seems to be in use.
        let this_boot = boot_id()?;
        for entry in environments.entries() {
            if entry.folder.join(SYNCED_FILE).exists() {
                continue;
            }
            if fs::read_to_string(entry.folder.join(BOOT_FILE)).is_ok_and(|boot| boot == this_boot)
            {
                sync_in_background(entry.folder);
            } else {
                tokio::spawn(remove_tree(environments.move_to_trash(&entry)?));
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

    /// Unpacks an environment for a task with these limits, and marks it as [`Self::take`] does.
    pub async fn add(
        &self,
        environment: &TaskEnvironment,
        archive: File,
        task: &TaskFolder,
        limits: TaskLimits,
    ) -> anyhow::Result<()> {
        let environments = self.clone();
        let environment = environment.clone();
        let task = task.clone();
        spawn_blocking(move || {
            let _unpacking = lock(&environments.unpacking);
            if environments.take(&environment, &task) {
                return Ok(());
            }
            environments
                .make_room(environment.unpacked_bytes, &limits)
                .and_then(|()| environments.unpack(&environment, archive, &task))
                .map_err(|cause| Unusable(cause).into())
        })
        .await?
    }

    /// Drops unused environments until `size` more bytes fit in the cache and on the disk. It drops
    /// none for an environment that cannot be had.
    fn make_room(&self, size: u64, limits: &TaskLimits) -> anyhow::Result<()> {
        // A sparse file takes no room while it is built, so the build's own limit does not see it.
        let max_size = self.max_bytes.max(limits.disk_mb << 20);
        ensure!(
            limits.disk_mb == 0 || size <= max_size,
            "it takes {}, and the limit is {}",
            ByteSize(size),
            ByteSize(max_size)
        );

        let disk = rustix::fs::statvfs(&self.work)?;
        let free = disk.f_bavail * disk.f_frsize;
        let reserve = limits.min_free_disk_mb << 20;
        let unused = self.entries().into_iter().filter(|entry| !entry.is_in_use);
        let unused_bytes: u64 = unused.map(|entry| entry.bytes).sum();
        let room = (free + unused_bytes).saturating_sub(reserve);
        ensure!(
            size <= room,
            "it takes {}, and the disk has room for {}",
            ByteSize(size),
            ByteSize(room)
        );

        let shortage = (size + reserve).saturating_sub(free);
        for trash in self.drop_oldest(size, shortage) {
            if shortage > 0 {
                Handle::current().block_on(remove_tree(trash));
            } else {
                tokio::spawn(remove_tree(trash));
            }
        }
        Ok(())
    }

    fn unpack(
        &self,
        environment: &TaskEnvironment,
        archive: File,
        task: &TaskFolder,
    ) -> anyhow::Result<()> {
        let size = environment.unpacked_bytes;
        // Empty files can use up a disk's inodes long before its bytes. Some disks do not count them.
        let disk = rustix::fs::statvfs(&self.work)?;
        let max_files = if disk.f_files == 0 {
            u64::MAX
        } else {
            disk.f_favail / 2
        };

        let draft = tempfile::Builder::new()
            .prefix("unpacking-")
            .tempdir_in(&self.work)?
            .keep();
        let folder = self.folder_of(&environment.archive.digest);
        let fill = || -> anyhow::Result<()> {
            open_to_jobs(&draft)?;
            unpack_environment(
                BufReader::new(archive),
                &draft.join("tree"),
                size,
                max_files,
            )?;
            fs::write(draft.join(SIZE_FILE), size.to_string())?;
            fs::write(draft.join(BOOT_FILE), boot_id()?)?;
            // The task may have been cancelled meanwhile, and the next one still finds this.
            let _ = fs::hard_link(draft.join(SIZE_FILE), task.0.join(USE_MARK));
            Ok(fs::rename(&draft, &folder)?)
        };
        if let Err(error) = fill() {
            tokio::spawn(remove_tree(draft));
            return Err(error);
        }

        sync_in_background(folder);
        Ok(())
    }

    /// Drops the environments that are too old, and then the least recently used until the cache is
    /// within its size.
    pub fn evict(&self) {
        for trash in self.drop_oldest(0, 0) {
            tokio::spawn(remove_tree(trash));
        }
    }

    /// Drops what is too old, and then the least recently used until the cache has room for
    /// `new_bytes` and at least `shortage` bytes have gone. Returns the folders to delete.
    fn drop_oldest(&self, new_bytes: u64, shortage: u64) -> Vec<PathBuf> {
        let _using = lock(&self.using);
        let mut entries = self.entries();
        entries.sort_by_key(|entry| entry.last_use);

        let total = entries
            .iter()
            .map(|entry| entry.bytes)
            .fold(new_bytes, u64::saturating_add);
        let mut excess = total.saturating_sub(self.max_bytes).max(shortage);
        let mut dropped = Vec::new();
        for entry in entries {
            let is_expired = entry.last_use.elapsed().unwrap_or_default() > MAX_AGE;
            if !entry.is_in_use
                && (is_expired || excess > 0)
                && let Ok(trash) = self.move_to_trash(&entry)
            {
                excess = excess.saturating_sub(entry.bytes);
                dropped.push(trash);
            }
        }
        dropped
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

    /// Moves an environment out of sight at once, and returns where it is now.
    fn move_to_trash(&self, entry: &Entry) -> io::Result<PathBuf> {
        // Making a folder for it would fail on a full disk.
        let number = getrandom::u64().expect("Linux always has random numbers");
        let trash = self.work.join(format!("trash-{number:x}"));
        fs::rename(&entry.folder, &trash)?;
        Ok(trash)
    }
}

fn boot_id() -> io::Result<String> {
    procfs::sys::kernel::random::boot_id().map_err(io::Error::other)
}

/// Marks a tree as written out, once it is. No job need wait for that.
fn sync_in_background(folder: PathBuf) {
    std::thread::spawn(move || -> io::Result<()> {
        std::thread::sleep(SYNC_DELAY);
        rustix::fs::syncfs(File::open(&folder)?)?;
        fs::write(folder.join(SYNCED_FILE), "")
    });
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
        environments.evict();
        assert_eq!(present(), [true, false, true]);

        // What can never fit costs the others nothing.
        let mut limits = TaskLimits::default();
        let refusal = |limits| {
            environments
                .make_room(1 << 60, &limits)
                .unwrap_err()
                .to_string()
        };
        assert!(refusal(limits).contains("the disk has room for"));
        limits.disk_mb = 1;
        assert!(refusal(limits).contains("the limit is 1.0 MiB"));
        assert_eq!(present(), [true, false, true]);

        // The cache is within its size, but the disk is short.
        environments.drop_oldest(0, 1000);
        assert_eq!(present(), [true, false, false]);
    }

    #[tokio::test]
    async fn after_a_power_cut_only_what_was_written_out_is_kept() {
        let work = tempfile::tempdir().unwrap();
        let task = TaskFolder(work.path().to_owned());
        let environments = Environments::open(work.path(), 100).unwrap();
        let planted = [1, 2, 3].map(|number| plant(&environments, number, 0));
        assert!(environments.take(&planted[0], &task));

        let folders = planted.map(|one| environments.folder_of(&one.archive.digest));
        let [spoilt, synced, of_this_boot] = &folders;
        fs::write(spoilt.join(BOOT_FILE), "earlier").unwrap();
        fs::write(synced.join(SYNCED_FILE), "").unwrap();
        fs::write(of_this_boot.join(BOOT_FILE), boot_id().unwrap()).unwrap();

        Environments::open(work.path(), 100).unwrap();
        assert_eq!(folders.map(|folder| folder.exists()), [false, true, true]);
    }
}
