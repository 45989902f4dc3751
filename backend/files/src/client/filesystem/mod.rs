//! Turns the kernel's FUSE requests into calls to the server.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use fuser::{
    AccessFlags, BsdFileFlags, Errno, FileHandle, Filesystem, FopenFlags, Generation, INodeNo,
    InitFlags, KernelConfig, LockOwner, Notifier, OpenFlags, Owner, RenameFlags, ReplyAttr,
    ReplyCreate, ReplyData, ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyLock, ReplyOpen,
    ReplyStatfs, ReplyWrite, Request as Caller, RequestId, TimeOrNow, WriteFlags,
};
use rustix::fs::{Mode, OFlags};

use super::attributes::{
    BLOCK_BYTES, NO_CACHING, Ownership, failure, file_type, new_time, reply_with_nothing,
};
use super::locks::Locks;
use super::mapped::CleanPages;
use super::page_cache::{AttributeQuery, CachedFile, PageCache};
use super::{ClientOptions, Remote};
use crate::lock;
use crate::protocol::{
    AttributeChanges, Attributes, DiskSpace, EntryName, HandleId, LockKind, LockedRange,
    MAX_DATA_BYTES, NewEntry, NodeId, ROOT, RangeLock, Reply, Request, is_plain_name,
};

const MAX_NAME_BYTES: u32 = 255;
const DROP_NAME_PATIENCE: Duration = Duration::from_millis(100);

/// What is kept about a file while any program here has it open.
#[derive(Default)]
struct OpenNode {
    /// Each handle, with this machine's copy of the file if it is an input.
    handles: HashMap<HandleId, Option<Arc<File>>>,
    /// Present once the file has been opened in a way that allows a writable mapping.
    clean_pages: Option<Arc<Mutex<CleanPages>>>,
    /// Those of `handles` that use the page cache.
    cached_handles: Vec<HandleId>,
    cached: Arc<CachedFile>,
}

pub(super) struct SharedFolder {
    remote: Arc<Remote>,
    options: ClientOptions,
    ownership: Ownership,
    locks: Locks,
    open_nodes: Mutex<HashMap<NodeId, OpenNode>>,
    notifier: Arc<OnceLock<Notifier>>,
    /// Present only on a kernel that cannot map a file that is open for direct I/O.
    page_cache: Option<PageCache>,
}

