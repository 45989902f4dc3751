//! Sends the server what a finished task made or changed.
//!
//! The job has had the run of this folder, so everything is reached through directory handles, only
//! regular files are read, and no link is followed.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::Path;

use bytesize::ByteSize;
use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt};
use cap_std::fs::{Dir, OpenOptions, Permissions, PermissionsExt};
use skep_client::Client;
use skep_model::words::count;
use skep_model::{FilePath, JobFile, Task};

use crate::persist;
use crate::stage::digest_of;

/// Folders cost nothing to make, so a job could otherwise keep the walk going for hours.
const MAX_ENTRIES: u32 = 200_000;

pub(crate) struct Collected {
    pub files: Vec<JobFile>,
    /// Sentences on what was left behind.
    pub notes: Vec<String>,
}

pub(crate) async fn collect(client: &Client, task: &Task, work: &Path) -> anyhow::Result<Collected> {
    std::fs::set_permissions(work, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    let root = Dir::open_ambient_dir(work, cap_std::ambient_authority())?;
    let (walked, owned_task) = (root.try_clone()?, task.clone());
    let found = tokio::task::spawn_blocking(move || survey(&walked, &owned_task)).await??;
    let mut files = Vec::new();
    for (path, executable) in found.files {
        let stored =
            persist(|| async { client.store_blob(task.id.job, open(&root, path.as_str())?.into()).await }).await?;
        files.push(JobFile { path, digest: stored.digest, size: stored.size, executable });
    }
    Ok(Collected { files, notes: found.notes })
}

fn open(dir: &Dir, path: &str) -> io::Result<File> {
    Ok(dir.open_with(path, OpenOptions::new().read(true).follow(FollowSymlinks::No))?.into_std())
}

struct Survey {
    files: Vec<(FilePath, bool)>,
    notes: Vec<String>,
}

fn survey(root: &Dir, task: &Task) -> io::Result<Survey> {
    let inputs: HashMap<&FilePath, &JobFile> = task.files.iter().map(|file| (&file.path, file)).collect();
    let mut changed = Vec::new();
    let mut odd = Vec::new();
    let mut folders = vec![String::new()];
    let mut entries = 0..MAX_ENTRIES;
    while let Some(prefix) = folders.pop() {
        let dir = root.open_dir_nofollow(format!("./{}", prefix.trim_end_matches('/')))?;
        for (entry, _) in dir.entries()?.zip(&mut entries) {
            let name = entry?.file_name();
            let metadata = dir.symlink_metadata(&name)?;
            let shown = format!("{prefix}{}", name.to_string_lossy());
            let path = name.to_str().and_then(|_| shown.parse::<FilePath>().ok());
            let Some(path) = path.filter(|_| metadata.is_dir() || metadata.is_file()) else {
                odd.push(shown);
                continue;
            };
            let mode = metadata.permissions().mode();
            let needed = if metadata.is_dir() { 0o700 } else { 0o400 };
            if mode & needed != needed {
                dir.set_permissions(&name, Permissions::from_mode(mode & 0o777 | needed))?;
            }
            let executable = mode & 0o100 != 0;
            let same_size =
                inputs.get(&path).filter(|input| (input.size, input.executable) == (metadata.len(), executable));
            if metadata.is_dir() {
                folders.push(format!("{path}/"));
            } else if !matches!(same_size, Some(input) if digest_of(&open(&dir, path.file_name())?)? == input.digest) {
                changed.push((metadata.len(), path, executable));
            }
        }
    }

    let mut notes = Vec::new();
    if entries.is_empty() {
        notes.push(format!("Only the first {MAX_ENTRIES} entries of the job's folder were looked at."));
    }
    if let Some(first) = odd.iter().min() {
        let odd = count(odd.len() as u64, "path");
        notes.push(format!(
            "Links, special files and names that are not plain text are not kept: {odd}, such as {first:?}."
        ));
    }
    // Smallest first, so that one huge dump does not cost the results beside it.
    changed.sort();
    let totals = changed.iter().scan(0u64, |total, (size, ..)| {
        *total = total.saturating_add(*size);
        Some(*total)
    });
    let kept =
        totals.take(task.limits.result_files as usize).take_while(|&total| total <= task.limits.result_bytes).count();
    if let Some((_, largest, _)) = changed[kept..].last() {
        notes.push(format!(
            "A node keeps at most {} and {} of a job's results, which left out {}, such as \"{largest}\".",
            count(task.limits.result_files, "file"),
            ByteSize(task.limits.result_bytes),
            count((changed.len() - kept) as u64, "file"),
        ));
    }
    let files = changed.into_iter().take(kept).map(|(_, path, executable)| (path, executable)).collect();
    Ok(Survey { files, notes })
}
