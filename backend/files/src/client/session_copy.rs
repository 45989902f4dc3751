//! The client's copy of what the server knows about its session, from which it restores the session
//! after a restart of the server.

use std::collections::{HashMap, HashSet};

use crate::protocol::{
    Answer, Attributes, Call, EntryName, Forgotten, HandleId, HeldLocks, KnownHandle, KnownNode,
    MAX_RESTORED_NODES, NodeId, Reply, Request, RestoreStep,
};

/// A step of this many items stays far below the size of a frame.
const ITEMS_PER_STEP: usize = 1024;

struct Opening {
    node: NodeId,
    flags: i32,
}

#[derive(Default)]
pub(super) struct SessionCopy {
    nodes: HashMap<NodeId, KnownNode>,
    handles: HashMap<HandleId, Opening>,
    locks: HeldLocks,
}

impl SessionCopy {
    /// Does to the copy what the server has done to the session in answering this call.
    pub fn record(&mut self, call: &Call, answer: &Answer) {
        for forgotten in &call.forgotten {
            self.forget(forgotten);
        }
        match (&call.request, answer) {
            (
                Request::Lookup(entry) | Request::Make(entry, _),
                Ok(Reply::Attributes(attributes) | Reply::Moved { attributes, .. }),
            ) => self.count_lookup(entry, attributes),
            (Request::Rename { to, .. }, Ok(Reply::Renamed(Some(id)))) => {
                if let Some(node) = self.nodes.get_mut(id) {
                    node.entry = to.clone();
                }
            }
            (&Request::Open { node, flags }, &Ok(Reply::Opened { handle, .. })) => {
                self.handles.insert(handle, Opening { node, flags });
            }
            (
                &Request::Create {
                    ref entry, flags, ..
                },
                &Ok(Reply::Created { handle, attributes }),
            ) => {
                self.count_lookup(entry, &attributes);
                let node = attributes.node;
                self.handles.insert(handle, Opening { node, flags });
            }
            (&Request::Close(handle), _) => self.close(handle),
            (&Request::SetLock(lock), Ok(_)) => {
                if let Some(opening) = self.handles.get(&lock.handle) {
                    self.locks.set_range(opening.node, lock);
                }
            }
            (&Request::ReleaseLocks { node, owner }, _) => self.locks.release_owner(node, owner),
            (&Request::LockFile { handle, kind }, _) => {
                self.locks.set_flock(handle, kind, answer.is_ok());
            }
            _ => {}
        }
    }

    fn count_lookup(&mut self, entry: &EntryName, attributes: &Attributes) {
        let mut node = KnownNode::new(entry.clone(), attributes);
        node.lookups += self.nodes.get(&node.id).map_or(0, |known| known.lookups);
        self.nodes.insert(node.id, node);
    }

    fn forget(&mut self, forgotten: &Forgotten) {
        let Some(node) = self.nodes.get_mut(&forgotten.node) else {
            return;
        };
        node.lookups = node.lookups.saturating_sub(forgotten.lookups);
        if node.lookups == 0 {
            self.nodes.remove(&forgotten.node);
        }
    }

    pub fn close(&mut self, handle: HandleId) {
        self.handles.remove(&handle);
        self.locks.release_handle(handle);
    }

    pub fn node_of(&self, handle: HandleId) -> Option<NodeId> {
        Some(self.handles.get(&handle)?.node)
    }

    pub fn has_open_files(&self) -> bool {
        !self.handles.is_empty()
    }

    pub fn restore_steps(&self) -> Vec<RestoreStep> {
        // Open files and directories come first, since programs use them without a new lookup.
        let open: HashSet<NodeId> = self.handles.values().map(|opening| opening.node).collect();
        let mut nodes: Vec<KnownNode> = self.nodes.values().cloned().collect();
        nodes.sort_by_key(|node| (!open.contains(&node.id), !node.is_directory));
        nodes.truncate(MAX_RESTORED_NODES);

        let handles: Vec<KnownHandle> = self
            .handles
            .iter()
            .map(|(&id, opening)| KnownHandle {
                id,
                node: opening.node,
                flags: opening.flags,
                flock: self.locks.flock_of(id),
            })
            .collect();

        let mut steps = in_steps(&nodes, RestoreStep::Nodes);
        steps.extend(in_steps(&handles, RestoreStep::Handles));
        steps.extend(in_steps(&self.locks.range_locks(), RestoreStep::RangeLocks));
        steps.push(RestoreStep::Finish);
        steps
    }
}

fn in_steps<T: Clone>(items: &[T], step: fn(Vec<T>) -> RestoreStep) -> Vec<RestoreStep> {
    items
        .chunks(ITEMS_PER_STEP)
        .map(|chunk| step(chunk.to_vec()))
        .collect()
}
