//! The node's state, which all of its tasks share: what it offers, what it can do, and where it
//! keeps its files.

mod cpus;
mod data_folder;
mod homes;
pub(crate) mod machine;
mod shared_storage;
mod supervisors;
mod tunnel_port;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use anyhow::Context;
use skep_launch::{ForkServer, Installation, NodeFiles};
use skep_model::{AllocationSlot, FolderSharing, NodeName, TaskId};
use skep_protocol::worker::HomesLocation;
use skep_sandbox::{Cgroup, Controller};
use tokio::sync::{Mutex as AsyncMutex, OnceCell, watch};
use tokio::task::spawn_blocking;

use self::cpus::CpuReservations;
pub(crate) use self::data_folder::{lock_data_folder, open_to_jobs, remove_tree};
use self::shared_storage::SharedStorage;
pub(crate) use self::supervisors::{connect_to_supervisor, wait_until_closed};
use crate::Options;
use crate::cache::Cache;
use crate::cache::environments::Environments;
use crate::gpus::Gpus;

pub(crate) struct Node {
    pub name: NodeName,
    pub cache: Cache,
    pub environments: Environments,
    /// The folder that holds the tasks' folders.
    pub work: PathBuf,
    /// The folder that holds the sandboxes' `/etc`.
    image: PathBuf,
    node_files: NodeFiles,
    pub mpis: Vec<Installation>,
    pub cgroup: Cgroup,
    /// The controllers that cannot be used, each with the reason.
    pub cgroup_faults: Vec<(Controller, io::Error)>,
    /// The port for jobs' private networks, if the kernel can carry those. That takes root.
    pub tunnel_port: Option<u16>,
    /// Whether the worker can relay such a network itself, or why not.
    pub relaying: Result<(), String>,
    /// Whether the worker can mount another node's folder, or why not.
    pub mounting: Result<(), String>,
    pub storage: Option<SharedStorage>,
    /// The server's home folders, if this node's tasks bind them and do not mount them.
    bound_homes: watch::Sender<Option<HomesLocation>>,
    can_share_inputs: OnceCell<bool>,
    pub cores: u32,
    /// The processors to which ranks may be pinned.
    pub cpus: Vec<u32>,
    pub reserved_cpus: CpuReservations,
    pub memory_mb: u64,
    pub gpus: Gpus,
    /// The node's place in one of Slurm's allocations, if Slurm has started the worker.
    pub slot: Option<AllocationSlot>,
    /// The fault that the node's repeated checks last found.
    pub fault: watch::Sender<Option<String>>,
    /// The MPIs that failed their last test, each with a sentence on how. They are not offered.
    pub broken_mpis: watch::Sender<BTreeMap<String, String>>,
    /// This is held during a trial job, since all of those have the same folder.
    pub trial_lock: AsyncMutex<()>,
    /// A task's lock is held while what is left of it is being sent.
    pub recovery_locks: Mutex<BTreeMap<TaskId, Arc<AsyncMutex<()>>>>,
    fork_server: Mutex<ForkServer>,
}

impl Node {
    /// Prepares the data folder, finds out what the machine can do, and takes over the tasks of an
    /// earlier worker.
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
        let node_files = NodeFiles::new(Path::new("/etc"), &image);
        node_files
            .refresh()
            .context("Cannot copy the node's settings for its sandboxes")?;

        let cores = match options.cores {
            Some(cores) => cores,
            None => std::thread::available_parallelism()?.get() as u32,
        };
        let mut cpus = skep_sandbox::allowed_cpus()?;
        cpus.truncate(cores as usize);
        let memory_mb = machine::memory_for_jobs_mb()?;

        // Several workers may share a machine, and each must find the same cgroup and port after a
        // restart. So both follow from the data folder's path.
        let path_hash = blake3::hash(data.as_os_str().as_encoded_bytes());
        let tunnel_port = tunnel_port::choose(options, &path_hash);
        let cgroup_name = format!("skep-{:.12}", path_hash.to_hex().as_str());
        let (cgroup, cgroup_faults) = Cgroup::parent(&cgroup_name, memory_mb);

        let node = Self {
            environments: Environments::open(&work, cache.max_bytes())?,
            fork_server: Mutex::new(ForkServer::new(&work)),
            gpus: Gpus::start(&options.gpu, &data)?,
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
            bound_homes: watch::Sender::default(),
            fault: watch::Sender::default(),
            broken_mpis: watch::Sender::default(),
            can_share_inputs: OnceCell::new(),
            trial_lock: AsyncMutex::default(),
            recovery_locks: Mutex::default(),
            reserved_cpus: CpuReservations::default(),
        };
        node.take_over_tasks()?;
        node.reserve_ballast();
        node.mark_connected(false);
        Ok(node)
    }

    /// Makes this a node of one of Slurm's allocations.
    pub fn in_allocation(mut self, slot: AllocationSlot) -> io::Result<Self> {
        // Unless Slurm has confined the worker to its cores, other jobs would pin their ranks to
        // the same ones.
        if skep_sandbox::allowed_cpus()?.len() != self.cores as usize {
            self.cpus.clear();
        }
        self.slot = Some(slot);
        self.tunnel_port = None;
        Ok(self)
    }

    /// Returns whether the node's jobs can read one copy of a large input. It finds out when that
    /// first matters.
    pub async fn can_share_inputs(&self) -> bool {
        *self
            .can_share_inputs
            .get_or_init(|| try_sharing_inputs(self.work.clone()))
            .await
    }

    pub fn sharing(&self) -> FolderSharing {
        FolderSharing {
            can_mount: self.mounting.is_ok(),
            storage: self.storage.as_ref().map(|storage| storage.id),
        }
    }
}

async fn try_sharing_inputs(work: PathBuf) -> bool {
    let result = spawn_blocking(move || skep_launch::try_stubs(&work))
        .await
        .unwrap_or_else(|panic| Err(panic.into()));
    if let Err(cause) = &result {
        tracing::info!("Each job on this node gets its own copy of a large input: {cause}.");
    }
    result.is_ok()
}
