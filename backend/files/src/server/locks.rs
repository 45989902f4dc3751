//! Holds one client's `fcntl` locks on the real files.
//!
//! Classic `fcntl` locks belong to a process, and the server is one process that acts for many.
//! So it opens the file once more for each owner, and takes "open file description" locks there.
//! Those conflict with each other, and with the classic locks of programs on the serving machine.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::os::fd::OwnedFd;

use nix::fcntl::{FcntlArg, fcntl};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};

use super::files::OpenFile;
use super::nodes::path_of;
use crate::protocol::{HandleId, LockKind, LockedRange, NodeId, RangeLock};

#[derive(PartialEq, Eq, Hash)]
struct HolderKey {
    node: NodeId,
    owner: u64,
}

/// The descriptor that carries one owner's locks on one file.
struct Holder {
    file: OwnedFd,
    /// The client's handle through which the first of those locks was taken.
    handle: HandleId,
}

#[derive(Default)]
pub(super) struct Locks(HashMap<HolderKey, Holder>);

fn to_flock(range: LockedRange) -> Result<libc::flock> {
    if range.first > range.last || range.last > LockedRange::END_OF_FILE {
        return Err(Errno::INVAL);
    }
    let length = match range.last {
        LockedRange::END_OF_FILE => 0,
        last => last - range.first + 1,
    };
    Ok(libc::flock {
        l_type: range.kind.to_fcntl() as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: range.first as i64,
        l_len: length as i64,
        l_pid: 0,
    })
}

fn run_fcntl(file: &OwnedFd, command: FcntlArg) -> Result<()> {
    fcntl(file, command)
        .map(drop)
        .map_err(|errno| Errno::from_raw_os_error(errno as i32))
}

fn set_lock(file: &OwnedFd, range: LockedRange) -> Result<()> {
    run_fcntl(file, FcntlArg::F_OFD_SETLK(&to_flock(range)?))
}

impl Holder {
    /// The owner may later lock through another handle with other access, so both kinds of access
    /// are tried for first. A file whose mode allows no new descriptor shares the handle's own.
    fn open(open: &OpenFile, handle: HandleId, may_write: bool) -> Result<Self> {
        let reopen =
            |access| rustix::fs::open(path_of(&open.file), access | OFlags::CLOEXEC, Mode::empty());
        let own_access = rustix::fs::fcntl_getfl(&open.file)? & OFlags::RWMODE;
        let wanted_access = if may_write { OFlags::RDWR } else { own_access };

        let file = reopen(wanted_access)
            .or_else(|_| reopen(own_access))
            .or_else(|_| rustix::io::fcntl_dupfd_cloexec(&open.file, 0))?;
        Ok(Self { file, handle })
    }
}

impl Drop for Holder {
    /// Closing is not enough where the descriptor is shared with the handle.
    fn drop(&mut self) {
        let everything = LockedRange {
            kind: LockKind::Unlocked,
            first: 0,
            last: LockedRange::END_OF_FILE,
        };
        let _ = set_lock(&self.file, everything);
    }
}

impl Locks {
    /// `is_input` keeps an unchanged input from being opened for writing, which would copy it.
    pub fn set(&mut self, open: &OpenFile, lock: RangeLock, is_input: bool) -> Result<()> {
        let key = HolderKey {
            node: open.node,
            owner: lock.owner,
        };
        let holder = match self.0.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(_) if lock.range.kind == LockKind::Unlocked => return Ok(()),
            Entry::Vacant(free) => free.insert(Holder::open(open, lock.handle, !is_input)?),
        };
        set_lock(&holder.file, lock.range)
    }

    /// Returns the lock that is in the way of `lock`. Its kind is `Unlocked` if there is none.
    pub fn test(&self, open: &OpenFile, lock: RangeLock) -> Result<LockedRange> {
        let key = HolderKey {
            node: open.node,
            owner: lock.owner,
        };
        let holder = self.0.get(&key);
        let file = holder.map_or(&open.file, |holder| &holder.file);

        let mut found = to_flock(lock.range)?;
        run_fcntl(file, FcntlArg::F_OFD_GETLK(&mut found))?;
        Ok(LockedRange {
            kind: LockKind::from_fcntl(found.l_type.into()),
            first: found.l_start as u64,
            last: match found.l_len {
                0 => LockedRange::END_OF_FILE,
                length => (found.l_start + length - 1) as u64,
            },
        })
    }

    pub fn holder_count(&self) -> usize {
        self.0.len()
    }

    pub fn release_owner(&mut self, node: NodeId, owner: u64) {
        self.0.remove(&HolderKey { node, owner });
    }

    /// A client's own open file description locks end only with their handle.
    pub fn release_handle(&mut self, handle: HandleId) {
        self.0.retain(|_, holder| holder.handle != handle);
    }
}
