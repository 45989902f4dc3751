//! A task is one node's part of one attempt to build or run a job. These types tell a node what to
//! do. They are stored in a task's folder, which outlives an upgrade of the worker.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddrV4};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    BatchScript, FilePath, GroupMember, Interaction, JobFile, JobId, Launch, Name, NodeName,
    Timestamp, UserName,
};

/// Whether a job is being built or run.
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
    /// The task is a user's shell, which belongs to no job.
    Shell,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId {
    /// Shells are numbered apart from jobs, and a shell's task has its number here.
    pub job: JobId,
    pub phase: Phase,
    pub attempt: u32,
}

impl TaskId {
    pub fn of_shell(number: i64) -> Self {
        Self {
            job: JobId(number),
            phase: Phase::Shell,
            attempt: 1,
        }
    }

    /// Returns the shell's number, if the task is a shell.
    pub fn shell(self) -> Option<i64> {
        (self.phase == Phase::Shell).then_some(self.job.0)
    }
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
    /// The paths of those `files` that the build made.
    pub built: BTreeSet<FilePath>,
    /// Files that have no time of their own get this one.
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
    /// The task may start with files from other jobs too. The node asks the server for those.
    #[serde(default)]
    pub inherits: bool,
    #[serde(default)]
    pub owner: TaskOwner,
    /// This is set if the task sees its owner's home folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home: Option<HomeAccess>,
    #[serde(default, skip_serializing_if = "Interaction::is_none")]
    pub interaction: Interaction,
    /// A terminal in which nothing is typed or printed for this long is closed. With 0, none is.
    #[serde(default)]
    pub terminal_idle_s: u32,
    /// A notebook that has been idle for this long is ended. With 0, none is.
    #[serde(default)]
    pub notebook_idle_s: u32,
    /// The task sees this software environment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<crate::TaskEnvironment>,
    /// The task builds an environment from this recipe, in place of a program.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipe: Option<crate::Recipe>,
    /// The ids of this node's cards that the task may open.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<String>,
}

/// What a task that works in place sees of the folders that the server keeps.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HomeAccess {
    /// The owner's name. Their home folder is shown as `/home/NAME`.
    pub user: UserName,
    /// The owner's groups. The folder of each is shown as `/groups/NAME`.
    pub groups: Vec<Name>,
    /// The folder in which the task starts, as the task sees it.
    pub folder: String,
    /// The task's program and its script are in the job's own folder, and not in `folder`.
    pub builds_on_copy: bool,
}

/// In a sandbox, this file holds the variables that Skep itself has set, as a JSON object. A job
/// that is submitted from there does not inherit those.
pub const OWN_VARIABLES_FILE: &str = "/run/skep/own-variables";

/// The owner of a task, as far as files on shared mounts are concerned.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskOwner {
    /// The user's id, which is never given to another. It is 0 for a worker's test of itself.
    pub id: u32,
    /// The user's own folder within a private mount.
    pub folder: std::path::PathBuf,
    pub group_folders: Vec<std::path::PathBuf>,
}

impl Task {
    /// Returns the job's nodes. A build has none.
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

    /// Whether the job gets a `/scratch` of its own. It does not where the admin has mounted one,
    /// and that of an environment's build is neither shown nor kept.
    pub fn has_scratch(&self) -> bool {
        let is_mounted = self
            .mounts
            .iter()
            .any(|mount| mount.path.starts_with("/scratch"));
        self.id.phase == Phase::Run
            && self.recipe.is_none()
            && !is_mounted
            && !self.has_own_folders()
    }

    /// Returns the rest of the path, if this file belongs in `/scratch`.
    pub fn path_in_scratch<'a>(&self, path: &'a FilePath) -> Option<&'a str> {
        if self.has_scratch() {
            path.beneath(crate::SCRATCH_FOLDER)
        } else {
            None
        }
    }

    /// Whether the first node serves the job's folders to the others.
    pub fn uses_file_service(&self) -> bool {
        self.hosts().len() > 1 && !self.is_on_shared_storage() && !self.has_own_folders()
    }

    /// Whether each of the job's nodes keeps a folder of its own for it.
    pub fn has_own_folders(&self) -> bool {
        matches!(
            self.work,
            Work::Run {
                has_own_folders: true,
                ..
            }
        )
    }

    /// Whether this node puts the job's files in a folder, and does not get them from another node.
    pub fn stages_files(&self) -> bool {
        self.is_first() || self.has_own_folders()
    }

    /// Returns the files that the job's other nodes keep copies of, so that they need not read them
    /// through the first node. Programs come first, and then the largest files.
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
        /// This node's place among `hosts`.
        index: usize,
        cores: u32,
        /// No other worker uses this node's processors.
        cores_are_own: bool,
        /// The job's private network is relayed in user space. Without this or `tunnels`, it uses the nodes' own.
        #[serde(default)]
        is_relayed: bool,
        /// The address at which each of `hosts` takes in the job's private network, if the kernel
        /// carries that.
        #[serde(default)]
        tunnels: Vec<SocketAddrV4>,
        /// The job's folders are on storage that all of `hosts` have. Otherwise the first serves them.
        #[serde(default)]
        is_on_shared_storage: bool,
        /// The job works in place, and its nodes have no way to share a folder of its own. Each
        /// then gets a copy of the job's program, and none gets a `/scratch`.
        #[serde(default)]
        has_own_folders: bool,
    },
}

/// A folder that every node has, and that jobs see at the same path.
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
    /// The cores that the job has on this host.
    #[serde(default)]
    pub cores: u32,
    /// The number of cards that the job has on this host.
    #[serde(default)]
    pub gpus: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskLimits {
    pub time_s: u32,
    /// The time between SIGTERM and the kill.
    pub stop_grace_s: u32,
    pub memory_mb: u64,
    /// The most processes and threads together.
    pub processes: u32,
    pub output_bytes: u64,
    pub result_bytes: u64,
    pub result_files: u32,
    /// The task is stopped once it has printed this much. For this limit and those below it, 0
    /// means no limit.
    #[serde(default)]
    pub printed_bytes: u64,
    /// The most that the task's folder may hold.
    #[serde(default)]
    pub disk_mb: u64,
    #[serde(default)]
    pub disk_files: u64,
    /// This much is to stay free on the node's disk.
    #[serde(default)]
    pub min_free_disk_mb: u64,
}
