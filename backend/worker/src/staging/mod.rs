//! Puts a task's files in its folder. A folder appears whole or not at all.

mod file_times;
pub(crate) mod sandbox_pool;

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;
use skep_client::Client;
use skep_launch::TaskFolder;
use skep_model::{Content, JobFile, Task, overlay};
use tempfile::TempDir;
use tokio::net::UnixStream;
use tokio::task::spawn_blocking;

use crate::node::{Node, open_to_jobs};
use crate::progress::Progress;
use crate::retry;
use crate::staging::sandbox_pool::SandboxPool;

/// The jobs on a node share inputs of this size or more. Smaller ones are quicker to copy.
const SHARED_BYTES: u64 = 8 << 20;

/// A task that is ready to start.
pub(crate) struct StagedTask {
    task: Task,
    /// `None` if it needs no files.
    folder: Option<TempDir>,
}

pub(crate) async fn stage(
    node: &Node,
    client: &Client,
    task: &Task,
    progress: &Progress,
) -> anyhow::Result<StagedTask> {
    let mut task = task.clone();
    file_times::assign(&mut task);
    if task.inherits {
        let inheritance = retry(|| client.inheritance(task.id)).await?;
        let removed: BTreeSet<_> = inheritance.removed.into_iter().collect();
        let own = task
            .files
            .into_iter()
            .filter(|file| !removed.contains(&file.path));
        task.files = overlay(own, &inheritance.files);
    }
    if task.files.is_empty() && task.hosts().len() < 2 {
        return Ok(StagedTask { task, folder: None });
    }

    let staging = staging_folder(node)?;
    let folder = TaskFolder(staging.path().to_owned());
    let copied: Vec<JobFile> = if task.uses_file_service() {
        task.copied_inputs().into_iter().cloned().collect()
    } else {
        Vec::new()
    };
    // The task's assignment is read again and again, so it lists only the files that its sandbox needs to know.
    let all = std::mem::replace(&mut task.files, copied);
    let needed = if task.is_first() { &all } else { &task.files };
    let contents: BTreeSet<Content> = needed
        .iter()
        .filter(|file| !file.path.is_folder_mark())
        .map(JobFile::content)
        .collect();

    fs::create_dir(folder.copies())?;
    open_to_jobs(&folder.copies())?;
    node.cache
        .provide(
            client,
            task.id,
            contents.into_iter().collect(),
            &folder.copies(),
            progress,
        )
        .await?;

    if task.is_on_shared_storage() {
        let storage = node
            .storage
            .as_ref()
            .context("it no longer has shared storage")?;
        storage.link(task.id, &folder)?;
    }
    if !task.is_first() {
        return Ok(StagedTask {
            task,
            folder: Some(staging),
        });
    }
    let has_large = all.iter().any(|file| file.size >= SHARED_BYTES);
    let uses_stubs = has_large && !task.is_on_shared_storage() && node.can_share_inputs().await;
    let staged = spawn_blocking(move || {
        if uses_stubs {
            folder.prepare_for_stubs()?;
        }
        for file in &all {
            let target = match task.path_in_scratch(&file.path) {
                Some(path) => folder.scratch().join(path),
                None => folder.work().join(file.path.as_str()),
            };
            let is_stub = uses_stubs && file.size >= SHARED_BYTES;
            place(&folder.copies(), file, &target, is_stub)?;
        }
        if !uses_stubs {
            fs::remove_dir_all(folder.copies())?;
        }
        folder.save_first_files(&all)?;
        anyhow::Ok(StagedTask {
            task,
            folder: Some(staging),
        })
    })
    .await?;
    node.cache.keep_within_size();
    staged
}

impl StagedTask {
    /// Starts the task, in a spare sandbox if one suits it. Connect to its supervisor before dropping what
    /// this returns, or a short task may end unheard and its sandbox with it.
    pub fn start(self, node: &Node, pool: &SandboxPool) -> anyhow::Result<Option<UnixStream>> {
        let target = node.folder(self.task.id).0;
        // A worker that died between staging and starting has left this.
        let _ = fs::remove_dir_all(&target);
        let staged = self
            .folder
            .as_ref()
            .map(|staging| TaskFolder(staging.path().to_owned()));
        let needs_mounts = staged.as_ref().is_some_and(TaskFolder::has_shared_inputs);
        if !needs_mounts && let Some(spare) = pool.take(node, &self.task) {
            return spare
                .start(node, self.task, staged.as_ref())
                .context("reusing a sandbox");
        }
        let start = || {
            fs::rename(
                self.folder.map_or_else(|| staging_folder(node), Ok)?.keep(),
                target,
            )?;
            node.start(self.task)
        };
        start().map(|()| None).context("starting its supervisor")
    }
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

/// It makes a copy or a stub, and never a link, since the job may write to it.
fn place(copies: &Path, file: &JobFile, target: &Path, is_stub: bool) -> io::Result<()> {
    fs::create_dir_all(target.parent().expect("it is in one of the job's folders"))?;
    if file.path.is_folder_mark() {
        return Ok(());
    }
    let mut copy = File::create(target)?;
    if is_stub {
        skep_launch::make_stub(&copy, &file.content())?;
    } else {
        io::copy(
            &mut File::open(copies.join(file.digest.as_str()))?,
            &mut copy,
        )?;
    }
    let mode = if file.executable { 0o755 } else { 0o644 };
    copy.set_permissions(Permissions::from_mode(mode))?;
    file.modified_at
        .map_or(Ok(()), |time| copy.set_modified(time.into()))
}
