//! Uploads a task's files. Small ones go together in packs, and each large one goes in an upload
//! that can be resumed.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;

use anyhow::Context;
use futures_util::{StreamExt, stream};
use skep_client::{Client, TransferMeter};
use skep_model::{Content, FilePath, JobFile, TaskId};
use skep_protocol::transfer::{LARGE_FILE_BYTES, in_batches};
use skep_protocol::worker::{Pack, PackKind};
use tokio::task::spawn_blocking;

use super::job_folders::{FoundFile, JobFolders};
use crate::MAX_TRANSFERS;
use crate::cache::digest_of;
use crate::retry::retry;

/// Sending fewer bytes than this is quicker than asking whether the server has them.
const MIN_BYTES_WORTH_ASKING: usize = 64 << 10;

/// A file that has been read into memory.
pub(super) struct SmallFile {
    pub file: JobFile,
    pub bytes: Vec<u8>,
}

/// Uploads the results of one task.
pub(super) struct Uploader<'a> {
    pub client: &'a Client,
    pub task: TaskId,
    pub folders: Arc<JobFolders>,
    pub meter: &'a TransferMeter,
}

impl Uploader<'_> {
    /// Goes on after one of the results fails, and returns the first failure.
    pub async fn send_all(
        &self,
        removed: Vec<JobFile>,
        results: Vec<(FilePath, FoundFile)>,
    ) -> anyhow::Result<()> {
        // Only the names of removed files travel, so their sizes do not count.
        for files in in_batches(removed, |_| 0) {
            let pack = Pack {
                kind: PackKind::Removed,
                files,
                attached: Vec::new(),
            };
            retry(|| self.client.send_pack(self.task, &pack, &[])).await?;
        }

        let (large, small): (Vec<_>, Vec<_>) = results
            .into_iter()
            .partition(|(_, found)| found.size >= LARGE_FILE_BYTES);
        let small_outcomes: Vec<_> = stream::iter(in_batches(small, |(_, found)| found.size))
            .map(|batch| self.send_small(batch))
            .buffered(MAX_TRANSFERS)
            .collect()
            .await;
        let large_outcomes: Vec<_> = stream::iter(large)
            .map(|(path, found)| self.send_large(path, found))
            .buffered(MAX_TRANSFERS)
            .collect()
            .await;
        small_outcomes.into_iter().chain(large_outcomes).collect()
    }

    /// Sends those files of the batch that can be read, and then fails if any cannot.
    async fn send_small(&self, batch: Vec<(FilePath, FoundFile)>) -> anyhow::Result<()> {
        let folders = self.folders.clone();
        let read_all = move || {
            batch
                .iter()
                .map(|(path, found)| {
                    read_small(&folders, path, found)
                        .with_context(|| format!("\"{path}\" cannot be read"))
                })
                .collect::<Vec<_>>()
        };

        let mut files = Vec::new();
        let mut outcome = Ok(());
        for read in spawn_blocking(read_all).await? {
            match read {
                Ok(file) => files.push(file),
                Err(error) => outcome = Err(error),
            }
        }

        send_pack(self.client, self.task, PackKind::Results, &files).await?;
        self.meter
            .advance(files.iter().map(|small| small.file.size).sum());
        outcome
    }

    async fn send_large(&self, path: FilePath, found: FoundFile) -> anyhow::Result<()> {
        self.hash_and_upload(&path, &found)
            .await
            .with_context(|| format!("\"{path}\" could not be stored"))
    }

    async fn hash_and_upload(&self, path: &FilePath, found: &FoundFile) -> anyhow::Result<()> {
        let open = || self.folders.open(path, found);
        let file = open()?.take(found.size);
        let content = Content {
            digest: spawn_blocking(move || digest_of(file)).await??,
            size: found.size,
        };
        let pack = Pack {
            kind: PackKind::Results,
            files: vec![job_file(path, found, content.clone())],
            attached: Vec::new(),
        };

        let meter = self.meter.part();
        let uploads = self.client.task_uploads(self.task);
        retry(|| async {
            uploads.send(&content, open, &meter).await?;
            self.client.send_pack(self.task, &pack, &[]).await
        })
        .await?;
        Ok(())
    }
}

fn read_small(folders: &JobFolders, path: &FilePath, found: &FoundFile) -> io::Result<SmallFile> {
    let mut bytes = Vec::with_capacity(found.size as usize);
    folders
        .open(path, found)?
        .take(found.size)
        .read_to_end(&mut bytes)?;
    let content = Content {
        digest: digest_of(bytes.as_slice())?,
        size: bytes.len() as u64,
    };
    Ok(SmallFile {
        file: job_file(path, found, content),
        bytes,
    })
}

fn job_file(path: &FilePath, found: &FoundFile, content: Content) -> JobFile {
    JobFile {
        path: path.clone(),
        digest: content.digest,
        size: content.size,
        executable: found.executable,
        modified_at: Some(found.modified.into()),
    }
}

/// Sends small files together, with those of their contents that the server may lack.
pub(super) async fn send_pack(
    client: &Client,
    task: TaskId,
    kind: PackKind,
    files: &[SmallFile],
) -> Result<(), skep_client::Error> {
    let contents: BTreeMap<Content, &[u8]> = files
        .iter()
        .map(|small| (small.file.content(), small.bytes.as_slice()))
        .collect();
    let total_bytes: usize = contents.values().map(|bytes| bytes.len()).sum();

    retry(|| async {
        let mut attached: Vec<Content> = contents.keys().cloned().collect();
        if total_bytes >= MIN_BYTES_WORTH_ASKING {
            let missing = client.task_uploads(task).lacking(&attached).await?;
            attached.retain(|content| missing.contains_key(&content.digest));
        }

        let bodies: Vec<&[u8]> = attached.iter().map(|content| contents[content]).collect();
        let pack = Pack {
            kind,
            files: files.iter().map(|small| small.file.clone()).collect(),
            attached,
        };
        client.send_pack(task, &pack, &bodies).await
    })
    .await
}
