//! The worker's data folder, and the tasks that live in it.
//!
//! ```text
//! credential.json
//! connected             there while the server answers
//! cache/DIGEST          inputs, by content
//! work/image-XXXX/      the sandboxes' /etc; a new one at each start
//! work/TASK/            see skep_launch::TaskFolder
//! work/spare-TASK/      the same, while its sandbox waits for another member of its array
//! work/environments/    unpacked software environments
//! work/ballast          room for a last report on a full disk
//! ```

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, ensure};
use rustix::fs::{FallocateFlags, fallocate};
use skep_launch::{Assignment, BALLAST, ENVIRONMENTS, TaskFolder};
use skep_model::TaskId;
use tokio::process::Command;

use super::Node;

const BALLAST_BYTES: u64 = 8 << 20;

/// Makes the data folder private and locks it, for as long as the returned file is open.
pub(crate) fn lock_data_folder(data: &Path) -> anyhow::Result<File> {
    let lock = create_lock_file(data)
        .with_context(|| format!("Cannot use {} as the data folder", data.display()))?;
    ensure!(
        lock.try_lock().is_ok(),
        "Another worker is using {}. Give each a --data folder of its own.",
        data.display()
    );
    Ok(lock)
}

fn create_lock_file(data: &Path) -> io::Result<File> {
    fs::create_dir_all(data)?;
    fs::set_permissions(data, Permissions::from_mode(0o700))?;
    File::create(data.join("worker.lock"))
}

/// Lets a job's uid pass through, whatever the umask. The data folder above keeps others out.
pub(crate) fn open_to_jobs(dir: &Path) -> io::Result<()> {
    fs::set_permissions(dir, Permissions::from_mode(0o711))
}

/// Deletes a folder that a job has touched. A job can leave folders that are locked, or nested
/// deeply enough to overflow a recursive remover. `rm` and `chmod` cope with both, and follow no
/// link.
pub(crate) async fn remove_tree(path: PathBuf) {
    if run_tool("rm", &["-rf"], &path).await {
        return;
    }
    let is_unlocked = run_tool("chmod", &["-Rf", "u+rwx"], &path).await;
    if !is_unlocked || !run_tool("rm", &["-rf"], &path).await {
        tracing::warn!("Cannot remove {}.", path.display());
    }
}

/// Returns whether the tool succeeded.
async fn run_tool(tool: &str, options: &[&str], path: &Path) -> bool {
    let status = Command::new(tool)
        .args(options)
        .arg("--")
        .arg(path)
        .stderr(Stdio::null())
        .status()
        .await;
    status.is_ok_and(|status| status.success())
}

impl Node {
    pub fn folder(&self, task: TaskId) -> TaskFolder {
        TaskFolder(self.work.join(task.to_string()))
    }

    fn assignments(&self) -> impl Iterator<Item = Assignment> {
        let entries = fs::read_dir(&self.work).into_iter().flatten().flatten();
        entries.filter_map(|entry| TaskFolder(entry.path()).assignment().ok())
    }

    /// Returns the tasks that have been started and not yet discarded.
    pub fn task_ids(&self) -> Vec<TaskId> {
        self.assignments()
            .map(|assignment| assignment.task.id)
            .collect()
    }

    /// Returns whether the node has no tasks, other than ended ones whose folders are kept.
    pub fn is_idle(&self) -> bool {
        self.assignments()
            .all(|assignment| self.folder(assignment.task.id).is_kept())
    }

    /// Makes or removes the file that a container's health check looks for.
    pub fn mark_connected(&self, is_connected: bool) {
        let mark = self.work.with_file_name("connected");
        let _ = if is_connected {
            fs::write(mark, "")
        } else {
            fs::remove_file(mark)
        };
    }

    /// Notes what an earlier worker's tasks still use, and removes what nothing uses.
    pub(super) fn take_over_tasks(&self) -> io::Result<()> {
        let mut needed = vec![
            self.image.clone(),
            self.work.join(BALLAST),
            self.work.join(ENVIRONMENTS),
        ];
        for assignment in self.assignments() {
            let folder = self.folder(assignment.task.id);
            let is_running = folder.connect().is_ok();
            if is_running && let Some(cpus) = assignment.cpus {
                self.reserved_cpus.restore(assignment.task.id, cpus);
            }
            needed.extend([assignment.image, folder.0]);
        }

        for entry in fs::read_dir(&self.work)? {
            let path = entry?.path();
            if !needed.contains(&path) {
                tokio::spawn(remove_tree(path));
            }
        }
        Ok(())
    }

    /// Makes the ballast file unless it exists. If there is no room now, the next task's end tries
    /// again.
    pub(super) fn reserve_ballast(&self) {
        let path = self.work.join(BALLAST);
        if let Ok(ballast) = File::create_new(&path)
            && fallocate(ballast, FallocateFlags::empty(), 0, BALLAST_BYTES).is_err()
        {
            let _ = fs::remove_file(path);
        }
    }
}
