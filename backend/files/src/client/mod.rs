//! The mounting side: a FUSE file system that passes each call on to the server.
//!
//! Mounting and serving the mount are separate steps, since mounting takes a privilege that the
//! process which talks to the server should not have. Ending that process aborts the mount, and so
//! frees every program that is waiting for it.

mod attributes;
mod cache;
mod filesystem;
mod locks;
mod mapped;
mod page_cache;
mod remote;
mod session_copy;

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustix::fs::{AtFlags, CWD, StatxFlags};
use rustix::mount::MountFlags;

use crate::CONNECTIONS_PER_MOUNT;
use filesystem::SharedFolder;
pub use remote::Remote;

/// One connection is left for the threads that retry locks and refresh the page cache.
const FUSE_THREADS: usize = CONNECTIONS_PER_MOUNT - 1;

/// A mount whose calls wait until [`run_client`] answers them.
pub struct FuseMount {
    /// The open `/dev/fuse`.
    pub device: OwnedFd,
    /// The `st_dev` of the files in the mount.
    pub device_number: u64,
}

impl FuseMount {
    /// Mounts a file system that only processes with exactly these ids can use. The caller must be
    /// root, or be in a user namespace and a mount namespace of its own.
    pub fn new(folder: &Path, uid: u32, gid: u32) -> io::Result<Self> {
        let with_context =
            |step: &str, error: io::Error| io::Error::new(error.kind(), format!("{step}: {error}"));
        let device = File::options()
            .read(true)
            .write(true)
            .open("/dev/fuse")
            .map_err(|error| with_context("opening /dev/fuse", error))?;

        let options = format!(
            "fd={},rootmode=40000,user_id={uid},group_id={gid}",
            device.as_raw_fd()
        );
        let flags = MountFlags::NOSUID | MountFlags::NODEV;
        rustix::mount::mount("skep", folder, "fuse.skep", flags, &*CString::new(options)?)
            .map_err(|errno| with_context("mounting FUSE", errno.into()))?;

        // A request for no attribute at all is one that the kernel answers by itself, and to
        // anybody.
        let stat = rustix::fs::statx(CWD, folder, AtFlags::STATX_DONT_SYNC, StatxFlags::empty())?;
        Ok(Self {
            device: device.into(),
            device_number: rustix::fs::makedev(stat.stx_dev_major, stat.stx_dev_minor),
        })
    }
}

pub struct ClientOptions {
    /// The directory with this machine's copies of the export's inputs.
    pub copies: OwnedFd,
    /// A directory on a local disk, for nameless temporary files.
    pub spill: OwnedFd,
    /// Whether to behave as on a kernel before Linux 6.6, which maps only files that it may cache.
    pub force_page_cache: bool,
}

/// Answers the mount's calls until it is unmounted. Files appear to belong to the calling user.
pub fn run_client(mount: FuseMount, remote: Arc<Remote>, options: ClientOptions) -> io::Result<()> {
    remote.watch_for_restarts()?;
    let notifier = Arc::new(OnceLock::new());
    let folder = SharedFolder::new(remote, mount.device_number, options, notifier.clone());
    let mut config = fuser::Config::default();
    config.n_threads = Some(FUSE_THREADS);

    // The kernel has already checked who is calling.
    let session = fuser::Session::from_fd(folder, mount.device, fuser::SessionACL::All, config)?;
    let _ = notifier.set(session.notifier());
    session.run()
}
