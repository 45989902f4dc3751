//! Owns one sandbox from start to end, whatever happens to the worker or the server meanwhile.
//!
//! It enforces the time limit and appends reports to the spool. The last report is written only
//! once every process in the sandbox is gone. If the supervisor dies, so does the sandbox.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Child, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use rustix::net::SendFlags;
use skep_model::{Ending, Mount, Report, TaskResult, Work};
use skep_sandbox::{Limits, Sandbox};

use crate::image::BIN;
use crate::setup::Setup;
use crate::spool::Spool;
use crate::wire::{Channel, FromInit, Order, SWEPT, ToInit, wait_readable};
use crate::{Assignment, INIT, TaskFolder};

/// A job's host uid is this plus its supervisor's pid, which no other running job can have, even
/// under another worker. The range is one that neither systemd nor `useradd` hands out.
const FIRST_JOB_UID: u32 = 2_000_000_000;
/// Time for init to hand over the last output and records before it is killed as well.
const KILL_PATIENCE: Duration = Duration::from_secs(7);
const MAX_FAILED_RANKS: usize = 64;
const MAX_NOTES: usize = 20;
const MAX_NOTE_CHARS: usize = 500;

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    // Ctrl+C at the worker's terminal must not reach the job.
    rustix::process::setsid()?;
    rustix::thread::set_name(c"skep-supervisor")?;
    let folder = TaskFolder(std::env::args_os().nth(1).context("no task folder was given")?.into());
    let mut assignment = folder.assignment()?;
    let limits = assignment.task.limits;
    let mut supervisor = Supervisor {
        spool: Spool::new(File::options().append(true).open(folder.spool())?, limits.output_bytes),
        listener: UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?),
        folder: folder.clone(),
        worker: None,
        started: Instant::now(),
        stage: Stage::Running,
        deadline: Instant::now() + Duration::from_secs(limits.time_s.into()),
        stop_grace: Duration::from_secs(limits.stop_grace_s.into()),
        ending: None,
        seen: TaskResult::of(Ending::Stopped),
        remote_starts: HashSet::new(),
    };

    let followed = start(&folder, &mut assignment).and_then(|(mut bubblewrap, mut init)| {
        let followed = supervisor.follow(&mut init);
        bubblewrap.kill()?;
        followed
    });
    skep_sandbox::wait_until_empty();

    let ending = supervisor.ending.unwrap_or_else(|| {
        let said = fs::read_to_string(folder.errors()).unwrap_or_default();
        Ending::Fault(match (said.lines().last(), followed) {
            (Some(last), _) => last.trim_end_matches('.').to_owned(),
            (None, Err(error)) => format!("{error:#}"),
            (None, Ok(())) => "its sandbox was killed".to_owned(),
        })
    });
    let result = TaskResult {
        ending,
        out_of_memory: assignment.cgroup.ran_out_of_memory(),
        memory_limit_mb: limits.memory_mb,
        elapsed_ms: supervisor.started.elapsed().as_millis() as u64,
        cpu_ms: children_cpu_ms().unwrap_or(0),
        ..supervisor.seen
    };
    assignment.cgroup.remove();
    supervisor.spool.finish(result)?;
    Ok(ExitCode::SUCCESS)
}

/// Every process of the sandbox has been waited for by now, by us or by one that we waited for.
fn children_cpu_ms() -> procfs::ProcResult<u64> {
    let own = procfs::process::Process::myself()?.stat()?;
    Ok((own.cutime + own.cstime) as u64 * 1000 / procfs::ticks_per_second())
}

