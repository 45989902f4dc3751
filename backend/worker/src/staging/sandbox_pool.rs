//! Sandboxes that are kept between members of one array, since making one costs more than a short task does.
//!
//! A kept sandbox's supervisor waits for as long as its connection is held. The sandbox has the job's folders
//! mounted, so those stay, and the task's folder around them is renamed.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use skep_launch::{Assignment, TaskFolder};
use skep_model::{JobId, Mount, Task, TaskId, TaskLimits, TaskOwner, Work};
use tokio::net::UnixStream;

use crate::node::{Node, remove_tree};

/// The next member comes with the news that the last one's result is safe, or not soon.
const LIFE: Duration = Duration::from_millis(500);

/// All that goes into making a sandbox, and differs between tasks.
#[derive(PartialEq)]
struct Design<'a> {
    array: JobId,
    limits: TaskLimits,
    cores: u32,
    cores_are_own: bool,
    mounts: &'a [Mount],
    owner: &'a TaskOwner,
}

fn design(task: &Task) -> Option<Design<'_>> {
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
    (hosts.len() == 1).then_some(Design {
        array: member.array,
        limits: task.limits,
        cores: *cores,
        cores_are_own: *cores_are_own,
        mounts: &task.mounts,
        owner: &task.owner,
    })
}

pub(crate) struct IdleSandbox {
    folder: TaskFolder,
    last: Assignment,
    /// Taken when the sandbox has its next task.
    supervisor: Option<UnixStream>,
}

#[derive(Default)]
struct State {
    /// Their tasks' folders are still needed, until the server has the results.
    held: HashMap<TaskId, UnixStream>,
    free: Vec<IdleSandbox>,
}

#[derive(Clone, Default)]
pub(crate) struct SandboxPool(Arc<Mutex<State>>);

impl SandboxPool {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder of this lock panics")
    }

    pub fn hold(&self, task: TaskId, supervisor: UnixStream) {
        self.state().held.insert(task, supervisor);
    }

    /// True if the task's sandbox was kept, and so nothing of the task is left to discard.
    pub fn release(&self, node: &Node, task: TaskId) -> bool {
        let Some(supervisor) = self.state().held.remove(&task) else {
            return false;
        };
        let own = node.folder(task);
        let folder = TaskFolder(node.work.join(format!("spare-{task}")));
        let Ok(last) = own.assignment() else {
            return false;
        };
        if fs::rename(&own.0, &folder.0).is_err() {
            return false;
        }
        let spare = IdleSandbox {
            folder,
            last,
            supervisor: Some(supervisor),
        };
        if spare
            .folder
            .unassign()
            .and_then(|()| {
                spare
                    .folder
                    .job_folders()
                    .iter()
                    .try_for_each(|folder| empty(folder, &node.work))
            })
            .is_ok()
        {
            self.state().free.push(spare);
            let pool = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(LIFE).await;
                pool.state().free.retain(|spare| spare.last.task.id != task);
            });
        }
        true
    }

    /// One that suits the task. Its processors are then reserved.
    pub fn take(&self, node: &Node, task: &Task) -> Option<IdleSandbox> {
        let wanted = design(task)?;
        let mut state = self.state();
        state.free.retain(IdleSandbox::is_alive);
        let suits = |IdleSandbox { last, .. }: &IdleSandbox| {
            design(&last.task).as_ref() == Some(&wanted)
                && last.cpus.as_ref().map_or(!wanted.cores_are_own, |cpus| {
                    node.reserve_cpus(task, cpus).is_some()
                })
        };
        let at = state.free.iter().position(suits)?;
        Some(state.free.swap_remove(at))
    }
}

/// Deletes what is in `work`, and follows no link.
fn empty(work: &Path, trash_folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(work)? {
        let entry = entry?;
        if fs::remove_dir(entry.path()).is_ok() {
            continue;
        }
        if entry.file_type()?.is_dir() {
            let trash = tempfile::Builder::new()
                .prefix("trash-")
                .tempdir_in(trash_folder)?
                .keep();
            let moved = fs::rename(entry.path(), &trash);
            tokio::spawn(remove_tree(trash));
            moved?;
        } else {
            fs::remove_file(entry.path())?;
        }
    }
    fs::set_permissions(work, Permissions::from_mode(0o755))
}

impl IdleSandbox {
    fn is_alive(&self) -> bool {
        let flags = rustix::net::RecvFlags::DONTWAIT;
        let unread =
            |supervisor| rustix::net::recv(supervisor, &mut [0; 256], flags).map(|(read, _)| read);
        self.supervisor
            .as_ref()
            .is_some_and(|supervisor| unread(supervisor) != Ok(0))
    }

    /// Moves the `staged` files in. The task starts when the returned connection is replaced or dropped.
    pub fn start(
        mut self,
        node: &Node,
        task: Task,
        staged: Option<&TaskFolder>,
    ) -> io::Result<Option<UnixStream>> {
        if let Some(staged) = staged {
            fs::rename(staged.first_files_list(), self.folder.first_files_list())?;
        }
        let staged = staged.into_iter().flat_map(TaskFolder::job_folders);
        for (from, to) in staged.zip(self.folder.job_folders()) {
            if rustix::process::geteuid().is_root() {
                skep_launch::hand_over(&from, to.metadata()?.uid())?;
            }
            for entry in fs::read_dir(from)? {
                let entry = entry?;
                fs::rename(entry.path(), to.join(entry.file_name()))?;
            }
        }
        self.folder.mark_handed_over();
        let folder = node.folder(task.id);
        fs::rename(&self.folder.0, &folder.0)?;
        self.folder = folder;
        self.folder.assign(&node.assignment(
            task,
            self.last.cgroup.clone(),
            self.last.cpus.clone(),
        ))?;
        Ok(self.supervisor.take())
    }
}

impl Drop for IdleSandbox {
    fn drop(&mut self) {
        // If the worker is exiting, the next one removes the folder.
        if let (Some(_), Ok(runtime)) = (&self.supervisor, tokio::runtime::Handle::try_current()) {
            runtime.spawn(remove_tree(self.folder.0.clone()));
        }
    }
}
