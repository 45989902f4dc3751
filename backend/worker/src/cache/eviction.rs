//! Drops the cache's entries that are too old, and then the least recently used while it is too
//! large.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::Duration;

use skep_model::Digest;
use tokio::task::spawn_blocking;

use super::{BLOCK_BYTES, Cache};

/// Users' data does not stay on a node for longer than this after its last use.
const MAX_AGE: Duration = Duration::from_secs(24 * 3600);

/// An entry of the cache, or a download that has not become one yet.
struct CachedFile {
    path: PathBuf,
    metadata: Metadata,
}

impl CachedFile {
    fn bytes_on_disk(&self) -> u64 {
        self.metadata.len().max(BLOCK_BYTES)
    }

    fn is_in_use(&self) -> bool {
        self.metadata.nlink() != 1
    }

    fn is_expired(&self) -> bool {
        self.metadata
            .modified()
            .is_ok_and(|last_use| last_use.elapsed().unwrap_or_default() > MAX_AGE)
    }

    fn is_download(&self) -> bool {
        let name = self.path.file_name().and_then(|name| name.to_str());
        name.is_none_or(|name| name.parse::<Digest>().is_err())
    }
}

impl Cache {
    /// Trims the cache in the background, if it may have grown past its size.
    pub fn keep_within_size(&self) {
        if self.bytes.load(Ordering::Relaxed) > self.max_bytes {
            self.sweep();
        }
    }

    /// Trims the cache in the background, and counts its size afresh.
    pub fn sweep(&self) {
        self.verified()
            .retain(|digest| self.entry_path(digest).exists());
        self.bytes.store(0, Ordering::Relaxed);

        let cache = self.clone();
        spawn_blocking(move || {
            let bytes_left = evict(&cache.folder, cache.max_bytes);
            cache.bytes.fetch_add(bytes_left, Ordering::Relaxed);
        });
    }
}

/// Returns the size of what is left.
fn evict(folder: &Path, max_bytes: u64) -> u64 {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if let Ok(metadata) = entry.metadata() {
            files.push(CachedFile {
                path: entry.path(),
                metadata,
            });
        }
    }
    files.sort_by_key(|file| file.metadata.modified().ok());

    let mut total: u64 = files.iter().map(CachedFile::bytes_on_disk).sum();
    for file in files {
        // A download stays until it expires, so that it can be resumed.
        let should_go = file.is_expired() || (total > max_bytes && !file.is_download());
        if should_go && !file.is_in_use() && fs::remove_file(&file.path).is_ok() {
            total -= file.bytes_on_disk();
        }
    }
    total
}
