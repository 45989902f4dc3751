//! The node's copies of inputs, each named by its digest.
//!
//! A task takes what it needs as hard links. So the cache may drop any entry at any time, and an entry
//! with a second link is one that is in use.

pub(crate) mod build_records;

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use anyhow::ensure;
use futures_util::{StreamExt, TryStreamExt};
use skep_client::{Client, Meter, Partial};
use skep_model::{Content, Digest, TaskId};
use skep_protocol::transfer::{LARGE_FILE_BYTES, in_batches};
use tokio::task::spawn_blocking;

use crate::progress::Progress;
use crate::{Backoff, MAX_TRANSFERS, retry};

/// Users' data does not stay on a node for longer than this after its last use.
const LIFE: Duration = Duration::from_secs(24 * 3600);
/// By default the cache may take one part in so many of its disk.
const DISK_SHARE: u64 = 10;
/// Even an empty file takes about this much of a disk.
const BLOCK_BYTES: u64 = 4096;

pub(crate) fn digest_of(content: impl io::Read) -> io::Result<Digest> {
    let hash = blake3::Hasher::new().update_reader(content)?.finalize();
    Ok(Digest::from(*hash.as_bytes()))
}

#[derive(Clone)]
pub(crate) struct Cache {
    folder: PathBuf,
    max_bytes: u64,
    /// What it held when it was last counted, and what has been added since.
    bytes: Arc<AtomicU64>,
    /// The large entries that this worker has verified. A small one is verified at each use.
    verified: Arc<Mutex<HashSet<Digest>>>,
}

