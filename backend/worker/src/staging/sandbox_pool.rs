//! Sandboxes that are kept between members of one array, since making one costs more than a short
//! task does.
//!
//! A kept sandbox's supervisor waits for as long as its connection is held. The sandbox has the
//! job's folders mounted, so those stay, and the task's folder around them is renamed.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rustix::net::{RecvFlags, recv};
use skep_launch::{Assignment, TaskFolder};
use skep_model::{JobId, Mount, Task, TaskId, TaskLimits, TaskOwner, Work};
use tokio::net::UnixStream;

use crate::node::{Node, machine, remove_tree};

/// This is short, since the next member comes with the news that the last one's result is safe, or
/// else not soon.
const IDLE_TIMEOUT: Duration = Duration::from_millis(500);

/// All that goes into making a sandbox and differs between tasks. Tasks with equal keys can take
/// turns in one sandbox.
#[derive(PartialEq)]
struct ReuseKey<'a> {
    array: JobId,
    limits: TaskLimits,
    cores: u32,
    cores_are_own: bool,
    mounts: &'a [Mount],
    owner: &'a TaskOwner,
    gpus: &'a [String],
}

impl<'a> ReuseKey<'a> {
    /// Returns `None` unless the task runs a member of an array on one node.
    fn of(task: &'a Task) -> Option<Self> {
        let Work::Run {
            member: Some(member),
            cores,
            cores_are_own,
            hosts,
            ..
        } = &task.work
        else {
            return None;
        };
        if hosts.len() != 1 {
            return None;
        }
        Some(Self {
            array: member.array,
            limits: task.limits,
            cores: *cores,
            cores_are_own: *cores_are_own,
            mounts: &task.mounts,
            owner: &task.owner,
            gpus: &task.gpus,
        })
    }
}

#[derive(Default)]
struct State {
    /// The connections to sandboxes whose tasks have ended. Their folders are still needed, until
    /// the server has the results.
    held: HashMap<TaskId, UnixStream>,
    idle: Vec<IdleSandbox>,
}

#[derive(Clone, Default)]
pub(crate) struct SandboxPool(Arc<Mutex<State>>);

impl SandboxPool {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder of this lock panics")
    }

    /// Keeps an ended task's sandbox alive until the task is released.
    pub fn hold(&self, task: TaskId, supervisor: UnixStream) {
        self.state().held.insert(task, supervisor);
    }

    /// Offers the task's sandbox to other tasks. Returns true if it was held, and so nothing of the
    /// task is left to discard.
    pub fn release(&self, node: &Node, task: TaskId) -> bool {
        let Some(supervisor) = self.state().held.remove(&task) else {
            return false;
        };
        let task_folder = node.folder(task);
        let Ok(last) = task_folder.assignment() else {
            return false;
        };
        let folder = TaskFolder(node.work.join(format!("spare-{task}")));
        if fs::rename(&task_folder.0, &folder.0).is_err() {
            return false;
        }

        let sandbox = IdleSandbox {
            folder,
            last,
            supervisor: Some(supervisor),
        };
        if sandbox.clear(node).is_ok() {
            self.state().idle.push(sandbox);
            let pool = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(IDLE_TIMEOUT).await;
                pool.state()
                    .idle
                    .retain(|sandbox| sandbox.last.task.id != task);
            });
        }
        true
    }

    /// Takes a sandbox that suits the task, and reserves its processors.
    pub(super) fn take(&self, node: &Node, task: &Task) -> Option<IdleSandbox> {
        let key = ReuseKey::of(task)?;
        let mut state = self.state();
        state.idle.retain(IdleSandbox::is_alive);

        for (index, sandbox) in state.idle.iter().enumerate() {
            if ReuseKey::of(&sandbox.last.task).as_ref() != Some(&key) {
                continue;
            }
            let has_right_cpus = match &sandbox.last.cpus {
                Some(cpus) => node.reserved_cpus.reserve(task, cpus).is_some(),
                None => !key.cores_are_own,
            };
            if has_right_cpus {
                return Some(state.idle.swap_remove(index));
            }
        }
        None
    }
}

pub(super) struct IdleSandbox {
    folder: TaskFolder,
    /// The assignment of the task that last ran here.
    last: Assignment,
    /// The connection that keeps the sandbox alive. It is taken when the next task starts.
    supervisor: Option<UnixStream>,
}

impl IdleSandbox {
    /// Deletes the last task's assignment and files.
    fn clear(&self, node: &Node) -> io::Result<()> {
        self.folder.unassign()?;
        for job_folder in self.folder.job_folders() {
            empty_folder(&job_folder, &node.work)?;
        }
        Ok(())
    }

    fn is_alive(&self) -> bool {
        let Some(supervisor) = &self.supervisor else {
            return false;
        };
        let received = recv(supervisor, &mut [0; 256], RecvFlags::DONTWAIT).map(|(bytes, _)| bytes);
        received != Ok(0)
    }

    /// Moves the `staged` files in. The task starts when the returned connection is replaced or
    /// dropped.
    pub fn start(
        mut self,
        node: &Node,
        task: Task,
        staged: Option<&TaskFolder>,
    ) -> io::Result<Option<UnixStream>> {
        if let Some(staged) = staged {
            self.move_files_in(staged)?;
        }
        self.folder.mark_handed_over();

        let folder = node.folder(task.id);
        fs::rename(&self.folder.0, &folder.0)?;
        self.folder = folder;

        let assignment =
            node.prepare_assignment(task, self.last.cgroup.clone(), self.last.cpus.clone());
        self.folder.assign(&assignment)?;
        Ok(self.supervisor.take())
    }

    fn move_files_in(&self, staged: &TaskFolder) -> io::Result<()> {
        fs::rename(staged.first_files_list(), self.folder.first_files_list())?;
        for (from, to) in staged
            .job_folders()
            .into_iter()
            .zip(self.folder.job_folders())
        {
            if machine::is_root() {
                skep_launch::hand_over(&from, to.metadata()?.uid())?;
            }
            for entry in fs::read_dir(from)? {
                let entry = entry?;
                fs::rename(entry.path(), to.join(entry.file_name()))?;
            }
        }
        Ok(())
    }
}

impl Drop for IdleSandbox {
    fn drop(&mut self) {
        // If the worker is exiting, there is no runtime, and the next worker removes the folder.
        if self.supervisor.is_some()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(remove_tree(self.folder.0.clone()));
        }
    }
}

/// Deletes what is in `folder`, and follows no link. A subfolder with anything in it is moved into
/// `trash_parent`, and deleted in the background.
fn empty_folder(folder: &Path, trash_parent: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if fs::remove_dir(entry.path()).is_ok() {
            continue;
        }
        if entry.file_type()?.is_dir() {
            let trash = tempfile::Builder::new()
                .prefix("trash-")
                .tempdir_in(trash_parent)?
                .keep();
            let moved = fs::rename(entry.path(), &trash);
            tokio::spawn(remove_tree(trash));
            moved?;
        } else {
            fs::remove_file(entry.path())?;
        }
    }
    fs::set_permissions(folder, Permissions::from_mode(0o755))
}
