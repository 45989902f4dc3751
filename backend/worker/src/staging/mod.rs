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
use skep_launch::{BuildTools, LocalHomes, TaskFolder};
use skep_model::{Content, JobFile, Task, overlay};
use tempfile::TempDir;
use tokio::net::UnixStream;
use tokio::task::spawn_blocking;

use self::sandbox_pool::SandboxPool;
use crate::node::{Node, open_to_jobs};
use crate::progress::Progress;
use crate::retry::retry;

/// The jobs on a node share inputs of this size or more. Smaller ones are quicker to copy.
const MIN_SHARED_BYTES: u64 = 8 << 20;

/// A task that is ready to start.
pub(crate) struct StagedTask {
    task: Task,
    /// The folder with the task's files, or `None` if it needs no files.
    folder: Option<TempDir>,
    local_homes: Option<LocalHomes>,
}

pub(crate) async fn stage(
    node: &Node,
    client: &Client,
    task: &Task,
    progress: &Progress,
) -> anyhow::Result<StagedTask> {
    let local_homes = node.local_homes_for(client, task).await?;
    let mut task = task.clone();
    file_times::assign(&mut task);
    if task.inherits {
        task.files = with_inherited_files(client, &task).await?;
    }
    let has_software = task.environment.is_some() || task.recipe.is_some();
    if task.files.is_empty() && task.hosts().len() < 2 && !has_software {
        return Ok(StagedTask {
            task,
            folder: None,
            local_homes,
        });
    }

    // The task's assignment is read again and again, so it lists only the files that its sandbox
    // needs to know.
    let copied_inputs: Vec<JobFile> = if task.uses_file_service() {
        task.copied_inputs().into_iter().cloned().collect()
    } else {
        Vec::new()
    };
    let all_files = std::mem::replace(&mut task.files, copied_inputs);

    let staging = make_staging_folder(node)?;
    let folder = TaskFolder(staging.path().to_owned());
    let needed = if task.stages_files() {
        &all_files
    } else {
        &task.files
    };
    provide_contents(node, client, &task, needed, &folder, progress).await?;
    if let Some(recipe) = task.recipe.clone() {
        let folder = folder.clone();
        spawn_blocking(move || BuildTools::prepare(&recipe, &folder)).await??;
    }

    if task.is_on_shared_storage() {
        let storage = node
            .storage
            .as_ref()
            .context("it no longer has shared storage")?;
        storage.link(task.id, &folder)?;
    }
    let staged = StagedTask {
        task,
        folder: Some(staging),
        local_homes,
    };
    if !staged.task.stages_files() {
        return Ok(staged);
    }

    let has_large_file = all_files.iter().any(|file| file.size >= MIN_SHARED_BYTES);
    // The sandboxes that build an environment have no overlay, so they would read a stub as zeros.
    let can_use_stubs = !staged.task.is_on_shared_storage() && staged.task.recipe.is_none();
    let uses_stubs = has_large_file && can_use_stubs && node.can_share_inputs().await;
    // The thread owns the staging folder, so that it is not deleted while the thread fills it.
    let staged = spawn_blocking(move || {
        place_files(&staged.task, &folder, &all_files, uses_stubs)?;
        Ok(staged)
    })
    .await?;
    node.cache.keep_within_size();
    staged
}

/// Gives the task's folder the contents of `files`, and the task's environment.
async fn provide_contents(
    node: &Node,
    client: &Client,
    task: &Task,
    files: &[JobFile],
    folder: &TaskFolder,
    progress: &Progress,
) -> anyhow::Result<()> {
    let copies = folder.copies();
    fs::create_dir(&copies)?;
    open_to_jobs(&copies)?;

    let missing = match &task.environment {
        Some(environment) if node.environments.take(environment, folder) => None,
        other => other.as_ref(),
    };
    let mut contents = distinct_contents(files);
    // The job may have the archive among its own files too.
    let only_archive = missing
        .map(|environment| &environment.archive)
        .filter(|archive| !contents.contains(archive));
    contents.extend(only_archive.cloned());
    node.cache
        .provide(client, task.id, contents, &copies, progress)
        .await?;

    if let Some(environment) = missing {
        let link = copies.join(environment.archive.digest.as_str());
        let archive = File::open(&link)?;
        if only_archive.is_some() {
            fs::remove_file(link)?;
        }
        node.environments
            .add(environment, archive, folder, task.limits)
            .await?;
    }
    Ok(())
}

