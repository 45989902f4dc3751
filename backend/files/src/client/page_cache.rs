//! Keeps the kernel's page cache true on kernels before Linux 6.6.
//!
//! Files are best opened for direct I/O, which bypasses that cache. Older kernels refuse a shared
//! mapping of such a file, so there any file that might be mapped has to use the cache. The kernel
//! asks for the file's attributes before each read. If the file may have changed, its pages are
//! dropped before that question is answered.
//!
//! The kernel would do so by itself on seeing a new modification time. That is not enough: two
//! writes can get the same time, and the kernel ignores an answer that overlaps another call.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, OnceLock};

use fuser::{INodeNo, Notifier, ReplyAttr};

use super::Remote;
use super::attributes::{NO_CACHING, Ownership};
use crate::lock;
use crate::protocol::{Attributes, HandleId, Reply, Request};

/// What the kernel may have cached of one open file.
#[derive(Default)]
pub(super) struct CachedFile {
    /// The file's attributes when its cached pages were last known to be right.
    validated: Mutex<Option<Attributes>>,
    /// The kernel takes the file to be no larger than this.
    largest_size: AtomicU64,
}

impl CachedFile {
    /// Records that the kernel has been told of this size, or has written up to it.
    pub fn record_size(&self, size: u64) {
        self.largest_size.fetch_max(size, Ordering::Relaxed);
    }
}

/// The kernel's request for a file's attributes, with the server's answer.
pub(super) struct AttributeQuery {
    pub file: Arc<CachedFile>,
    /// A handle through which the file can be read.
    pub handle: HandleId,
    pub attributes: Attributes,
    pub reply: ReplyAttr,
}

/// The queue of a thread that drops stale pages. Dropping pages waits for reads of them, which the
/// FUSE threads must stay free to answer.
pub(super) struct PageCache(Sender<AttributeQuery>);

impl PageCache {
    pub fn start(
        remote: Arc<Remote>,
        ownership: Ownership,
        kernel: Arc<OnceLock<Notifier>>,
    ) -> Self {
        let (sender, queries) = mpsc::channel::<AttributeQuery>();
        std::thread::spawn(move || {
            for query in queries {
                let answer = refresh(&remote, kernel.wait(), &query);
                query.reply.attr(&NO_CACHING, &ownership.file_attr(&answer));
            }
        });
        Self(sender)
    }

    /// Answers the kernel once its cache agrees with the answer.
    pub fn answer(&self, query: AttributeQuery) {
        let _ = self.0.send(query);
    }
}

/// Drops the file's cached pages if they may be stale, and returns the attributes to answer with.
fn refresh(remote: &Remote, kernel: &Notifier, query: &AttributeQuery) -> Attributes {
    let mut attributes = query.attributes;
    let last_validated = lock(&query.file.validated).replace(attributes);
    let largest_size = query
        .file
        .largest_size
        .swap(attributes.size, Ordering::Relaxed);
    let is_unchanged = last_validated
        .is_some_and(|last| last.has_stable_ctime && last.changed == attributes.changed);
    if is_unchanged {
        return attributes;
    }

    // The kernel learns of a smaller size only from an answer, so this one must count. A time that
    // is off by a nanosecond has the kernel drop the pages by itself.
    if attributes.size < largest_size {
        attributes.modified.nanoseconds ^= 1;
        return attributes;
    }

    // After this the kernel ignores the answer that is under way. It learns of a larger size from
    // being given the last byte. Both steps fail only if it has forgotten the file.
    let node = INodeNo(attributes.node);
    let _ = kernel.inval_inode(node, 0, 0);
    if let Some(offset) = attributes.size.checked_sub(1) {
        let last_byte = read_byte(remote, query.handle, offset);
        let _ = kernel.store(node, offset, &last_byte);
    }
    attributes
}

/// Returns no bytes if the read fails.
fn read_byte(remote: &Remote, handle: HandleId, offset: u64) -> Vec<u8> {
    let request = Request::Read {
        handle,
        offset,
        length: 1,
        has_copy: false,
    };
    remote.exchange(request, &[], |answer, data| match answer {
        Ok(Reply::Data) => data.to_vec(),
        _ => Vec::new(),
    })
}
