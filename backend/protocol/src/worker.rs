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
/// This header of an answer holds a [`crate::transfer::Served`] as JSON. Without it, there is no such file.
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

    /// Browsers and `openssl` show it with colons or blanks.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.trim().replace([':', ' '], "").to_ascii_lowercase();
        let is_whole = digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        let fault = "A certificate's SHA-256 fingerprint has 64 hex digits. Copy the whole of it.";
        is_whole
            .then_some(Self(digits))
            .ok_or_else(|| skep_model::Invalid(fault.into()))
    }
}

/// A join token as people get it. Only its secret is sent back.
pub fn with_pin(secret: &str, pin: Option<&Pin>) -> String {
    pin.map_or(secret.to_owned(), |pin| format!("{secret}.{}", pin.0))
}

pub fn split_pin(token: &str) -> Result<(&str, Option<Pin>), skep_model::Invalid> {
    token
        .trim()
        .split_once('.')
        .map_or(Ok((token.trim(), None)), |(secret, pin)| {
            Ok((secret, Some(pin.parse()?)))
        })
}

#[derive(Serialize, Deserialize)]
pub struct Join {
    pub token: String,
    pub name: NodeName,
    /// The name is only the machine's host name, so the server may add a number to it.
    pub may_rename: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub name: NodeName,
    pub credential: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// By the node's own clock.
    pub at: Timestamp,
    pub health: Health,
    pub tasks: Vec<TaskUse>,
}

/// The head of a request that brings files. The body is its length as four big-endian bytes, this as
/// JSON, and then each attached content.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pack {
    pub kind: PackKind,
    pub files: Vec<JobFile>,
    /// The server must already have those contents of `files` that are not attached.
    pub attached: Vec<Content>,
}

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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileRequest {
    /// The files that the task has written, as a JSON list of [`crate::rest::File`].
    Files {
        max_entries: usize,
    },
    File {
        path: FilePath,
        wanted: Wanted,
    },
}

/// What a task starts with beyond its own uploaded and built files.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Inheritance {
    /// These take the place of its own files of the same names.
    pub files: Vec<JobFile>,
    /// Those of its own files that earlier members of its array have deleted.
    pub removed: Vec<FilePath>,
}

/// What a worker has to say after sending a task's results.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Collected {
    pub notes: Vec<String>,
    /// If data stayed behind on the node, a sentence that says what and why.
    pub left_behind: Option<String>,
    /// The node keeps the task's folder for as long as the server has a use for it.
    pub is_kept: bool,
    /// Names the node's record of what a build has read. A build without one is not reused.
    #[serde(default)]
    pub build_record: Option<Digest>,
}

/// What the server still wants of a task that the worker was not able to report on.
#[derive(Debug, Serialize, Deserialize)]
pub struct RecoveryTerms {
    /// The server has the output up to here.
    pub spool_offset: u64,
    pub result_bytes: u64,
    pub result_files: u32,
    /// Its results were collected, and the folder is to stay for the sake of those that did not fit.
    pub is_kept: bool,
}

/// The worker has sent all that it could of a task that the server had a [`RecoveryTerms`] to.
#[derive(Debug, Serialize, Deserialize)]
pub struct Recovered {
    /// How the task's command ended, if it did so by itself.
    pub exit: Option<Exit>,
    pub collected: Collected,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToServer {
    /// The first message, with every task that the worker still keeps.
    Hello {
        machine: Box<Machine>,
        tasks: Vec<TaskId>,
        sample: Box<Sample>,
    },
    /// Also the heartbeat.
    Sample(Sample),
    /// The result of the node's own checks has changed. It replaces the machine's `fault`.
    Checked {
        fault: Option<String>,
    },
    /// Each chunk comes with the spool offset at which it ends.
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
    /// Only for a task that is watched. It may be lost, since the next follows within a second.
    Swept {
        task: TaskId,
        sweep: WatchReport,
    },
    /// How far the task's files have travelled. `None` once they have arrived.
    Transferring {
        task: TaskId,
        transfer: Option<Transfer>,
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
    /// Sent after all output, and after the task's files have been stored.
    Ended {
        task: TaskId,
        result: TaskResult,
        collected: Collected,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToWorker {
    /// Also the answer to `Hello`.
    Heartbeat,
    /// Start the task unless it has been started, and send its output from `spool_offset` on.
    Start {
        task: Box<Task>,
        spool_offset: u64,
    },
    /// SIGTERM, then the kill after the grace period.
    Stop {
        task: TaskId,
    },
    Kill {
        task: TaskId,
    },
    /// Unlike the others, this is never repeated. It is lost if the connection breaks just then.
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
    /// Only for a task that has sent a sweep, and so never to a worker that does not know of them.
    Sweep {
        task: TaskId,
        round: u64,
    },
    /// Kill what is left of the task and delete its files. If its end was not reported on this connection,
    /// first ask whether the server has a [`RecoveryTerms`] to them.
    Forget {
        task: TaskId,
    },
    /// As `Forget`, with an answer.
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
    /// Say whether all that an earlier build has read is still as it was.
    CheckBuild {
        request: u64,
        record: Digest,
    },
    /// Another worker has connected with the same credential.
    Replaced,
}
