//! A task's folder on a node, which holds all that the worker and the supervisor share.
//!
//! A supervisor may be older than the worker that re-attaches to it. [`FORMAT_VERSION`] covers the
//! assignment, the spool's records and the orders on the socket.

use std::fs::{self, File};
use std::io;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use skep_model::home::FolderQuota;
use skep_model::{JobFile, NodeName, Task, WatchReport};
use skep_sandbox::Cgroup;

pub const FORMAT_VERSION: u32 = 2;
/// A file beside the tasks' folders. A supervisor deletes it to make room for its last report on a
/// full disk.
pub const BALLAST: &str = "ballast";

/// A task, with what its worker has chosen for it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub version: u32,
    pub task: Task,
    pub node: NodeName,
    /// The folder that holds both the task's folder and `image`.
    pub base: PathBuf,
    /// The `/etc` that [`crate::make_image`] made.
    pub image: PathBuf,
    pub mpis: Vec<crate::Installation>,
    pub cgroup: Cgroup,
    /// The processors that the task has to itself, if any.
    pub cpus: Option<Vec<u32>>,
    /// This is set if the node binds its owner's folders directly. Otherwise it mounts them from the
    /// server.
    #[serde(default)]
    pub local_homes: Option<LocalHomes>,
    #[serde(default)]
    pub gpus: crate::GpuAccess,
}

/// The server's folder of homes, on a node that has it too.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LocalHomes {
    pub root: PathBuf,
    /// The id of a server that is not root, to which all of the files belong.
    pub server_uid: Option<u32>,
    /// The quotas to keep to. A site's file system has its own, and then this is empty.
    pub quotas: Vec<FolderQuota>,
}

impl Assignment {
    /// Returns the host's id under which a root worker runs the task.
    pub(crate) fn host_uid(&self) -> Option<u32> {
        if !rustix::process::geteuid().is_root() {
            return None;
        }
        // A server that is not root could not read what the task wrote under another id.
        let server_uid = self.local_homes.as_ref().and_then(|homes| homes.server_uid);
        Some(server_uid.unwrap_or(skep_sandbox::host_uid_of(self.task.owner.id)))
    }
}

#[derive(Debug, Clone)]
pub struct TaskFolder(pub PathBuf);

impl TaskFolder {
    /// Returns the job's own folder, or a link to it on shared storage. It stays empty on a node
    /// that mounts the first node's. Trust no path beneath it once the task has started.
    pub fn work(&self) -> PathBuf {
        self.0.join("job")
    }

    /// Returns the job's `/scratch`. What is said of [`Self::work`] holds for it too.
    pub fn scratch(&self) -> PathBuf {
        self.0.join("scratch")
    }

    /// Returns the folders that the job writes to.
    pub fn job_folders(&self) -> [PathBuf; 2] {
        [self.work(), self.scratch()]
    }

    /// Returns the folder of links to the node's cached copies of inputs. Each link is named by its
    /// digest.
    pub fn copies(&self) -> PathBuf {
        self.0.join("copies")
    }

    /// Returns the folder in which a root worker mounts the task's devices, for bubblewrap to find.
    pub(crate) fn mount_points(&self) -> PathBuf {
        self.0.join("passthrough")
    }

    /// Returns the path of the list of files that the job's folders started with. The list tells
    /// the job's results from its inputs.
    pub fn first_files_list(&self) -> PathBuf {
        self.0.join("files.json")
    }

    pub fn save_first_files(&self, files: &[JobFile]) -> io::Result<()> {
        fs::write(self.first_files_list(), serde_json::to_vec(files)?)
    }

    /// Returns the files that the job's folders started with. If the list is missing, every file
    /// counts as a result.
    pub fn first_files(&self) -> Vec<JobFile> {
        let list = fs::read(self.first_files_list()).unwrap_or_default();
        serde_json::from_slice(&list).unwrap_or_default()
    }

    /// Returns when the job was given its folders. A file that has not changed since then is as it
    /// was staged.
    pub fn handed_over_at(&self) -> Option<std::time::SystemTime> {
        self.first_files_list().metadata().ok()?.modified().ok()
    }

    pub fn mark_handed_over(&self) {
        // Without the mark, the job's inputs are read to see whether they have changed.
        let _ = File::open(self.first_files_list())
            .and_then(|list| list.set_modified(std::time::SystemTime::now()));
    }

    /// Marks the folder of a task that has ended, and stays because results were left behind.
    pub fn keep(&self) -> io::Result<()> {
        fs::write(self.0.join("kept"), "")
    }

    pub fn is_kept(&self) -> bool {
        self.0.join("kept").exists()
    }

    /// Returns the file that has one [`skep_model::Report`] on each line, as JSON.
    pub fn spool(&self) -> PathBuf {
        self.0.join("spool")
    }

    /// Returns the file in which bubblewrap, init and the supervisor describe their own failures.
    pub fn errors(&self) -> PathBuf {
        self.0.join("errors")
    }

    /// Returns the file for the watcher's answers to [`crate::Order::Sweep`], or the one for its
    /// periodic reports. Only the newest of each kind matters, so they stay out of the spool.
    fn sweep_file(&self, is_answer: bool) -> PathBuf {
        let name = if is_answer {
            "answer.json"
        } else {
            "sweep.json"
        };
        self.0.join(name)
    }

    pub(crate) fn save_sweep(&self, sweep: &WatchReport) -> io::Result<()> {
        let draft = self.0.join("sweep.new");
        fs::write(&draft, serde_json::to_vec(sweep)?)?;
        fs::rename(draft, self.sweep_file(sweep.round.is_some()))
    }

    /// Returns the watcher's reports that have been saved since the last call.
    pub fn take_sweeps(&self) -> Vec<WatchReport> {
        let taken = self.0.join("sweep.taken");
        let mut sweeps = Vec::new();
        for is_answer in [true, false] {
            if fs::rename(self.sweep_file(is_answer), &taken).is_ok()
                && let Ok(json) = fs::read(&taken)
                && let Ok(sweep) = serde_json::from_slice(&json)
            {
                sweeps.push(sweep);
            }
        }
        sweeps
    }

    fn build_reads_file(&self) -> PathBuf {
        self.0.join("build-reads.json")
    }

    pub(crate) fn save_build_reads(&self, reads: &str) -> io::Result<()> {
        fs::write(self.build_reads_file(), reads)
    }

    /// Returns `None` unless the task was a build that could be traced to its end.
    pub fn build_record(&self) -> Option<crate::BuildRecord> {
        let reads = fs::read_to_string(self.build_reads_file()).ok()?;
        crate::BuildRecord::new(&self.assignment().ok()?, &reads)
    }

    fn assignment_file(&self) -> PathBuf {
        self.0.join("assignment.json")
    }

    pub fn assignment(&self) -> io::Result<Assignment> {
        Ok(serde_json::from_slice(&fs::read(self.assignment_file())?)?)
    }

    /// Saves the assignment. From now on the task counts as started.
    pub fn assign(&self, assignment: &Assignment) -> io::Result<()> {
        File::create(self.spool())?;
        fs::write(self.assignment_file(), serde_json::to_vec(assignment)?)
    }

    /// Clears a folder whose sandbox is kept for another task.
    pub fn unassign(&self) -> io::Result<()> {
        fs::remove_file(self.assignment_file())?;
        fs::remove_file(self.spool())?;
        let _ = fs::remove_file(self.first_files_list());
        self.take_sweeps();
        Ok(())
    }
}
