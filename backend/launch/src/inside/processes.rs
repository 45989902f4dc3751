//! What init does to the other processes in its sandbox. Its `/proc` shows no others.

use std::fs;

use procfs::FromRead;
use procfs::process::Stat;
use rustix::process::{Pid, Resource, Rlimit, Signal, WaitOptions, getrlimit, setrlimit};
use skep_model::Exit;

use crate::setup::Setup;
use crate::{FILE_SERVER, LAUNCH_COMMANDS, RANK, RSH, TRACER, WATCHER, mpi};

/// Sets what every process inherits.
pub(super) fn limit(setup: &Setup) -> rustix::io::Result<()> {
    let fix = |resource, value: u64| {
        let value = Some(
            getrlimit(resource)
                .maximum
                .map_or(value, |most| most.min(value)),
        );
        setrlimit(
            resource,
            Rlimit {
                current: value,
                maximum: value,
            },
        )
    };
    let offer = |resource, value: u64| {
        let maximum = getrlimit(resource).maximum;
        setrlimit(
            resource,
            Rlimit {
                current: Some(maximum.map_or(value, |most| most.min(value))),
                maximum,
            },
        )
    };
    fix(Resource::Core, 0)?;
    // Counted for each user namespace, so this holds even without cgroups.
    fix(Resource::Nproc, setup.processes.into())?;
    offer(Resource::Nofile, 16_384)?;
    if let Some(stack_mb) = setup.stack_mb {
        offer(Resource::Stack, stack_mb << 20)?;
    }
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    if setup.is_build {
        rustix::process::nice(5)?;
    }
    Ok(())
}

struct Process {
    pid: Pid,
    parent: Option<Pid>,
    name: String,
}

impl Process {
    fn is_launch(&self) -> bool {
        LAUNCH_COMMANDS.contains(&self.name.as_str())
    }

    /// Whether it is one of our helpers or part of MPI's launcher.
    fn is_ours(&self) -> bool {
        let name = self.name.as_str();
        self.is_launch()
            || [RANK, RSH, FILE_SERVER, WATCHER, TRACER].contains(&name)
            || mpi::LAUNCHERS.contains(&name)
    }
}

/// All but init itself and those that have ended.
fn living() -> Vec<Process> {
    let read = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = <Stat as FromRead>::from_file(entry.path().join("stat")).ok()?;
        let process = Process {
            pid,
            parent: Pid::from_raw(stat.ppid),
            name: stat.comm,
        };
        (!pid.is_init() && stat.state != 'Z').then_some(process)
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(read).collect()
}

/// Whether an `mpirun` or an `srun` is running.
pub(super) fn has_launch() -> bool {
    living().iter().any(Process::is_launch)
}

/// The ranks on this node, with all that they have started.
pub(super) fn ranks() -> Vec<Pid> {
    let mut others = living();
    let wrappers = others.extract_if(.., |process| process.name == RANK);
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

/// The living processes that are the user's own, as against MPI's launcher and our helpers. What a
/// script pipes a launch into counts as part of the launcher, since the ranks' last words go through it.
pub(super) fn users_processes() -> impl Iterator<Item = Pid> {
    let (ours, mut users): (Vec<_>, Vec<_>) = living().into_iter().partition(Process::is_ours);
    let pipe = |pid: Pid, fd: u8| {
        fs::read_link(format!("/proc/{}/fd/{fd}", pid.as_raw_nonzero()))
            .ok()
            .filter(|link| link.is_relative())
    };
    let mut writers: Vec<Pid> = ours
        .into_iter()
        .filter(Process::is_launch)
        .map(|launch| launch.pid)
        .collect();
    while let Some(output) = writers.pop().map(|writer| pipe(writer, 1)) {
        writers.extend(
            users
                .extract_if(.., |reader| {
                    output.is_some() && pipe(reader.pid, 0) == output
                })
                .map(|reader| reader.pid),
        );
    }
    users.into_iter().map(|process| process.pid)
}

/// A child or an orphan that has ended, if there is one.
pub(super) fn reap() -> Option<(u32, Exit)> {
    let (pid, status) = rustix::process::wait(WaitOptions::NOHANG).ok()??;
    let exit = status
        .terminating_signal()
        .map_or(Exit::Code(status.exit_status().unwrap_or(1)), Exit::Signal);
    Some((pid.as_raw_nonzero().get().unsigned_abs(), exit))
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
