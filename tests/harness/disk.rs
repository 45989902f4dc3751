use std::fs::{self, File};
use std::path::{Path, PathBuf};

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
    pub fn at(folder: &Path) -> Self {
        fs::create_dir_all(folder).unwrap();
        // A worker keeps a copy of the binary there.
        let options = format!(
            "size={},nr_inodes=40000",
            fs::metadata(super::SKEP).unwrap().len() * 2 + (200 << 20)
        );
        mount(
            "tmpfs",
            folder,
            "tmpfs",
            MountFlags::empty(),
            std::ffi::CString::new(options).unwrap().as_c_str(),
        )
        .unwrap();
        Self(folder.into())
    }

    pub fn free_bytes(&self) -> u64 {
        rustix::fs::statvfs(&self.0)
            .map(|disk| disk.f_bavail * disk.f_frsize)
            .unwrap()
    }

    pub fn fill_but_for(&self, free_mb: u64) {
        let filler = File::options()
            .create(true)
            .append(true)
            .open(self.0.join("filler"))
            .unwrap();
        while let excess @ 1.. = self.free_bytes().saturating_sub(free_mb << 20) {
            let _ = rustix::fs::fallocate(
                &filler,
                rustix::fs::FallocateFlags::empty(),
                filler.metadata().unwrap().len(),
                excess.div_ceil(2),
            );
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
