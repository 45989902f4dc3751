//! Lists, signals and reaps the other processes in init's sandbox. Init's `/proc` shows no others.

use std::fs;
use std::path::PathBuf;

use procfs::FromRead;
use procfs::process::Stat;
use rustix::process::{Pid, Signal, WaitOptions};
use skep_model::Exit;

use crate::helpers::{FILE_SERVER, LAUNCH_COMMANDS, RANK, RSH, TRACER, WATCHER};
use crate::mpi;

const STDIN: u8 = 0;
const STDOUT: u8 = 1;

struct Process {
    pid: Pid,
    parent: Option<Pid>,
    name: String,
}

impl Process {
    /// Reads an entry of `/proc`. Returns `None` for init itself and for a process that has ended.
    fn read(entry: fs::DirEntry) -> Option<Self> {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = Stat::from_file(entry.path().join("stat")).ok()?;
        if pid.is_init() || stat.state == 'Z' {
            return None;
        }
        Some(Self {
            pid,
            parent: Pid::from_raw(stat.ppid),
            name: stat.comm,
        })
    }

    fn is_launch(&self) -> bool {
        LAUNCH_COMMANDS.contains(&self.name.as_str())
    }

    /// Returns whether it is one of our helpers or part of MPI's launcher.
    fn is_ours(&self) -> bool {
        let name = self.name.as_str();
        self.is_launch()
            || [RANK, RSH, FILE_SERVER, WATCHER, TRACER].contains(&name)
            || mpi::LAUNCHERS.contains(&name)
    }

    /// Returns a name such as `pipe:[1234]`, if the descriptor leads to no file.
    fn pipe(&self, fd: u8) -> Option<PathBuf> {
        let target = fs::read_link(format!("/proc/{}/fd/{fd}", self.pid.as_raw_nonzero())).ok()?;
        target.is_relative().then_some(target)
    }
}

fn living() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(Process::read).collect()
}

/// Returns whether an `mpirun` or an `srun` is running.
pub(super) fn has_launch() -> bool {
    living().iter().any(Process::is_launch)
}

/// Returns the ranks on this node, with all that they have started.
pub(super) fn ranks() -> Vec<Pid> {
    ranks_beneath(|_| true)
}

/// Returns those of the [`ranks`] whose launcher has gone.
pub(super) fn abandoned_ranks() -> Vec<Pid> {
    ranks_beneath(|wrapper| wrapper.parent == Some(Pid::INIT))
}

fn ranks_beneath(is_chosen: impl Fn(&Process) -> bool) -> Vec<Pid> {
    let mut others = living();
    let wrappers = others.extract_if(.., |process| process.name == RANK && is_chosen(process));
    let mut parents: Vec<Pid> = wrappers.map(|wrapper| wrapper.pid).collect();

    let mut ranks = Vec::new();
    while let Some(parent) = parents.pop() {
        for child in others.extract_if(.., |process| process.parent == Some(parent)) {
            parents.push(child.pid);
            ranks.push(child.pid);
        }
    }
    ranks
}

/// Returns the living processes that are the user's own, as against MPI's launcher and our helpers.
pub(super) fn user_processes() -> Vec<Pid> {
    let (ours, mut users): (Vec<_>, Vec<_>) = living().into_iter().partition(Process::is_ours);

    // What a script pipes a launch into counts as part of the launcher, since the ranks' last
    // output goes through it.
    let mut writers: Vec<Process> = ours.into_iter().filter(Process::is_launch).collect();
    while let Some(writer) = writers.pop() {
        let Some(output) = writer.pipe(STDOUT) else {
            continue;
        };
        let readers = users.extract_if(.., |reader| reader.pipe(STDIN).as_ref() == Some(&output));
        writers.extend(readers);
    }

    users.into_iter().map(|process| process.pid).collect()
}

/// Reaps a child or an orphan that has ended, if there is one.
pub(super) fn reap() -> Option<(Pid, Exit)> {
    let (pid, status) = rustix::process::wait(WaitOptions::NOHANG).ok()??;
    let exit = match status.terminating_signal() {
        Some(signal) => Exit::Signal(signal),
        None => Exit::Code(status.exit_status().unwrap_or(1)),
    };
    Some((pid, exit))
}

pub(super) fn signal_each(pids: &[Pid], signal: Signal) {
    for &pid in pids {
        // The process may have ended just now.
        let _ = rustix::process::kill_process(pid, signal);
    }
}

pub(super) fn signal_all(signal: Signal) {
    // This is kill(-1), which outside a sandbox would reach far more than a job.
    assert!(rustix::process::getpid().is_init());
    let _ = rustix::process::kill_process_group(Pid::INIT, signal);
}

/// Returns once no other process is left.
pub(super) fn kill_all() {
    signal_all(Signal::KILL);
    skep_sandbox::wait_until_empty();
}
