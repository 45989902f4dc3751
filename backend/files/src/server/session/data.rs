//! The requests that open, lock and close files, and the reads that bypass the server's buffer.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustix::fs::{self, FileType, FlockOperation, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::Session;
use crate::lock;
use crate::protocol::{
    EntryName, HandleId, LockKind, LockedRange, MAX_DATA_BYTES, NodeId, RangeLock, Reply, Request,
};
use crate::server::files::{OpenFile, open_flags};
use crate::server::nodes::{attributes, path_of};

/// A read of at least this size is best sent straight from the file.
const MIN_LARGE_READ_BYTES: u64 = 64 << 10;

pub(in crate::server) struct PartOfFile {
    pub open: Arc<OpenFile>,
    pub bytes: Range<u64>,
}

fn file_type(descriptor: &OwnedFd) -> Result<FileType> {
    Ok(FileType::from_raw_mode(fs::fstat(descriptor)?.st_mode))
}

/// Opens a node for reading or writing. Clients open pipes and follow links by themselves.
pub(in crate::server) fn reopen(node: &OwnedFd, flags: i32) -> Result<OwnedFd> {
    match file_type(node)? {
        FileType::RegularFile | FileType::Directory => {
            fs::open(path_of(node), open_flags(flags), Mode::empty())
        }
        _ => Err(Errno::PERM),
    }
}

impl Session {
    pub(super) fn open(&self, node: NodeId, flags: i32) -> Result<Reply> {
        let descriptor = self.node(node)?;
        let file = reopen(&descriptor, flags)?;
        let copy = self.inputs.copy_of(&file).map(str::to_owned);
        let handle = self.add_handle(node, file, descriptor);
        Ok(Reply::Opened { handle, copy })
    }

    pub(super) fn create(&self, entry: EntryName, mode: u32, flags: i32) -> Result<Reply> {
        let mut create_flags = open_flags(flags) | OFlags::CREATE | OFlags::NOFOLLOW;
        create_flags.set(OFlags::EXCL, flags & libc::O_EXCL != 0);
        let mode = Mode::from_bits_truncate(mode);
        let parent = self.parent_of(&entry)?;

        // The client saw no such entry, but another machine may have made one since. If that is no
        // plain file, the client must look again, so that its own kernel deals with it.
        let file = match fs::openat(parent, &*entry.name, create_flags, mode) {
            Err(Errno::LOOP | Errno::NXIO) => return Err(Errno::STALE),
            opened => opened?,
        };
        if file_type(&file)? != FileType::RegularFile {
            return Err(Errno::STALE);
        }

        let node_flags = OFlags::PATH | OFlags::CLOEXEC;
        let as_node = fs::open(path_of(&file), node_flags, Mode::empty())?;
        let mut nodes = lock(&self.nodes);
        let attributes = nodes.add(entry, as_node, attributes(&file)?)?;
        let descriptor = nodes.descriptor(attributes.node)?;
        let handle = self.add_handle(attributes.node, file, descriptor);
        Ok(Reply::Created { handle, attributes })
    }

    pub fn add_handle(
        &self,
        node: NodeId,
        file: OwnedFd,
        node_descriptor: Arc<OwnedFd>,
    ) -> HandleId {
        let handle = self.next_handle.fetch_add(1, Ordering::Relaxed);
        self.insert_handle(handle, node, file, node_descriptor);
        handle
    }

    pub fn insert_handle(
        &self,
        handle: HandleId,
        node: NodeId,
        file: OwnedFd,
        node_descriptor: Arc<OwnedFd>,
    ) {
        let open = OpenFile {
            node,
            file,
            node_descriptor,
        };
        lock(&self.handles).insert(handle, open.into());
    }

    /// Keeps new handles from getting this id, which an earlier server has given out.
    pub fn reserve_handle(&self, handle: HandleId) {
        self.next_handle.fetch_max(handle + 1, Ordering::Relaxed);
    }

    /// Returns how many descriptors the client's open files and locks take.
    pub fn descriptor_count(&self) -> usize {
        let handles = lock(&self.handles).len();
        2 * handles + lock(&self.locks).holder_count()
    }

    pub fn close(&self, handle: HandleId) -> Result<()> {
        lock(&self.locks).release_handle(handle);
        let closed = lock(&self.handles).remove(&handle);
        match closed {
            Some(_) => Ok(()),
            None => Err(Errno::BADF),
        }
    }

    pub(super) fn is_unchanged_input(&self, open: &OpenFile) -> bool {
        self.inputs.copy_of(&open.file).is_some()
    }

    /// If this is a read that is best sent straight from the file, returns the part to send.
    pub(in crate::server) fn large_read(&self, request: &Request) -> Option<PartOfFile> {
        let &Request::Read {
            handle,
            offset,
            length,
            has_copy: false,
        } = request
        else {
            return None;
        };
        let length = u64::from(length);
        if length < MIN_LARGE_READ_BYTES || length > MAX_DATA_BYTES as u64 {
            return None;
        }

        let open = self.handle(handle).ok()?;
        let size = fs::fstat(&open.file).ok()?.st_size as u64;
        let end = size.min(offset.saturating_add(length));
        if end.saturating_sub(offset) < MIN_LARGE_READ_BYTES {
            return None;
        }
        Some(PartOfFile {
            open,
            bytes: offset..end,
        })
    }

    pub(super) fn test_lock(&self, wanted: RangeLock) -> Result<LockedRange> {
        let open = self.handle(wanted.handle)?;
        lock(&self.locks).test(&open, wanted)
    }

    pub fn set_lock(&self, wanted: RangeLock) -> Result<()> {
        let open = self.handle(wanted.handle)?;
        let is_input = self.is_unchanged_input(&open);
        lock(&self.locks).set(&open, wanted, is_input)
    }

    pub fn lock_file(&self, handle: HandleId, kind: LockKind) -> Result<()> {
        let operation = match kind {
            LockKind::Shared => FlockOperation::NonBlockingLockShared,
            LockKind::Exclusive => FlockOperation::NonBlockingLockExclusive,
            LockKind::Unlocked => FlockOperation::Unlock,
        };
        fs::flock(&self.handle(handle)?.file, operation)
    }
}
