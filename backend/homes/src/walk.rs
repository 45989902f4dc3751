//! Goes through a tree that may be of any depth, and may change meanwhile.
//!
//! A walk opens one name at a time and follows no link, so it cannot be led out of the tree. It
//! keeps only the first few levels open. From deeper ones it returns through `..`, and checks that
//! this is the folder that it came from.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use cap_std::fs::{Dir, Metadata};
use rustix::fs::{FileType, Mode, OFlags};

use crate::names::shown_name;

const OPEN_LEVELS: usize = 32;
/// Paths stop growing here. Nothing that is so deep can be named by a request or a backup.
const MAX_TRACKED_PATH_BYTES: usize = 8192;
/// These two bound the memory and the time of a walk through a tree that a job keeps adding to.
const MAX_WAITING_NAMES: usize = 2_000_000;
const MAX_STEPS: u64 = 20_000_000;

/// The rights that its owner needs to list a folder, and to empty it.
pub(crate) const TO_READ: u32 = 0o500;
pub(crate) const TO_EMPTY: u32 = 0o700;

/// A name in a folder.
pub(crate) struct Child {
    pub name: OsString,
    /// A link to a folder is no folder.
    pub is_folder: bool,
    /// This is the shown name, with a slash after that of a folder. So it sorts as whole paths do.
    key: String,
}

impl Child {
    pub fn shown(&self) -> &str {
        self.key.trim_end_matches('/')
    }
}

pub(crate) enum Step {
    Found(Child),
    /// The walk has finished with this folder, and is back in its parent.
    Left(OsString),
}

struct Level {
    name: OsString,
    dir: Option<Dir>,
    device_and_inode: (u64, u64),
    /// The next child is the last.
    waiting: Vec<Child>,
    changed_at: (i64, i64),
    mode_to_restore: Option<u32>,
    path_bytes: usize,
    shown_bytes: usize,
}

pub(crate) struct Walk {
    levels: Vec<Level>,
    rights: u32,
    path: Vec<u8>,
    shown: String,
    waiting_names: usize,
    steps: u64,
    /// The walk has missed a part of the tree, because that moved or was too large.
    pub is_incomplete: bool,
}

/// Returns a handle that only names a child. That needs no right to the child, and never waits.
pub(crate) fn handle_of(parent: impl AsFd, name: &OsStr) -> io::Result<File> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(parent, name, flags, Mode::empty())?.into())
}

/// Returns a path that leads to exactly this handle's file, for calls that take no such handle.
pub(crate) fn path_of(handle: &File) -> String {
    format!("/proc/self/fd/{}", handle.as_raw_fd())
}

pub(crate) fn open_folder(parent: impl AsFd, name: impl AsRef<OsStr>) -> io::Result<Dir> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(Dir::from_std_file(
        rustix::fs::openat(parent, name.as_ref(), flags, Mode::empty())?.into(),
    ))
}

/// Gives these rights to the owner of a file or a folder, if that is the calling thread's user.
/// Returns the earlier mode if it has changed.
pub(crate) fn unlock(handle: &File, rights: u32) -> io::Result<Option<u32>> {
    let found = handle.metadata()?;
    let mode = found.mode() & 0o7777;
    if mode & rights == rights || found.is_symlink() {
        return Ok(None);
    }
    let user = rustix::process::geteuid();
    if user.is_root() || user.as_raw() != found.uid() {
        return Ok(None);
    }
    std::fs::set_permissions(path_of(handle), Permissions::from_mode(mode | rights))?;
    Ok(Some(mode))
}

/// Returns up to `limit` of a folder's children, in no order.
pub(crate) fn children(dir: &Dir, limit: usize) -> io::Result<Vec<Child>> {
    let mut children = Vec::new();
    for entry in rustix::fs::Dir::new(open_folder(dir, ".")?)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." {
            continue;
        }
        if children.len() == limit {
            break;
        }

        let is_folder = match entry.file_type() {
            FileType::Unknown => dir.symlink_metadata(name).is_ok_and(|found| found.is_dir()),
            known => known == FileType::Directory,
        };
        let mut key = shown_name(name).into_owned();
        if is_folder {
            key.push('/');
        }
        children.push(Child {
            name: name.into(),
            is_folder,
            key,
        });
    }
    Ok(children)
}

impl Walk {
    /// Begins a walk through the folder `name`. A folder whose owner lacks `rights` gets them until
    /// the walk leaves it, so that a job cannot hide anything with `chmod`.
    pub fn new(parent: &Dir, name: &OsStr, rights: u32) -> io::Result<Self> {
        let mut walk = Self {
            levels: Vec::new(),
            rights,
            path: Vec::new(),
            shown: String::new(),
            waiting_names: 0,
            steps: 0,
            is_incomplete: false,
        };
        walk.push(handle_of(parent, name)?, name)?;
        Ok(walk)
    }

