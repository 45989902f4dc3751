//! Puts a task's files in its folder. A folder appears whole or not at all.

use std::collections::BTreeMap;
use std::fs::{self, File, FileTimes, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use futures_util::{StreamExt, TryStreamExt};
use skep_client::Client;
use skep_launch::TaskFolder;
use skep_model::{Digest, JobFile, JobId, Task};
use tempfile::TempDir;
use tokio::net::UnixStream;
use tokio::task::spawn_blocking;

use crate::node::{Node, open_to_jobs};
use crate::spares::Spares;
use crate::{TRANSFERS, persist};

const CACHE_LIFE: Duration = Duration::from_secs(24 * 3600);

pub(crate) fn digest_of(file: &File) -> io::Result<Digest> {
    Ok(Digest::from(
        *blake3::Hasher::new()
            .update_reader(file)?
            .finalize()
            .as_bytes(),
    ))
}

/// Starts the task once its files are here, in a spare sandbox if one suits it. Connect to its supervisor before
/// dropping what this returns, or a short task may end unheard and its sandbox with it.
pub(crate) async fn stage_and_start(
    node: &Node,
    client: &Client,
    spares: &Spares,
    task: &Task,
) -> anyhow::Result<Option<UnixStream>> {
    let staging = match task.files.is_empty() && task.hosts().len() < 2 {
        true => None,
        false => Some(
            stage(node, client, task)
                .await
                .context("fetching its files")?,
        ),
    };
    // Nothing from here on awaits, so a task that is dropped has either started or left nothing.
    let folder = node.folder(task.id).0;
    // Left by a worker that died between staging and starting.
    let _ = fs::remove_dir_all(&folder);
    if let Some(spare) = spares.take(node, task) {
        let staged = staging
            .as_ref()
            .map(|staging| TaskFolder(staging.path().to_owned()));
        return spare
            .start(node, task.clone(), staged.as_ref())
            .context("reusing a sandbox");
    }
    let start = || {
        fs::rename(
            staging.map_or_else(|| staging_folder(node), Ok)?.keep(),
            folder,
        )?;
        node.start(task.clone())
    };
    start().map(|()| None).context("starting its supervisor")
}

fn staging_folder(node: &Node) -> io::Result<TempDir> {
    let staging = tempfile::Builder::new()
        .prefix("staging-")
        .tempdir_in(&node.work)?;
    open_to_jobs(staging.path())?;
    for folder in TaskFolder(staging.path().to_owned()).job_folders() {
        fs::create_dir(folder)?;
    }
    Ok(staging)
}

async fn stage(node: &Node, client: &Client, task: &Task) -> anyhow::Result<TempDir> {
    let staging = staging_folder(node)?;

    let needed = match (task.is_first(), task.uses_file_service()) {
        (true, _) => task.files.iter().collect(),
        (false, true) => task.copied_inputs(),
        (false, false) => Vec::new(),
    };
    let distinct: BTreeMap<&Digest, &JobFile> = needed
        .iter()
        .copied()
        .filter(|file| !file.path.is_folder_mark())
        .map(|file| (&file.digest, file))
        .collect();
    let fetches: Vec<_> = distinct
        .into_values()
        .map(|file| fetch(node, client, task.id.job, file))
        .collect();
    futures_util::stream::iter(fetches)
        .buffer_unordered(TRANSFERS)
        .try_collect::<()>()
        .await?;
    let folder = TaskFolder(staging.path().to_owned());
    if task.is_on_shared_storage() {
        let storage = node
            .storage
            .as_ref()
            .context("it no longer has shared storage")?;
        storage.link(task.id, &folder)?;
    }
    if !task.is_first() {
        fs::create_dir(folder.copies())?;
        open_to_jobs(&folder.copies())?;
        for file in needed {
            let cached = node.cache.join(file.digest.as_str());
            fs::set_permissions(&cached, Permissions::from_mode(0o644))?;
            // Without a copy, the file is read through the first node.
            let _ = fs::hard_link(cached, folder.copies().join(file.digest.as_str()));
        }
        return Ok(staging);
    }
    let (cache, task) = (node.cache.clone(), task.clone());
    spawn_blocking(move || {
        task.files.iter().try_for_each(|file| {
            let target = match task.path_in_scratch(&file.path) {
                Some(path) => folder.scratch().join(path),
                None => folder.work().join(file.path.as_str()),
            };
            place(&cache, file, &target, modified(&task, file))
        })
    })
    .await??;
    Ok(staging)
}

/// Sources are older than what was built from them, and newer than what came built with them. So a
/// script's `make` neither does everything again nor leaves an old program in place.
fn modified(task: &Task, file: &JobFile) -> SystemTime {
    let came_built =
        file.executable || matches!(file.path.stem_and_extension().1, "o" | "a" | "mod");
    let age_s = match () {
        () if task.built.contains(&file.path) => 30,
        () if came_built => 120,
        () => 60,
    };
    SystemTime::from(task.submitted_at) - Duration::from_secs(age_s)
}

/// A copy and not a link, since the job may write to it.
fn place(cache: &Path, file: &JobFile, target: &Path, modified: SystemTime) -> io::Result<()> {
    fs::create_dir_all(target.parent().expect("it is in one of the job's folders"))?;
    if file.path.is_folder_mark() {
        return Ok(());
    }
    let mut copy = File::create(target)?;
    io::copy(
        &mut File::open(cache.join(file.digest.as_str()))?,
        &mut copy,
    )?;
    copy.set_permissions(Permissions::from_mode(if file.executable {
        0o755
    } else {
        0o644
    }))?;
    copy.set_modified(modified)
}

/// Sees to it that the cache has this file.
async fn fetch(node: &Node, client: &Client, job: JobId, file: &JobFile) -> anyhow::Result<()> {
    let path = node.cache.join(file.digest.as_str());
    // The length shows a file that a power cut left short.
    if let Ok(hit) = File::open(&path)
        && hit.metadata()?.len() == file.size
    {
        hit.set_times(FileTimes::new().set_modified(SystemTime::now()))?;
        return Ok(());
    }
    let download = persist(|| async {
        let download = tempfile::NamedTempFile::new_in(&node.cache)?;
        client
            .fetch_blob(job, &file.digest, &mut download.reopen()?.into())
            .await?;
        Ok(download)
    })
    .await?;
    let content = download.reopen()?;
    ensure!(
        spawn_blocking(move || digest_of(&content)).await?? == file.digest,
        "{} arrived damaged",
        file.path
    );
    download.persist(&path)?;
    Ok(())
}

pub(crate) fn sweep_cache(cache: &Path) {
    for entry in fs::read_dir(cache).into_iter().flatten().flatten() {
        let age = entry
            .metadata()
            .and_then(|metadata| metadata.modified())
            .map(|time| time.elapsed().unwrap_or_default());
        if age.is_ok_and(|age| age > CACHE_LIFE) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
