//! Stands between `mpirun` and one rank, to capture its output and report how it ended.
//!
//! `mpirun` ends the wrapper along with its rank, so a rank that only died of another's failure is
//! never reported. The wrapper then ends as its rank did, and `mpirun` acts as it always would.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use anyhow::Context;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use skep_diagnosis::{Marks, PROBE_VARIABLE};
use skep_model::{Exit, RankEnd};

use super::{Call, Line};
use crate::image::PROBE_LIBRARY;
use crate::openmpi;
use crate::setup::{RANK_SETUP_FILE, RankSetup};

/// Time for the other ranks before `mpirun` kills them. Often all ranks give up, and only one says why.
const LAST_WORDS: Duration = Duration::from_millis(200);

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let setup: RankSetup = serde_json::from_slice(&std::fs::read(RANK_SETUP_FILE)?)?;
    let (rank, local_rank) = openmpi::rank_numbers().context("this was not started by mpirun")?;
    let init = Line::to_init()?;
    let words: Vec<OsString> = match &setup.program {
        Some(program) => program.iter().map(OsString::from).collect(),
        None => std::env::args_os().skip(1).collect(),
    };
    let (program, args) = words.split_first().context("no program was given")?;
    let mut command = Command::new(program);
    command.args(args);

    if setup.program.is_some() {
        let (stdout, rank_stdout) =
            terminal().or_else(|_| io::pipe().map(|(read, write)| (read.into(), write.into())))?;
        let (stderr, rank_stderr) = io::pipe()?;
        init.send(&Call::Capture { rank }, &[stdout.as_fd(), stderr.as_fd()])?;
        rustix::stdio::dup2_stderr(rank_stderr)?;
        let stdin = setup.stdin.as_deref().filter(|_| rank == 0).unwrap_or("/dev/null");
        command.stdin(File::open(stdin)?).stdout(rank_stdout);
        // A shell line may run several launches at once, or more ranks than it booked, so only
        // Skep's own launch is pinned.
        setup.cpus.get(local_rank).map(|cpus| skep_sandbox::pin_to(cpus)).transpose()?;
    }

    let marks = format!("/run/skep/marks-{}", std::process::id());
    File::create(&marks)?;
    command.env(PROBE_VARIABLE, &marks);
    prepend(&mut command, "LD_PRELOAD", PROBE_LIBRARY);
    // AddressSanitizer would refuse to start behind another library.
    prepend(&mut command, "ASAN_OPTIONS", "verify_asan_link_order=0");

    let started = Instant::now();
    let exit = match command.status() {
        Ok(status) => status.signal().map_or(Exit::Code(status.code().unwrap_or(1)), Exit::Signal),
        Err(error) => {
            eprintln!("Cannot start {}: {error}", program.display());
            Exit::Code(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
        }
    };
    let marked = std::fs::read_to_string(&marks).unwrap_or_default();
    let _ = std::fs::remove_file(marks);
    let failure = Marks(&marked).failure(exit);
    let after_ms = started.elapsed().as_millis() as u64;
    let failed = failure.map(|failure| RankEnd { rank, failure, after_ms });
    init.ask(&Call::RankEnded { failed, is_serial: Marks(&marked).is_serial() })?;
    if failure.is_some() {
        std::thread::sleep(LAST_WORDS);
    }
    if let Exit::Signal(signal) = exit {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    Ok(ExitCode::from((exit.code() as u8).max(failure.is_some().into())))
}

/// Puts `item` first in a variable that holds a list.
fn prepend(command: &mut Command, variable: &str, item: &str) {
    let items = [item.into()].into_iter().chain(std::env::var_os(variable)).collect::<Vec<OsString>>();
    command.env(variable, items.join(":".as_ref()));
}

/// On a terminal C flushes every line, so the last one before a crash or a hang is not lost.
/// The kernel has only so many; without one, a pipe will do.
fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = openpt(flags)?;
    unlockpt(&ours)?;
    let theirs = ioctl_tiocgptpeer(&ours, flags)?;
    let mut modes = tcgetattr(&theirs)?;
    modes.make_raw();
    tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    Ok((ours, theirs))
}
