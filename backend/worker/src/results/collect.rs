//! Sends the server what a finished task made or changed.
//!
//! It may be started again at any point. The server then says what it still lacks.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;

use anyhow::Context;
use futures_util::StreamExt;
use skep_client::{Client, Error, Meter};
use skep_launch::TaskFolder;
use skep_model::{Content, ExceededLimit, FilePath, JobFile, Phase, Task, TaskId, TaskResult};
use skep_protocol::transfer::{LARGE_FILE_BYTES, in_batches};
use skep_protocol::worker::{Collected, Pack, PackKind};
use tokio::task::spawn_blocking;

use crate::cache::build_records;
use crate::cache::digest_of;
use crate::node::Node;
use crate::progress::Progress;
use crate::results::changes::{InitialFiles, find_changes};
use crate::results::job_folders::{FoundFile, JobFolders};
use crate::{MAX_TRANSFERS, retry};

/// No more comes back from a task that was stopped for its use of the disk, or it would fill the server's next.
const RUNAWAY_BYTES: u64 = 16 << 20;
const RUNAWAY_FILES: u32 = 100;
/// Sending fewer bytes than this is quicker than asking whether the server has them.
const WORTH_ASKING_BYTES: usize = 64 << 10;

/// If results are left behind, the folder is marked to be kept.
pub(crate) async fn collect(
    node: &Node,
    client: &Client,
    task: &Task,
    result: &TaskResult,
    progress: &Progress,
) -> Collected {
    let folder = node.folder(task.id);
    let mut task = task.clone();
    let is_runaway = result.excess.is_some_and(ExceededLimit::is_of_disk);
    if is_runaway {
        task.limits.result_bytes = task.limits.result_bytes.min(RUNAWAY_BYTES);
        task.limits.result_files = task.limits.result_files.min(RUNAWAY_FILES);
    }

    let mut notes = Vec::new();
    let mut left_behind = Vec::new();
    if let Err(error) = send_results(
        client,
        &task,
        &folder,
        progress,
        &mut notes,
        &mut left_behind,
    )
    .await
    {
        left_behind.push(format!("{}.", format!("{error:#}").trim_end_matches('.')));
    }
    // A runaway's folder would keep the disk full, and one of Slurm's nodes ends with its job.
    let may_keep = task.id.phase == Phase::Run && !is_runaway && node.slot.is_none();
    let left_behind = (!left_behind.is_empty()).then(|| left_behind.join(" "));
    let is_kept = left_behind.is_some() && may_keep && folder.keep().is_ok();
    let mut build_record = None;
    if task.id.phase == Phase::Build && left_behind.is_none() {
        build_record = build_records::keep(node.cache.clone(), folder).await;
    }
    Collected {
        notes,
        left_behind,
        is_kept,
        build_record,
    }
}

/// Goes on after a file fails, and returns the first failure.
async fn send_results(
    client: &Client,
    task: &Task,
    folder: &TaskFolder,
    progress: &Progress,
    notes: &mut Vec<String>,
    left_behind: &mut Vec<String>,
) -> anyhow::Result<()> {
    let folders =
        Arc::new(JobFolders::of_ended(folder, task).context("Its folder cannot be read")?);
    let surveyed = (folders.clone(), folder.clone(), task.clone());
    let found = spawn_blocking(move || {
        let (folders, folder, task) = surveyed;
        find_changes(&folders, &InitialFiles::of(&folder), &task)
    })
    .await?;
    notes.extend(found.notes);
    left_behind.extend(found.left_behind);
    progress.set_totals(found.results.iter().map(|(_, found)| found.size));

    for files in in_batches(found.removed, |_| 0) {
        let pack = Pack {
            kind: PackKind::Removed,
            files,
            attached: Vec::new(),
        };
        retry(|| client.send_pack(task.id, &pack, &[])).await?;
    }

    let sender = Sender {
        client,
        task: task.id,
        folders,
        meter: &progress.meter,
    };
    let (large, small): (Vec<_>, Vec<_>) = found
        .results
        .into_iter()
        .partition(|(_, found)| found.size >= LARGE_FILE_BYTES);
    let batches = futures_util::stream::iter(in_batches(small, |(_, found)| found.size));
    let mut outcomes: Vec<_> = batches
        .map(|batch| sender.send_small(batch))
        .buffered(MAX_TRANSFERS)
        .collect()
        .await;
    let large =
        futures_util::stream::iter(large).map(|(path, found)| sender.send_large(path, found));
    outcomes.extend(large.buffered(MAX_TRANSFERS).collect::<Vec<_>>().await);
    outcomes.into_iter().collect()
}

