//! Puts a task's files in its folder. A folder appears whole or not at all.

use std::fs::{self, File, FileTimes, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::ensure;
use skep_client::Client;
use skep_launch::TaskFolder;
use skep_model::{Digest, JobFile, JobId, Task};
use tokio::task::spawn_blocking;

use crate::node::{Node, open_to_jobs};
use crate::persist;

const CACHE_LIFE: Duration = Duration::from_secs(24 * 3600);

pub(crate) fn digest_of(file: &File) -> io::Result<Digest> {
    Ok(Digest::from(*blake3::Hasher::new().update_reader(file)?.finalize().as_bytes()))
}

pub(crate) async fn stage(node: &Node, client: &Client, task: &Task) -> anyhow::Result<()> {
    let staging = tempfile::Builder::new().prefix("staging-").tempdir_in(&node.work)?;
    let work = TaskFolder(staging.path().to_owned()).work();
    open_to_jobs(staging.path())?;
    fs::create_dir(&work)?;
    for file in &task.files {
        let cached = cached(node, client, task.id.job, file).await?;
        let (target, executable) = (work.join(file.path.as_str()), file.executable);
        spawn_blocking(move || place(&cached, &target, executable)).await??;
    }
    let folder = node.folder(task.id).0;
    // Left by a worker that died between staging and starting.
    let _ = fs::remove_dir_all(&folder);
    fs::rename(staging.keep(), folder)?;
    Ok(())
}

/// A copy and not a link, since the job may write to it.
fn place(cached: &Path, target: &Path, executable: bool) -> io::Result<()> {
    fs::create_dir_all(target.parent().expect("it is beneath the work folder"))?;
    fs::copy(cached, target)?;
    fs::set_permissions(target, Permissions::from_mode(if executable { 0o755 } else { 0o644 }))
}

async fn cached(node: &Node, client: &Client, job: JobId, file: &JobFile) -> anyhow::Result<PathBuf> {
    let path = node.cache.join(file.digest.as_str());
    // The length shows a file that a power cut left short.
    if let Ok(hit) = File::open(&path)
        && hit.metadata()?.len() == file.size
    {
        hit.set_times(FileTimes::new().set_modified(SystemTime::now()))?;
        return Ok(path);
    }
    let download = persist(|| async {
        let download = tempfile::NamedTempFile::new_in(&node.cache)?;
        client.fetch_blob(job, &file.digest, &mut download.reopen()?.into()).await?;
        Ok(download)
    })
    .await?;
    let content = download.reopen()?;
    ensure!(spawn_blocking(move || digest_of(&content)).await?? == file.digest, "{} arrived damaged", file.path);
    download.persist(&path)?;
    Ok(path)
}

pub(crate) fn sweep_cache(cache: &Path) {
    for entry in fs::read_dir(cache).into_iter().flatten().flatten() {
        let age =
            entry.metadata().and_then(|metadata| metadata.modified()).map(|time| time.elapsed().unwrap_or_default());
        if age.is_ok_and(|age| age > CACHE_LIFE) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
