//! The worker's data folder, and the tasks that live in it.
//!
//! ```text
//! credential.json
//! connected             there while the server answers
//! cache/DIGEST          inputs, by content
//! work/image-XXXX/      the sandboxes' /etc; a new one at each start
//! work/TASK/            see skep_launch::TaskFolder
//! work/spare-TASK/      the same, while its sandbox waits for another member of its array
//! work/ballast          room for a last report on a full disk
//! ```

pub(crate) mod machine;
mod shared_storage;

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, ensure};
use skep_launch::{
    Assignment, BALLAST, FORMAT_VERSION, ForkServer, Installation, Order, TaskFolder,
};
use skep_model::{AllocationSlot, FolderSharing, NodeName, Task, TaskId, Work};
use skep_sandbox::{Cgroup, Controller};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::process::Command;

use crate::Options;
use crate::cache::Cache;
use crate::node::shared_storage::SharedStorage;

/// Makes the data folder private and locks it, for as long as the returned file is open.
pub(crate) fn lock_data_folder(data: &Path) -> anyhow::Result<File> {
    let open = || {
        fs::create_dir_all(data)?;
        fs::set_permissions(data, Permissions::from_mode(0o700))?;
        File::create(data.join("worker.lock"))
    };
    let lock =
        open().with_context(|| format!("Cannot use {} as the data folder", data.display()))?;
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

const BALLAST_BYTES: u64 = 8 << 20;
const FIRST_TUNNEL_PORT: u16 = 20_000;

pub(crate) struct Node {
    pub name: NodeName,
    pub cache: Cache,
    pub work: PathBuf,
    image: PathBuf,
    node_files: skep_launch::NodeFiles,
    pub mpis: Vec<Installation>,
    pub cgroup: Cgroup,
    /// Why each missing controller cannot be used.
    pub cgroup_faults: Vec<(Controller, io::Error)>,
    /// Present if the kernel can carry jobs' private networks, which takes root.
    pub tunnel_port: Option<u16>,
    /// Whether it can relay such a network itself, or why not.
    pub relaying: Result<(), String>,
    /// Whether it can mount another node's folder, or why not.
    pub mounting: Result<(), String>,
    pub storage: Option<SharedStorage>,
    stubs_work: tokio::sync::OnceCell<bool>,
    pub cores: u32,
    pub cpus: Vec<u32>,
    pub memory_mb: u64,
    pub slot: Option<AllocationSlot>,
    /// What its repeated checks last found.
    pub fault: tokio::sync::watch::Sender<Option<String>>,
    /// The MPIs that failed their last test, each with a sentence on how. They are not offered.
    pub broken_mpis: tokio::sync::watch::Sender<BTreeMap<String, String>>,
    /// Held during a trial, since all have the same folder.
    pub trial_lock: tokio::sync::Mutex<()>,
    /// A task's lock is held while what is left of it is being sent.
    pub recovery_locks: Mutex<BTreeMap<TaskId, std::sync::Arc<tokio::sync::Mutex<()>>>>,
    cpus_in_use: Mutex<BTreeMap<TaskId, Vec<u32>>>,
    fork_server: Mutex<ForkServer>,
}

impl Node {
    pub fn open(
        data: &Path,
        name: NodeName,
        options: &Options,
        mpis: Vec<Installation>,
    ) -> anyhow::Result<Self> {
        let data = data.canonicalize()?;
        let cache = Cache::open(data.join("cache"), options.cache_size.map(|size| size.0))?;
        let work = data.join("work");
        fs::create_dir_all(&work)?;
        open_to_jobs(&work)?;
        let image = tempfile::Builder::new()
            .prefix("image-")
            .tempdir_in(&work)?
            .keep();
        skep_launch::make_image(&image, &name, &mpis)
            .context("Cannot prepare the sandboxes' files")?;
        let node_files = skep_launch::NodeFiles::new(Path::new("/etc"), &image);
        node_files
            .refresh()
            .context("Cannot copy the node's settings for its sandboxes")?;

        let cores = options.cores.map_or_else(
            || std::thread::available_parallelism().map(|cores| cores.get() as u32),
            Ok,
        )?;
        let mut cpus = skep_sandbox::allowed_cpus()?;
        cpus.truncate(cores as usize);
        let memory_mb = machine::memory_for_jobs_mb()?;
        // Several workers may share a machine, and each must find the same group and port after a restart.
        let own = blake3::hash(data.as_os_str().as_encoded_bytes());
        let group = format!("skep-{:.12}", own.to_hex().as_str());
        let own_port =
            FIRST_TUNNEL_PORT + u16::from_le_bytes([own.as_bytes()[0], own.as_bytes()[1]]) % 10_000;
        let can_tunnel =
            rustix::process::geteuid().is_root() && skep_sandbox::Overlay::try_out().is_ok();
        let tunnel_port = can_tunnel.then(|| options.tunnel_port.map_or(own_port, u16::from));
        let (cgroup, cgroup_faults) = Cgroup::parent(&group, memory_mb);
        let node = Self {
            fork_server: ForkServer::new(&work).into(),
            relaying: skep_launch::try_relaying(),
            mounting: skep_launch::try_mounting(&work),
            storage: options
                .shared_storage
                .as_deref()
                .map(SharedStorage::open)
                .transpose()?,
            name,
            cache,
            work,
            image,
            node_files,
            mpis,
            cgroup,
            cgroup_faults,
            tunnel_port,
            cores,
            cpus,
            memory_mb,
            slot: None,
            fault: Default::default(),
            broken_mpis: Default::default(),
            stubs_work: Default::default(),
            trial_lock: Default::default(),
            recovery_locks: Mutex::default(),
            cpus_in_use: Mutex::default(),
        };
        node.take_over()?;
        node.take_on_ballast();
        node.mark_connected(false);
        Ok(node)
    }

    /// Makes it a node of one of Slurm's allocations.
    pub fn in_allocation(mut self, slot: AllocationSlot) -> io::Result<Self> {
        // Unless Slurm has confined it to its cores, other jobs would pin their ranks to the same ones.
        if skep_sandbox::allowed_cpus()?.len() != self.cores as usize {
            self.cpus.clear();
        }

        Ok(Self {
            slot: Some(slot),
            tunnel_port: None,
            ..self
        })
    }

    /// Whether its jobs can read one copy of a large input. It finds out when that first matters.
    pub async fn can_share_inputs(&self) -> bool {
        let try_out = async || {
            let work = self.work.clone();
            let trial = tokio::task::spawn_blocking(move || skep_launch::try_stubs(&work)).await;
            trial
                .unwrap_or_else(|panic| Err(panic.into()))
                .inspect_err(|cause| {
                    tracing::info!(
                        "Each job on this node gets its own copy of a large input: {cause}."
                    )
                })
                .is_ok()
        };
        *self.stubs_work.get_or_init(try_out).await
    }

    pub fn sharing(&self) -> FolderSharing {
        FolderSharing {
            can_mount: self.mounting.is_ok(),
            storage: self.storage.as_ref().map(|storage| storage.id),
        }
    }

    /// For a container's health check.
    pub fn mark_connected(&self, is_connected: bool) {
        let mark = self.work.with_file_name("connected");
        let _ = if is_connected {
            fs::write(mark, "")
        } else {
            fs::remove_file(mark)
        };
    }

    /// Notes what an earlier worker's tasks still use, and removes what nothing uses.
    fn take_over(&self) -> io::Result<()> {
        let mut needed = vec![self.image.clone(), self.work.join(BALLAST)];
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

    /// If there is no room now, the next task's end tries again.
    fn take_on_ballast(&self) {
        let path = self.work.join(BALLAST);
        if let Ok(ballast) = File::create_new(&path)
            && rustix::fs::fallocate(
                ballast,
                rustix::fs::FallocateFlags::empty(),
                0,
                BALLAST_BYTES,
            )
            .is_err()
        {
            let _ = fs::remove_file(path);
        }
    }

    fn in_use(&self) -> std::sync::MutexGuard<'_, BTreeMap<TaskId, Vec<u32>>> {
        self.cpus_in_use
            .lock()
            .expect("no holder of this lock panics")
    }

    pub fn folder(&self, task: TaskId) -> TaskFolder {
        TaskFolder(self.work.join(task.to_string()))
    }

    pub fn assignments(&self) -> impl Iterator<Item = Assignment> {
        let entries = fs::read_dir(&self.work).into_iter().flatten().flatten();
        entries.filter_map(|entry| TaskFolder(entry.path()).assignment().ok())
    }

    pub fn is_idle(&self) -> bool {
        self.assignments()
            .all(|assignment| self.folder(assignment.task.id).is_kept())
    }

    pub fn assignment(&self, task: Task, cgroup: Cgroup, cpus: Option<Vec<u32>>) -> Assignment {
        if let Err(error) = self.node_files.refresh() {
            tracing::warn!("Jobs may not see software that was installed just now: {error}");
        }
        Assignment {
            version: FORMAT_VERSION,
            node: self.name.clone(),
            base: self.work.clone(),
            image: self.image.clone(),
            mpis: self.mpis.clone(),
            cgroup,
            cpus,
            task,
        }
    }

    /// Starts the supervisor of a task whose folder is staged.
    pub fn start(&self, task: Task) -> io::Result<()> {
        let cgroup = self.cgroup.child(&task.id.to_string());
        let cpus = self.reserve_cpus(&task, &self.cpus);
        self.fork_server
            .lock()
            .expect("no holder of this lock panics")
            .start(&self.assignment(task, cgroup, cpus))
    }

    /// `None` if it is to have none of its own, or too few are free `among` these.
    pub fn reserve_cpus(&self, task: &Task, among: &[u32]) -> Option<Vec<u32>> {
        let Work::Run {
            cores,
            cores_are_own: true,
            ..
        } = task.work
        else {
            return None;
        };
        let mut in_use = self.in_use();
        let free = among
            .iter()
            .copied()
            .filter(|cpu| !in_use.values().any(|cpus| cpus.contains(cpu)));
        let cpus: Vec<u32> = free.take(cores as usize).collect();
        (cpus.len() == cores as usize).then(|| in_use.entry(task.id).or_insert(cpus).clone())
    }

    pub fn release_cpus(&self, task: TaskId) {
        self.in_use().remove(&task);
    }

    /// Returns once the task's processes are gone.
    pub async fn kill(&self, task: TaskId) {
        // A supervisor keeps only its newest connection, so the end of one is not yet its own.
        while let Ok(mut supervisor) = connect_to_supervisor(&self.folder(task)) {
            let _ = supervisor.write_all(&Order::Kill.to_line()).await;
            let _ = tokio::io::copy(&mut supervisor, &mut tokio::io::sink()).await;
        }
        self.release_cpus(task);
    }

    /// Kills what is left of a task, and deletes it.
    pub async fn discard(&self, task: TaskId) {
        self.kill(task).await;
        let folder = self.folder(task);
        if let Ok(assignment) = folder.assignment() {
            // A supervisor that was killed has left its group behind.
            assignment.cgroup.remove();
            if let Some(storage) = &self.storage
                && assignment.task.is_on_shared_storage()
                && assignment.task.is_first()
            {
                remove_tree(storage.folder(task).0).await;
            }
        }
        // A task that wrote nothing needs no process to remove its folder.
        let _ = fs::remove_dir(folder.scratch().join(skep_launch::USER));
        if folder
            .job_folders()
            .iter()
            .all(|path| fs::remove_dir(path).is_ok())
        {
            let _ = fs::remove_dir_all(&folder.0);
        } else if folder.0.exists() {
            remove_tree(folder.0).await;
        }
        self.take_on_ballast();
        self.cache.keep_within_size();
    }

    pub async fn discard_all(&self) {
        for assignment in self.assignments().collect::<Vec<_>>() {
            self.discard(assignment.task.id).await;
        }
    }
}

/// Fails once the supervisor has gone.
pub(crate) fn connect_to_supervisor(folder: &TaskFolder) -> io::Result<UnixStream> {
    let stream = folder.connect()?;
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}

/// A job can leave folders that are locked, or nested deeply enough to overflow a recursive
/// remover. These two tools cope with both, and follow no link.
pub(crate) async fn remove_tree(path: PathBuf) {
    let run = async |tool: &str, options: &[&str]| {
        let status = Command::new(tool)
            .args(options)
            .arg("--")
            .arg(&path)
            .stderr(std::process::Stdio::null())
            .status()
            .await;
        status.is_ok_and(|status| status.success())
    };
    let removed = run("rm", &["-rf"]).await
        || (run("chmod", &["-Rf", "u+rwx"]).await && run("rm", &["-rf"]).await);
    if !removed {
        tracing::warn!("Cannot remove {}.", path.display());
    }
}
