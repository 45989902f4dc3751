//! What one mount keeps on disk, so that it outlives the server's process.
//!
//! The journal is one small file. Its first slot says whether the mount holds locks, and each
//! channel has a slot for its latest change. It is never synced: like the changes themselves, it
//! survives a killed process, but not a machine that loses power.
//!
//! A folder beside it has a hard link to each file that was deleted while the mount had it open.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{AtFlags, CWD, Dir};
use serde::{Deserialize, Serialize};

use crate::protocol::{Answer, Attributes, Time};
use crate::server::nodes::{open_entry, path_of};
use crate::{CONNECTIONS_PER_MOUNT, lock};

/// All slots fit in one page, so the kernel writes each whole or not at all.
const SLOT_BYTES: usize = 256;
const JOURNAL_BYTES: usize = SLOT_BYTES * (1 + CONNECTIONS_PER_MOUNT);

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct CallId {
    pub session: u64,
    pub channel: usize,
    pub sequence: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct FileId {
    pub inode: u64,
    pub generation: u32,
}

impl From<Attributes> for FileId {
    fn from(attributes: Attributes) -> Self {
        Self {
            inode: attributes.node,
            generation: attributes.generation,
        }
    }
}

/// How far a change has got. An unfinished one has what it takes to tell whether it was applied.
#[derive(Serialize, Deserialize)]
pub(super) enum Progress {
    /// Data is about to be appended to a file of this size.
    Appending {
        inode: u64,
        size: u64,
        size_at_restart: Option<u64>,
    },
    /// An entry is about to be made under a name that is free.
    Making {
        restarted_at: Option<Time>,
    },
    /// This file is about to lose its name.
    Removing(FileId),
    Finished(Answer),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub call: CallId,
    pub progress: Progress,
}

impl Entry {
    fn offset(call: CallId) -> u64 {
        (SLOT_BYTES * (1 + call.channel)) as u64
    }

    /// A slot of zeros has no entry.
    fn decode(slot: &[u8]) -> Option<Self> {
        postcard::from_bytes(slot).ok()?
    }

    /// Returns the entry of this call, unless a later call has taken its slot.
    pub fn read(journal: &File, call: CallId) -> Option<Self> {
        let mut slot = [0; SLOT_BYTES];
        journal.read_exact_at(&mut slot, Self::offset(call)).ok()?;
        Self::decode(&slot).filter(|entry| entry.call == call)
    }

    pub fn write(&self, journal: &File) -> io::Result<()> {
        let mut slot = [0; SLOT_BYTES];
        postcard::to_slice(&Some(self), &mut slot).map_err(io::Error::other)?;
        journal.write_all_at(&slot, Self::offset(self.call))
    }
}

/// What an earlier process has left in a journal.
#[derive(Default)]
pub(super) struct Contents {
    pub holds_locks: bool,
    pub entries: Vec<Entry>,
}

impl Contents {
    pub fn read(path: &Path) -> Self {
        let bytes = fs::read(path).unwrap_or_default();
        let slots = bytes.chunks(SLOT_BYTES).skip(1);
        Self {
            holds_locks: bytes.first() == Some(&1),
            entries: slots.filter_map(Entry::decode).collect(),
        }
    }
}

pub(super) struct Journal {
    path: PathBuf,
    file: File,
    /// The calls from before the restart, which the client may send again.
    earlier: Mutex<Vec<CallId>>,
    holds_locks: AtomicBool,
    deleted_files: OwnedFd,
    is_suspended: AtomicBool,
}

impl Journal {
    /// `export` is the inode number of the export's folder.
    pub fn path_in(folder: &Path, export: u64) -> PathBuf {
        folder.join(format!("{export}.calls"))
    }

    pub fn open(folder: &Path, export: u64) -> io::Result<Self> {
        let path = Self::path_in(folder, export);
        let contents = Contents::read(&path);
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)?;
        if file.metadata()?.len() < JOURNAL_BYTES as u64 {
            // The space is taken now, so that the journal still works on a full disk.
            file.write_all_at(&[0; JOURNAL_BYTES], 0)?;
        }

        // Any member of a group may delete a file that this mount has open. Their threads reach
        // this folder through its descriptor, and nobody else can enter the one above it.
        let deleted_files = path.with_extension("deleted");
        fs::create_dir_all(&deleted_files)?;
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        fs::set_permissions(&deleted_files, Permissions::from_mode(0o777))?;
        Ok(Self {
            path,
            file,
            earlier: Mutex::new(contents.entries.iter().map(|entry| entry.call).collect()),
            holds_locks: contents.holds_locks.into(),
            deleted_files: File::open(deleted_files)?.into(),
            is_suspended: false.into(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A failure is ignored, since it matters only if the server is also killed during this call.
    pub fn note(&self, call: CallId, progress: Progress) {
        let _ = Entry { call, progress }.write(&self.file);
    }

    /// Returns how far this call got before the restart, if it was begun at all.
    pub fn take_earlier(&self, call: CallId) -> Option<Progress> {
        let mut earlier = lock(&self.earlier);
        let position = earlier.iter().position(|&other| other == call)?;
        earlier.swap_remove(position);
        Some(Entry::read(&self.file, call)?.progress)
    }

    pub fn holds_locks(&self) -> bool {
        self.holds_locks.load(Ordering::Relaxed)
    }

    pub fn set_holds_locks(&self, holds_locks: bool) {
        if self.holds_locks.swap(holds_locks, Ordering::Relaxed) != holds_locks {
            let _ = self.file.write_all_at(&[holds_locks.into()], 0);
        }
    }

    /// Gives a file that is about to be deleted a name here. Where that fails, the file stays
    /// usable until the server restarts.
    pub fn keep_deleted_file(&self, inode: u64, file: &OwnedFd) {
        let name = inode.to_string();
        let _ = rustix::fs::linkat(
            CWD,
            path_of(file),
            &self.deleted_files,
            name,
            AtFlags::SYMLINK_FOLLOW,
        );
    }

    pub fn open_deleted_file(&self, inode: u64) -> Option<OwnedFd> {
        open_entry(&self.deleted_files, inode.to_string().as_bytes()).ok()
    }

    pub fn discard_deleted_file(&self, inode: u64) {
        if !self.is_suspended.load(Ordering::Relaxed) {
            let _ = rustix::fs::unlinkat(&self.deleted_files, inode.to_string(), AtFlags::empty());
        }
    }

    /// Discards all deleted files but those whose inode number `is_needed`.
    pub fn discard_deleted_files(&self, is_needed: impl Fn(u64) -> bool) {
        let Ok(listing) = Dir::read_from(&self.deleted_files) else {
            return;
        };
        for entry in listing.map_while(Result::ok) {
            if let Ok(inode) = entry.file_name().to_string_lossy().parse()
                && !is_needed(inode)
            {
                self.discard_deleted_file(inode);
            }
        }
    }

    /// Keeps the deleted files for the next process, although this one is about to close them.
    pub fn suspend(&self) {
        self.is_suspended.store(true, Ordering::Relaxed);
    }
}
