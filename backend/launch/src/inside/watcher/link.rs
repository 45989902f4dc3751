//! The watcher, as init sees it. A job runs on whether or not the watcher works.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Instant;

use rustix::process::{Pid, Signal};

use super::{LAST_READ_TIMEOUT, WATCHER_SOCKET};
use crate::helpers::WATCHER;
use crate::image::BIN;
use crate::inside::processes;
use crate::ipc::messages::FromInit;
use crate::ipc::{Channel, MessageSocket, wait_readable};

pub(in crate::inside) enum WatcherLink {
    /// No rank has called yet, so the watcher has not been started.
    Listening(OwnedFd),
    Running {
        channel: Channel,
        process_group: Pid,
    },
}

impl WatcherLink {
    pub fn listen() -> io::Result<Self> {
        MessageSocket::listen(WATCHER_SOCKET).map(Self::Listening)
    }

    /// Starts the watcher or reads its messages. Call this when the link can be read. Returns
    /// `None` if the watcher is of no more use.
    pub fn on_readable(&mut self) -> Option<Vec<FromInit>> {
        match self {
            Self::Listening(listener) => {
                *self = Self::start(listener).ok()?;
                Some(Vec::new())
            }
            Self::Running { channel, .. } => channel.receive().ok()?,
        }
    }

    fn start(listener: &OwnedFd) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let child = Command::new(format!("{BIN}/{WATCHER}"))
            .stdin(listener.try_clone()?)
            .stdout(OwnedFd::from(theirs))
            .stderr(Stdio::null())
            .current_dir("/")
            .process_group(0)
            .spawn()?;
        Ok(Self::Running {
            channel: Channel::new(ours),
            process_group: Pid::from_child(&child),
        })
    }

    /// Returns whether the process is the watcher, or one that it has started.
    pub fn owns(&self, process: Pid) -> bool {
        match self {
            Self::Listening(_) => false,
            Self::Running { process_group, .. } => {
                rustix::process::getpgid(Some(process)) == Ok(*process_group)
            }
        }
    }

    pub fn ask_for_sweep(&mut self, round: u64) {
        if let Self::Running { channel, .. } = self {
            let _ = channel.send(&round);
        }
    }

    /// Suspends all other processes, and returns the watcher's last messages.
    pub fn finish(self) -> Vec<FromInit> {
        let Self::Running {
            mut channel,
            process_group,
        } = self
        else {
            return Vec::new();
        };
        processes::signal_all(Signal::STOP);
        let _ = rustix::process::kill_process_group(process_group, Signal::CONT);
        let _ = channel.stream.shutdown(Shutdown::Write);

        let deadline = Instant::now() + LAST_READ_TIMEOUT;
        let mut messages = Vec::new();
        while Instant::now() < deadline && !matches!(messages.last(), Some(FromInit::Watched(_))) {
            if wait_readable(&channel, deadline).unwrap_or(false) {
                let Ok(Some(more)) = channel.receive::<FromInit>() else {
                    break;
                };
                messages.extend(more);
            }
        }
        messages
    }
}

impl AsFd for WatcherLink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Listening(listener) => listener.as_fd(),
            Self::Running { channel, .. } => channel.as_fd(),
        }
    }
}
