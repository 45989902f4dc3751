//! The requests about names, attributes and directories.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::mpsc;
use std::time::Duration;

use fuser::{
    Errno, FileHandle, FopenFlags, INodeNo, ReplyAttr, ReplyDirectory, ReplyEntry, ReplyOpen,
    ReplyStatfs,
};

use super::SharedFolder;
use crate::client::attributes::{BLOCK_BYTES, failure, file_type};
use crate::client::page_cache::AttributeQuery;
use crate::protocol::{
    AttributeChanges, Attributes, DiskSpace, EntryName, HandleId, NewEntry, NodeId, ROOT, Reply,
    Request,
};

const MAX_NAME_BYTES: u32 = 255;
const DROP_NAME_TIMEOUT: Duration = Duration::from_millis(100);

impl SharedFolder {
    /// Records the size that the kernel is about to be told of a file.
    fn record_size(&self, answer: &Result<Reply, Errno>) {
        if let Ok(Reply::Attributes(attributes)) = answer {
            self.open_files
                .record_size(attributes.node, attributes.size);
        }
    }

    pub(super) fn look_up(&self, entry: EntryName, reply: ReplyEntry) {
        let answer = match self.remote.call(Request::Lookup(entry)) {
            Ok(Reply::Moved { attributes, from }) => {
                self.drop_old_name(from);
                Ok(Reply::Attributes(attributes))
            }
            other => other,
        };
        self.record_size(&answer);
        self.ownership.reply_with_entry(answer, reply);
    }

    /// Has the kernel forget the old name of a directory that another machine has moved. While it
    /// knows that name, a rename that involves the directory fails with `ESTALE`.
    ///
    /// This needs a lock that the rename itself may be holding, so the wait is bounded.
    fn drop_old_name(&self, old: EntryName) {
        let notifier = self.notifier.clone();
        let (done, dropped) = mpsc::channel();
        let _ = std::thread::Builder::new().spawn(move || {
            let name = OsStr::from_bytes(&old.name);
            let result = notifier.wait().inval_entry(INodeNo(old.parent), name);
            let _ = done.send(result);
        });
        let _ = dropped.recv_timeout(DROP_NAME_TIMEOUT);
    }

    pub(super) fn make(&self, entry: EntryName, new: NewEntry, reply: ReplyEntry) {
        let answer = self.remote.call(Request::Make(entry, new));
        self.record_size(&answer);
        self.ownership.reply_with_entry(answer, reply);
    }

    pub(super) fn get_attributes(&self, node: NodeId, reply: ReplyAttr) {
        let answer = if self.is_setting_up(node) {
            Ok(Reply::Attributes(Attributes {
                node: ROOT,
                mode: libc::S_IFDIR | 0o755,
                links: 2,
                ..Attributes::default()
            }))
        } else {
            self.remote.call(Request::GetAttributes(node))
        };
        let cached = self.open_files.cached(node);
        self.record_size(&answer);

        if let Some(page_cache) = &self.page_cache
            && let Some((file, handle)) = cached
            && let Ok(Reply::Attributes(attributes)) = answer
        {
            page_cache.answer(AttributeQuery {
                file,
                handle,
                attributes,
                reply,
            });
        } else {
            self.ownership.reply_with_attributes(answer, reply);
        }
    }

    pub(super) fn set_attributes(&self, node: NodeId, changes: AttributeChanges, reply: ReplyAttr) {
        let answer = self.remote.call(Request::SetAttributes(node, changes));
        self.record_size(&answer);
        self.ownership.reply_with_attributes(answer, reply);
    }

    pub(super) fn open_directory(&self, node: NodeId, reply: ReplyOpen) {
        let flags = libc::O_RDONLY;
        match self.remote.call(Request::Open { node, flags }) {
            Ok(Reply::Opened { handle, .. }) => {
                reply.opened(FileHandle(handle), FopenFlags::empty());
            }
            other => reply.error(failure(other)),
        }
    }

    pub(super) fn list(&self, handle: HandleId, position: u64, mut reply: ReplyDirectory) {
        let request = Request::List {
            handle,
            position,
            bytes: reply.remaining_capacity() as u32,
        };
        let listing = match self.remote.call(request) {
            Ok(Reply::Listing(listing)) => listing,
            other => return reply.error(failure(other)),
        };

        for entry in listing {
            let name = OsStr::from_bytes(&entry.name);
            let is_full = reply.add(INodeNo(entry.node), entry.next, file_type(entry.mode), name);
            if is_full {
                break;
            }
        }
        reply.ok();
    }

    pub(super) fn disk_space(&self, node: NodeId, reply: ReplyStatfs) {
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
}
