//! Sends the server what a finished task made or changed.
//!
//! The job has had the run of this folder, so everything is reached through directory handles, only
//! regular files are read, and no link is followed out of it. One to a file within counts as a copy.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::Path;

use bytesize::ByteSize;
use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata, Permissions, PermissionsExt};
use futures_util::{StreamExt, TryStreamExt};
use skep_client::Client;
use skep_model::words::count;
use skep_model::{Excess, FOLDER_MARK, FilePath, JobFile, Phase, Task, TaskResult};

use crate::stage::digest_of;
use crate::{TRANSFERS, persist};

/// Folders cost nothing to make, so a job could otherwise keep the walk going for hours.
const MAX_ENTRIES: u32 = 200_000;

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
    work: &Path,
    result: &TaskResult,
) -> anyhow::Result<Collected> {
    std::fs::set_permissions(work, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    let root = Dir::open_ambient_dir(work, cap_std::ambient_authority())?;
    if root.entries()?.next().is_none() {
        return Ok(Collected {
            files: Vec::new(),
            notes: Vec::new(),
        });
    }
    let walked = root.try_clone()?;
    let mut owned_task = task.clone();
    if result.excess.is_some_and(Excess::is_of_disk) {
        let limits = &mut owned_task.limits;
        (limits.result_bytes, limits.result_files) = (
            limits.result_bytes.min(RUNAWAY_BYTES),
            limits.result_files.min(RUNAWAY_FILES),
        );
    }
    let found = tokio::task::spawn_blocking(move || survey(&walked, &owned_task)).await??;
    let root = &root;
    let store = |(path, executable): (FilePath, bool)| async move {
        let content = || {
            if path.is_folder_mark() {
                File::open("/dev/null")
            } else {
                open(root, &path)
            }
        };
        let stored = persist(|| async {
            client
                .store_blob(task.id.job, tokio::fs::File::from(content()?))
                .await
        })
        .await?;
        anyhow::Ok(JobFile {
            path,
            digest: stored.digest,
            size: stored.size,
            executable,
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

fn open(root: &Dir, path: &FilePath) -> io::Result<File> {
    Ok(root.open(path.as_str())?.into_std())
}

struct Survey {
    files: Vec<(FilePath, bool)>,
    notes: Vec<String>,
}

fn survey(root: &Dir, task: &Task) -> io::Result<Survey> {
    let inputs: HashMap<&FilePath, &JobFile> =
        task.files.iter().map(|file| (&file.path, file)).collect();
    let is_build = task.id.phase == Phase::Build;
    let mut changed = Vec::new();
    let mut odd = Vec::new();
    let mut folders = vec![String::new()];
    let mut entries = 0..MAX_ENTRIES;
    while let Some(prefix) = folders.pop() {
        let dir = root.open_dir_nofollow(format!("./{}", prefix.trim_end_matches('/')))?;
        // A makefile may make the folder that its program writes to.
        if is_build && !prefix.is_empty() && dir.entries()?.next().is_none() {
            changed.extend(
                format!("{prefix}{FOLDER_MARK}")
                    .parse()
                    .map(|mark| (0, mark, false)),
            );
        }
        for (entry, _) in dir.entries()?.zip(&mut entries) {
            let name = entry?.file_name();
            let shown = format!("{prefix}{}", name.to_string_lossy());
            let own = dir.symlink_metadata(&name)?;
            if is_build && name == "CMakeFiles" {
                continue;
            }
            let linked = own
                .is_symlink()
                .then(|| root.metadata(&shown).ok().filter(Metadata::is_file))
                .flatten();
            let metadata = linked.unwrap_or(own);
            let path = name.to_str().and_then(|_| shown.parse::<FilePath>().ok());
            let Some(path) = path.filter(|_| metadata.is_dir() || metadata.is_file()) else {
                odd.push(shown);
                continue;
            };
            let mode = metadata.permissions().mode();
            let needed = if metadata.is_dir() { 0o700 } else { 0o400 };
            if mode & needed != needed {
                root.set_permissions(&shown, Permissions::from_mode(mode & 0o777 | needed))?;
            }
            let executable = mode & 0o100 != 0;
            let same_size = inputs
                .get(&path)
                .filter(|input| (input.size, input.executable) == (metadata.len(), executable));
            // A build that makes the very file that was uploaded has still made it.
            let was_rebuilt = is_build
                && executable
                && metadata.modified()?.into_std() > std::time::SystemTime::from(task.submitted_at);
            if metadata.is_dir() {
                folders.push(format!("{path}/"));
            } else if was_rebuilt
                || !matches!(same_size, Some(input) if digest_of(&open(root, &path)?)? == input.digest)
            {
                changed.push((metadata.len(), path, executable));
            }
        }
    }

    let mut notes = Vec::new();
    if entries.is_empty() {
        notes.push(format!(
            "Only the first {MAX_ENTRIES} entries of the job's folder were looked at."
        ));
    }
    if let Some(first) = odd.iter().min() {
        let odd = count(odd.len() as u64, "path");
        notes.push(format!(
            "Links to elsewhere, special files and names that are not plain text are not kept: {odd}, such as {first:?}."
        ));
    }
    // Smallest first, so that one huge dump does not cost the results beside it.
    changed.sort();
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
        .map(|(_, path, executable)| (path, executable))
        .collect();
    Ok(Survey { files, notes })
}
