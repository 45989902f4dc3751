//! What all mounts of one folder share, whichever tasks they belong to.

use std::collections::{BTreeMap, HashMap};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use rustix::fs::{AtFlags, Stat, StatxFlags};
use rustix::time::{ClockId, Timespec};

use super::grace::Grace;
use super::journal::{Contents, Journal, Progress};
use super::open_files::SharedFile;
use crate::lock;

/// The folders that this process serves, by their device and inode numbers.
static FOLDERS: Mutex<BTreeMap<[u64; 2], Weak<Folder>>> = Mutex::new(BTreeMap::new());

pub(super) struct Folder {
    /// This is held while an entry is made, removed or renamed, so that each is counted once.
    pub names: Mutex<()>,
    /// The files that some mount has open or is changing, by inode number.
    pub files: Mutex<HashMap<u64, Weak<SharedFile>>>,
    /// The size of the deleted files that are still open. The quota does not count them, since
    /// measuring the folder would not find them.
    pub deleted_bytes: Mutex<u64>,
    /// When this process began to serve the folder, by the clock that files' times come from.
    opened_at: Timespec,
    pub grace: Grace,
    /// The files that were being appended to when the server was killed. Each has the size at which
    /// this process first saw it.
    interrupted_appends: Mutex<HashMap<u64, Option<u64>>>,
}

impl Folder {
    /// Returns the shared state of the folder `top`. `journal_folder` is that of any task.
    pub fn open(top: &Stat, journal_folder: &Path) -> Arc<Self> {
        let key = [top.st_dev, top.st_ino];
        let mut folders = lock(&FOLDERS);
        if let Some(folder) = folders.get(&key).and_then(Weak::upgrade) {
            return folder;
        }
        let folder = Arc::new(Self::from_journals(top.st_ino, journal_folder));
        folders.retain(|_, other| other.strong_count() > 0);
        folders.insert(key, Arc::downgrade(&folder));
        folder
    }

    fn from_journals(export: u64, journal_folder: &Path) -> Self {
        let grace = Grace::default();
        let mut interrupted_appends = HashMap::new();
        let tasks = journal_folder.parent().and_then(|all| all.read_dir().ok());
        for task in tasks.into_iter().flatten().flatten() {
            let path = Journal::path_in(&task.path(), export);
            let contents = Contents::read(&path);
            if contents.holds_locks {
                grace.start_awaiting(&path);
            }
            for entry in contents.entries {
                if let Progress::Appending { inode, .. } = entry.progress {
                    interrupted_appends.insert(inode, None);
                }
            }
        }
        Self {
            names: Mutex::default(),
            files: Mutex::default(),
            deleted_bytes: Mutex::default(),
            opened_at: rustix::time::clock_gettime(ClockId::RealtimeCoarse),
            grace,
            interrupted_appends: interrupted_appends.into(),
        }
    }

    /// Call this before a file is first changed.
    pub fn note_size(&self, file: &Stat) {
        if let Some(size) = lock(&self.interrupted_appends).get_mut(&file.st_ino) {
            size.get_or_insert(file.st_size as u64);
        }
    }

    /// Returns the size that a file had when the server was killed while appending to it.
    pub fn size_at_restart(&self, inode: u64) -> Option<u64> {
        *lock(&self.interrupted_appends).get(&inode)?
    }

    /// Returns false if the file is known to have been made since the restart.
    pub fn is_from_before_restart(&self, file: &OwnedFd) -> bool {
        rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::BTIME).is_ok_and(|stat| {
            let born = Timespec {
                tv_sec: stat.stx_btime.tv_sec,
                tv_nsec: stat.stx_btime.tv_nsec.into(),
            };
            born < self.opened_at
        })
    }
}
