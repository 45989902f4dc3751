//! What a node reports about a task. These types are in a supervisor's spool, which outlives an upgrade
//! of the worker.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::{Chunk, NodeName};

/// A limit that a task has exceeded, other than those on time and memory.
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
    /// The node's disk ran short of space, and no other task used more of it.
    NodeDisk {
        used_mb: u64,
    },
    /// The node's disk ran short of inodes, and no other task used more of them.
    NodeFiles {
        files: u64,
    },
    /// The task kept writing to a home folder, or a group's, that was over its quota.
    HomeQuota,
}

impl ExceededLimit {
    pub fn is_of_disk(self) -> bool {
        !matches!(
            self,
            Self::Processes { .. } | Self::Output { .. } | Self::HomeQuota
        )
    }
}

/// One record of a task's spool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    Output(Chunk),
    RemoteStart(RemoteStart),
    RemoteExit(RemoteExit),
    /// The task is stopping, and the user's processes have gone. The task stays until all of the
    /// job's nodes are as far, or MPI would kill the ranks that are still saving their work.
    Quiet,
    /// A process has begun, or has ceased, to wait for typed input.
    AwaitsInput(bool),
    /// The task's processes are gone. This is the last record.
    Ended(TaskResult),
}

/// `mpirun` wants a command run in this job's sandbox on another node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteStart {
    /// The id is unique within the attempt, so that a repeated request starts nothing twice.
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
    /// The task's sandbox came up, so the job's own code may have run.
    pub has_begun: bool,
    /// The latest ranks on this node that failed by themselves, and not because `mpirun` ended
    /// them.
    pub failed_ranks: Vec<RankEnd>,
    /// How many ranks here ended well without ever calling `MPI_Init`.
    pub serial_ranks: u32,
    /// The last `mpirun` or `srun` of a shell line to end.
    pub last_launch: Option<LaunchEnd>,

    pub notes: Vec<String>,
    /// The first error of a build that a script ran, such as ` at ring.c:9: expected ';'`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build_error: Option<String>,
    /// The lines that the compilers' checks of MPI calls have printed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub build_warnings: Vec<String>,
    /// How the results of strict mode's trial runs differed, if they did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_result: Option<ChangedResult>,
    /// Why the task's command was not run, such as that its folder is missing. It is a sentence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why_not_run: Option<String>,
    /// The task is a notebook, and was ended after being idle for this long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idle_s: Option<u32>,
    pub out_of_memory: bool,
    pub memory_limit_mb: u64,
    pub elapsed_ms: u64,
    /// The processor time of all of the task's processes together.
    pub cpu_ms: u64,
    /// The last records of the task's ranks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub watched: Vec<crate::LaunchRecords>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excess: Option<ExceededLimit>,
    /// The task vanished without a report, as it does when its node restarts.
    #[serde(default)]
    pub was_lost: bool,
}

/// A line of output that depends on the order in which wildcard receives take their messages.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangedResult {
    /// Words for where the line is, such as `rank 0 prints` or `out.txt has`.
    pub source: String,
    /// The line when the lowest sender is taken first.
    pub lowest_first: String,
    pub highest_first: String,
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
            build_warnings: Vec::new(),
            changed_result: None,
            why_not_run: None,
            idle_s: None,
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
    /// The server asked for the task to stop.
    Stopped,
    /// The node failed to start the task or to keep it running. The text says how.
    Fault(String),
    /// The server could not give the task one of its files, which is no fault of the node. The text
    /// names the file.
    DamagedFile(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    /// Returns the exit code as a shell would report it.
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
    /// The rank called `MPI_Abort` with this code.
    Abort(i32),
    /// MPI ended the rank for an error in a call.
    MpiError(i32),
    /// MPI ended the rank, with this code, for a call before `MPI_Init`.
    BeforeInit(i32),
    AfterFinalize(i32),
    /// MPI ended the rank, with this code, for a second call of `MPI_Init` or of `MPI_Finalize`.
    CalledTwice(i32),
    /// The rank exited with 0, and had not called `MPI_Finalize`.
    Unfinalized,
    /// The rank exited with 0, and had left an MPI session open.
    OpenSession,
    /// The rank was started by the launcher of another MPI than its own.
    WrongMpi,
    /// The rank's `MPI_COMM_WORLD` had this many ranks, which is not as many as were launched.
    WrongWorld(i32),

    /// The loader lacks this library, or this version of one.
    MissingLibrary(String),
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankEnd {
    /// This says which of the job's `mpirun`s started the rank.
    pub launch: u64,
    pub rank: u32,
    pub failure: RankFailure,
    /// The time since the rank started. Ranks start together, so this orders them without a common
    /// clock.
    pub after_ms: u64,
    #[serde(default)]
    pub stack: crate::Stack,
    /// The reason for which a sanitizer stopped the rank.
    pub check: Option<String>,
    /// The Python exception that ended the rank, such as `KeyError: 'size'`.
    #[serde(default)]
    pub exception: Option<String>,
    /// The class of the error for which MPI stopped the rank, without `MPI_ERR_`.
    #[serde(default)]
    pub error_class: Option<String>,
}