impl Cache {
    pub fn open(folder: PathBuf, max_bytes: Option<u64>) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        let disk = rustix::fs::statvfs(&folder)?;
        let max_bytes = max_bytes.unwrap_or(disk.f_blocks * disk.f_frsize / DISK_SHARE);
        Ok(Self {
            folder,
            max_bytes,
            bytes: Arc::default(),
            verified: Arc::default(),
        })
    }

    /// Gives the folder `into` a link to each of the contents, and fetches those that are not here.
    pub async fn provide(
        &self,
        client: &Client,
        task: TaskId,
        mut contents: Vec<Content>,
        into: &Path,
        progress: &Progress,
    ) -> anyhow::Result<()> {
        let cache = self.clone();
        let folder = into.to_owned();
        let missing = spawn_blocking(move || {
            contents.retain(|content| !cache.link(content, &folder));
            contents
        })
        .await?;
        progress.set_totals(missing.iter().map(|content| content.size));

        let (large, small): (Vec<_>, Vec<_>) = missing
            .into_iter()
            .partition(|content| content.size >= LARGE_FILE_BYTES);
        futures_util::stream::iter(in_batches(small, |content| content.size))
            .map(|batch| self.fetch_small(client, task, batch, into, &progress.meter))
            .buffer_unordered(MAX_TRANSFERS)
            .try_collect::<()>()
            .await?;
        futures_util::stream::iter(large)
            .map(|content| self.fetch_large(client, task, content, into, progress.meter.part()))
            .buffer_unordered(MAX_TRANSFERS)
            .try_collect()
            .await
    }

    fn verified(&self) -> MutexGuard<'_, HashSet<Digest>> {
        self.verified.lock().expect("no holder of this lock panics")
    }

    fn note_verified(&self, content: &Content) {
        if content.size >= LARGE_FILE_BYTES {
            self.verified().insert(content.digest.clone());
        }
    }

    /// Returns false if the cache has no intact copy of this content. It blocks.
    fn link(&self, content: &Content, into: &Path) -> bool {
        let entry = self.folder.join(content.digest.as_str());
        let link = || {
            let file = File::open(&entry)?;
            // A power cut can leave a file short, or with blocks that were never written.
            let is_known = self.verified().contains(&content.digest);
            let is_intact = file.metadata()?.len() == content.size
                && (is_known || digest_of(&file)? == content.digest);
            if !is_intact {
                fs::remove_file(&entry)?;
                return Err(io::ErrorKind::InvalidData.into());
            }
            self.note_verified(content);
            file.set_modified(SystemTime::now())?;
            fs::hard_link(&entry, into.join(content.digest.as_str()))
        };
        link().is_ok()
    }

    /// Adds something small that the node has made itself. It blocks.
    pub fn put(&self, bytes: &[u8]) -> io::Result<Digest> {
        let digest = digest_of(bytes)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(bytes)?;
        file.as_file()
            .set_permissions(Permissions::from_mode(0o644))?;
        file.persist(self.folder.join(digest.as_str()))?;
        self.bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        Ok(digest)
    }

    /// Reads what [`Self::put`] has added. It blocks.
    pub fn read(&self, digest: &Digest) -> io::Result<Vec<u8>> {
        let entry = self.folder.join(digest.as_str());
        let bytes = fs::read(&entry)?;
        if digest_of(bytes.as_slice())? != *digest {
            return Err(io::ErrorKind::InvalidData.into());
        }
        File::open(entry)?.set_modified(SystemTime::now())?;
        Ok(bytes)
    }

    /// Makes a checked download an entry.
    fn admit(&self, download: &Path, content: &Content, into: &Path) -> io::Result<()> {
        fs::set_permissions(download, Permissions::from_mode(0o644))?;
        fs::hard_link(download, into.join(content.digest.as_str()))?;
        self.note_verified(content);
        self.bytes
            .fetch_add(content.size.max(BLOCK_BYTES), Ordering::Relaxed);
        fs::rename(download, self.folder.join(content.digest.as_str()))
    }

    async fn fetch_small(
        &self,
        client: &Client,
        task: TaskId,
        contents: Vec<Content>,
        into: &Path,
        meter: &Meter,
    ) -> anyhow::Result<()> {
        let all = retry(|| client.fetch_small_contents(task, &contents)).await?;
        meter.advance(all.len() as u64);
        let cache = self.clone();
        let into = into.to_owned();
        spawn_blocking(move || {
            let mut rest = all.as_slice();
            for content in contents {
                let bytes = rest.split_off(..content.size as usize).unwrap_or_default();
                ensure!(
                    digest_of(bytes)? == content.digest,
                    "a file arrived damaged"
                );
                let (mut file, download) =
                    tempfile::NamedTempFile::new_in(&cache.folder)?.keep()?;
                file.write_all(bytes)?;
                cache.admit(&download, &content, &into)?;
            }
            Ok(())
        })
        .await?
    }

    async fn fetch_large(
        &self,
        client: &Client,
        task: TaskId,
        content: Content,
        into: &Path,
        meter: Meter,
    ) -> anyhow::Result<()> {
        let path = self.folder.join(format!("{}.part", content.digest));
        // Of several tasks that need one content, one fetches it and the others wait.
        let file = loop {
            if self.link(&content, into) {
                meter.set(content.size);
                return Ok(());
            }
            let file = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(&path)?;
            let inode = file.metadata()?.ino();
            if file.try_lock().is_ok() && path.metadata().is_ok_and(|named| named.ino() == inode) {
                break file;
            }
            meter.set(file.metadata()?.len());
            tokio::time::sleep(Duration::from_millis(50)).await;
        };

        let mut may_try_again = true;
        let mut partial = Partial {
            file,
            tag: Some(content.digest.to_string()),
        };
        let mut pause = Backoff::default();
        loop {
            match client
                .fetch_content(task, &content.digest, &mut partial, &meter)
                .await
            {
                Err(error) if error.is_transient() => {
                    pause.wait_after(&error).await;
                    continue;
                }
                result => result?,
            }
            let download = File::open(&path)?;
            if spawn_blocking(move || digest_of(download)).await?? == content.digest {
                return Ok(self.admit(&path, &content, into)?);
            }
            // A power cut may have spoilt what an earlier worker had fetched. If the damage is in the server's
            // copy, it says so when it is asked for the whole.
            partial.file.set_len(0)?;
            ensure!(std::mem::take(&mut may_try_again), "a file arrived damaged");
        }
    }

    /// Trims the cache in the background, if it may have grown past its size.
    pub fn keep_within_size(&self) {
        if self.bytes.load(Ordering::Relaxed) > self.max_bytes {
            self.sweep();
        }
    }

    /// In the background, drops entries that are too old, and then the least recently used while there
    /// are too many.
    pub fn sweep(&self) {
        let cache = self.clone();
        self.verified()
            .retain(|digest| self.folder.join(digest.as_str()).exists());
        self.bytes.store(0, Ordering::Relaxed);
        spawn_blocking(move || {
            let entries = fs::read_dir(&cache.folder).into_iter().flatten().flatten();
            let mut entries: Vec<_> = entries
                .filter_map(|entry| Some((entry.metadata().ok()?, entry.path())))
                .collect();
            entries.sort_by_key(|(found, _)| found.modified().ok());
            let size = |found: &fs::Metadata| found.len().max(BLOCK_BYTES);
            let mut total: u64 = entries.iter().map(|(found, _)| size(found)).sum();

            for (found, path) in entries {
                let age = found
                    .modified()
                    .map(|time| time.elapsed().unwrap_or_default());
                let is_old = age.is_ok_and(|age| age > LIFE);
                let is_entry = path
                    .file_name()
                    .and_then(|name| name.to_str())
                    .is_some_and(|name| name.parse::<Digest>().is_ok());
                // What is not an entry yet is a download, which stays so that it can be resumed.
                let is_spare = total > cache.max_bytes && is_entry;
                if found.nlink() == 1 && (is_old || is_spare) && fs::remove_file(path).is_ok() {
                    total -= size(&found);
                }
            }
            cache.bytes.fetch_add(total, Ordering::Relaxed);
        });
    }
}
