//! Finds a file that somebody else has renamed, by walking the export.
//!
//! Opening a file by its inode number takes a privilege, and could reach files outside the export.

use std::os::fd::OwnedFd;

use rustix::fs::{Dir, FileType, Mode, OFlags};

use super::{attributes, open_entry};
use crate::protocol::is_plain_name;

const MAX_ENTRIES: usize = 1_000_000;
/// Each level of the walk keeps a descriptor open.
const MAX_DEPTH: usize = 32;

/// Returns an `O_PATH` descriptor of the file, if it is beneath `root`.
pub(super) fn find(root: &OwnedFd, inode: u64, generation: u32) -> Option<OwnedFd> {
    let mut levels = vec![list(root)?];
    for _ in 0..MAX_ENTRIES {
        let depth = levels.len();
        let directory = levels.last_mut()?;
        let Some(Ok(entry)) = directory.next() else {
            levels.pop();
            continue;
        };
        let name = entry.file_name().to_bytes();
        let may_be_directory = matches!(entry.file_type(), FileType::Directory | FileType::Unknown);
        if !is_plain_name(name) || !(may_be_directory || entry.ino() == inode) {
            continue;
        }
        let Ok(opened) = open_entry(directory.fd().ok()?, name) else {
            continue;
        };

        if entry.ino() == inode {
            let found = attributes(&opened).ok()?;
            return (found.node == inode && found.generation == generation).then_some(opened);
        }
        if depth < MAX_DEPTH {
            levels.extend(list(&opened));
        }
    }
    None
}

fn list(directory: &OwnedFd) -> Option<Dir> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let opened = rustix::fs::openat(directory, ".", flags, Mode::empty()).ok()?;
    Dir::new(opened).ok()
}
