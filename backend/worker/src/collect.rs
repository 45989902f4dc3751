//! Sends the server what a finished task made or changed.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use bytesize::ByteSize;
use futures_util::{StreamExt, TryStreamExt};
use skep_client::Client;
use skep_launch::TaskFolder;
use skep_model::words::count;
use skep_model::{Excess, FilePath, JobFile, Phase, Task, TaskResult};

use crate::job_folders::{Found, JobFolders};
use crate::stage::digest_of;
use crate::{TRANSFERS, persist};

/// Folders cost nothing to make, so a job could otherwise keep the walk going for hours.
const MAX_ENTRIES: usize = 200_000;

/// The report lists every file, and must fit in one message.
const MAX_NAME_BYTES: usize = 4 << 20;

/// What comes back from a task that was stopped for its use of the disk, or it would fill the server's next.
const RUNAWAY_BYTES: u64 = 16 << 20;
const RUNAWAY_FILES: u32 = 100;

pub(crate) struct Collected {
    pub files: Vec<JobFile>,
    /// Sentences on what was left behind.
    pub notes: Vec<String>,
}

pub(crate) async fn collect(
    client: &Client,
    task: &Task,
    folder: &TaskFolder,
    result: &TaskResult,
) -> anyhow::Result<Collected> {
    let folders = Arc::new(JobFolders::of_ended(folder, task)?);
    let walked = folders.clone();
    let mut owned_task = task.clone();
    if result.excess.is_some_and(Excess::is_of_disk) {
        let limits = &mut owned_task.limits;
        (limits.result_bytes, limits.result_files) = (
            limits.result_bytes.min(RUNAWAY_BYTES),
            limits.result_files.min(RUNAWAY_FILES),
        );
    }
    let found = tokio::task::spawn_blocking(move || survey(&walked, &owned_task)).await??;
    let folders = &folders;
    let store = |(path, found): (FilePath, Found)| async move {
        let stored = persist(|| async {
            client
                .store_blob(
                    task.id.job,
                    tokio::fs::File::from(folders.open(&path, &found)?),
                )
                .await
        })
        .await?;
        anyhow::Ok(JobFile {
            path,
            digest: stored.digest,
            size: stored.size,
            executable: found.executable,
        })
    };
    let files = futures_util::stream::iter(found.files)
        .map(store)
        .buffered(TRANSFERS)
        .try_collect()
        .await?;
    Ok(Collected {
        files,
        notes: found.notes,
    })
}

struct Survey {
    files: Vec<(FilePath, Found)>,
    notes: Vec<String>,
}

fn survey(folders: &JobFolders, task: &Task) -> io::Result<Survey> {
    let inputs: HashMap<&FilePath, &JobFile> =
        task.files.iter().map(|file| (&file.path, file)).collect();
    let is_build = task.id.phase == Phase::Build;
    let listing = folders.list(MAX_ENTRIES);
    let mut changed = Vec::new();
    for (path, found) in listing.files {
        if is_build && path.folders().any(|folder| folder.ends_with("CMakeFiles")) {
            continue;
        }
        // A build that makes the very file that was uploaded has still made it.
        let was_rebuilt =
            is_build && found.executable && found.modified > SystemTime::from(task.submitted_at);
        let is_input = match inputs.get(&path) {
            Some(input) if input.size == found.size && input.executable == found.executable => {
                digest_of(&folders.open(&path, &found)?)? == input.digest
            }
            _ => false,
        };
        if was_rebuilt || !is_input {
            changed.push((found.size, path, found));
        }
    }
    let odd = [listing.special, listing.unreadable].concat();
    let mut notes = Vec::new();
    if listing.is_cut_short {
        notes.push(format!(
            "Only the first {MAX_ENTRIES} entries of the job's folder were looked at."
        ));
    }
    if let Some(first) = odd.iter().min() {
        let odd = count(odd.len() as u64, "path");
        notes.push(format!(
            "Links to elsewhere, special files and paths that are too long are not kept: {odd}, such as {first:?}."
        ));
    }
    // Smallest first, so that one huge dump does not cost the results beside it.
    changed.sort_by_key(|(size, ..)| *size);
    let totals = changed
        .iter()
        .scan((0u64, 0), |(bytes, names), (size, path, _)| {
            (*bytes, *names) = (bytes.saturating_add(*size), *names + path.encoded_len());
            Some(*bytes <= task.limits.result_bytes && *names <= MAX_NAME_BYTES)
        });
    let kept = totals
        .take(task.limits.result_files as usize)
        .take_while(|&fits| fits)
        .count();
    if let Some((_, largest, _)) = changed[kept..].last() {
        notes.push(format!(
            "A node keeps at most {} and {} of a job's results, with 4 MiB of names, which left out {}, such as \"{largest}\".",
            count(task.limits.result_files, "file"),
            ByteSize(task.limits.result_bytes),
            count((changed.len() - kept) as u64, "file"),
        ));
    }
    let files = changed
        .into_iter()
        .take(kept)
        .map(|(_, path, found)| (path, found))
        .collect();
    Ok(Survey { files, notes })
}