fn start(folder: &TaskFolder, assignment: &mut Assignment) -> anyhow::Result<(Child, Channel)> {
    let setup = Setup::new(assignment)?;
    let Assignment { task, node, base, image, cgroup, cpus, mpis, .. } = assignment;
    let limits = Limits {
        memory_mb: task.limits.memory_mb,
        processes: task.limits.processes,
        cpus: cpus.as_deref(),
        low_priority: setup.low_priority,
    };
    cgroup.make(&limits).context("making its cgroup")?;
    let host_uid = rustix::process::geteuid().is_root().then(|| FIRST_JOB_UID + std::process::id());
    if let Some(uid) = host_uid {
        hand_over(&folder.work(), uid).with_context(|| format!("giving its files to uid {uid}"))?;
    }
    let work = folder.work();
    let prefixes = mpis.iter().filter_map(|mpi| mpi.prefix.as_deref()).filter(|prefix| !prefix.starts_with("/usr"));
    let mut shared: Vec<(&Path, bool)> = prefixes.map(|prefix| (prefix, false)).collect();
    for Mount { path, writable } in &task.mounts {
        ensure!(path.is_dir(), "it does not have the shared folder {}", path.display());
        ensure!(
            !base.starts_with(path.canonicalize()?),
            "the shared folder {} holds its worker's data",
            path.display()
        );
        shared.push((path, *writable));
    }
    // An inner folder must be mounted after the one around it.
    shared.sort();
    let sandbox = Sandbox {
        shared,
        base,
        etc: image.strip_prefix(&base)?,
        work: work.strip_prefix(&base)?,
        hostname: node.as_str(),
        host_network: matches!(&task.work, Work::Run { hosts, .. } if hosts.len() > 1),
        host_uid,
        cpus: cpus.clone(),
        cgroup,
    };
    let (ours, theirs) = UnixStream::pair()?;
    // An init that stops reading must not stop the time limit.
    ours.set_write_timeout(Some(Duration::from_secs(10)))?;
    let bubblewrap = sandbox
        .spawn(&format!("{BIN}/{INIT}"), OwnedFd::from(theirs).into(), Stdio::null(), Stdio::inherit())
        .context("starting bubblewrap")?;
    let mut init = Channel::new(ours);
    init.send(&ToInit::Setup(Box::new(setup)))?;
    Ok((bubblewrap, init))
}

/// The worker has just made this tree and no job has touched it, so its paths can be trusted.
fn hand_over(path: &Path, uid: u32) -> io::Result<()> {
    if fs::symlink_metadata(path)?.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| hand_over(&entry?.path(), uid))?;
    }
    std::os::unix::fs::lchown(path, Some(uid), Some(uid))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Running,
    Stopping,
    Killing,
}

struct Supervisor {
    spool: Spool<File>,
    listener: UnixListener,
    folder: TaskFolder,
    worker: Option<Channel>,
    started: Instant,
    stage: Stage,
    /// When the next stage begins.
    deadline: Instant,
    stop_grace: Duration,
    /// The first reason for the task to end. What follows from it is not a cause.
    ending: Option<Ending>,
    /// The result so far, apart from how the task ended.
    seen: TaskResult,
    remote_starts: HashSet<u64>,
}

impl Supervisor {
    /// Returns when init has gone, or has ignored the order to go.
    fn follow(&mut self, init: &mut Channel) -> anyhow::Result<()> {
        loop {
            let worker = self.worker.as_ref().map(|worker| worker.stream.as_fd());
            let ready = wait_readable(
                [init.stream.as_fd(), self.listener.as_fd()].into_iter().chain(worker),
                Some(self.deadline),
            )?;
            if ready[0] {
                let Some(messages) = init.receive()? else { return Ok(()) };
                messages.into_iter().try_for_each(|message| self.record(message)).context("writing its spool")?;
                self.wake_worker(b'.');
            }
            if Instant::now() >= self.deadline {
                match self.stage {
                    Stage::Running => self.advance(init, Stage::Stopping, Ending::TimeLimit)?,
                    Stage::Stopping => self.advance(init, Stage::Killing, Ending::Stopped)?,
                    Stage::Killing => bail!("its sandbox did not answer"),
                }
            }
            for order in if ready.get(2) == Some(&true) { self.orders() } else { Vec::new() } {
                match &order {
                    Order::Stop => self.advance(init, Stage::Stopping, Ending::Stopped)?,
                    Order::Kill => self.advance(init, Stage::Killing, Ending::Stopped)?,
                    Order::RemoteStart(start) if !self.remote_starts.insert(start.id) => {}
                    Order::RemoteStart(_) | Order::RemoteExit(_) | Order::Sweep(_) => tell(init, order)?,
                }
            }
            if ready[1] {
                self.worker = Some(Channel::new(self.listener.accept()?.0));
                self.wake_worker(b'.');
            }
        }
    }