    /// Returns the folder that holds what the last step named.
    pub fn dir(&self) -> &Dir {
        let level = self.levels.last().expect("the walk has not ended");
        level
            .dir
            .as_ref()
            .expect("steps are only taken in open folders")
    }

    /// Returns the path of the child that was found last, from the walk's top.
    pub fn path(&self) -> &Path {
        OsStr::from_bytes(&self.path).as_ref()
    }

    /// Returns [`Self::path`] as users see it.
    pub fn shown(&self) -> &str {
        &self.shown
    }

    /// Follows no link.
    pub fn metadata(&self, child: &Child) -> io::Result<Metadata> {
        self.dir().symlink_metadata(&child.name)
    }

    /// Returns when the folder that the walk is in had last changed by the time it was listed, in
    /// seconds and nanoseconds.
    pub fn folder_changed_at(&self) -> (i64, i64) {
        self.levels.last().map_or((0, 0), |level| level.changed_at)
    }

    /// Whether the folder that the walk is in has no further children.
    pub fn is_folder_done(&self) -> bool {
        self.levels
            .last()
            .is_none_or(|level| level.waiting.is_empty())
    }

    /// Goes into the child that was found last. Without this call, the walk passes a folder by.
    pub fn enter(&mut self, child: &Child) -> io::Result<()> {
        self.push(handle_of(self.dir(), &child.name)?, &child.name)
    }

    fn push(&mut self, handle: File, name: &OsStr) -> io::Result<()> {
        let found = handle.metadata()?;
        if !found.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        let mode_to_restore = unlock(&handle, self.rights)?;
        let dir = open_folder(&handle, ".")?;

        let room = MAX_WAITING_NAMES - self.waiting_names;
        let mut waiting = children(&dir, room)?;
        self.is_incomplete |= waiting.len() == room;
        self.waiting_names += waiting.len();
        waiting.sort_unstable_by(|one, other| other.key.cmp(&one.key));

        // Unlocking has changed the folder's status, so then only its contents' time says anything.
        let listed = handle.metadata()?;
        let changed_at = match mode_to_restore {
            Some(_) => {
                (found.ctime(), found.ctime_nsec()).max((listed.mtime(), listed.mtime_nsec()))
            }
            None => (listed.ctime(), listed.ctime_nsec()),
        };

        if self.levels.len() > OPEN_LEVELS
            && let Some(parent) = self.levels.last_mut()
        {
            parent.dir = None;
        }
        self.levels.push(Level {
            name: name.into(),
            dir: Some(dir),
            device_and_inode: (found.dev(), found.ino()),
            waiting,
            changed_at,
            mode_to_restore,
            path_bytes: self.path.len(),
            shown_bytes: self.shown.len(),
        });
        Ok(())
    }

    /// Returns the next step. Children come in the order of their shown paths.
    pub fn step(&mut self) -> Option<Step> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            self.is_incomplete = true;
            return None;
        }

        loop {
            let level = self.levels.last_mut()?;
            if level.dir.is_some()
                && let Some(child) = level.waiting.pop()
            {
                self.waiting_names -= 1;
                self.path.truncate(level.path_bytes);
                self.shown.truncate(level.shown_bytes);
                self.extend_paths(&child);
                return Some(Step::Found(child));
            }

            let name = self.pop()?;
            if self.levels.last()?.dir.is_some() {
                return Some(Step::Left(name));
            }
            self.is_incomplete = true;
        }
    }

    /// Returns the next child, for callers to whom the end of a folder means nothing.
    pub fn next_child(&mut self) -> Option<Child> {
        loop {
            if let Step::Found(child) = self.step()? {
                return Some(child);
            }
        }
    }

    fn extend_paths(&mut self, child: &Child) {
        if self.path.len() > MAX_TRACKED_PATH_BYTES {
            return;
        }
        if !self.path.is_empty() {
            self.path.push(b'/');
            self.shown.push('/');
        }
        self.path.extend(child.name.as_bytes());
        self.shown += child.shown();
    }

    /// Leaves the deepest folder, and returns its name. Its parent stays closed if it has moved.
    fn pop(&mut self) -> Option<OsString> {
        let level = self.levels.pop()?;
        self.waiting_names -= level.waiting.len();
        let Some(dir) = level.dir else {
            return Some(level.name);
        };

        if let Some(parent) = self.levels.last_mut()
            && parent.dir.is_none()
            && let Ok(above) = open_folder(&dir, "..")
        {
            let above = above.into_std_file();
            if above
                .metadata()
                .is_ok_and(|found| (found.dev(), found.ino()) == parent.device_and_inode)
            {
                parent.dir = Some(Dir::from_std_file(above));
            }
        }
        if let Some(mode) = level.mode_to_restore {
            // If this fails, the folder's owner keeps rights that they could take anyway.
            let _ = rustix::fs::fchmod(&dir, Mode::from_raw_mode(mode));
        }
        Some(level.name)
    }
}

impl Drop for Walk {
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}
