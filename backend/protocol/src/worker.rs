//! Version 2 of the conversation between a worker and the server. The version is in the paths.
//!
//! Nothing is acknowledged. After every new connection the server repeats what it wants and the
//! worker repeats what it has to report, so every message must be safe to receive twice. A worker
//! keeps a task until it is told to forget it, which happens only after the result is committed.

use serde::{Deserialize, Serialize};
use skep_model::{
    Chunk, Content, Digest, Exit, FilePath, Health, JobFile, Machine, NodeName, RemoteExit,
    RemoteStart, Signal, SignalTarget, Task, TaskId, TaskResult, TaskUse, Timestamp, WatchReport,
};

use crate::transfer::{Transfer, Wanted};

pub const VERSION: &str = "v2";
pub const JOIN_PATH: &str = "worker/v2/join";
pub const CONNECT_PATH: &str = "worker/v2/connect";
/// Followed by `/{task}`, this is where a task's files travel.
pub const TASKS_PATH: &str = "worker/v2/tasks";

/// Followed by `/{request}`, this takes the answer to [`ToWorker::Show`] as its body.
pub const ANSWERS_PATH: &str = "worker/v2/answers";
/// Followed by `/{request}`, this is the WebSocket that answers [`ToWorker::OpenStream`].
pub const STREAMS_PATH: &str = "worker/v2/streams";
/// This answers with a [`HomesLocation`].
pub const HOMES_PATH: &str = "worker/v2/homes";
/// This header of an answer holds a [`crate::transfer::Served`] as JSON. If it is absent, there is
/// no such file.
pub const SERVED_HEADER: &str = "skep-served";

pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// Each side speaks at least this often.
pub const HEARTBEAT_S: u64 = 2;
/// A side that has heard nothing for this long drops the connection.
pub const SILENCE_S: u64 = 8;

/// The SHA-256 fingerprint of the one certificate that a client is to accept, in lower-case hex.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin(pub String);

impl std::str::FromStr for Pin {
    type Err = skep_model::Invalid;

    /// Browsers and `openssl` show a fingerprint with colons or blanks, so those are ignored.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.trim().replace([':', ' '], "").to_ascii_lowercase();
        if digits.len() != 64 || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            let fault =
                "A certificate's SHA-256 fingerprint has 64 hex digits. Copy the whole of it.";
            return Err(skep_model::Invalid(fault.into()));
        }
        Ok(Self(digits))
    }
}

/// Returns a join token as people get it. A worker sends back only its secret.
pub fn with_pin(secret: &str, pin: Option<&Pin>) -> String {
    match pin {
        Some(Pin(pin)) => format!("{secret}.{pin}"),
        None => secret.to_owned(),
    }
}

/// Splits a join token into its secret and, if it has one, the fingerprint of the server's
/// certificate.
pub fn split_pin(token: &str) -> Result<(&str, Option<Pin>), skep_model::Invalid> {
    let token = token.trim();
    match token.split_once('.') {
        Some((secret, pin)) => Ok((secret, Some(pin.parse()?))),
        None => Ok((token, None)),
    }
}

/// A machine's request to become a node.
#[derive(Serialize, Deserialize)]
pub struct Join {
    pub token: String,
    pub name: NodeName,
    /// This is true if the name is only the machine's host name, so that the server may add a
    /// number to it.
    pub may_rename: bool,
}

/// The server's answer to a [`Join`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub name: NodeName,
    pub credential: String,
}

/// Where the server keeps home folders, so that a node can tell whether it has them too.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HomesLocation {
    pub root: std::path::PathBuf,
    /// The content of the file [`skep_model::home::HOMES_ID_FILE`] in `root`.
    pub id: String,
    /// The admin has put the homes on a site's file system, which nodes should use directly.
    pub is_site_storage: bool,
    /// Files there belong to the ids under which root runs their users' jobs. Otherwise they all
    /// belong to the server's own user.
    pub uses_users_ids: bool,
}

/// The services of the server that a task reaches through its worker. Each connection is a WebSocket
/// of its own, whose binary messages carry a stream of bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TaskService {
    /// The file service, for the folders of the task's owner.
    Homes,
    /// The REST API, for the commands that the task runs.
    Commands,
}

/// The readings of a node and of its running tasks at one time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// The time by the node's own clock.
    pub at: Timestamp,
    pub health: Health,
    pub tasks: Vec<TaskUse>,
    /// A card that gives no readings is left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<skep_model::GpuReading>,
}

/// The head of a request that brings files. The body is the head's length as four big-endian bytes,
/// the head as JSON, and then each attached content.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pack {
    pub kind: PackKind,
    pub files: Vec<JobFile>,
    /// The server must already have those contents of `files` that are not attached.
    pub attached: Vec<Content>,
}

/// The meaning of the files in a [`Pack`].
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PackKind {
    /// Files that an ended task made or changed.
    Results,
    /// Files that an ended task started with, and deleted.
    Removed,
    /// Images that a running task has written, the newest last.
    Images,
}

/// A question about the folder of a task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileRequest {
    /// Asks for the files that the task has written, as a JSON list of [`crate::rest::File`].
    Files { max_entries: usize },
    /// Asks for one file, or a part of it.
    File { path: FilePath, wanted: Wanted },
}

/// The files that a task starts with beyond its own uploaded and built ones.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Inheritance {
    /// These take the place of the task's own files of the same names.
    pub files: Vec<JobFile>,
    /// Those of the task's own files that earlier members of its array have deleted.
    pub removed: Vec<FilePath>,
}