    fn advance(&mut self, init: &mut Channel, stage: Stage, cause: Ending) -> io::Result<()> {
        if stage <= self.stage {
            return Ok(());
        }
        let (order, patience) =
            if stage == Stage::Stopping { (Order::Stop, self.stop_grace) } else { (Order::Kill, KILL_PATIENCE) };
        self.stage = stage;
        self.deadline = Instant::now() + patience;
        self.ending.get_or_insert(cause);
        tell(init, order)
    }

    fn orders(&mut self) -> Vec<Order> {
        let received = self.worker.as_mut().and_then(|worker| worker.receive().ok().flatten());
        received.unwrap_or_else(|| {
            self.worker = None;
            Vec::new()
        })
    }

    fn wake_worker(&self, byte: u8) {
        if let Some(worker) = &self.worker {
            // If this fails, the worker is gone or has earlier wake-ups still to read.
            let _ = rustix::net::send(&worker.stream, &[byte], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        }
    }

    fn record(&mut self, message: FromInit) -> io::Result<()> {
        match message {
            FromInit::Begun => self.seen.has_begun = true,
            FromInit::Output(chunk) => return self.spool.output(chunk),
            FromInit::RankWasSerial => self.seen.serial_ranks = self.seen.serial_ranks.saturating_add(1),
            FromInit::LaunchEnded(end) if self.ending.is_none() => self.seen.last_launch = Some(end),
            FromInit::LaunchEnded(_) => {}
            FromInit::Synced { at } => self.seen.synced_at = Some(at),
            FromInit::Note(note) => {
                let note = note.chars().filter(|c| !c.is_control()).take(MAX_NOTE_CHARS).collect();
                if self.seen.notes.len() < MAX_NOTES && !self.seen.notes.contains(&note) {
                    self.seen.notes.push(note);
                }
            }
            FromInit::RemoteStart(start) => return self.spool.report(&Report::RemoteStart(start)),
            FromInit::RemoteExit(exit) => return self.spool.report(&Report::RemoteExit(exit)),
            FromInit::Swept(sweep) => {
                // On a full disk the job goes on unwatched.
                if self.folder.leave_sweep(&sweep).is_ok() {
                    self.wake_worker(SWEPT);
                }
            }
            FromInit::Watched(launches) => self.seen.watched = launches,
            FromInit::Quiet => return self.spool.report(&Report::Quiet),
            FromInit::RankFailed(mut end) => {
                let failed = &mut self.seen.failed_ranks;
                end.stack = end.stack.tidied();
                if let Some(known) = failed.iter_mut().find(|known| {
                    (known.launch, known.rank) == (end.launch, end.rank) && known.after_ms == end.after_ms
                }) {
                    *known = end;
                    return Ok(());
                }
                if failed.len() == MAX_FAILED_RANKS {
                    // Only the last launch decides the outcome.
                    failed.retain(|other| other.launch >= end.launch);
                }
                if self.ending.is_none() && failed.len() < MAX_FAILED_RANKS {
                    failed.push(end);
                }
            }
            FromInit::CommandEnded(exit) => {
                self.ending.get_or_insert(Ending::Exited(exit));
            }
        }
        Ok(())
    }
}

/// An init that has just exited is no error: its last messages are still to be read.
fn tell(init: &mut Channel, order: Order) -> io::Result<()> {
    match init.send(&ToInit::Order(order)) {
        Err(error) if matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) => Ok(()),
        other => other,
    }
}
