//! Fetches the inputs that the cache lacks. Small ones come in batches, and each large one comes in
//! a download that can be resumed.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use skep_client::{Client, PartialDownload, TransferMeter};
use skep_model::{Content, TaskId};
use skep_protocol::transfer::{LARGE_FILE_BYTES, in_batches};
use tokio::task::spawn_blocking;

use super::{Cache, digest_of};
use crate::MAX_TRANSFERS;
use crate::progress::Progress;
use crate::retry::{Backoff, retry};

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A power cut may have spoilt what an earlier worker had fetched, so a damaged download gets a
/// second try. If the damage is in the server's copy, the server says so when it is asked for the
/// whole.
const MAX_DOWNLOADS: u32 = 2;

impl Cache {
    /// Gives the folder `into` a link to each of the contents, and fetches those that are not here.
    pub async fn provide(
        &self,
        client: &Client,
        task: TaskId,
        contents: Vec<Content>,
        into: &Path,
        progress: &Progress,
    ) -> anyhow::Result<()> {
        let cache = self.clone();
        let folder = into.to_owned();
        let missing = spawn_blocking(move || cache.link_all(contents, &folder)).await?;
        progress.set_totals(missing.iter().map(|content| content.size));

        let (large, small): (Vec<_>, Vec<_>) = missing
            .into_iter()
            .partition(|content| content.size >= LARGE_FILE_BYTES);
        let fetcher = Fetcher {
            cache: self,
            client,
            task,
            into,
        };
        stream::iter(in_batches(small, |content| content.size))
            .map(|batch| fetcher.fetch_small(batch, &progress.meter))
            .buffer_unordered(MAX_TRANSFERS)
            .try_collect::<()>()
            .await?;
        stream::iter(large)
            .map(|content| fetcher.fetch_large(content, progress.meter.part()))
            .buffer_unordered(MAX_TRANSFERS)
            .try_collect()
            .await
    }

    /// Returns the contents that the cache lacks.
    fn link_all(&self, contents: Vec<Content>, into: &Path) -> Vec<Content> {
        let mut missing = Vec::new();
        for content in contents {
            if self.link(&content, into).is_err() {
                missing.push(content);
            }
        }
        missing
    }

    /// Verifies and adds each of the contents, which lie one after another in `body`.
    fn add_batch(&self, contents: &[Content], mut body: &[u8], into: &Path) -> anyhow::Result<()> {
        for content in contents {
            let bytes = body.split_off(..content.size as usize).unwrap_or_default();
            ensure!(
                digest_of(bytes)? == content.digest,
                "a file arrived damaged"
            );

            let (mut file, download) = tempfile::NamedTempFile::new_in(&self.folder)?.keep()?;
            file.write_all(bytes)?;
            self.add_download(&download, content, into)?;
        }
        Ok(())
    }
}

/// Fetches contents for one task.
struct Fetcher<'a> {
    cache: &'a Cache,
    client: &'a Client,
    task: TaskId,
    /// The folder that gets a link to each content.
    into: &'a Path,
}

impl Fetcher<'_> {
    async fn fetch_small(
        &self,
        contents: Vec<Content>,
        meter: &TransferMeter,
    ) -> anyhow::Result<()> {
        let body = retry(|| self.client.fetch_small_contents(self.task, &contents)).await?;
        meter.advance(body.len() as u64);

        let cache = self.cache.clone();
        let into = self.into.to_owned();
        spawn_blocking(move || cache.add_batch(&contents, &body, &into)).await?
    }

    async fn fetch_large(&self, content: Content, meter: TransferMeter) -> anyhow::Result<()> {
        let path = self.cache.folder.join(format!("{}.part", content.digest));
        let Some(file) = self.lock_download(&content, &path, &meter).await? else {
            return Ok(());
        };
        let mut partial = PartialDownload {
            file,
            tag: Some(content.digest.to_string()),
        };

        let mut backoff = Backoff::default();
        for _ in 0..MAX_DOWNLOADS {
            while let Err(error) = self
                .client
                .fetch_content(self.task, &content.digest, &mut partial, &meter)
                .await
            {
                if !error.is_transient() {
                    return Err(error.into());
                }
                backoff.wait_after(&error).await;
            }

            let download = File::open(&path)?;
            let digest = spawn_blocking(move || digest_of(download)).await??;
            if digest == content.digest {
                return Ok(self.cache.add_download(&path, &content, self.into)?);
            }
            partial.file.set_len(0)?;
        }
        bail!("a file arrived damaged")
    }

    /// When several tasks need one content, one fetches it and the others wait. This returns the
    /// locked file to fetch it into, or `None` once it has linked to what another task has fetched.
    async fn lock_download(
        &self,
        content: &Content,
        path: &Path,
        meter: &TransferMeter,
    ) -> io::Result<Option<File>> {
        loop {
            if self.cache.link(content, self.into).is_ok() {
                meter.set(content.size);
                return Ok(None);
            }

            let file = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(path)?;
            let inode = file.metadata()?.ino();
            // The lock's last holder may have renamed the file since it was opened here.
            if file.try_lock().is_ok() && path.metadata().is_ok_and(|named| named.ino() == inode) {
                return Ok(Some(file));
            }

            meter.set(file.metadata()?.len());
            tokio::time::sleep(LOCK_POLL_INTERVAL).await;
        }
    }
}
