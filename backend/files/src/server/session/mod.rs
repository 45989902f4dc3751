//! Carries out one client's requests on the real folder.

mod data;
mod metadata;

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::fs::{self, AtFlags};
use rustix::io::{Errno, Result};

pub(super) use self::data::{PartOfFile, reopen};
use super::Export;
use super::files::OpenFile;
use super::inputs::Inputs;
use super::locks::Locks;
use super::nodes::{Nodes, Retention};
use crate::lock;
use crate::protocol::{Buffer, EntryName, Forgotten, HandleId, NodeId, Reply, Request};

pub(super) struct Session {
    inputs: Arc<Inputs>,
    nodes: Mutex<Nodes>,
    handles: Mutex<HashMap<HandleId, Arc<OpenFile>>>,
    next_handle: AtomicU64,
    locks: Mutex<Locks>,
}

impl Session {
    pub fn new(export: &Export, retention: Retention) -> Result<Self> {
        Ok(Self {
            inputs: export.inputs.clone(),
            nodes: Nodes::new(export.root.clone(), retention)?.into(),
            handles: Mutex::default(),
            next_handle: AtomicU64::new(1),
            locks: Mutex::default(),
        })
    }

    pub fn forget(&self, forgotten: &[Forgotten]) {
        for &Forgotten { node, lookups } in forgotten {
            lock(&self.nodes).forget(node, lookups);
        }
    }

    /// This never waits. Nodes that are in use just now have their turn the next time.
    pub fn close_idle_descriptors(&self) {
        if let Ok(mut nodes) = self.nodes.try_lock() {
            nodes.close_idle_descriptors();
        }
    }

    /// `data` came with the request. What a read yields goes into `output`.
    pub fn apply(&self, request: Request, data: &[u8], output: &mut Buffer) -> Result<Reply> {
        let done = |()| Reply::Done;
        let written = |bytes: usize| Reply::Written(bytes as u32);
        match request {
            Request::Lookup(entry) => lock(&self.nodes).look_up(entry),
            Request::GetAttributes(node) => self.attributes(node).map(Reply::Attributes),
            Request::SetAttributes(node, changes) => {
                self.change_attributes(node, changes)?;
                self.attributes(node).map(Reply::Attributes)
            }
            Request::CheckAccess { node, mask } => self.check_access(node, mask).map(done),
            Request::ReadLink(node) => self.read_link(node).map(Reply::Target),
            Request::Make(entry, new) => self.make(entry, new),
            Request::RemoveFile(entry) => self.remove(&entry, AtFlags::empty()).map(done),
            Request::RemoveDirectory(entry) => self.remove(&entry, AtFlags::REMOVEDIR).map(done),
            Request::Rename { from, to, flags } => self.rename(from, to, flags),
            Request::List {
                handle,
                position,
                bytes,
            } => self.list(handle, position, bytes).map(Reply::Listing),
            Request::DiskSpace => self.disk_space().map(Reply::DiskSpace),

            Request::Open { node, flags } => self.open(node, flags),
            Request::Create { entry, mode, flags } => self.create(entry, mode, flags),
            Request::Read {
                handle,
                offset,
                length,
                has_copy,
            } => {
                let open = self.handle(handle)?;
                if has_copy && self.is_unchanged_input(&open) {
                    return Ok(Reply::Unchanged);
                }
                open.read(offset, length, output).map(|()| Reply::Data)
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
            Request::Close(handle) => self.close(handle).map(done),

            Request::TestLock(wanted) => self.test_lock(wanted).map(Reply::Lock),
            Request::SetLock(wanted) => self.set_lock(wanted).map(done),
            Request::ReleaseLocks { node, owner } => {
                lock(&self.locks).release_owner(node, owner);
                Ok(Reply::Done)
            }
            Request::LockFile { handle, kind } => self.lock_file(handle, kind).map(done),
            Request::Ping => Ok(Reply::Done),
            Request::Restore(_) => Err(Errno::INVAL),
        }
    }

    pub fn nodes(&self) -> MutexGuard<'_, Nodes> {
        lock(&self.nodes)
    }

    pub fn node(&self, node: NodeId) -> Result<Arc<OwnedFd>> {
        lock(&self.nodes).descriptor(node)
    }

    pub fn parent_of(&self, entry: &EntryName) -> Result<Arc<OwnedFd>> {
        lock(&self.nodes).parent_of(entry)
    }

    pub fn handle(&self, handle: HandleId) -> Result<Arc<OpenFile>> {
        lock(&self.handles).get(&handle).cloned().ok_or(Errno::BADF)
    }
}
