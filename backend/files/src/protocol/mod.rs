//! The messages between a client and the server.
//!
//! A mount is one *session*. It talks over several *channels*, each a connection that carries
//! one request at a time. A connection starts with a [`Hello`]. After that the client sends a
//! [`Call`] and the server sends an [`Answer`]. Calls are numbered within their channel, so after
//! a lost connection the server can tell a repeated call from a new one.

mod frames;
mod held_locks;
mod restore;

use std::net::SocketAddr;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub(crate) use self::frames::{
    Buffer, MAX_DATA_BYTES, Socket, send, send_from_file, wait_for_frame,
};
pub(crate) use self::held_locks::HeldLocks;
pub(crate) use self::restore::{KnownHandle, KnownNode, MAX_RESTORED_NODES, RestoreStep};

/// The id of a file or a directory that the client has looked up. It is the file's inode number.
pub(crate) type NodeId = u64;
/// The id of a file or a directory that the client has opened.
pub(crate) type HandleId = u64;
/// The id of a lease, which stays the same for as long as nobody else changes the folder.
pub(crate) type LeaseId = u64;
/// A client with a lease gets a file up to this size whole. Compilers and linkers read such files
/// in many small pieces.
pub(crate) const SMALL_FILE_BYTES: u32 = 60 << 10;
/// FUSE gives the top of every file system this id.
pub(crate) const ROOT: NodeId = 1;

/// The address at which a server listens, and the secret that it asks of its clients.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub address: SocketAddr,
    pub secret: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub secret: String,
    pub export: String,
    pub session: u64,
    pub channel: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    /// The call's number within its channel, from 1.
    pub sequence: u64,
    /// The nodes that the client's kernel has dropped since the last call.
    pub forgotten: Vec<Forgotten>,
    pub request: Request,
}

/// A node that the client's kernel has dropped.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Forgotten {
    pub node: NodeId,
    /// The number of lookups that this undoes.
    pub lookups: u64,
}

/// The reply, or the `errno` with which the call failed.
pub(crate) type Answer = Result<Reply, i32>;

/// The message that answers a call.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Answered {
    pub answer: Answer,
    /// With this, the client may rely on the answer for [`crate::leases::LEASE_TIME`], and on
    /// earlier ones that came with the same id.
    pub lease: Option<LeaseId>,
}

impl From<Answer> for Answered {
    fn from(answer: Answer) -> Self {
        Self {
            answer,
            lease: None,
        }
    }
}

/// One name in one directory.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct EntryName {
    pub parent: NodeId,
    pub name: Vec<u8>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Request {
    Lookup(EntryName),
    GetAttributes(NodeId),
    SetAttributes(NodeId, AttributeChanges),
    CheckAccess {
        node: NodeId,
        mask: u32,
    },
    ReadLink(NodeId),
    Make(EntryName, NewEntry),
    RemoveFile(EntryName),
    RemoveDirectory(EntryName),
    Rename {
        from: EntryName,
        to: EntryName,
        flags: u32,
    },
    Open {
        node: NodeId,
        flags: i32,
    },
    Create {
        entry: EntryName,
        mode: u32,
        flags: i32,
    },
    /// Reads from a file. With `has_copy`, the server may answer [`Reply::Unchanged`] and send no
    /// data.
    Read {
        handle: HandleId,
        offset: u64,
        length: u32,
        has_copy: bool,
    },
    /// Writes the frame's data.
    Write {
        handle: HandleId,
        offset: u64,
    },
    /// Writes the frame's data at the end of the file, wherever that is by now.
    Append(HandleId),
    /// Writes only these runs of the frame's data, which as a whole belongs at `offset`.
    Patch {
        handle: HandleId,
        offset: u64,
        runs: Vec<Range<u32>>,
    },
    Sync(HandleId),
    /// Reads a directory from a position that an earlier listing gave, or from 0.
    List {
        handle: HandleId,
        position: u64,
        bytes: u32,
    },
    Close(HandleId),
    DiskSpace,
    /// Asks which `fcntl` lock is in the way of this one.
    TestLock(RangeLock),
    /// Sets an `fcntl` lock. It never waits, and fails with `EAGAIN` instead.
    SetLock(RangeLock),
    /// Drops all `fcntl` locks that one owner has on one file.
    ReleaseLocks {
        node: NodeId,
        owner: u64,
    },
    /// Sets a `flock` lock. It never waits, and fails with `EAGAIN` instead.
    LockFile {
        handle: HandleId,
        kind: LockKind,
    },
    /// Does nothing. A client with open files sends it, so as to notice a restart of the server.
    Ping,
    /// Tells a server of a session that it does not know. Such a call has no number.
    Restore(RestoreStep),
}

