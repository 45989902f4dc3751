//! Keeps clients from taking the descriptors that the server's process needs for its other work.

use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Resource, getrlimit};

/// An open file takes two descriptors, and each process's locks on a file take one.
const MAX_PER_MOUNT: usize = 8192;

static USED_BY_ALL_MOUNTS: AtomicUsize = AtomicUsize::new(0);

/// Counts the descriptors of one mount's open files and locks.
pub(super) struct DescriptorCount {
    used: AtomicUsize,
    max_for_all_mounts: usize,
}

impl DescriptorCount {
    /// All mounts together may have half of the process's descriptors.
    pub fn new() -> Self {
        let of_process = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self {
            used: AtomicUsize::new(0),
            max_for_all_mounts: (of_process / 2) as usize,
        }
    }

    /// A mount may have no more than are still free, so that greedy ones always leave some over.
    pub fn has_room(&self) -> bool {
        let free = self
            .max_for_all_mounts
            .saturating_sub(USED_BY_ALL_MOUNTS.load(Ordering::Relaxed));
        self.used.load(Ordering::Relaxed) < free.min(MAX_PER_MOUNT)
    }

    pub fn set(&self, used: usize) {
        USED_BY_ALL_MOUNTS.fetch_add(used, Ordering::Relaxed);
        let earlier = self.used.swap(used, Ordering::Relaxed);
        USED_BY_ALL_MOUNTS.fetch_sub(earlier, Ordering::Relaxed);
    }
}

impl Drop for DescriptorCount {
    fn drop(&mut self) {
        self.set(0);
    }
}
