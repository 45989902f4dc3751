//! Sends the server what a finished task made or changed.
//!
//! Collecting may be started again at any point. The server then says what it still lacks.

use std::sync::Arc;

use anyhow::Context;
use skep_client::Client;
use skep_launch::TaskFolder;
use skep_model::{ExceededLimit, Phase, Task, TaskResult};
use skep_protocol::worker::Collected;
use tokio::task::spawn_blocking;

use super::changes::{Changes, InitialFiles, find_changes};
use super::job_folders::JobFolders;
use super::upload::Uploader;
use crate::cache::build_records;
use crate::node::Node;
use crate::progress::Progress;

/// No more than this comes back from a task that was stopped for its use of the disk, or it would
/// fill the server's disk next.
const MAX_RUNAWAY_BYTES: u64 = 16 << 20;
const MAX_RUNAWAY_FILES: u32 = 100;

/// Sends the task's results. If any are left behind, its folder is marked to be kept.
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
        task.limits.result_bytes = task.limits.result_bytes.min(MAX_RUNAWAY_BYTES);
        task.limits.result_files = task.limits.result_files.min(MAX_RUNAWAY_FILES);
    }

    let Remarks { notes, left_behind } = send_results(client, &task, &folder, progress).await;
    let mut collected = Collected {
        notes,
        ..Collected::default()
    };

    if !left_behind.is_empty() {
        collected.left_behind = Some(left_behind.join(" "));
        // A runaway's folder would keep the disk full, and one of Slurm's nodes ends with its job.
        if task.id.phase == Phase::Run && !is_runaway && node.slot.is_none() {
            collected.is_kept = folder.keep().is_ok();
        }
    } else if task.id.phase == Phase::Build {
        collected.build_record = build_records::keep(node.cache.clone(), folder).await;
    }
    collected
}

/// What the job's owner is told about its results.
struct Remarks {
    notes: Vec<String>,
    /// Sentences on data that was not sent.
    left_behind: Vec<String>,
}

async fn send_results(
    client: &Client,
    task: &Task,
    folder: &TaskFolder,
    progress: &Progress,
) -> Remarks {
    let (folders, changes) = match scan(task, folder).await {
        Ok(scanned) => scanned,
        Err(error) => {
            return Remarks {
                notes: Vec::new(),
                left_behind: vec![as_sentence(&error)],
            };
        }
    };
    progress.set_totals(changes.results.iter().map(|(_, found)| found.size));

    let uploader = Uploader {
        client,
        task: task.id,
        folders,
        meter: &progress.meter,
    };
    let mut left_behind = changes.left_behind;
    if let Err(error) = uploader.send_all(changes.removed, changes.results).await {
        left_behind.push(as_sentence(&error));
    }
    Remarks {
        notes: changes.notes,
        left_behind,
    }
}

/// Opens the job's folders, and finds what has changed in them.
async fn scan(task: &Task, folder: &TaskFolder) -> anyhow::Result<(Arc<JobFolders>, Changes)> {
    let folders = JobFolders::of_ended(folder, task).context("Its folder cannot be read")?;
    let folder = folder.clone();
    let task = task.clone();
    let scanning = spawn_blocking(move || {
        let changes = find_changes(&folders, &InitialFiles::of(&folder), &task);
        (Arc::new(folders), changes)
    });
    Ok(scanning.await?)
}

fn as_sentence(error: &anyhow::Error) -> String {
    let text = format!("{error:#}");
    format!("{}.", text.trim_end_matches('.'))
}