fn entry(parent: INodeNo, name: &OsStr) -> EntryName {
    EntryName {
        parent: parent.0,
        name: name.as_bytes().to_vec(),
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

impl SharedFolder {
    pub fn new(
        remote: Arc<Remote>,
        device_number: u64,
        options: ClientOptions,
        notifier: Arc<OnceLock<Notifier>>,
    ) -> Self {
        Self {
            locks: Locks::new(remote.clone(), device_number),
            remote,
            options,
            ownership: Ownership::of_this_process(),
            open_nodes: Mutex::default(),
            notifier,
            page_cache: None,
        }
    }

    /// Setting up a sandbox looks at the top of the mount before the server's address is known.
    /// Those few calls are answered here, as for an empty folder.
    fn is_setting_up(&self, node: INodeNo) -> bool {
        node.0 == ROOT && !self.remote.has_endpoint()
    }

    fn make(&self, parent: INodeNo, name: &OsStr, new: NewEntry, reply: ReplyEntry) {
        let answer = self.remote.call(Request::Make(entry(parent, name), new));
        self.note_size(&answer);
        self.ownership.reply_with_entry(answer, reply);
    }

    /// Has the kernel forget the old name of a directory that another machine has moved. While it
    /// knows that name, a rename that involves the directory fails with `ESTALE`.
    ///
    /// This needs a lock that the rename itself may be holding, so the wait is bounded.
    fn drop_old_name(&self, old: EntryName) {
        let kernel = self.notifier.clone();
        let (done, dropped) = std::sync::mpsc::channel();
        let _ = std::thread::Builder::new().spawn(move || {
            let _ = done.send(
                kernel
                    .wait()
                    .inval_entry(INodeNo(old.parent), OsStr::from_bytes(&old.name)),
            );
        });
        let _ = dropped.recv_timeout(DROP_NAME_PATIENCE);
    }

    fn open_copy(&self, name: &str) -> Option<Arc<File>> {
        if !is_plain_name(name.as_bytes()) {
            return None;
        }
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let copy = rustix::fs::openat(&self.options.copies, name, flags, Mode::empty()).ok()?;
        Some(Arc::new(copy.into()))
    }

    /// Notes a file that has been opened with `flags`, and says how the kernel is to treat it.
    fn add_handle(
        &self,
        node: NodeId,
        handle: HandleId,
        flags: i32,
        copy: Option<Arc<File>>,
    ) -> FopenFlags {
        let access = flags & libc::O_ACCMODE;
        let mut open_nodes = lock(&self.open_nodes);
        let open = open_nodes.entry(node).or_default();
        open.handles.insert(handle, copy);
        if access == libc::O_RDWR {
            open.clean_pages.get_or_insert_default();
        }

        // The kernel knows the size from the lookup before this open, which has not been noted.
        if open.handles.len() == 1 {
            open.cached.note_size(u64::MAX);
        }
        // The page cache splits a write at page boundaries, so an append must never go through it.
        let may_be_mapped = access != libc::O_WRONLY && flags & libc::O_APPEND == 0;
        if self.page_cache.is_some() && may_be_mapped {
            open.cached_handles.push(handle);
            FopenFlags::empty()
        } else {
            FopenFlags::FOPEN_DIRECT_IO
        }
    }

    fn with_open_node<T>(
        &self,
        node: INodeNo,
        get: impl FnOnce(&OpenNode) -> Option<T>,
    ) -> Option<T> {
        lock(&self.open_nodes).get(&node.0).and_then(get)
    }

    /// Notes the size that the kernel is about to be told of a file.
    fn note_size(&self, answer: &Result<Reply, Errno>) {
        if let Ok(Reply::Attributes(found)) = answer
            && let Some(open) = lock(&self.open_nodes).get(&found.node)
        {
            open.cached.note_size(found.size);
        }
    }

    /// Notes bytes that the page cache now has just as the server does.
    fn remember_clean(&self, node: INodeNo, offset: u64, data: &[u8]) -> io::Result<()> {
        match self.with_open_node(node, |open| open.clean_pages.clone()) {
            Some(pages) => lock(&pages).remember(offset, data, &self.options.spill),
            None => Ok(()),
        }
    }

    /// The request that writes back the changed bytes of mapped pages.
    fn patch(
        &self,
        node: INodeNo,
        handle: HandleId,
        offset: u64,
        data: &[u8],
    ) -> io::Result<Request> {
        let pages = self.with_open_node(node, |open| open.clean_pages.clone());
        let pages = pages.ok_or(io::ErrorKind::PermissionDenied)?;
        let runs = lock(&pages).changed_runs(offset, data)?;
        Ok(Request::Patch {
            handle,
            offset,
            runs,
        })
    }

    fn send_data(
        &self,
        node: INodeNo,
        request: Request,
        offset: u64,
        data: &[u8],
    ) -> Result<u32, Errno> {
        let is_in_page_cache = match request {
            Request::Write { .. } => self.page_cache.is_some(),
            Request::Patch { .. } => true,
            _ => false,
        };
        let written = match self.remote.exchange(request, data, |answer, _| answer) {
            Ok(Reply::Written(bytes)) if bytes as usize <= data.len() => bytes,
            other => return Err(failure(other)),
        };
        if let Some(cached) = self.with_open_node(node, |open| Some(open.cached.clone())) {
            cached.note_size(offset + u64::from(written));
        }
        if is_in_page_cache {
            self.remember_clean(node, offset, &data[..written as usize])?;
        }
        Ok(written)
    }
}

impl Filesystem for SharedFolder {
    fn init(&mut self, _: &Caller, config: &mut KernelConfig) -> io::Result<()> {
        let needed = InitFlags::FUSE_POSIX_LOCKS
            | InitFlags::FUSE_FLOCK_LOCKS
            | InitFlags::FUSE_ATOMIC_O_TRUNC
            | InitFlags::FUSE_PARALLEL_DIROPS;
        let lacks = |flags| io::Error::other(format!("the kernel's FUSE lacks {flags:?}"));
        config.add_capabilities(needed).map_err(lacks)?;
        let _ = config.set_max_write(MAX_DATA_BYTES as u32);

        let maps_direct_files = !self.options.force_page_cache
            && config
                .add_capabilities(InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP)
                .is_ok();
        if !maps_direct_files {
            // This makes the kernel ask for a file's attributes before every read.
            config
                .add_capabilities(InitFlags::FUSE_AUTO_INVAL_DATA)
                .map_err(lacks)?;
            self.page_cache = Some(PageCache::start(
                self.remote.clone(),
                self.ownership,
                self.notifier.clone(),
            ));
        }
        Ok(())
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
        let mut answer = self.remote.call(Request::Lookup(entry(parent, name)));
        if let Ok(Reply::Moved { attributes, from }) = answer {
            self.drop_old_name(from);
            answer = Ok(Reply::Attributes(attributes));
        }
        self.note_size(&answer);
        self.ownership.reply_with_entry(answer, reply);
    }

    fn forget(&self, _: &Caller, node: INodeNo, lookups: u64) {
        self.remote.forget(node.0, lookups);
    }

    fn getattr(&self, _: &Caller, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let answer = if self.is_setting_up(node) {
            Ok(Reply::Attributes(Attributes {
                node: ROOT,
                mode: libc::S_IFDIR | 0o755,
                links: 2,
                ..Attributes::default()
            }))
        } else {
            self.remote.call(Request::GetAttributes(node.0))
        };
        let cached = self.with_open_node(node, |open| {
            Some((open.cached.clone(), *open.cached_handles.last()?))
        });
        self.note_size(&answer);
        match (answer, &self.page_cache, cached) {
            (Ok(Reply::Attributes(found)), Some(cache), Some((file, handle))) => {
                cache.answer(AttributeQuery {
                    file,
                    handle,
                    found,
                    reply,
                });
            }
            (answer, ..) => self.ownership.reply_with_attributes(answer, reply),
        }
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
        let gives_away = uid.is_some_and(|uid| uid != self.ownership.uid)
            || gid.is_some_and(|gid| gid != self.ownership.gid);
        if gives_away {
            return reply.error(Errno::EPERM);
        }
        let changes = AttributeChanges {
            handle: handle.map(|handle| handle.0),
            mode,
            size,
            accessed: accessed.map(new_time),
            modified: modified.map(new_time),
        };
        let answer = self.remote.call(Request::SetAttributes(node.0, changes));
        self.note_size(&answer);
        self.ownership.reply_with_attributes(answer, reply);
    }

    fn access(&self, _: &Caller, node: INodeNo, mask: AccessFlags, reply: ReplyEmpty) {
        if self.is_setting_up(node) {
            return reply.ok();
        }
        let mask = mask.bits() as u32;
        reply_with_nothing(
            self.remote
                .call(Request::CheckAccess { node: node.0, mask }),
            reply,
        );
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
        self.make(parent, name, NewEntry::Special { mode }, reply);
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
        self.make(parent, name, NewEntry::Directory { mode }, reply);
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
        self.make(parent, name, NewEntry::SymbolicLink { target }, reply);
    }

    fn link(&self, _: &Caller, node: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.make(parent, name, NewEntry::HardLink { node: node.0 }, reply);
    }

    fn unlink(&self, _: &Caller, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        reply_with_nothing(
            self.remote.call(Request::RemoveFile(entry(parent, name))),
            reply,
        );
    }

    fn rmdir(&self, _: &Caller, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        reply_with_nothing(
            self.remote
                .call(Request::RemoveDirectory(entry(parent, name))),
            reply,
        );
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
        reply_with_nothing(self.remote.call(request), reply);
    }

    fn open(
        &self,
        _: &Caller,
        node: INodeNo,
        OpenFlags(flags): OpenFlags,
        _: bool,
        reply: ReplyOpen,
    ) {
        match self.remote.call(Request::Open {
            node: node.0,
            flags,
        }) {
            Ok(Reply::Opened { handle, copy }) => {
                let copy = copy.and_then(|name| self.open_copy(&name));
                reply.opened(
                    FileHandle(handle),
                    self.add_handle(node.0, handle, flags, copy),
                );
            }
            other => reply.error(failure(other)),
        }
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
        let entry = entry(parent, name);
        match self.remote.call(Request::Create { entry, mode, flags }) {
            Ok(Reply::Created { handle, attributes }) => reply.created(
                &NO_CACHING,
                &self.ownership.file_attr(&attributes),
                Generation(attributes.generation.into()),
                FileHandle(handle),
                self.add_handle(attributes.node, handle, flags, None),
            ),
            other => reply.error(failure(other)),
        }
    }

    fn read(
        &self,
        _: &Caller,
        node: INodeNo,
        FileHandle(handle): FileHandle,
        offset: u64,
        length: u32,
        _: OpenFlags,
        reader: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let copy = self.with_open_node(node, |open| open.handles.get(&handle)?.clone());
        let has_copy = copy.is_some();
        // The kernel names the reader only when it reads straight into a program's memory.
        let fills_page_cache = reader.is_none();

        let request = Request::Read {
            handle,
            offset,
            length,
            has_copy,
        };
        self.remote.exchange(request, &[], |answer, received| {
            let mut own = Vec::new();
            let data = match (answer, copy) {
                (Ok(Reply::Data), _) => Ok(received),
                (Ok(Reply::Unchanged), Some(copy)) => {
                    own.resize(length as usize, 0);
                    copy.read_at(&mut own, offset)
                        .map(|count| &own[..count])
                        .map_err(Errno::from)
                }
                (other, _) => Err(failure(other)),
            };
            let data = data.and_then(|data| {
                if fills_page_cache {
                    self.remember_clean(node, offset, data)?;
                }
                Ok(data)
            });
            match data {
                Ok(data) => reply.data(data),
                Err(errno) => reply.error(errno),
            }
        });
    }

    fn write(
        &self,
        _: &Caller,
        node: INodeNo,
        FileHandle(handle): FileHandle,
        offset: u64,
        data: &[u8],
        origin: WriteFlags,
        OpenFlags(flags): OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let request = if origin.contains(WriteFlags::FUSE_WRITE_CACHE) {
            self.patch(node, handle, offset, data).map_err(Errno::from)
        } else if flags & libc::O_APPEND != 0 {
            Ok(Request::Append(handle))
        } else {
            Ok(Request::Write { handle, offset })
        };
        match request.and_then(|request| self.send_data(node, request, offset, data)) {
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
        FileHandle(handle): FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        let mut open_nodes = lock(&self.open_nodes);
        if let Some(open) = open_nodes.get_mut(&node.0) {
            open.handles.remove(&handle);
            open.cached_handles.retain(|other| *other != handle);
            if open.handles.is_empty() {
                open_nodes.remove(&node.0);
            }
        }
        drop(open_nodes);
        self.locks.on_release(node.0, handle);
        reply_with_nothing(self.remote.call(Request::Close(handle)), reply);
    }

    fn fsync(&self, _: &Caller, _: INodeNo, handle: FileHandle, _: bool, reply: ReplyEmpty) {
        reply_with_nothing(self.remote.call(Request::Sync(handle.0)), reply);
    }

    fn opendir(&self, _: &Caller, INodeNo(node): INodeNo, _: OpenFlags, reply: ReplyOpen) {
        let flags = libc::O_RDONLY;
        match self.remote.call(Request::Open { node, flags }) {
            Ok(Reply::Opened { handle, .. }) => {
                reply.opened(FileHandle(handle), FopenFlags::empty())
            }
            other => reply.error(failure(other)),
        }
    }

    fn readdir(
        &self,
        _: &Caller,
        _: INodeNo,
        FileHandle(handle): FileHandle,
        position: u64,
        mut reply: ReplyDirectory,
    ) {
        let bytes = reply.remaining_capacity() as u32;
        let listing = match self.remote.call(Request::List {
            handle,
            position,
            bytes,
        }) {
            Ok(Reply::Listing(listing)) => listing,
            other => return reply.error(failure(other)),
        };
        for listed in listing {
            let name = OsStr::from_bytes(&listed.name);
            let is_full = reply.add(
                INodeNo(listed.node),
                listed.next,
                file_type(listed.mode),
                name,
            );
            if is_full {
                break;
            }
        }
        reply.ok();
    }

    fn releasedir(
        &self,
        _: &Caller,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        reply: ReplyEmpty,
    ) {
        reply_with_nothing(self.remote.call(Request::Close(handle.0)), reply);
    }

    fn fsyncdir(
        &self,
        caller: &Caller,
        node: INodeNo,
        handle: FileHandle,
        only_data: bool,
        reply: ReplyEmpty,
    ) {
        self.fsync(caller, node, handle, only_data, reply);
    }

    fn statfs(&self, _: &Caller, node: INodeNo, reply: ReplyStatfs) {
        let answer = if self.is_setting_up(node) {
            Ok(Reply::DiskSpace(DiskSpace::default()))
        } else {
            self.remote.call(Request::DiskSpace)
        };
        match answer {
            Ok(Reply::DiskSpace(disk)) => reply.statfs(
                disk.blocks,
                disk.free_blocks,
                disk.free_blocks,
                disk.files,
                disk.free_files,
                BLOCK_BYTES,
                MAX_NAME_BYTES,
                disk.block_bytes,
            ),
            other => reply.error(failure(other)),
        }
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
        match self.remote.call(Request::TestLock(range_lock(
            handle, owner, first, last, kind,
        ))) {
            // The holder may be on another machine, so it has no process id here.
            Ok(Reply::Lock(found)) => {
                reply.locked(found.first, found.last, found.kind.to_fcntl(), 0)
            }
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
        self.locks
            .lock_range(node.0, wanted, waits.then(|| caller.request_id()), reply);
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
        self.locks.lock_file(
            node.0,
            handle.0,
            kind,
            waits.then(|| caller.request_id()),
            reply,
        );
    }
}
