//! The messages between a client and the server.
//!
//! A mount is one *session*. It talks over several *channels*, each a TCP connection that carries
//! one request at a time. A connection starts with a [`Hello`]. After that the client sends a
//! [`Call`] and the server sends an [`Answer`]. Calls are numbered within their channel, so after
//! a lost connection the server can tell a repeated call from a new one.
//!
//! Each message is a frame: two little-endian `u32` lengths, the message in postcard's encoding,
//! and then any file data, which stays outside the encoding so that it is not copied.

use std::io::{self, IoSlice, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::Range;
use std::os::fd::AsFd;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The most file data in one frame.
pub(crate) const MAX_DATA_BYTES: usize = 1 << 20;
/// The longest encoded message. The largest real one is a [`Request::Patch`] of many short runs.
pub(crate) const MAX_MESSAGE_BYTES: usize = 4 << 20;

/// Names a file or a directory that the client has looked up. It is the file's inode number.
pub(crate) type NodeId = u64;
/// Names a file or a directory that the client has opened.
pub(crate) type HandleId = u64;
/// FUSE gives the top of every file system this id.
pub(crate) const ROOT: NodeId = 1;

/// Where a server listens, and the secret that it asks of its clients.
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
    /// Counts the channel's calls, from 1.
    pub sequence: u64,
    /// Nodes that the client's kernel has dropped, each with how many lookups that undoes.
    pub forgotten: Vec<(NodeId, u64)>,
    pub request: Request,
}

/// The reply, or the `errno` with which the call failed.
pub(crate) type Answer = Result<Reply, i32>;

/// One name in one directory.
#[derive(Debug, Clone, Serialize, Deserialize)]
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
    /// With `has_copy`, the server may answer [`Reply::Unchanged`] and send no data.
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

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    /// `copy` names the client's own copy of the file, if the file is an input that has not changed.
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
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Attributes {
    pub node: NodeId,
    /// Tells this file from an earlier one that had the same inode number.
    pub generation: u32,
    pub mode: u32,
    pub links: u32,
    pub size: u64,
    pub blocks: u64,
    pub accessed: Time,
    pub modified: Time,
    pub changed: Time,
    /// The last change is so long ago that another one would get a different time.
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

/// Whether `name` can only mean an entry of the directory in which it is looked up.
pub(crate) fn is_plain_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/')
}

pub(crate) fn send(
    stream: &mut impl Write,
    message: &impl Serialize,
    data: &[u8],
) -> io::Result<()> {
    send_start(stream, message, data, data.len())
}

/// Sends a frame whose data is a part of a file, without copying it. It fails if the file has become
/// too short, and the stream is then of no further use.
pub(crate) fn send_from_file(
    mut stream: &TcpStream,
    message: &impl Serialize,
    file: impl AsFd,
    part: Range<u64>,
) -> io::Result<()> {
    send_start(&mut stream, message, &[], (part.end - part.start) as usize)?;
    let mut offset = part.start;
    while offset < part.end {
        let left = (part.end - offset) as usize;
        if rustix::fs::sendfile(stream, &file, Some(&mut offset), left)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}

/// Sends a frame up to the end of `data`, which is the start of its `data_bytes`.
fn send_start(
    stream: &mut impl Write,
    message: &impl Serialize,
    data: &[u8],
    data_bytes: usize,
) -> io::Result<()> {
    let message = postcard::to_stdvec(message).map_err(io::Error::other)?;
    let lengths = [message.len(), data_bytes].map(|length| (length as u32).to_le_bytes());
    let mut parts = [lengths.as_flattened(), &message, data].map(IoSlice::new);
    let mut unsent = &mut parts[..];
    while !unsent.is_empty() {
        let sent = stream.write_vectored(unsent)?;
        IoSlice::advance_slices(&mut unsent, sent);
    }
    Ok(())
}

/// Space for one frame at a time. It is reused, so that large reads and writes allocate nothing.
#[derive(Default)]
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    length: usize,
}

impl Buffer {
    pub fn data(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    /// Makes the data `length` bytes long, and returns it for the caller to fill.
    pub fn resize(&mut self, length: usize) -> &mut [u8] {
        if self.bytes.len() < length {
            self.bytes.resize(length, 0);
        }
        self.length = length;
        &mut self.bytes[..length]
    }

    /// Reads one frame and returns its message. The frame's data is then in [`Self::data`].
    pub fn receive<T: DeserializeOwned>(&mut self, stream: &mut impl Read) -> io::Result<T> {
        let mut lengths = [[0; 4]; 2];
        stream.read_exact(lengths.as_flattened_mut())?;
        let [message_bytes, data_bytes] = lengths.map(|bytes| u32::from_le_bytes(bytes) as usize);
        if message_bytes > MAX_MESSAGE_BYTES || data_bytes > MAX_DATA_BYTES {
            return Err(io::Error::other("a frame is too long"));
        }

        stream.read_exact(self.resize(message_bytes))?;
        let message = postcard::from_bytes(self.data()).map_err(io::Error::other)?;
        stream.read_exact(self.resize(data_bytes))?;
        Ok(message)
    }
}
