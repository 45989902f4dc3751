//! A task is one node's part of one attempt to build or run a job: what the node is told, and what
//! it reports. These types are in a supervisor's spool, which outlives an upgrade of the worker.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr, SocketAddrV4};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    BatchScript, Chunk, FilePath, GroupMember, JobFile, JobId, Launch, NodeName, Timestamp,
};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Build,
    Run,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId {
    pub job: JobId,
    pub phase: Phase,
    pub attempt: u32,
}

impl std::str::FromStr for TaskId {
    type Err = crate::Invalid;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let [job, phase, attempt] = text.split('-').collect::<Vec<_>>().try_into().ok()?;
            Some(Self {
                job: job.parse().ok()?,
                phase: phase.parse().ok()?,
                attempt: attempt.parse().ok()?,
            })
        };
        read().ok_or_else(|| crate::Invalid(format!("\"{text}\" does not name a task.")))
    }
}

impl std::fmt::Display for TaskId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}-{}", self.job, self.phase, self.attempt)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub files: Vec<JobFile>,
    /// Those of `files` that the build made.
    pub built: BTreeSet<FilePath>,
    /// Files that have no time of their own get theirs from this.
    pub submitted_at: Timestamp,
    pub root: String,
    pub mpi: String,
    pub mounts: Vec<Mount>,
    pub env: BTreeMap<String, String>,
    pub limits: TaskLimits,
    pub work: Work,
    #[serde(default)]
    pub is_watched: bool,
    #[serde(default)]
    pub is_strict: bool,
    #[serde(default)]
    pub early_signal: Option<crate::EarlySignal>,
    /// It may start with files from other jobs too. The node asks the server for those.
    #[serde(default)]
    pub inherits: bool,
    #[serde(default)]
    pub owner: TaskOwner,
}

/// Whose task it is, as far as files on shared mounts are concerned.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskOwner {
    /// The user's id, which is never given to another. It is 0 for a worker's test of itself.
    pub id: u32,
    /// The user's own folder within a private mount.
    pub folder: std::path::PathBuf,
    pub group_folders: Vec<std::path::PathBuf>,
}

impl Task {
    /// The job's nodes, for a run. A build has none.
    pub fn hosts(&self) -> &[Host] {
        match &self.work {
            Work::Run { hosts, .. } => hosts,
            Work::Build { .. } => &[],
        }
    }

    /// Whether this node is the one that has the job's folders, and runs its command.
    pub fn is_first(&self) -> bool {
        !matches!(self.work, Work::Run { index: 1.., .. })
    }

    pub fn is_on_shared_storage(&self) -> bool {
        matches!(
            self.work,
            Work::Run {
                is_on_shared_storage: true,
                ..
            }
        )
    }

    /// Whether the job gets a `/scratch` of its own. It does not where the admin has mounted one.
    pub fn has_scratch(&self) -> bool {
        let is_mounted = self
            .mounts
            .iter()
            .any(|mount| mount.path.starts_with("/scratch"));
        self.id.phase == Phase::Run && !is_mounted
    }

    /// The rest of the path, if this file belongs in `/scratch`.
    pub fn path_in_scratch<'a>(&self, path: &'a FilePath) -> Option<&'a str> {
        if self.has_scratch() {
            path.beneath(crate::SCRATCH_FOLDER)
        } else {
            None
        }
    }

    /// Whether the first node serves the job's folders to the others.
    pub fn uses_file_service(&self) -> bool {
        self.hosts().len() > 1 && !self.is_on_shared_storage()
    }

    /// The files that the job's other nodes keep copies of, so as not to read them through the
    /// first. Programs come first, and then the largest.
    pub fn copied_inputs(&self) -> Vec<&JobFile> {
        const MOST: usize = 1000;
        let mut files: Vec<&JobFile> = self.files.iter().filter(|file| file.size > 0).collect();
        files.sort_by_key(|file| std::cmp::Reverse((file.executable, file.size)));
        files.truncate(MOST);
        files
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "most tasks are runs")]
pub enum Work {
    Build {
        line: String,
    },
    Run {
        launch: Launch,
        args: Vec<String>,
        stdin: Option<FilePath>,
        threads: u32,
        batch: Option<BatchScript>,
        member: Option<GroupMember>,
        queue: String,
        job_name: String,
        owner: String,
        /// Every node of the job, in rank order.
        hosts: Vec<Host>,
        /// Which of `hosts` this node is.
        index: usize,
        cores: u32,
        /// No other worker uses this node's processors.
        cores_are_own: bool,
        /// The job's private network is relayed in user space. Without this or `tunnels`, it uses the nodes' own.
        #[serde(default)]
        is_relayed: bool,
        /// Where each of `hosts` takes in the job's private network, if the kernel carries that.
        #[serde(default)]
        tunnels: Vec<SocketAddrV4>,
        /// The job's folders are on storage that all of `hosts` have. Otherwise the first serves them.
        #[serde(default)]
        is_on_shared_storage: bool,
    },
}

