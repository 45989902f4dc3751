//! Carries out one client's requests on the real folder.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use rustix::fs::{
    self, Access, AtFlags, CWD, FileType, FlockOperation, Mode, OFlags, RenameFlags, Timespec,
    Timestamps,
};
use rustix::io::{Errno, Result};

use super::Export;
use super::files::{OpenFile, open_flags};
use super::inputs::Inputs;
use super::locks::Locks;
use super::nodes::{Nodes, attributes, path_of};
use crate::lock;
use crate::protocol::{
    AttributeChanges, Attributes, Buffer, DiskSpace, EntryName, HandleId, LockKind, NewEntry,
    NewTime, NodeId, ROOT, Reply, Request,
};

pub(super) struct Session {
    inputs: Arc<Inputs>,
    nodes: Mutex<Nodes>,
    handles: Mutex<HashMap<HandleId, Arc<OpenFile>>>,
    next_handle: AtomicU64,
    locks: Mutex<Locks>,
}

fn file_type(descriptor: &OwnedFd) -> Result<FileType> {
    Ok(FileType::from_raw_mode(fs::fstat(descriptor)?.st_mode))
}

fn timespec(time: Option<NewTime>) -> Timespec {
    let (tv_sec, tv_nsec) = match time {
        None => (0, fs::UTIME_OMIT),
        Some(NewTime::Now) => (0, fs::UTIME_NOW),
        Some(NewTime::At(time)) => (time.seconds, time.nanoseconds.into()),
    };
    Timespec { tv_sec, tv_nsec }
}

impl Session {
    pub fn new(export: &Export) -> Result<Self> {
        Ok(Self {
            inputs: export.inputs.clone(),
            nodes: Nodes::new(export.root.clone())?.into(),
            handles: Mutex::default(),
            next_handle: AtomicU64::new(1),
            locks: Mutex::default(),
        })
    }

    pub fn forget(&self, forgotten: &[(NodeId, u64)]) {
        for &(node, lookups) in forgotten {
            lock(&self.nodes).forget(node, lookups);
        }
    }

    pub fn close_idle_descriptors(&self) {
        lock(&self.nodes).close_idle_descriptors();
    }

    /// `data` came with the request. What a read yields goes into `read`.
    pub fn apply(&self, request: Request, data: &[u8], read: &mut Buffer) -> Result<Reply> {
        let done = |()| Reply::Done;
        let written = |bytes: usize| Reply::Written(bytes as u32);
        match request {
            Request::Lookup(entry) => lock(&self.nodes).look_up(entry),
            Request::GetAttributes(node) => self.attributes(node).map(Reply::Attributes),
            Request::SetAttributes(node, changes) => {
                self.change_attributes(node, changes)?;
                self.attributes(node).map(Reply::Attributes)
            }
            Request::CheckAccess { node, mask } => {
                let access = Access::from_bits(mask).ok_or(Errno::INVAL)?;
                fs::access(path_of(&self.node(node)?), access).map(done)
            }
            Request::ReadLink(node) => {
                let target = fs::readlinkat(self.node(node)?, "", Vec::new())?;
                Ok(Reply::Target(target.into_bytes()))
            }

            Request::Make(entry, new) => self.make(entry, new),
            Request::RemoveFile(entry) => self.remove(&entry, AtFlags::empty()).map(done),
            Request::RemoveDirectory(entry) => self.remove(&entry, AtFlags::REMOVEDIR).map(done),
            Request::Rename { from, to, flags } => self.rename(from, to, flags).map(done),

            Request::Open { node, flags } => self.open(node, flags),
            Request::Create { entry, mode, flags } => self.create(entry, mode, flags),
            Request::Read {
                handle,
                offset,
                length,
                has_copy,
            } => {
                let open = self.handle(handle)?;
                if has_copy && self.inputs.copy_of(&open.file).is_some() {
                    return Ok(Reply::Unchanged);
                }
                open.read(offset, length, read).map(|()| Reply::Data)
            }
            Request::Write { handle, offset } => {
                self.handle(handle)?.write(offset, data).map(written)
            }
            Request::Append(handle) => self.handle(handle)?.append(data).map(written),
            Request::Patch {
                handle,
                offset,
                runs,
            } => {
                self.handle(handle)?.patch(offset, data, &runs)?;
                Ok(written(data.len()))
            }
            Request::Sync(handle) => fs::fsync(&self.handle(handle)?.file).map(done),
            Request::List {
                handle,
                position,
                bytes,
            } => {
                let mut listing = self.handle(handle)?.list(position, bytes)?;
                let nodes = lock(&self.nodes);
                for listed in &mut listing {
                    listed.node = nodes.id_of(listed.node);
                }
                Ok(Reply::Listing(listing))
            }
            Request::Close(handle) => {
                lock(&self.locks).release_handle(handle);
                let closed = lock(&self.handles).remove(&handle);
                closed.map(|_| Reply::Done).ok_or(Errno::BADF)
            }
            Request::DiskSpace => self.disk_space().map(Reply::DiskSpace),

            Request::TestLock(wanted) => {
                let open = self.handle(wanted.handle)?;
                lock(&self.locks).test(&open, wanted).map(Reply::Lock)
            }
            Request::SetLock(wanted) => {
                let open = self.handle(wanted.handle)?;
                let is_input = self.inputs.copy_of(&open.file).is_some();
                lock(&self.locks).set(&open, wanted, is_input).map(done)
            }
            Request::ReleaseLocks { node, owner } => {
                lock(&self.locks).release_owner(node, owner);
                Ok(Reply::Done)
            }
            Request::LockFile { handle, kind } => {
                let operation = match kind {
                    LockKind::Shared => FlockOperation::NonBlockingLockShared,
                    LockKind::Exclusive => FlockOperation::NonBlockingLockExclusive,
                    LockKind::Unlocked => FlockOperation::Unlock,
                };
                fs::flock(&self.handle(handle)?.file, operation).map(done)
            }
        }
    }