impl Request {
    /// Returns whether the request can change a name, an attribute or the contents of a file.
    pub fn is_change(&self) -> bool {
        match self {
            Self::Open { flags, .. } => flags & libc::O_TRUNC != 0,
            Self::SetAttributes(..)
            | Self::Make(..)
            | Self::RemoveFile(_)
            | Self::RemoveDirectory(_)
            | Self::Rename { .. }
            | Self::Create { .. }
            | Self::Write { .. }
            | Self::Append(_)
            | Self::Patch { .. } => true,
            _ => false,
        }
    }

    /// Returns the open file that the request is about, if there is one.
    pub fn handle(&self) -> Option<HandleId> {
        match self {
            Self::Read { handle, .. }
            | Self::Write { handle, .. }
            | Self::Append(handle)
            | Self::Patch { handle, .. }
            | Self::Sync(handle)
            | Self::List { handle, .. }
            | Self::Close(handle)
            | Self::LockFile { handle, .. } => Some(*handle),
            Self::TestLock(lock) | Self::SetLock(lock) => Some(lock.handle),
            Self::SetAttributes(_, changes) => changes.handle,
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum NewEntry {
    Directory {
        mode: u32,
    },
    /// A named pipe, a socket or an empty file. The type is part of the mode.
    Special {
        mode: u32,
    },
    SymbolicLink {
        target: Vec<u8>,
    },
    HardLink {
        node: NodeId,
    },
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct AttributeChanges {
    /// The open file through which the size is set, which works whatever the file's mode is.
    pub handle: Option<HandleId>,
    pub mode: Option<u32>,
    pub size: Option<u64>,
    pub accessed: Option<NewTime>,
    pub modified: Option<NewTime>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum NewTime {
    /// The present by the server's clock, which all other times in the folder come from.
    Now,
    At(Time),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Time {
    pub seconds: i64,
    pub nanoseconds: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum LockKind {
    Shared,
    Exclusive,
    Unlocked,
}

impl LockKind {
    pub fn from_fcntl(kind: i32) -> Self {
        match kind {
            libc::F_RDLCK => Self::Shared,
            libc::F_WRLCK => Self::Exclusive,
            _ => Self::Unlocked,
        }
    }

    pub fn to_fcntl(self) -> i32 {
        match self {
            Self::Shared => libc::F_RDLCK,
            Self::Exclusive => libc::F_WRLCK,
            Self::Unlocked => libc::F_UNLCK,
        }
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RangeLock {
    pub handle: HandleId,
    /// The client kernel's name for the process that holds the lock.
    pub owner: u64,
    pub range: LockedRange,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct LockedRange {
    pub kind: LockKind,
    pub first: u64,
    /// The last byte, or [`LockedRange::END_OF_FILE`].
    pub last: u64,
}

impl LockedRange {
    pub const END_OF_FILE: u64 = i64::MAX as u64;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Reply {
    Done,
    Attributes(Attributes),
    /// A lookup has found a directory that the client knows under another parent.
    Moved {
        attributes: Attributes,
        from: EntryName,
    },
    Target(Vec<u8>),
    /// A file is open. `copy` names the client's own copy of it, if it is an input that has not
    /// changed. If the frame has data, that is the whole file.
    Opened {
        handle: HandleId,
        copy: Option<String>,
    },
    Created {
        handle: HandleId,
        attributes: Attributes,
    },
    /// The frame's data is what was read.
    Data,
    /// The client's own copy is still right.
    Unchanged,
    Written(u32),
    Listing(Vec<ListedEntry>),
    DiskSpace(DiskSpace),
    Lock(LockedRange),
    /// An entry has been renamed. This is its node, unless it has gone again since.
    Renamed(Option<NodeId>),
    /// The server has not applied the call, since the session must be restored first.
    SessionUnknown,
    /// The session is restored, apart from the handles whose files or locks are gone.
    Restored {
        lost: Vec<HandleId>,
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Attributes {
    pub node: NodeId,
    /// A number that tells this file from an earlier one that had the same inode number.
    pub generation: u32,
    pub mode: u32,
    pub links: u32,
    pub size: u64,
    pub blocks: u64,
    pub accessed: Time,
    pub modified: Time,
    pub changed: Time,
    /// Whether the last change is so long ago that another one would get a different time.
    pub has_stable_ctime: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ListedEntry {
    pub node: NodeId,
    /// Only the bits that give the file's type are set.
    pub mode: u32,
    pub name: Vec<u8>,
    /// The position of the entry after this one.
    pub next: u64,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct DiskSpace {
    pub block_bytes: u32,
    pub blocks: u64,
    pub free_blocks: u64,
    pub files: u64,
    pub free_files: u64,
}

/// Returns whether `name` can only mean an entry of the directory in which it is looked up.
pub(crate) fn is_plain_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/')
}
