//! Private mounts, and small disks that a test can fill.

use std::ffi::CString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_change, unmount,
};
use rustix::thread::{UnshareFlags, unshare_unsafe};

/// Runs `test`, with all that it starts, where its mounts are seen by nothing else. It takes root.
pub fn with_own_mounts(test: impl FnOnce() + Send) {
    super::require_root();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            #[allow(unsafe_code)]
            // SAFETY: only unsharing the descriptor table is unsound, and this leaves it alone.
            unsafe {
                unshare_unsafe(UnshareFlags::NEWNS).unwrap();
            }
            mount_change(
                "/",
                MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
            )
            .unwrap();
            test();
        });
    });
}

/// A file system in memory, which a test can fill without harm.
pub struct SmallDisk(PathBuf);

impl SmallDisk {
    /// Mounts a new disk at `folder`.
    pub fn at(folder: &Path) -> Self {
        fs::create_dir_all(folder).unwrap();

        // A worker keeps a copy of the binary on its disk.
        let binary_size = fs::metadata(super::SKEP).unwrap().len();
        let size = binary_size * 2 + (200 << 20);
        let options = CString::new(format!("size={size},nr_inodes=40000")).unwrap();
        mount(
            "tmpfs",
            folder,
            "tmpfs",
            MountFlags::empty(),
            options.as_c_str(),
        )
        .unwrap();
        Self(folder.into())
    }

    pub fn free_bytes(&self) -> u64 {
        let disk = statvfs(&self.0).unwrap();
        disk.f_bavail * disk.f_frsize
    }

    /// Fills the disk until at most `free_mb` is free.
    pub fn fill_but_for(&self, free_mb: u64) {
        let filler = File::options()
            .create(true)
            .append(true)
            .open(self.0.join("filler"))
            .unwrap();
        loop {
            let excess = self.free_bytes().saturating_sub(free_mb << 20);
            if excess == 0 {
                return;
            }
            // This fails if something else has taken the room meanwhile. The next round then asks
            // for less.
            let end = filler.metadata().unwrap().len();
            let _ = fallocate(&filler, FallocateFlags::empty(), end, excess.div_ceil(2));
        }
    }

    pub fn make_room(&self) {
        fs::remove_file(self.0.join("filler")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = unmount(&self.0, UnmountFlags::DETACH);
    }
}
