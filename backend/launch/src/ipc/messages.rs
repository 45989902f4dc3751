//! The messages between the worker, the supervisor and init.

use serde::{Deserialize, Serialize};
use skep_model::{
    ChangedResult, Chunk, Exit, LaunchEnd, LaunchRecords, RankEnd, RemoteExit, RemoteStart, Signal,
    SignalTarget, WatchReport,
};

use super::json_line;
use crate::setup::Setup;

// A supervisor wakes its worker with a single byte, which gives the reason.

/// The spool has grown. The worker takes any byte that it does not know for this one.
pub(crate) const SPOOLED: u8 = b'.';
/// The watcher has made a new report.
pub const SWEPT: u8 = b's';
/// The sandbox waits for another task for as long as this connection lasts. This is sent before a
/// task's last report.
pub const KEPT: u8 = b'k';

/// A message from the worker to a supervisor. Each but `Signal` is safe to repeat.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Send SIGTERM, and kill the task after its grace period.
    Stop,
    /// Suspend the user's processes until `Stop`. Only a supervisor gives this order, to its init.
    Freeze,
    /// End the task now.
    Kill,
    /// Run a command for the first node's `mpirun`.
    RemoteStart(RemoteStart),
    /// Tell this node's `mpirun` that such a command has ended.
    RemoteExit(RemoteExit),
    /// Read the ranks' records now, in full enough detail to judge a deadlock, and put this round's
    /// number on the report.
    Sweep(u64),
    /// Send a signal that the user has asked for.
    Signal(Signal, SignalTarget),
    /// Raise the time limit to this many seconds.
    Extend(u32),
    /// End one launch of a notebook, and have it print this reason.
    EndLaunch { launch: u64, reason: String },
}

impl Order {
    pub fn to_line(&self) -> Vec<u8> {
        json_line(self)
    }
}

/// A message from the supervisor to init.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToInit {
    Setup(Box<Setup>),
    Order(Order),
}

/// A message from init to the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum FromInit {
    /// Init has received the task's setup.
    Begun,
    /// The task has passed its memory limit, on a node where no cgroup enforces that.
    OutOfMemory,
    Output(Chunk),
    RankFailed(RankEnd),
    /// A rank has ended without using MPI.
    RankWasSerial,
    LaunchEnded(LaunchEnd),
    Note(String),
    BuildError(String),
    BuildWarning(String),
    ChangedResult(ChangedResult),
    /// The task's command cannot be run, for the reason that this sentence gives.
    NotRun(String),
    /// The notebook is being ended, after being idle for this many seconds.
    WasIdle(u32),
    RemoteStart(RemoteStart),
    RemoteExit(RemoteExit),
    /// The paths that a build has read, as the tracer wrote them.
    BuildReads(String),
    CommandEnded(Exit),
    /// The task is being stopped, and the user's processes on this node have ended.
    Quiet,
    /// A process has begun, or has ceased, to wait for typed input.
    AwaitsInput(bool),
    /// The watcher's report on the running ranks.
    Swept(WatchReport),
    /// The final records of the task's launches.
    Watched(Vec<LaunchRecords>),
    /// The task's processes are gone and have left nothing behind. The processor time is that of
    /// all tasks that the sandbox has run so far.
    Idle {
        cpu_ms: u64,
    },
}
