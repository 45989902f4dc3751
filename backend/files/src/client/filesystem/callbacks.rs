//! Receives each FUSE request, and converts its arguments to the protocol's types.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use fuser::{
    AccessFlags, BsdFileFlags, Errno, FileHandle, Filesystem, INodeNo, KernelConfig, LockOwner,
    OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectory, ReplyEmpty,
    ReplyEntry, ReplyLock, ReplyOpen, ReplyStatfs, ReplyWrite, Request as Caller, RequestId,
    TimeOrNow, WriteFlags,
};

use super::SharedFolder;
use super::data::{Position, WriteKind};
use crate::client::attributes::{failure, new_time};
use crate::protocol::{
    AttributeChanges, EntryName, LockKind, LockedRange, NewEntry, RangeLock, Reply, Request,
};

fn entry(parent: INodeNo, name: &OsStr) -> EntryName {
    EntryName {
        parent: parent.0,
        name: name.as_bytes().to_vec(),
    }
}

fn position(node: INodeNo, handle: FileHandle, offset: u64) -> Position {
    Position {
        node: node.0,
        handle: handle.0,
        offset,
    }
}

fn range_lock(handle: FileHandle, owner: LockOwner, first: u64, last: u64, kind: i32) -> RangeLock {
    let kind = LockKind::from_fcntl(kind);
    RangeLock {
        handle: handle.0,
        owner: owner.0,
        range: LockedRange { kind, first, last },
    }
}

impl Filesystem for SharedFolder {
    fn init(&mut self, _: &Caller, config: &mut KernelConfig) -> io::Result<()> {
        self.negotiate(config)
    }

    /// Only a wait for a lock can be interrupted. Any other call may have been applied already.
    fn interrupt(&self, _: &Caller, request: RequestId) -> Result<(), Errno> {
        if self.locks.interrupt(request) {
            Ok(())
        } else {
            Err(Errno::EAGAIN)
        }
    }

    fn lookup(&self, _: &Caller, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.look_up(entry(parent, name), reply);
    }

    fn forget(&self, _: &Caller, node: INodeNo, lookups: u64) {
        self.remote.forget(node.0, lookups);
    }

    fn getattr(&self, _: &Caller, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.get_attributes(node.0, reply);
    }

    fn setattr(
        &self,
        _: &Caller,
        node: INodeNo,
        mode: Option<u32>,
        uid: Option<u32>,
        gid: Option<u32>,
        size: Option<u64>,
        accessed: Option<TimeOrNow>,
        modified: Option<TimeOrNow>,
        _: Option<SystemTime>,
        handle: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        if self.ownership.is_changed_by(uid, gid) {
            return reply.error(Errno::EPERM);
        }
        let changes = AttributeChanges {
            handle: handle.map(|handle| handle.0),
            mode,
            size,
            accessed: accessed.map(new_time),
            modified: modified.map(new_time),
        };
        self.set_attributes(node.0, changes, reply);
    }

    fn access(&self, _: &Caller, INodeNo(node): INodeNo, mask: AccessFlags, reply: ReplyEmpty) {
        if self.is_setting_up(node) {
            return reply.ok();
        }
        let mask = mask.bits() as u32;
        self.forward(Request::CheckAccess { node, mask }, reply);
    }

    fn readlink(&self, _: &Caller, node: INodeNo, reply: ReplyData) {
        match self.remote.call(Request::ReadLink(node.0)) {
            Ok(Reply::Target(target)) => reply.data(&target),
            other => reply.error(failure(other)),
        }
    }

    fn mknod(
        &self,
        _: &Caller,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        self.make(entry(parent, name), NewEntry::Special { mode }, reply);
    }

    fn mkdir(
        &self,
        _: &Caller,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        self.make(entry(parent, name), NewEntry::Directory { mode }, reply);
    }

    fn symlink(
        &self,
        _: &Caller,
        parent: INodeNo,
        name: &OsStr,
        target: &Path,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let target = target.as_os_str().as_bytes().to_vec();
        let link = NewEntry::SymbolicLink { target };
        self.make(entry(parent, name), link, reply);
    }

    fn link(&self, _: &Caller, node: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let link = NewEntry::HardLink { node: node.0 };
        self.make(entry(parent, name), link, reply);
    }

