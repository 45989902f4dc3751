//! The requests that open, read, write and close files.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use fuser::{
    Errno, FileHandle, FopenFlags, Generation, ReplyCreate, ReplyData, ReplyEmpty, ReplyOpen,
};
use rustix::fs::{Mode, OFlags};

use super::SharedFolder;
use super::open_files::Handle;
use crate::client::attributes::{NO_CACHING, failure};
use crate::lock;
use crate::protocol::{EntryName, HandleId, NodeId, Reply, Request, is_plain_name};

/// A place in an open file.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub node: NodeId,
    pub handle: HandleId,
    pub offset: u64,
}

#[derive(Clone, Copy)]
pub(super) enum WriteKind {
    /// A program writes at an offset.
    AtOffset,
    /// A program writes at the end of the file.
    Append,
    /// The kernel writes back pages that a program has changed through a mapping.
    MappedPages,
}

impl SharedFolder {
    pub(super) fn open_file(&self, node: NodeId, flags: i32, reply: ReplyOpen) {
        match self.remote.call(Request::Open { node, flags }) {
            Ok(Reply::Opened { handle, copy }) => {
                let copy = copy.and_then(|name| self.open_local_copy(&name));
                let caching = self.add_handle(node, handle, flags, copy);
                reply.opened(FileHandle(handle), caching);
            }
            other => reply.error(failure(other)),
        }
    }

    pub(super) fn create_file(&self, entry: EntryName, mode: u32, flags: i32, reply: ReplyCreate) {
        match self.remote.call(Request::Create { entry, mode, flags }) {
            Ok(Reply::Created { handle, attributes }) => {
                let caching = self.add_handle(attributes.node, handle, flags, None);
                reply.created(
                    &NO_CACHING,
                    &self.ownership.file_attr(&attributes),
                    Generation(attributes.generation.into()),
                    FileHandle(handle),
                    caching,
                );
            }
            other => reply.error(failure(other)),
        }
    }

    fn open_local_copy(&self, name: &str) -> Option<Arc<File>> {
        if !is_plain_name(name.as_bytes()) {
            return None;
        }
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let copy = rustix::fs::openat(&self.options.copies, name, flags, Mode::empty()).ok()?;
        Some(Arc::new(copy.into()))
    }

    /// Records a file that has been opened with `flags`, and says how the kernel is to cache it.
    fn add_handle(
        &self,
        node: NodeId,
        id: HandleId,
        flags: i32,
        copy: Option<Arc<File>>,
    ) -> FopenFlags {
        let access = flags & libc::O_ACCMODE;
        // The page cache splits a write at page boundaries, so an append must never go through it.
        let may_be_mapped = access != libc::O_WRONLY && flags & libc::O_APPEND == 0;
        let uses_page_cache = self.page_cache.is_some() && may_be_mapped;

        let handle = Handle {
            id,
            copy,
            allows_writable_mapping: access == libc::O_RDWR,
            uses_page_cache,
        };
        self.open_files.add(node, handle);
        if uses_page_cache {
            FopenFlags::empty()
        } else {
            FopenFlags::FOPEN_DIRECT_IO
        }
    }

    pub(super) fn close_file(&self, node: NodeId, handle: HandleId, reply: ReplyEmpty) {
        self.open_files.remove(node, handle);
        self.locks.on_release(node, handle);
        self.forward(Request::Close(handle), reply);
    }

    pub(super) fn read_file(
        &self,
        at: Position,
        length: u32,
        fills_page_cache: bool,
        reply: ReplyData,
    ) {
        let copy = self.open_files.local_copy(at.node, at.handle);
        let request = Request::Read {
            handle: at.handle,
            offset: at.offset,
            length,
            has_copy: copy.is_some(),
        };

        self.remote.exchange(request, &[], |answer, received| {
            let local_data;
            let data = match (answer, copy) {
                (Ok(Reply::Data), _) => received,
                (Ok(Reply::Unchanged), Some(copy)) => match read_local(&copy, at.offset, length) {
                    Ok(bytes) => {
                        local_data = bytes;
                        &local_data
                    }
                    Err(error) => return reply.error(error.into()),
                },
                (other, _) => return reply.error(failure(other)),
            };

            if fills_page_cache && let Err(error) = self.remember_clean(at, data) {
                return reply.error(error.into());
            }
            reply.data(data);
        });
    }

    /// Returns how many bytes were written.
    pub(super) fn write_file(
        &self,
        at: Position,
        data: &[u8],
        kind: WriteKind,
    ) -> Result<u32, Errno> {
        let Position {
            node,
            handle,
            offset,
        } = at;
        let request = match kind {
            WriteKind::AtOffset => Request::Write { handle, offset },
            WriteKind::Append => Request::Append(handle),
            WriteKind::MappedPages => self.patch_request(at, data)?,
        };
        let written = match self.remote.exchange(request, data, |answer, _| answer) {
            Ok(Reply::Written(bytes)) if bytes as usize <= data.len() => bytes,
            other => return Err(failure(other)),
        };
        self.open_files
            .record_size(node, offset + u64::from(written));

        let is_in_page_cache = match kind {
            WriteKind::AtOffset => self.page_cache.is_some(),
            WriteKind::Append => false,
            WriteKind::MappedPages => true,
        };
        if is_in_page_cache {
            self.remember_clean(at, &data[..written as usize])?;
        }
        Ok(written)
    }

    /// Returns the request that writes back only the changed bytes of mapped pages.
    fn patch_request(&self, at: Position, data: &[u8]) -> io::Result<Request> {
        let pages = self
            .open_files
            .clean_pages(at.node)
            .ok_or(io::ErrorKind::PermissionDenied)?;
        let runs = lock(&pages).changed_runs(at.offset, data)?;
        Ok(Request::Patch {
            handle: at.handle,
            offset: at.offset,
            runs,
        })
    }

    /// Records bytes that the page cache now has just as the server does.
    fn remember_clean(&self, at: Position, data: &[u8]) -> io::Result<()> {
        match self.open_files.clean_pages(at.node) {
            Some(pages) => lock(&pages).remember(at.offset, data, &self.options.spill),
            None => Ok(()),
        }
    }
}

fn read_local(copy: &File, offset: u64, length: u32) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    let count = copy.read_at(&mut bytes, offset)?;
    bytes.truncate(count);
    Ok(bytes)
}
