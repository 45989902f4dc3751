//! The watcher, as a rank's wrapper sees it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Instant;

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::net::Shutdown;
use rustix::process::{Resource, getrlimit};
use skep_diagnosis::RECORD_BYTES;

use super::{Introduction, LAST_READ_TIMEOUT, WATCHER_SOCKET};
use crate::ipc::{MessageSocket, wait_readable};

/// The file in memory that a rank's probe writes to, and that the watcher reads.
pub(in crate::inside) struct RankRecord {
    file: OwnedFd,
    watcher: MessageSocket,
}

impl RankRecord {
    /// Makes a record, and hands it to the watcher.
    pub fn new(launch: u64, rank: u32, program: &Path) -> io::Result<Self> {
        let file = create_sealed_file()?;
        let watcher = MessageSocket::connect(WATCHER_SOCKET)?;
        let introduction = Introduction {
            launch,
            rank,
            program: resolve(program),
            folder: resolve(Path::new(".")),
        };
        watcher.send(&introduction, &[file.as_fd()])?;
        Ok(Self { file, watcher })
    }

    /// Returns a path that works even for a rank that is started through a program that closes
    /// descriptors.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd())
    }

    /// Tells the watcher that the rank has ended, and returns once it has read the record for the
    /// last time.
    pub fn wait_for_last_read(self) {
        if rustix::net::shutdown(&self.watcher, Shutdown::Write).is_ok() {
            let _ = wait_readable(&self.watcher, Instant::now() + LAST_READ_TIMEOUT);
        }
    }
}

/// Makes a file that, unlike one in `/tmp`, cannot be cut short or run out of room beneath the
/// rank's mapping.
fn create_sealed_file() -> io::Result<OwnedFd> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = rustix::fs::memfd_create("skep-record", flags)?;
    let max_file_bytes = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
    rustix::fs::ftruncate(&file, RECORD_BYTES.min(max_file_bytes))?;
    rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

/// Makes a path canonical if it exists, and valid text in any case, since it travels as JSON.
fn resolve(path: &Path) -> PathBuf {
    let path = path.canonicalize().unwrap_or(path.into());
    path.to_string_lossy().into_owned().into()
}
