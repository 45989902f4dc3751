//! What all mounts of one folder share, whichever tasks they belong to.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use rustix::fs::Stat;

use super::grace::Grace;
use super::interruptions::Interruptions;
use super::journal::{Contents, Journal};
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

    pub grace: Grace,
    pub interruptions: Interruptions,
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
        let mut interruptions = Interruptions::default();
        let tasks = journal_folder.parent().and_then(|all| all.read_dir().ok());
        for task in tasks.into_iter().flatten().flatten() {
            let path = Journal::path_in(&task.path(), export);
            let contents = Contents::read(&path);
            if contents.holds_locks {
                grace.start_awaiting(&path);
            }
            for entry in contents.entries {
                interruptions.add(&path, entry);
            }
        }
        Self {
            names: Mutex::default(),
            files: Mutex::default(),
            deleted_bytes: Mutex::default(),

            grace,
            interruptions,
        }
    }
}
