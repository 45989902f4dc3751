//! The worker's data folder, and the tasks that live in it.
//!
//! ```text
//! credential.json
//! cache/DIGEST          inputs, by content
//! work/image-XXXX/      the sandboxes' /etc; a new one at each start
//! work/TASK/            see skep_launch::TaskFolder
//! ```

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, ensure};
use skep_launch::{Assignment, FORMAT_VERSION, Installation, Order, TaskFolder};
use skep_model::{NodeName, Task, TaskId, Work};
use skep_sandbox::{Cgroup, Controller};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::process::Command;

use crate::machine;

/// Makes the data folder private and locks it, for as long as the returned file is open.
pub(crate) fn claim(data: &Path) -> anyhow::Result<File> {
    let open = || {
        fs::create_dir_all(data)?;
        fs::set_permissions(data, Permissions::from_mode(0o700))?;
        File::create(data.join("worker.lock"))
    };
    let lock = open().with_context(|| format!("Cannot use {} as the data folder", data.display()))?;
    ensure!(
        lock.try_lock().is_ok(),
        "Another worker is using {}. Give each a --data folder of its own.",
        data.display()
    );
    Ok(lock)
}

/// Lets a job's uid pass through, whatever the umask. The data folder above keeps others out.
pub(crate) fn open_to_jobs(dir: &Path) -> io::Result<()> {
    fs::set_permissions(dir, Permissions::from_mode(0o711))
}

pub(crate) struct Node {
    pub name: NodeName,
    pub cache: PathBuf,
    pub work: PathBuf,
    image: PathBuf,
    pub mpis: Vec<Installation>,
    pub cgroup: Cgroup,
    /// Why each missing controller cannot be used.
    pub cgroup_faults: Vec<(Controller, io::Error)>,
    pub cores: u32,
    pub cpus: Vec<u32>,
    pub memory_mb: u64,
    /// What its repeated checks last found.
    pub fault: tokio::sync::watch::Sender<Option<String>>,
    /// Held during a trial, since all have the same folder.
    pub trying: tokio::sync::Mutex<()>,
    cpus_in_use: Mutex<BTreeMap<TaskId, Vec<u32>>>,
}

impl Node {
    pub fn open(data: &Path, name: NodeName, cores: Option<u32>, mpis: Vec<Installation>) -> anyhow::Result<Self> {
        let data = data.canonicalize()?;
        let (cache, work) = (data.join("cache"), data.join("work"));
        fs::create_dir_all(&cache)?;
        fs::create_dir_all(&work)?;
        open_to_jobs(&work)?;
        let image = tempfile::Builder::new().prefix("image-").tempdir_in(&work)?.keep();
        skep_launch::make_image(&image, &name, &mpis).context("Cannot prepare the sandboxes' files")?;

        let cores = cores.map_or_else(|| std::thread::available_parallelism().map(|cores| cores.get() as u32), Ok)?;
        let mut cpus = skep_sandbox::allowed_cpus()?;
        cpus.truncate(cores as usize);
        let memory_mb = machine::memory_for_jobs_mb()?;
        let group = format!("skep-{:.12}", blake3::hash(data.as_os_str().as_encoded_bytes()).to_hex().as_str());
        let (cgroup, cgroup_faults) = Cgroup::parent(&group, memory_mb);
        let node = Self {
            name,
            cache,
            work,
            image,
            mpis,
            cgroup,
            cgroup_faults,
            cores,
            cpus,
            memory_mb,
            fault: Default::default(),
            trying: Default::default(),
            cpus_in_use: Mutex::default(),
        };
        node.take_over()?;
        Ok(node)
    }

    /// Notes what an earlier worker's tasks still use, and removes what nothing uses.
    fn take_over(&self) -> io::Result<()> {
        let mut needed = vec![self.image.clone()];
        for assignment in self.assignments() {
            let folder = self.folder(assignment.task.id);
            if let (Some(cpus), Ok(_)) = (assignment.cpus, folder.connect()) {
                self.in_use().insert(assignment.task.id, cpus);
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

    fn in_use(&self) -> std::sync::MutexGuard<'_, BTreeMap<TaskId, Vec<u32>>> {
        self.cpus_in_use.lock().expect("no holder of this lock panics")
    }

    pub fn folder(&self, task: TaskId) -> TaskFolder {
        TaskFolder(self.work.join(task.to_string()))
    }

    pub fn assignments(&self) -> impl Iterator<Item = Assignment> {
        let entries = fs::read_dir(&self.work).into_iter().flatten().flatten();
        entries.filter_map(|entry| TaskFolder(entry.path()).assignment().ok())
    }

    /// Starts the supervisor of a task whose folder is staged.
    pub fn start(&self, task: Task) -> io::Result<()> {
        let folder = self.folder(task.id);
        let assignment = Assignment {
            version: FORMAT_VERSION,
            node: self.name.clone(),
            base: self.work.clone(),
            image: self.image.clone(),
            mpis: self.mpis.clone(),
            cgroup: self.cgroup.child(&task.id.to_string()),
            cpus: self.reserve_cpus(&task),
            task,
        };
        // The runtime reaps it.
        Command::from(folder.supervisor(&assignment)?).spawn().map(drop)
    }

    fn reserve_cpus(&self, task: &Task) -> Option<Vec<u32>> {
        let Work::Run { cores, cores_are_own: true, .. } = task.work else { return None };
        let mut in_use = self.in_use();
        let free = self.cpus.iter().copied().filter(|cpu| !in_use.values().any(|cpus| cpus.contains(cpu)));
        let cpus: Vec<u32> = free.take(cores as usize).collect();
        (cpus.len() == cores as usize).then(|| in_use.entry(task.id).or_insert(cpus).clone())
    }

    pub fn release_cpus(&self, task: TaskId) {
        self.in_use().remove(&task);
    }

    /// Kills what is left of a task, and deletes it.
    pub async fn discard(&self, task: TaskId) {
        let folder = self.folder(task);
        if let Ok(mut supervisor) = connect(&folder) {
            let _ = supervisor.write_all(&Order::Kill.to_line()).await;
            let _ = tokio::io::copy(&mut supervisor, &mut tokio::io::sink()).await;
        }
        self.release_cpus(task);
        // A supervisor that was killed has left its group behind.
        self.cgroup.child(&task.to_string()).remove();
        if fs::remove_dir(folder.work()).is_ok() {
            let _ = fs::remove_dir_all(&folder.0);
        } else if folder.0.exists() {
            remove_tree(folder.0).await;
        }
    }

    pub async fn discard_all(&self) {
        for assignment in self.assignments().collect::<Vec<_>>() {
            self.discard(assignment.task.id).await;
        }
    }
}

/// Fails once the supervisor has gone.
pub(crate) fn connect(folder: &TaskFolder) -> io::Result<UnixStream> {
    let stream = folder.connect()?;
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}

/// A job can leave folders that are locked, or nested deeply enough to overflow a recursive
/// remover. These two tools cope with both, and follow no link.
async fn remove_tree(path: PathBuf) {
    let run = async |tool: &str, options: &[&str]| {
        let status =
            Command::new(tool).args(options).arg("--").arg(&path).stderr(std::process::Stdio::null()).status().await;
        status.is_ok_and(|status| status.success())
    };
    let removed = run("rm", &["-rf"]).await || (run("chmod", &["-Rf", "u+rwx"]).await && run("rm", &["-rf"]).await);
    if !removed {
        tracing::warn!("Cannot remove {}.", path.display());
    }
}
