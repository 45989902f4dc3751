//! Starts a task's supervisor, kills it, and removes what it leaves.

use std::{fs, io};

use skep_launch::{Assignment, FORMAT_VERSION, LocalHomes, Order, TaskFolder};
use skep_model::{Task, TaskId};
use skep_sandbox::Cgroup;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;

use super::{Node, remove_tree};

/// Connects to the supervisor in this folder. It fails once the supervisor has gone.
pub(crate) fn connect_to_supervisor(folder: &TaskFolder) -> io::Result<UnixStream> {
    let stream = folder.connect()?;
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}

/// Ignores all that the supervisor sends, and returns when the connection ends.
pub(crate) async fn wait_until_closed(supervisor: &mut UnixStream) {
    let _ = tokio::io::copy(supervisor, &mut tokio::io::sink()).await;
}

impl Node {
    /// Returns what a supervisor needs to know to run the task, and refreshes the sandboxes' copy
    /// of the node's settings.
    pub fn prepare_assignment(
        &self,
        task: Task,
        cgroup: Cgroup,
        cpus: Option<Vec<u32>>,
    ) -> Assignment {
        if let Err(error) = self.node_files.refresh() {
            tracing::warn!("Jobs may not see software that was installed just now: {error}");
        }
        Assignment {
            version: FORMAT_VERSION,
            node: self.name.clone(),
            base: self.work.clone(),
            image: self.image.clone(),
            mpis: self.mpis.clone(),
            gpus: self.gpus.access_for(&task.gpus),
            cgroup,
            cpus,
            task,
            local_homes: None,
        }
    }

    /// Starts the supervisor of a task whose folder is staged.
    pub fn start(&self, task: Task, local_homes: Option<LocalHomes>) -> io::Result<()> {
        self.gpus.check_ids(&task.gpus)?;
        let cgroup = self.cgroup.child(&task.id.to_string());
        let cpus = self.reserved_cpus.reserve(&task, &self.cpus);
        let mut fork_server = self
            .fork_server
            .lock()
            .expect("no holder of this lock panics");
        fork_server.start(&Assignment {
            local_homes,
            ..self.prepare_assignment(task, cgroup, cpus)
        })
    }

    /// Returns once the task's processes are gone.
    pub async fn kill(&self, task: TaskId) {
        // A supervisor keeps only its newest connection, so one that closes does not prove that the
        // supervisor has gone.
        while let Ok(mut supervisor) = connect_to_supervisor(&self.folder(task)) {
            let _ = supervisor.write_all(&Order::Kill.to_line()).await;
            wait_until_closed(&mut supervisor).await;
        }
        self.reserved_cpus.release(task);
    }

    /// Kills what is left of a task, and deletes it.
    pub async fn discard(&self, task: TaskId) {
        self.kill(task).await;

        let folder = self.folder(task);
        let mut had_environment = false;
        if let Ok(assignment) = folder.assignment() {
            had_environment = assignment.task.environment.is_some();
            // A supervisor that was killed has left its cgroup behind.
            assignment.cgroup.remove();
            let _ = fs::remove_dir(
                folder
                    .scratch()
                    .join(skep_launch::user_name(&assignment.task)),
            );
            if let Some(storage) = &self.storage
                && assignment.task.is_on_shared_storage()
                && assignment.task.is_first()
            {
                remove_tree(storage.folder(task).0).await;
            }
        }
        remove_task_folder(folder).await;

        self.reserve_ballast();
        self.cache.keep_within_size();
        if had_environment {
            self.environments.evict();
        }
    }

    pub async fn discard_all(&self) {
        for task in self.task_ids() {
            self.discard(task).await;
        }
    }
}

/// A task that wrote nothing needs no process to remove its folder, so that case is tried first.
async fn remove_task_folder(folder: TaskFolder) {
    for job_folder in folder.job_folders() {
        if fs::remove_dir(job_folder).is_err() {
            if folder.0.exists() {
                remove_tree(folder.0).await;
            }
            return;
        }
    }
    let _ = fs::remove_dir_all(&folder.0);
}
