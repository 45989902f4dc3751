//! The watcher, as init and a rank's wrapper see it. A job runs on whether or not it works.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::process::{Pid, Signal};

use super::{Introduction, SOCKET};
use crate::WATCHER;
use crate::image::BIN;
use crate::inside::{MessageSocket, processes};
use crate::ipc::messages::{Channel, FromInit, line, wait_readable};

/// How long anybody waits for it to read last records.
const PATIENCE: Duration = Duration::from_secs(4);

pub(in crate::inside) enum WatcherLink {
    /// No rank has called yet.
    Listening(OwnedFd),
    Running(Channel, Pid),
}

impl WatcherLink {
    pub fn listen() -> io::Result<Self> {
        MessageSocket::listen(SOCKET).map(Self::Listening)
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Listening(listener) => listener.as_fd(),
            Self::Running(channel, _) => channel.stream.as_fd(),
        }
    }

    /// For when [`Self::fd`] can be read. `None` if the watcher is of no more use.
    pub fn on_readable(&mut self) -> Option<Vec<FromInit>> {
        match self {
            Self::Listening(listener) => {
                let (ours, theirs) = UnixStream::pair().ok()?;
                ours.set_nonblocking(true).ok()?;
                let mut command = Command::new(format!("{BIN}/{WATCHER}"));
                command
                    .stdin(listener.try_clone().ok()?)
                    .stdout(OwnedFd::from(theirs))
                    .stderr(Stdio::null());
                let child = command.current_dir("/").process_group(0).spawn().ok()?;
                *self = Self::Running(Channel::new(ours), Pid::from_child(&child));
                Some(Vec::new())
            }
            Self::Running(channel, _) => channel.receive().ok()?,
        }
    }

    pub fn owns(&self, process: Pid) -> bool {
        matches!(self, Self::Running(_, group) if rustix::process::getpgid(Some(process)) == Ok(*group))
    }

    pub fn ask_for_sweep(&mut self, round: u64) {
        if let Self::Running(channel, _) = self {
            let _ = channel.stream.write_all(&line(&round));
        }
    }

    /// Halts all other processes, and returns the watcher's last messages.
    pub fn finish(mut self) -> Vec<FromInit> {
        let Self::Running(channel, group) = &self else {
            return Vec::new();
        };
        processes::signal_all(Signal::STOP);
        let _ = rustix::process::kill_process_group(*group, Signal::CONT);
        let _ = channel.stream.shutdown(Shutdown::Write);
        let deadline = Instant::now() + PATIENCE;
        let mut messages = Vec::new();
        while Instant::now() < deadline && !matches!(messages.last(), Some(FromInit::Watched(_))) {
            if wait_readable([self.fd()], Some(deadline)).is_ok_and(|ready| ready[0]) {
                let Some(more) = self.on_readable() else {
                    break;
                };
                messages.extend(more);
            }
        }
        messages
    }
}

/// A new record, of which the watcher has been told.
pub(in crate::inside) struct RecordLoan {
    record: OwnedFd,
    watcher: MessageSocket,
}

impl RecordLoan {
    pub fn new(launch: u64, rank: u32, program: &Path) -> io::Result<Self> {
        // Unlike a file in /tmp, it cannot be cut short or run out of room beneath the rank's mapping.
        let record = rustix::fs::memfd_create(
            "skep-record",
            MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING,
        )?;
        let most = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
        rustix::fs::ftruncate(
            &record,
            skep_diagnosis::RECORD_BYTES.min(most.unwrap_or(u64::MAX)),
        )?;
        rustix::fs::fcntl_add_seals(
            &record,
            SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL,
        )?;
        let watcher = MessageSocket::to(SOCKET)?;
        let [program, folder] = [program, Path::new(".")].map(|path| {
            path.canonicalize()
                .unwrap_or(path.into())
                .to_string_lossy()
                .into_owned()
                .into()
        });
        watcher.send(
            &Introduction {
                launch,
                rank,
                program,
                folder,
            },
            &[record.as_fd()],
        )?;
        Ok(Self { record, watcher })
    }

    /// Good even for a rank that is started through a program that closes descriptors.
    pub fn path(&self) -> String {
        format!(
            "/proc/{}/fd/{}",
            std::process::id(),
            self.record.as_raw_fd()
        )
    }

    /// Returns once the watcher has read it for the last time.
    pub fn hand_back(self) {
        if rustix::net::shutdown(&self.watcher.0, rustix::net::Shutdown::Write).is_ok() {
            let _ = wait_readable([self.watcher.0.as_fd()], Some(Instant::now() + PATIENCE));
        }
    }
}
