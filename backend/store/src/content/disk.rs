//! Keeps room for the database on the data folder's disk.
//!
//! Users' files and logs stop at a reserve. In case something else fills the disk, the write-ahead log
//! also has blocks set aside for it. So people can still log in, cancel and delete.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::FallocateFlags;

use crate::{Blobs, DATABASE, Store};

const RESERVE_SHARE: u64 = 50;
const LEAST_RESERVE_BYTES: u64 = 32 << 20;
const MOST_RESERVE_BYTES: u64 = 1 << 30;

/// The write-ahead log and its index, with the bytes that are set aside for each.
const SET_ASIDE: [(&str, u64); 2] = [("wal", 32 << 20), ("shm", 1 << 20)];

#[derive(Debug, Clone, Copy)]
pub struct DiskSpace {
    pub size: u64,
    pub free: u64,
    /// The bytes that users' files and logs may still take.
    pub room: u64,
}

impl Blobs {
    pub fn disk_space(&self) -> io::Result<DiskSpace> {
        let disk = rustix::fs::statvfs(&self.root)?;
        let size = disk.f_blocks * disk.f_frsize;
        let free = disk.f_bavail * disk.f_frsize;
        let reserve = (size / RESERVE_SHARE).clamp(LEAST_RESERVE_BYTES, MOST_RESERVE_BYTES);

        // Some file systems have no fixed number of files, and report 0.
        let is_out_of_files =
            disk.f_files > 0 && disk.f_favail < (disk.f_files / RESERVE_SHARE).min(10_000);
        let room = if is_out_of_files {
            0
        } else {
            free.saturating_sub(reserve)
        };
        Ok(DiskSpace { size, free, room })
    }
}

impl Store {
    /// Only a server calls this, and only once.
    pub fn set_room_aside(&self, data: &Path) -> io::Result<()> {
        for (ending, bytes) in SET_ASIDE {
            let file = File::options()
                .write(true)
                .open(data.join(format!("{DATABASE}-{ending}")))?;
            let outcome = rustix::fs::fallocate(&file, FallocateFlags::KEEP_SIZE, 0, bytes);
            // Closing any descriptor of a file drops all of this process's locks on it, also SQLite's.
            std::mem::forget(file);
            outcome?;
        }
        Ok(())
    }
}
