//! Ends one launch of a job that goes on, as a deadlock in a notebook's cell requires.
//!
//! Each launch listens on a socket of its own. Init sends the reason there, and the launch prints it
//! where its owner is looking, and has MPI's launcher end the ranks.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::process::{Command, ExitStatus};

use rustix::process::{Pid, PidfdFlags, Signal};
use skep_sandbox::RUN_DIR;

use crate::ipc::PollSet;

const MAX_REASON_BYTES: usize = 16 << 10;

fn socket_path(launch: u64) -> String {
    format!("{RUN_DIR}/launch-{launch}.socket")
}

/// Asks a launch to end. This never blocks, and does nothing if the launch has ended already.
pub(super) fn ask(launch: u64, reason: &str) {
    let reason = &reason.as_bytes()[..reason.len().min(MAX_REASON_BYTES)];
    if let Ok(socket) = UnixDatagram::unbound()
        && socket.set_nonblocking(true).is_ok()
    {
        let _ = socket.send_to(reason, socket_path(launch));
    }
}

/// Waits for a request or for the launcher's end, and returns whether it was a request.
fn is_asked_first(requests: &UnixDatagram, ending: &OwnedFd) -> io::Result<bool> {
    loop {
        let mut poll = PollSet::default();
        let request = poll.add(requests);
        let end = poll.add(ending);
        let readable = poll.wait(None)?;
        if readable.any(&end) || readable.any(&request) {
            return Ok(!readable.any(&end));
        }
    }
}

/// Runs MPI's launcher until it ends, by itself or because init has asked for that.
pub(super) fn run_until_asked(launcher: &mut Command, launch: u64) -> io::Result<ExitStatus> {
    let path = socket_path(launch);
    let requests = UnixDatagram::bind(&path)?;
    let mut child = launcher.spawn()?;
    let pid = Pid::from_child(&child);
    let ending = rustix::process::pidfd_open(pid, PidfdFlags::empty())?;

    let mut reason = None;
    if is_asked_first(&requests, &ending)? {
        let mut buffer = vec![0; MAX_REASON_BYTES];
        let length = requests.recv(&mut buffer)?;
        reason = Some(String::from_utf8_lossy(&buffer[..length]).into_owned());
        rustix::process::kill_process(pid, Signal::TERM)?;
    }

    let status = child.wait();
    let _ = fs::remove_file(path);
    if let Some(reason) = reason {
        eprintln!("Skep has stopped these ranks. {reason}");
    }
    status
}