/// A worker's report on sending a task's results.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Collected {
    pub notes: Vec<String>,
    /// If data stayed behind on the node, this is a sentence that says what and why.
    pub left_behind: Option<String>,
    /// If this is true, the node keeps the task's folder for as long as the server has a use for
    /// it.
    pub is_kept: bool,
    /// The digest of the node's record of what a build has read. A build without one is not reused.
    pub build_record: Option<Digest>,
}

/// The server's wishes for a task that the worker was not able to report on.
#[derive(Debug, Serialize, Deserialize)]
pub struct RecoveryTerms {
    /// The server has the output up to here.
    pub spool_offset: u64,
    pub result_bytes: u64,
    pub result_files: u32,
    /// This is true if the task's results were collected, and the folder is to stay for the sake of
    /// those that did not fit.
    pub is_kept: bool,
}

/// A worker's report that it has sent all that it could of what the [`RecoveryTerms`] asked for.
#[derive(Debug, Serialize, Deserialize)]
pub struct Recovered {
    /// The way in which the task's command ended, if it did so by itself.
    pub exit: Option<Exit>,
    pub collected: Collected,
}

/// A message from a worker to the server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToServer {
    /// This is the first message. It lists every task that the worker still keeps.
    Hello {
        machine: Box<Machine>,
        tasks: Vec<TaskId>,
        sample: Box<Sample>,
    },
    /// A sample also serves as the worker's heartbeat.
    Sample(Sample),
    /// The result of the node's own checks has changed. It replaces the machine's `fault`.
    Checked {
        fault: Option<String>,
    },
    /// A task has written output. Each chunk comes with the spool offset at which it ends.
    Output {
        task: TaskId,
        chunks: Vec<(u64, Chunk)>,
    },
    RemoteStart {
        task: TaskId,
        start: RemoteStart,
    },
    RemoteExit {
        task: TaskId,
        exit: RemoteExit,
    },
    Quiet {
        task: TaskId,
    },
    /// A report from the watcher of a task that is watched. It may be lost, since the next follows
    /// within a second.
    Swept {
        task: TaskId,
        sweep: WatchReport,
    },
    /// The progress of the task's files. It is `None` once they have arrived.
    Transferring {
        task: TaskId,
        transfer: Option<Transfer>,
    },
    /// A process of the task has begun, or has ceased, to wait for typed input.
    AwaitsInput {
        task: TaskId,
        is_waiting: bool,
    },
    /// The answer to [`ToWorker::OpenStream`], if the task has no sandbox that takes a stream.
    StreamRefused {
        request: u64,
    },
    /// The answer to [`ToWorker::CheckBuild`].
    BuildChecked {
        request: u64,
        is_current: bool,
    },
    /// The answer to [`ToWorker::Abandon`]. The task's processes are gone.
    Gone {
        task: TaskId,
    },
    /// A task has ended. This is sent after all of its output, and after its files have been
    /// stored.
    Ended {
        task: TaskId,
        result: TaskResult,
        collected: Box<Collected>,
    },
}

/// A message from the server to a worker.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToWorker {
    /// The server's heartbeat is also its answer to `Hello`.
    Heartbeat,
    /// Start the task unless it has been started, and send its output from `spool_offset` on.
    Start {
        task: Box<Task>,
        spool_offset: u64,
    },
    /// Send the task SIGTERM, and kill it after the grace period.
    Stop {
        task: TaskId,
    },
    Kill {
        task: TaskId,
    },
    /// Raise the task's time limit to this. It is sent only to a worker whose machine has
    /// `can_extend`.
    Extend {
        task: TaskId,
        time_limit_s: u32,
    },
    /// Signal the task. Unlike the other messages, this is never repeated, so it is lost if the
    /// connection breaks just then.
    Signal {
        task: TaskId,
        signal: Signal,
        target: SignalTarget,
    },
    RemoteStart {
        task: TaskId,
        start: RemoteStart,
    },
    RemoteExit {
        task: TaskId,
        exit: RemoteExit,
    },
    /// End one `mpirun` or `srun` of a notebook, and have it print `reason`. This is sent to the
    /// job's first node.
    EndLaunch {
        task: TaskId,
        launch: u64,
        reason: String,
    },
    /// Ask the task's watcher for a full report. This is sent only for a task whose watcher has
    /// reported before.
    Sweep {
        task: TaskId,
        round: u64,
    },
    /// Kill what is left of the task and delete its files. If its end was not reported on this
    /// connection, first ask whether the server has [`RecoveryTerms`] for them.
    Forget {
        task: TaskId,
    },
    /// Do as for `Forget`, and answer with [`ToServer::Gone`].
    Abandon {
        task: TaskId,
    },
    /// Keep the folder of this ended task, since the server could not store all of it.
    Keep {
        task: TaskId,
    },
    /// Try again to send the results in a folder that was kept.
    Collect {
        task: TaskId,
    },
    /// Answer at [`ANSWERS_PATH`] with what is in the task's folder now.
    Show {
        request: u64,
        task: TaskId,
        what: FileRequest,
    },
    /// Connect [`STREAMS_PATH`] to the terminals of the task. This is sent only to a worker whose
    /// machine has `has_terminals`.
    OpenStream {
        request: u64,
        task: TaskId,
    },
    /// Say whether all that an earlier build has read is still as it was.
    CheckBuild {
        request: u64,
        record: Digest,
    },
    /// Another worker has connected with the same credential.
    Replaced,
}
