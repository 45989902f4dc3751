//! The node's copies of inputs, each named by its digest.
//!
//! A task takes what it needs as hard links. So the cache may drop any entry at any time, and an
//! entry with a second link is one that is in use.

pub(crate) mod build_records;
pub(crate) mod environments;
mod eviction;
mod fetch;

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use skep_model::{Content, Digest};
use skep_protocol::transfer::LARGE_FILE_BYTES;

/// By default, the cache may take the size of its disk divided by this.
const DISK_SHARE_DIVISOR: u64 = 10;
/// Even an empty file takes about this much of a disk.
const BLOCK_BYTES: u64 = 4096;
const ENTRY_MODE: u32 = 0o644;

pub(crate) fn digest_of(content: impl io::Read) -> io::Result<Digest> {
    let hash = blake3::Hasher::new().update_reader(content)?.finalize();
    Ok(Digest::from(*hash.as_bytes()))
}

#[derive(Clone)]
pub(crate) struct Cache {
    folder: PathBuf,
    max_bytes: u64,
    /// The size of the cache when it was last counted, plus what has been added since.
    bytes: Arc<AtomicU64>,
    /// The large entries that this worker has verified. A small one is verified at each use.
    verified: Arc<Mutex<HashSet<Digest>>>,
}

impl Cache {
    pub fn open(folder: PathBuf, max_bytes: Option<u64>) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        let disk = rustix::fs::statvfs(&folder)?;
        let disk_bytes = disk.f_blocks * disk.f_frsize;
        Ok(Self {
            folder,
            max_bytes: max_bytes.unwrap_or(disk_bytes / DISK_SHARE_DIVISOR),
            bytes: Arc::default(),
            verified: Arc::default(),
        })
    }

    pub fn max_bytes(&self) -> u64 {
        self.max_bytes
    }

    fn entry_path(&self, digest: &Digest) -> PathBuf {
        self.folder.join(digest.as_str())
    }

    fn verified(&self) -> MutexGuard<'_, HashSet<Digest>> {
        self.verified.lock().expect("no holder of this lock panics")
    }

    fn mark_verified(&self, content: &Content) {
        if content.size >= LARGE_FILE_BYTES {
            self.verified().insert(content.digest.clone());
        }
    }

    /// Links to the content from the folder `into`, and fails if the cache has no intact copy of
    /// it. This blocks.
    fn link(&self, content: &Content, into: &Path) -> io::Result<()> {
        let entry = self.entry_path(&content.digest);
        let file = File::open(&entry)?;

        // A power cut can leave a file short, or with blocks that were never written.
        let is_verified = self.verified().contains(&content.digest);
        let is_intact = file.metadata()?.len() == content.size
            && (is_verified || digest_of(&file)? == content.digest);
        if !is_intact {
            fs::remove_file(&entry)?;
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.mark_verified(content);

        file.set_modified(SystemTime::now())?;
        fs::hard_link(&entry, into.join(content.digest.as_str()))
    }

    /// Makes a verified download an entry, and links to it from the folder `into`.
    fn add_download(&self, download: &Path, content: &Content, into: &Path) -> io::Result<()> {
        fs::set_permissions(download, Permissions::from_mode(ENTRY_MODE))?;
        fs::hard_link(download, into.join(content.digest.as_str()))?;
        self.mark_verified(content);
        self.bytes
            .fetch_add(content.size.max(BLOCK_BYTES), Ordering::Relaxed);
        fs::rename(download, self.entry_path(&content.digest))
    }

    /// Adds something small that the node has made itself. This blocks.
    fn put(&self, bytes: &[u8]) -> io::Result<Digest> {
        let digest = digest_of(bytes)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(bytes)?;
        file.as_file()
            .set_permissions(Permissions::from_mode(ENTRY_MODE))?;
        file.persist(self.entry_path(&digest))?;
        self.bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        Ok(digest)
    }

    /// Reads what [`Self::put`] has added. This blocks.
    fn read(&self, digest: &Digest) -> io::Result<Vec<u8>> {
        let entry = self.entry_path(digest);
        let bytes = fs::read(&entry)?;
        if digest_of(bytes.as_slice())? != *digest {
            return Err(io::ErrorKind::InvalidData.into());
        }
        File::open(entry)?.set_modified(SystemTime::now())?;
        Ok(bytes)
    }
}