    fn unlink(&self, _: &Caller, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.forward(Request::RemoveFile(entry(parent, name)), reply);
    }

    fn rmdir(&self, _: &Caller, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.forward(Request::RemoveDirectory(entry(parent, name)), reply);
    }

    fn rename(
        &self,
        _: &Caller,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let request = Request::Rename {
            from: entry(parent, name),
            to: entry(new_parent, new_name),
            flags: flags.bits(),
        };
        self.forward(request, reply);
    }

    fn open(&self, _: &Caller, node: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        self.open_file(node.0, flags.0, reply);
    }

    fn create(
        &self,
        _: &Caller,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        flags: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        self.create_file(entry(parent, name), mode, flags, reply);
    }

    fn read(
        &self,
        _: &Caller,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        length: u32,
        _: OpenFlags,
        reader: Option<LockOwner>,
        reply: ReplyData,
    ) {
        // The kernel names the reader only when it reads straight into a program's memory.
        let fills_page_cache = reader.is_none();
        let at = position(node, handle, offset);
        self.read_file(at, length, fills_page_cache, reply);
    }

    fn write(
        &self,
        _: &Caller,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        data: &[u8],
        origin: WriteFlags,
        flags: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let kind = if origin.contains(WriteFlags::FUSE_WRITE_CACHE) {
            WriteKind::MappedPages
        } else if flags.0 & libc::O_APPEND != 0 {
            WriteKind::Append
        } else {
            WriteKind::AtOffset
        };
        match self.write_file(position(node, handle, offset), data, kind) {
            Ok(written) => reply.written(written),
            Err(errno) => reply.error(errno),
        }
    }

    fn flush(
        &self,
        _: &Caller,
        node: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        reply: ReplyEmpty,
    ) {
        self.locks.on_close(node.0, handle.0, owner.0);
        reply.ok();
    }

    fn release(
        &self,
        _: &Caller,
        node: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.close_file(node.0, handle.0, reply);
    }

    fn fsync(&self, _: &Caller, _: INodeNo, handle: FileHandle, _: bool, reply: ReplyEmpty) {
        self.forward(Request::Sync(handle.0), reply);
    }

    fn opendir(&self, _: &Caller, node: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        self.open_directory(node.0, reply);
    }

    fn readdir(
        &self,
        _: &Caller,
        _: INodeNo,
        handle: FileHandle,
        position: u64,
        reply: ReplyDirectory,
    ) {
        self.list(handle.0, position, reply);
    }

    fn releasedir(
        &self,
        _: &Caller,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        reply: ReplyEmpty,
    ) {
        self.forward(Request::Close(handle.0), reply);
    }

    fn fsyncdir(&self, _: &Caller, _: INodeNo, handle: FileHandle, _: bool, reply: ReplyEmpty) {
        self.forward(Request::Sync(handle.0), reply);
    }

    fn statfs(&self, _: &Caller, node: INodeNo, reply: ReplyStatfs) {
        self.disk_space(node.0, reply);
    }

    fn getlk(
        &self,
        _: &Caller,
        _: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        first: u64,
        last: u64,
        kind: i32,
        _: u32,
        reply: ReplyLock,
    ) {
        let wanted = range_lock(handle, owner, first, last, kind);
        match self.remote.call(Request::TestLock(wanted)) {
            // The holder may be on another machine, so it has no process id here.
            Ok(Reply::Lock(held)) => reply.locked(held.first, held.last, held.kind.to_fcntl(), 0),
            other => reply.error(failure(other)),
        }
    }

    fn setlk(
        &self,
        caller: &Caller,
        node: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        first: u64,
        last: u64,
        kind: i32,
        _: u32,
        waits: bool,
        reply: ReplyEmpty,
    ) {
        let wanted = range_lock(handle, owner, first, last, kind);
        let wait_as = waits.then(|| caller.request_id());
        self.locks.lock_range(node.0, wanted, wait_as, reply);
    }

    fn flock(
        &self,
        caller: &Caller,
        node: INodeNo,
        handle: FileHandle,
        _: LockOwner,
        kind: i32,
        _: u32,
        waits: bool,
        reply: ReplyEmpty,
    ) {
        let kind = LockKind::from_fcntl(kind);
        let wait_as = waits.then(|| caller.request_id());
        self.locks.lock_file(node.0, handle.0, kind, wait_as, reply);
    }
}
