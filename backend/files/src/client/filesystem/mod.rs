//! Turns the kernel's FUSE requests into calls to the server.
//!
//! `callbacks` receives the requests. Those that take more than one call go on to `metadata` or to
//! `data`.

mod callbacks;
mod data;
mod metadata;
mod open_files;

use std::io;
use std::sync::{Arc, OnceLock};

use fuser::{InitFlags, KernelConfig, Notifier, ReplyEmpty};

use self::open_files::OpenFiles;
use super::attributes::{Ownership, reply_with_nothing};
use super::locks::Locks;
use super::page_cache::PageCache;
use super::{ClientOptions, Remote};
use crate::protocol::{MAX_DATA_BYTES, NodeId, ROOT, Request};

pub(super) struct SharedFolder {
    remote: Arc<Remote>,
    options: ClientOptions,
    ownership: Ownership,
    locks: Locks,
    open_files: OpenFiles,
    notifier: Arc<OnceLock<Notifier>>,
    /// This is present only on a kernel that cannot map a file that is open for direct I/O.
    page_cache: Option<PageCache>,
}

impl SharedFolder {
    pub fn new(
        remote: Arc<Remote>,
        device_number: u64,
        options: ClientOptions,
        notifier: Arc<OnceLock<Notifier>>,
    ) -> Self {
        Self {
            locks: Locks::new(remote.clone(), device_number),
            remote,
            options,
            ownership: Ownership::of_this_process(),
            open_files: OpenFiles::default(),
            notifier,
            page_cache: None,
        }
    }

    /// Asks the kernel for the features that the file service needs.
    fn negotiate(&mut self, config: &mut KernelConfig) -> io::Result<()> {
        let needed = InitFlags::FUSE_POSIX_LOCKS
            | InitFlags::FUSE_FLOCK_LOCKS
            | InitFlags::FUSE_ATOMIC_O_TRUNC
            | InitFlags::FUSE_PARALLEL_DIROPS;
        let lacks = |flags| io::Error::other(format!("the kernel's FUSE lacks {flags:?}"));
        config.add_capabilities(needed).map_err(lacks)?;
        let _ = config.set_max_write(MAX_DATA_BYTES as u32);

        let can_map_direct_files = !self.options.force_page_cache
            && config
                .add_capabilities(InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP)
                .is_ok();
        if !can_map_direct_files {
            // This makes the kernel ask for a file's attributes before every read.
            config
                .add_capabilities(InitFlags::FUSE_AUTO_INVAL_DATA)
                .map_err(lacks)?;
            let page_cache =
                PageCache::start(self.remote.clone(), self.ownership, self.notifier.clone());
            self.page_cache = Some(page_cache);
        }
        Ok(())
    }

    /// Setting up a sandbox looks at the top of the mount before the server's address is known.
    /// Those few calls are answered here, as for an empty folder.
    fn is_setting_up(&self, node: NodeId) -> bool {
        node == ROOT && !self.remote.has_endpoint()
    }

    /// Makes a call whose only result is success or an error.
    fn forward(&self, request: Request, reply: ReplyEmpty) {
        reply_with_nothing(self.remote.call(request), reply);
    }
}
