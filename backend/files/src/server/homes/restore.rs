//! Rebuilds a session from what its client remembers. A new session starts in the same way.

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::fs::Mode;
use rustix::io::{Errno, Result};

use super::mount::Mount;
use super::open_files::SharedFile;
use crate::lock;
use crate::protocol::{HandleId, KnownHandle, LockKind, NodeId, Reply, RestoreStep};
use crate::server::nodes::path_of;
use crate::server::session::reopen;

/// No real session gets this far, and the ids after it cannot wrap around.
const MAX_HANDLE: HandleId = 1 << 62;
/// This is more handles than a mount can have had.
const MAX_LOST_HANDLES: usize = 8192;

#[derive(Default)]
pub(super) struct Restoration {
    pub is_finished: bool,
    /// The handles whose files are gone, or whose locks somebody else has taken. Calls through them
    /// fail, so that no program goes on writing without its lock.
    lost: HashSet<HandleId>,
}

/// Opens a file that the client has had open before, without emptying it again.
///
/// A file stays open when its mode changes, and programs make read-only files that they go on to
/// write. So its owner is allowed in for a moment, as they could allow themselves.
pub(super) fn reopen_as_before(node: &OwnedFd, flags: i32) -> Result<OwnedFd> {
    let flags = flags & !libc::O_TRUNC;
    match reopen(node, flags) {
        Err(Errno::ACCESS) => {
            let mode = Mode::from_raw_mode(rustix::fs::fstat(node)?.st_mode);
            rustix::fs::chmod(path_of(node), mode | Mode::RUSR | Mode::WUSR)?;
            let file = reopen(node, flags);
            rustix::fs::chmod(path_of(node), mode)?;
            file
        }
        opened => opened,
    }
}

impl Mount {
    pub fn restore(&self, step: RestoreStep) -> Reply {
        let mut restoration = lock(&self.restoration);
        let mut failed = Vec::new();
        match step {
            _ if restoration.is_finished => {}
            RestoreStep::Nodes(nodes) => {
                for node in nodes {
                    let _ = self.session.nodes().restore(node);
                }
            }
            RestoreStep::Handles(handles) => {
                for handle in handles {
                    if self.restore_handle(handle).is_err() {
                        failed.push(handle.id);
                    }
                }
            }
            RestoreStep::RangeLocks(locks) => {
                for held in locks {
                    if self.lock_range(held).is_err() {
                        failed.push(held.handle);
                    }
                }
            }
            RestoreStep::Finish => {
                self.finish_restoring();
                restoration.is_finished = true;
            }
        }

        for handle in failed {
            let _ = self.close(handle);
            if restoration.lost.len() < MAX_LOST_HANDLES {
                restoration.lost.insert(handle);
            }
        }
        if !restoration.is_finished {
            return Reply::SessionUnknown;
        }
        Reply::Restored {
            lost: restoration.lost.iter().copied().collect(),
        }
    }

    fn restore_handle(&self, known: KnownHandle) -> Result<()> {
        if known.id > MAX_HANDLE {
            return Err(Errno::INVAL);
        }
        self.session.reserve_handle(known.id);
        if self.session.handle(known.id).is_ok() {
            return Ok(());
        }

        self.check_room_to_open()?;
        let (descriptor, is_deleted) = self.find_open_node(known.node)?;
        let file = reopen_as_before(&descriptor, known.flags)?;
        self.session
            .insert_handle(known.id, known.node, file, descriptor);
        self.add_opening(known.id)?;
        if is_deleted {
            let file = self.file_of(known.id)?;
            let mut file = file.lock();
            let size = file.stat()?.st_size as u64;
            file.count_as_deleted(size);
        }

        match known.flock {
            LockKind::Unlocked => Ok(()),
            kind => self.lock_file(known.id, kind),
        }
    }

    /// Returns the descriptor of a node that was open, and whether it has been deleted.
    fn find_open_node(&self, node: NodeId) -> Result<(Arc<OwnedFd>, bool)> {
        let mut nodes = self.session.nodes();
        let inode = nodes.id_of(node);
        if let Ok(descriptor) = nodes.descriptor_by_name(node) {
            return Ok((descriptor, false));
        }
        match self.home.journal.open_deleted_file(inode) {
            Some(deleted) => Ok((nodes.keep_descriptor(node, deleted)?, true)),
            None => Ok((nodes.descriptor(node)?, false)),
        }
    }

    fn finish_restoring(&self) {
        let home = &self.home;
        let open: HashSet<u64> = lock(&self.openings)
            .values()
            .map(|opening| opening.file.inode)
            .collect();
        home.journal.discard_deleted_files(|inode| {
            open.contains(&inode) && SharedFile::is_deleted(&home.folder, inode)
        });
        home.folder.grace.stop_awaiting(home.journal.path());
    }
}