/// Returns the task's own files, with what it inherits laid over them.
async fn with_inherited_files(client: &Client, task: &Task) -> anyhow::Result<Vec<JobFile>> {
    let inheritance = retry(|| client.inheritance(task.id)).await?;
    let removed: BTreeSet<_> = inheritance.removed.into_iter().collect();
    let own_files = task
        .files
        .iter()
        .filter(|file| !removed.contains(&file.path))
        .cloned();
    Ok(overlay(own_files, &inheritance.files))
}

fn distinct_contents(files: &[JobFile]) -> Vec<Content> {
    let contents: BTreeSet<Content> = files
        .iter()
        .filter(|file| !file.path.is_folder_mark())
        .map(JobFile::content)
        .collect();
    contents.into_iter().collect()
}

fn make_staging_folder(node: &Node) -> io::Result<TempDir> {
    let staging = tempfile::Builder::new()
        .prefix("staging-")
        .tempdir_in(&node.work)?;
    open_to_jobs(staging.path())?;
    for folder in TaskFolder(staging.path().to_owned()).job_folders() {
        fs::create_dir(folder)?;
    }
    Ok(staging)
}

/// Fills the job's folders from the contents that the cache has provided.
fn place_files(
    task: &Task,
    folder: &TaskFolder,
    files: &[JobFile],
    uses_stubs: bool,
) -> anyhow::Result<()> {
    if uses_stubs {
        folder.prepare_for_stubs()?;
    }

    for file in files {
        let target = match task.path_in_scratch(&file.path) {
            Some(path) => folder.scratch().join(path),
            None => folder.work().join(file.path.as_str()),
        };
        let is_stub = uses_stubs && file.size >= MIN_SHARED_BYTES;
        place_file(&folder.copies(), file, &target, is_stub)?;
    }

    if !uses_stubs {
        fs::remove_dir_all(folder.copies())?;
    }
    folder.save_first_files(files)?;
    Ok(())
}

/// Makes a copy or a stub, and never a link, since the job may write to it.
fn place_file(copies: &Path, file: &JobFile, target: &Path, is_stub: bool) -> io::Result<()> {
    fs::create_dir_all(target.parent().expect("it is in one of the job's folders"))?;
    if file.path.is_folder_mark() {
        return Ok(());
    }

    let mut copy = File::create(target)?;
    if is_stub {
        skep_launch::make_stub(&copy, &file.content())?;
    } else {
        let mut original = File::open(copies.join(file.digest.as_str()))?;
        io::copy(&mut original, &mut copy)?;
    }

    let mode = if file.executable { 0o755 } else { 0o644 };
    copy.set_permissions(Permissions::from_mode(mode))?;
    if let Some(time) = file.modified_at {
        copy.set_modified(time.into())?;
    }
    Ok(())
}

impl StagedTask {
    /// Starts the task, in an idle sandbox if one suits it. Connect to its supervisor before
    /// dropping what this returns, or a short task may end unheard and its sandbox with it.
    pub fn start(self, node: &Node, pool: &SandboxPool) -> anyhow::Result<Option<UnixStream>> {
        // A worker that died between staging and starting may have left the task's folder.
        let _ = fs::remove_dir_all(node.folder(self.task.id).0);

        let staged = self
            .folder
            .as_ref()
            .map(|staging| TaskFolder(staging.path().to_owned()));
        let needs_mounts = staged.as_ref().is_some_and(TaskFolder::has_shared_inputs);
        if !needs_mounts && let Some(sandbox) = pool.take(node, &self.task) {
            return sandbox
                .start(node, self.task, staged.as_ref())
                .context("reusing a sandbox");
        }

        self.start_new_supervisor(node)
            .context("starting its supervisor")?;
        Ok(None)
    }

    fn start_new_supervisor(self, node: &Node) -> io::Result<()> {
        let staging = match self.folder {
            Some(staging) => staging,
            None => make_staging_folder(node)?,
        };
        fs::rename(staging.keep(), node.folder(self.task.id).0)?;
        node.start(self.task, self.local_homes)
    }
}