/// A folder that every node has, shown to jobs at the same path.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    pub path: std::path::PathBuf,
    #[serde(default)]
    pub writable: bool,
    /// Jobs see only their owner's folder in it, and those of the owner's groups. They may write to those.
    #[serde(default)]
    pub private: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    pub node: NodeName,
    pub address: IpAddr,
    pub ranks: u32,
    /// The cores that the job has there.
    #[serde(default)]
    pub cores: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskLimits {
    pub time_s: u32,
    /// The time between SIGTERM and the kill.
    pub stop_grace_s: u32,
    pub memory_mb: u64,
    /// Processes and threads together.
    pub processes: u32,
    pub output_bytes: u64,
    pub result_bytes: u64,
    pub result_files: u32,
    /// The task is stopped once it has printed this much. For these, 0 is no limit.
    #[serde(default)]
    pub printed_bytes: u64,
    /// Of its folder.
    #[serde(default)]
    pub disk_mb: u64,
    #[serde(default)]
    pub disk_files: u64,
    /// What is to stay free on the node's disk.
    #[serde(default)]
    pub min_free_disk_mb: u64,
}

/// A limit that a task has passed, other than of time or memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExceededLimit {
    Processes {
        limit: u32,
    },
    Output {
        limit_mb: u64,
    },
    Files {
        limit: u64,
    },
    Disk {
        limit_mb: u64,
    },
    /// The node's disk ran short, and no task had more of it.
    NodeDisk {
        used_mb: u64,
    },
    /// Likewise of the files that the disk can hold.
    NodeFiles {
        files: u64,
    },
}

impl ExceededLimit {
    pub fn is_of_disk(self) -> bool {
        !matches!(self, Self::Processes { .. } | Self::Output { .. })
    }
}

/// One record of a task's spool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    Output(Chunk),
    RemoteStart(RemoteStart),
    RemoteExit(RemoteExit),
    /// The task is stopping and the user's processes have gone. It stays until all of the job's
    /// nodes are as far, or MPI would kill the ranks that are still saving their work.
    Quiet,
    /// The last record. The task's processes are gone.
    Ended(TaskResult),
}

/// `mpirun` wants a command run in this job's sandbox on another node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteStart {
    /// Unique within the attempt, so that a repeated request starts nothing twice.
    pub id: u64,
    pub node: NodeName,
    /// The MPI that the job has selected by then.
    pub mpi: String,
    pub line: String,
    /// Nothing runs on the other nodes before such a request, so it also tells them where the job's
    /// folders are served.
    #[serde(default)]
    pub file_server: Option<Endpoint>,
    /// Where the first node's relay listens, if the job's network is relayed.
    #[serde(default)]
    pub relay: Option<Endpoint>,
    /// How long the job had been running. The other nodes set their clocks by it.
    #[serde(default)]
    pub elapsed_ms: u64,
}

/// Where a job's first node offers something to the others, and the secret that it asks for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub address: SocketAddr,
    pub secret: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteExit {
    pub id: u64,
    pub code: i32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskResult {
    pub ending: TaskEnd,
    /// Its sandbox came up, so that the job's own code may have run.
    pub has_begun: bool,
    /// The latest ranks on this node that failed by themselves, not because `mpirun` ended them.
    pub failed_ranks: Vec<RankEnd>,
    /// How many ranks here ended well without ever calling `MPI_Init`.
    pub serial_ranks: u32,
    /// The last `mpirun` or `srun` of a shell line to end.
    pub last_launch: Option<LaunchEnd>,

    pub notes: Vec<String>,
    /// The first error of a build that a script ran, such as ` at ring.c:9: expected ';'`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build_error: Option<String>,
    pub out_of_memory: bool,
    pub memory_limit_mb: u64,
    pub elapsed_ms: u64,
    /// Of all its processes together.
    pub cpu_ms: u64,
    /// The last records of its ranks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub watched: Vec<crate::LaunchRecords>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excess: Option<ExceededLimit>,
    /// It vanished without a report, as when its node restarts.
    #[serde(default)]
    pub was_lost: bool,
}

impl TaskResult {
    pub fn of(ending: TaskEnd) -> Self {
        Self {
            ending,
            has_begun: false,
            failed_ranks: Vec::new(),
            serial_ranks: 0,
            last_launch: None,

            notes: Vec::new(),
            build_error: None,
            out_of_memory: false,
            memory_limit_mb: 0,
            elapsed_ms: 0,
            cpu_ms: 0,
            watched: Vec::new(),
            excess: None,
            was_lost: false,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskEnd {
    /// The task's own command ended.
    Exited(Exit),
    TimeLimit,
    /// The server asked for it to stop.
    Stopped,
    /// The node failed to start or keep it; the text says how.
    Fault(String),
    /// The server could not give it one of its files, which is no fault of the node. The text names the file.
    DamagedFile(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    /// As a shell would report it.
    pub fn code(self) -> i32 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => signal.saturating_add(128),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchEnd {
    pub launch: u64,
    pub code: i32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RankFailure {
    Exit(Exit),
    /// It called `MPI_Abort` with this code.
    Abort(i32),
    /// MPI ended it for an error in a call.
    MpiError(i32),
    /// MPI ended it, with this code, for a call before `MPI_Init`.
    BeforeInit(i32),
    AfterFinalize(i32),
    /// It exited with 0, without `MPI_Finalize`.
    Unfinalized,
    /// It was started by the launcher of another MPI than its own.
    WrongMpi,
    /// Its `MPI_COMM_WORLD` had this many ranks, which is not as many as were launched.
    WrongWorld(i32),

    /// The loader lacks this library, or this version of one.
    MissingLibrary(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankEnd {
    /// Which `mpirun` of the job started it.
    pub launch: u64,
    pub rank: u32,
    pub failure: RankFailure,
    /// Since the rank started. Ranks start together, so this orders them without a common clock.
    pub after_ms: u64,
    #[serde(default)]
    pub stack: crate::Stack,
    /// What a sanitizer stopped it for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
}
