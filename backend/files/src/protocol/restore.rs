//! What a client tells a server that does not know its session, because it has been restarted.
//!
//! Nothing here gives a client more than it could ask for anew. The server finds each node by plain
//! names from the top of the export, and opens and locks it with the user's rights.

use serde::{Deserialize, Serialize};

use super::{Attributes, EntryName, HandleId, LockKind, NodeId, RangeLock};

/// The most nodes that a client restores. Its kernel looks up any other again when it needs it.
pub(crate) const MAX_RESTORED_NODES: usize = 16_384;

/// The steps come in this order, and each may come several times.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum RestoreStep {
    Nodes(Vec<KnownNode>),
    Handles(Vec<KnownHandle>),
    RangeLocks(Vec<RangeLock>),
    Finish,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct KnownNode {
    pub id: NodeId,
    /// The node's last known name.
    pub entry: EntryName,
    pub generation: u32,
    pub is_directory: bool,
    /// The number of lookups that the client's kernel has yet to forget.
    pub lookups: u64,
}

impl KnownNode {
    /// Describes a node that has been looked up once.
    pub fn new(entry: EntryName, attributes: &Attributes) -> Self {
        Self {
            id: attributes.node,
            entry,
            generation: attributes.generation,
            is_directory: attributes.mode & libc::S_IFMT == libc::S_IFDIR,
            lookups: 1,
        }
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct KnownHandle {
    pub id: HandleId,
    pub node: NodeId,
    /// The flags with which the file was opened.
    pub flags: i32,
    pub flock: LockKind,
}