    fn node(&self, node: NodeId) -> Result<Arc<OwnedFd>> {
        lock(&self.nodes).descriptor(node)
    }

    fn parent_of(&self, entry: &EntryName) -> Result<Arc<OwnedFd>> {
        lock(&self.nodes).parent_of(entry)
    }

    /// If this is a read that is best sent straight from the file, returns the file and the part to send.
    pub fn large_read(&self, request: &Request) -> Option<(Arc<OpenFile>, std::ops::Range<u64>)> {
        const LEAST_BYTES: u64 = 64 << 10;
        let &Request::Read {
            handle,
            offset,
            length,
            has_copy: false,
        } = request
        else {
            return None;
        };
        if !(LEAST_BYTES..=crate::protocol::MAX_DATA_BYTES as u64).contains(&length.into()) {
            return None;
        }
        let open = self.handle(handle).ok()?;
        let size = fs::fstat(&open.file).ok()?.st_size as u64;
        let end = size.min(offset.saturating_add(length.into()));
        (end.saturating_sub(offset) >= LEAST_BYTES).then_some((open, offset..end))
    }

    fn handle(&self, handle: HandleId) -> Result<Arc<OpenFile>> {
        lock(&self.handles).get(&handle).cloned().ok_or(Errno::BADF)
    }

    fn attributes(&self, node: NodeId) -> Result<Attributes> {
        let found = attributes(self.node(node)?)?;
        Ok(Attributes { node, ..found })
    }

    fn change_attributes(&self, node: NodeId, changes: AttributeChanges) -> Result<()> {
        let descriptor = self.node(node)?;
        if let Some(mode) = changes.mode {
            fs::chmod(path_of(&descriptor), Mode::from_bits_truncate(mode))?;
        }
        match (changes.size, changes.handle) {
            (None, _) => {}
            (Some(size), Some(handle)) => fs::ftruncate(&self.handle(handle)?.file, size)?,
            (Some(size), None) => fs::ftruncate(reopen(&descriptor, libc::O_WRONLY)?, size)?,
        }
        if changes.accessed.is_some() || changes.modified.is_some() {
            let times = Timestamps {
                last_access: timespec(changes.accessed),
                last_modification: timespec(changes.modified),
            };
            fs::utimensat(CWD, path_of(&descriptor), &times, AtFlags::empty())?;
        }
        Ok(())
    }

