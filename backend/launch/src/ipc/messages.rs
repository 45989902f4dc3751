//! Messages between the worker, the supervisor and init: JSON, one to a line.

use std::io::{self, Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skep_model::{
    Chunk, Exit, LaunchEnd, LaunchRecords, RankEnd, RemoteExit, RemoteStart, Signal, SignalTarget,
    WatchReport,
};

use crate::setup::Setup;

pub(crate) const MAX_MESSAGE_BYTES: usize = 8 << 20;
/// The byte with which a supervisor wakes its worker for a new sweep. An unknown one is for the spool.
pub const SWEPT: u8 = b's';
/// Sent before a task's last report: the sandbox waits for another task for as long as this connection lasts.
pub const KEPT: u8 = b'k';

/// From the worker to a supervisor. Each but `Signal` is safe to repeat.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// SIGTERM, then the kill after the task's grace period.
    Stop,
    /// Suspend the user's processes until `Stop`. Only a supervisor gives this order, to its init.
    Freeze,
    /// End now.
    Kill,
    /// Run a command for the first node's `mpirun`.
    RemoteStart(RemoteStart),
    /// Tell this node's `mpirun` that such a command has ended.
    RemoteExit(RemoteExit),
    /// Sweep now, with the ranks' books, and name this round.
    Sweep(u64),
    Signal(Signal, SignalTarget),
}

impl Order {
    pub fn to_line(&self) -> Vec<u8> {
        line(self)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToInit {
    Setup(Box<Setup>),
    Order(Order),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum FromInit {
    Begun,
    /// The task has passed its memory limit, which no cgroup holds it to.
    OutOfMemory,
    Output(Chunk),
    RankFailed(RankEnd),
    RankWasSerial,
    LaunchEnded(LaunchEnd),

    Note(String),
    BuildError(String),
    RemoteStart(RemoteStart),
    RemoteExit(RemoteExit),
    /// What a build has read, as the tracer wrote it.
    BuildReads(String),
    CommandEnded(Exit),
    Quiet,
    Swept(WatchReport),
    /// The last records.
    Watched(Vec<LaunchRecords>),
    /// The task's processes are gone and have left nothing behind. The time is of all tasks so far.
    Idle {
        cpu_ms: u64,
    },
}

pub(crate) fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("our messages have only string keys");
    line.push(b'\n');
    line
}

pub(crate) struct Channel {
    pub stream: UnixStream,
    unread: Vec<u8>,
}

impl Channel {
    pub fn new(stream: UnixStream) -> Self {
        Self {
            stream,
            unread: Vec::new(),
        }
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.stream.write_all(&line(message))
    }

    /// Reads once, and returns the messages that this completes. `None` at the end of the stream.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<Option<Vec<T>>> {
        let mut buffer = [0; 1 << 16];
        let length = match self.stream.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => 0,
            other => other?,
        };
        if length == 0 {
            return Ok(None);
        }
        self.unread.extend_from_slice(&buffer[..length]);
        if self.unread.len() > MAX_MESSAGE_BYTES {
            return Err(io::Error::other("a message is too long"));
        }
        let last_end = buffer[..length].iter().rposition(|&byte| byte == b'\n');
        let complete = last_end.map_or(0, |end| self.unread.len() - length + end + 1);
        let messages = serde_json::Deserializer::from_slice(&self.unread[..complete])
            .into_iter()
            .collect::<Result<_, _>>()?;
        self.unread.drain(..complete);
        Ok(Some(messages))
    }
}

/// Waits until one of `fds` can be read or `deadline` passes, and says which can.
pub(crate) fn wait_readable<'a>(
    fds: impl IntoIterator<Item = BorrowedFd<'a>>,
    deadline: Option<Instant>,
) -> io::Result<Vec<bool>> {
    let mut polled: Vec<PollFd> = fds
        .into_iter()
        .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
        .collect();
    let timeout = deadline.and_then(|deadline| {
        Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok()
    });
    match rustix::event::poll(&mut polled, timeout.as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => {
            Ok(polled.iter().map(|fd| !fd.revents().is_empty()).collect())
        }
        Err(error) => Err(error.into()),
    }
}