struct Sender<'a> {
    client: &'a Client,
    task: TaskId,
    folders: Arc<JobFolders>,
    meter: &'a Meter,
}

fn job_file(path: FilePath, found: &FoundFile, content: Content) -> JobFile {
    JobFile {
        path,
        digest: content.digest,
        size: content.size,
        executable: found.executable,
        modified_at: Some(found.modified.into()),
    }
}

impl Sender<'_> {
    async fn send_small(&self, batch: Vec<(FilePath, FoundFile)>) -> anyhow::Result<()> {
        let folders = self.folders.clone();
        let (files, failure) = spawn_blocking(move || {
            let mut files = Vec::new();
            let mut failure = None;
            for (path, found) in batch {
                let read = || {
                    let mut bytes = Vec::with_capacity(found.size as usize);
                    folders
                        .open(&path, &found)?
                        .take(found.size)
                        .read_to_end(&mut bytes)?;
                    let content = Content {
                        digest: digest_of(bytes.as_slice())?,
                        size: bytes.len() as u64,
                    };
                    io::Result::Ok((content, bytes))
                };
                match read().with_context(|| format!("\"{path}\" cannot be read")) {
                    Ok((content, bytes)) => files.push((job_file(path, &found, content), bytes)),
                    Err(error) => failure = Some(error),
                }
            }
            (files, failure)
        })
        .await?;
        send_pack(self.client, self.task, PackKind::Results, &files).await?;
        self.meter
            .advance(files.iter().map(|(file, _)| file.size).sum());
        failure.map_or(Ok(()), Err)
    }

    async fn send_large(&self, path: FilePath, found: FoundFile) -> anyhow::Result<()> {
        let send = async {
            let file = self.folders.open(&path, &found)?.take(found.size);
            let content = Content {
                digest: spawn_blocking(move || digest_of(file)).await??,
                size: found.size,
            };
            let pack = Pack {
                kind: PackKind::Results,
                files: vec![job_file(path.clone(), &found, content.clone())],
                attached: Vec::new(),
            };
            let meter = self.meter.part();
            let uploads = self.client.task_uploads(self.task);
            retry(|| async {
                uploads
                    .send(&content, || self.folders.open(&path, &found), &meter)
                    .await?;
                self.client.send_pack(self.task, &pack, &[]).await
            })
            .await?;
            anyhow::Ok(())
        };
        send.await
            .with_context(|| format!("\"{path}\" could not be stored"))
    }
}

/// Sends small files together, each with its content.
pub(crate) async fn send_pack(
    client: &Client,
    task: TaskId,
    kind: PackKind,
    files: &[(JobFile, Vec<u8>)],
) -> Result<(), Error> {
    let contents: BTreeMap<Content, &[u8]> = files
        .iter()
        .map(|(file, bytes)| (file.content(), bytes.as_slice()))
        .collect();
    retry(|| async {
        let mut attached: Vec<Content> = contents.keys().cloned().collect();
        if contents.values().map(|bytes| bytes.len()).sum::<usize>() >= WORTH_ASKING_BYTES {
            let lacking = client.task_uploads(task).lacking(&attached).await?;
            attached.retain(|content| lacking.contains_key(&content.digest));
        }
        let bytes: Vec<&[u8]> = attached.iter().map(|content| contents[content]).collect();
        let files = files.iter().map(|(file, _)| file.clone()).collect();
        client
            .send_pack(
                task,
                &Pack {
                    kind,
                    files,
                    attached,
                },
                &bytes,
            )
            .await
    })
    .await
}