    fn make(&self, entry: EntryName, new: NewEntry) -> Result<Reply> {
        let parent = self.parent_of(&entry)?;
        let name = &*entry.name;
        match new {
            NewEntry::Directory { mode } => {
                fs::mkdirat(parent, name, Mode::from_bits_truncate(mode))?
            }
            NewEntry::SymbolicLink { target } => fs::symlinkat(target, parent, name)?,
            NewEntry::HardLink { node } => {
                // This follows only the link in /proc, and not the node if that is a link itself.
                let existing = self.node(node)?;
                fs::linkat(
                    CWD,
                    path_of(&existing),
                    parent,
                    name,
                    AtFlags::SYMLINK_FOLLOW,
                )?;
            }
            NewEntry::Special { mode } => {
                let kind = FileType::from_raw_mode(mode);
                if !matches!(
                    kind,
                    FileType::RegularFile | FileType::Fifo | FileType::Socket
                ) {
                    return Err(Errno::PERM);
                }
                fs::mknodat(parent, name, kind, Mode::from_bits_truncate(mode), 0)?;
            }
        }
        lock(&self.nodes).look_up(entry)
    }

    fn remove(&self, entry: &EntryName, flags: AtFlags) -> Result<()> {
        fs::unlinkat(self.parent_of(entry)?, &*entry.name, flags)
    }

    fn rename(&self, from: EntryName, to: EntryName, flags: u32) -> Result<()> {
        let flags = RenameFlags::from_bits_retain(flags);
        if !(RenameFlags::NOREPLACE | RenameFlags::EXCHANGE).contains(flags) {
            return Err(Errno::INVAL);
        }
        let old_parent = self.parent_of(&from)?;
        let new_parent = self.parent_of(&to)?;
        fs::renameat_with(&old_parent, &*from.name, &new_parent, &*to.name, flags)?;

        let mut nodes = lock(&self.nodes);
        nodes.note_rename(&new_parent, to);
        if flags.contains(RenameFlags::EXCHANGE) {
            nodes.note_rename(&old_parent, from);
        }
        Ok(())
    }

    fn open(&self, node: NodeId, flags: i32) -> Result<Reply> {
        let descriptor = self.node(node)?;
        let file = reopen(&descriptor, flags)?;
        let copy = self.inputs.copy_of(&file).map(str::to_owned);
        let handle = self.add_handle(node, file, descriptor);
        Ok(Reply::Opened { handle, copy })
    }

    fn create(&self, entry: EntryName, mode: u32, flags: i32) -> Result<Reply> {
        let mut how = open_flags(flags) | OFlags::CREATE | OFlags::NOFOLLOW;
        how.set(OFlags::EXCL, flags & libc::O_EXCL != 0);
        let parent = self.parent_of(&entry)?;

        // The client saw no such entry, but another machine may have made one since. If that is no
        // plain file, the client must look again, so that its own kernel deals with it.
        let file = match fs::openat(parent, &*entry.name, how, Mode::from_bits_truncate(mode)) {
            Err(Errno::LOOP | Errno::NXIO) => return Err(Errno::STALE),
            opened => opened?,
        };
        if file_type(&file)? != FileType::RegularFile {
            return Err(Errno::STALE);
        }

        let as_node = fs::open(
            path_of(&file),
            OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        let mut nodes = lock(&self.nodes);
        let attributes = nodes.add(entry, as_node, attributes(&file)?);
        let descriptor = nodes.descriptor(attributes.node)?;
        let handle = self.add_handle(attributes.node, file, descriptor);
        Ok(Reply::Created { handle, attributes })
    }

    fn add_handle(&self, node: NodeId, file: OwnedFd, node_descriptor: Arc<OwnedFd>) -> HandleId {
        let handle = self.next_handle.fetch_add(1, Ordering::Relaxed);
        let open = OpenFile {
            node,
            file,
            _node_descriptor: node_descriptor,
        };
        lock(&self.handles).insert(handle, open.into());
        handle
    }

    fn disk_space(&self) -> Result<DiskSpace> {
        let disk = fs::fstatvfs(self.node(ROOT)?)?;
        Ok(DiskSpace {
            block_bytes: disk.f_frsize as u32,
            blocks: disk.f_blocks,
            free_blocks: disk.f_bavail,
            files: disk.f_files,
            free_files: disk.f_favail,
        })
    }
}

/// Opens a node for reading or writing. Clients open pipes and follow links by themselves.
fn reopen(node: &OwnedFd, flags: i32) -> Result<OwnedFd> {
    match file_type(node)? {
        FileType::RegularFile | FileType::Directory => {
            fs::open(path_of(node), open_flags(flags), Mode::empty())
        }
        _ => Err(Errno::PERM),
    }
}
