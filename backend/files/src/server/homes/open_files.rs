//! Follows the files that any mount has open, since they keep their space after being deleted.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use rustix::fs::Stat;
use rustix::io::{Errno, Result};

use super::folder::Folder;
use super::journal::Journal;
use crate::lock;

/// A file that some mount has open or is changing. All mounts of a folder share it.
pub(super) struct SharedFile {
    folder: Arc<Folder>,
    pub inode: u64,
    descriptor: Arc<OwnedFd>,
    /// This is held while the file's size changes, or while it loses a name.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Once the file is deleted, this is its part of [`Folder::deleted_bytes`].
    deleted_bytes: Option<u64>,
    /// Each handle of the file has the journal of its mount here.
    journals: Vec<Arc<Journal>>,
}

/// A file whose size and names no other call can change.
pub(super) struct LockedFile<'a> {
    file: &'a SharedFile,
    state: MutexGuard<'a, State>,
}

impl SharedFile {
    pub fn of(folder: &Arc<Folder>, descriptor: Arc<OwnedFd>) -> Result<Arc<Self>> {
        let stat = rustix::fs::fstat(&descriptor)?;
        folder.interruptions.before_changing(&stat);
        let mut files = lock(&folder.files);
        if let Some(file) = files.get(&stat.st_ino).and_then(Weak::upgrade) {
            return Ok(file);
        }
        let file = Arc::new(Self {
            folder: folder.clone(),
            inode: stat.st_ino,
            descriptor,
            state: Mutex::default(),
        });
        files.insert(stat.st_ino, Arc::downgrade(&file));
        Ok(file)
    }

    /// Returns whether this is a file that only journals still have names for.
    pub fn is_deleted(folder: &Folder, inode: u64) -> bool {
        let file = lock(&folder.files).get(&inode).and_then(Weak::upgrade);
        file.is_some_and(|file| file.lock().is_deleted())
    }

    pub fn lock(&self) -> LockedFile<'_> {
        LockedFile {
            file: self,
            state: lock(&self.state),
        }
    }

    /// Counts the file as deleted if somebody has deleted it without the file service.
    pub fn notice_deletion(&self) {
        if let Ok(state) = self.state.try_lock() {
            let _ = LockedFile { file: self, state }.stat();
        }
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        let bytes = lock(&self.state).deleted_bytes.unwrap_or(0);
        *lock(&self.folder.deleted_bytes) -= bytes;

        // Another call may have put a new value for the same file in this one's place.
        let mut files = lock(&self.folder.files);
        if files
            .get(&self.inode)
            .is_some_and(|file| file.strong_count() == 0)
        {
            files.remove(&self.inode);
        }
    }
}

impl LockedFile<'_> {
    /// This also brings the count of a deleted file's bytes up to date.
    pub fn stat(&mut self) -> Result<Stat> {
        let stat = rustix::fs::fstat(&self.file.descriptor)?;
        if stat.st_nlink == 0 || self.is_deleted() {
            self.count_as_deleted(stat.st_size as u64);
        }
        Ok(stat)
    }

    pub fn is_deleted(&self) -> bool {
        self.state.deleted_bytes.is_some()
    }

    pub fn count_as_deleted(&mut self, bytes: u64) {
        let earlier = self.state.deleted_bytes.replace(bytes).unwrap_or(0);
        let mut total = lock(&self.file.folder.deleted_bytes);
        *total = *total - earlier + bytes;
    }

    /// Takes over bytes that the caller has just added to [`Folder::deleted_bytes`].
    pub fn add_deleted_bytes(&mut self, bytes: u64) {
        *self.state.deleted_bytes.get_or_insert(0) += bytes;
    }

    /// Links the file into the journal of each mount that has it open.
    pub fn keep_in_journals(&self) {
        for journal in &self.state.journals {
            journal.keep_deleted_file(self.file.inode, &self.file.descriptor);
        }
    }

    pub fn discard_from_journals(&self) {
        for journal in &self.state.journals {
            journal.discard_deleted_file(self.file.inode);
        }
    }
}

/// One handle's use of a file.
pub(super) struct Opening {
    pub file: Arc<SharedFile>,
    journal: Arc<Journal>,
}

impl Opening {
    /// A deleted file that nobody has open is stale, since its space has been given back.
    pub fn new(file: Arc<SharedFile>, journal: Arc<Journal>) -> Result<Self> {
        let mut locked = file.lock();
        if locked.stat()?.st_nlink == 0 && locked.state.journals.is_empty() {
            return Err(Errno::STALE);
        }
        locked.state.journals.push(journal.clone());
        drop(locked);
        Ok(Self { file, journal })
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        let mut state = lock(&self.file.state);
        let is_own = |journal: &Arc<Journal>| Arc::ptr_eq(journal, &self.journal);
        if let Some(position) = state.journals.iter().position(is_own) {
            state.journals.swap_remove(position);
        }
        if state.deleted_bytes.is_some() && !state.journals.iter().any(is_own) {
            self.journal.discard_deleted_file(self.file.inode);
        }
    }
}
