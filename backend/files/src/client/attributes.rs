//! Converts files' attributes between the protocol's form and FUSE's.

use std::time::{Duration, SystemTime};

use fuser::{Errno, FileAttr, FileType, Generation, INodeNo, ReplyAttr, ReplyEntry, TimeOrNow};

use crate::protocol::{Attributes, NewTime, Reply, Time};

/// The kernel may keep no name and no attribute, since another machine can change either at once.
pub(super) const NO_CACHING: Duration = Duration::ZERO;
/// Programs size their buffers by this. Each call crosses the network, so it is larger than usual.
pub(super) const BLOCK_BYTES: u32 = 64 << 10;
const NANOSECONDS_PER_SECOND: i128 = 1_000_000_000;

pub(super) fn file_type(mode: u32) -> FileType {
    match mode & libc::S_IFMT {
        libc::S_IFDIR => FileType::Directory,
        libc::S_IFLNK => FileType::Symlink,
        libc::S_IFIFO => FileType::NamedPipe,
        libc::S_IFSOCK => FileType::Socket,
        _ => FileType::RegularFile,
    }
}

fn system_time(time: Time) -> SystemTime {
    let seconds = Duration::from_secs(time.seconds.unsigned_abs());
    let nanoseconds = Duration::from_nanos(time.nanoseconds.into());
    let whole_second = if time.seconds < 0 {
        SystemTime::UNIX_EPOCH.checked_sub(seconds)
    } else {
        SystemTime::UNIX_EPOCH.checked_add(seconds)
    };
    whole_second
        .and_then(|second| second.checked_add(nanoseconds))
        .unwrap_or(SystemTime::UNIX_EPOCH)
}

pub(super) fn new_time(time: TimeOrNow) -> NewTime {
    let TimeOrNow::SpecificTime(time) = time else {
        return NewTime::Now;
    };
    let nanoseconds = match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    };
    NewTime::At(Time {
        seconds: nanoseconds.div_euclid(NANOSECONDS_PER_SECOND) as i64,
        nanoseconds: nanoseconds.rem_euclid(NANOSECONDS_PER_SECOND) as u32,
    })
}

/// The user and the group that every file in the mount belongs to.
#[derive(Clone, Copy)]
pub(super) struct Ownership {
    uid: u32,
    gid: u32,
}

impl Ownership {
    pub fn of_this_process() -> Self {
        Self {
            uid: rustix::process::geteuid().as_raw(),
            gid: rustix::process::getegid().as_raw(),
        }
    }

    /// Returns whether setting these ids would give a file to another user or group.
    pub fn is_changed_by(self, uid: Option<u32>, gid: Option<u32>) -> bool {
        uid.is_some_and(|uid| uid != self.uid) || gid.is_some_and(|gid| gid != self.gid)
    }

    pub fn file_attr(self, attributes: &Attributes) -> FileAttr {
        FileAttr {
            ino: INodeNo(attributes.node),
            size: attributes.size,
            blocks: attributes.blocks,
            atime: system_time(attributes.accessed),
            mtime: system_time(attributes.modified),
            ctime: system_time(attributes.changed),
            crtime: SystemTime::UNIX_EPOCH,
            kind: file_type(attributes.mode),
            perm: (attributes.mode & 0o7777) as u16,
            nlink: attributes.links,
            uid: self.uid,
            gid: self.gid,
            rdev: 0,
            blksize: BLOCK_BYTES,
            flags: 0,
        }
    }

    pub fn reply_with_entry(self, answer: Result<Reply, Errno>, reply: ReplyEntry) {
        match answer {
            Ok(Reply::Attributes(attributes)) => {
                let generation = Generation(attributes.generation.into());
                reply.entry(&NO_CACHING, &self.file_attr(&attributes), generation);
            }
            other => reply.error(failure(other)),
        }
    }

    pub fn reply_with_attributes(self, answer: Result<Reply, Errno>, reply: ReplyAttr) {
        match answer {
            Ok(Reply::Attributes(attributes)) => {
                reply.attr(&NO_CACHING, &self.file_attr(&attributes));
            }
            other => reply.error(failure(other)),
        }
    }
}

/// Returns the error for an answer that is not the reply which the request calls for.
pub(super) fn failure(answer: Result<Reply, Errno>) -> Errno {
    answer.err().unwrap_or(Errno::EIO)
}

pub(super) fn reply_with_nothing(answer: Result<Reply, Errno>, reply: fuser::ReplyEmpty) {
    match answer {
        Ok(_) => reply.ok(),
        Err(errno) => reply.error(errno),
    }
}
