//! Owns one sandbox from start to end, whatever happens to the worker or the server meanwhile.
//!
//! It enforces the limits and appends reports to the spool. The last report is written only once
//! all of the task's processes are gone. If the supervisor dies, so does the sandbox.
//!
//! Members of one array may have a sandbox in turn. Between two, the worker holds its connection
//! while it renames the task's folder and puts the next assignment there.

pub(crate) mod fork_server;
mod guard;
pub(crate) mod sandbox;
mod spool;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use rustix::net::SendFlags;
use skep_model::{
    Chunk, EarlySignal, ExceededLimit, Exit, RemoteStart, Report, TaskEnd, TaskLimits, TaskResult,
    Work,
};

use crate::ipc::messages::{Channel, FromInit, KEPT, Order, SWEPT, ToInit, wait_readable};
use crate::mounts::remote_folders::RemoteFolders;
use crate::relay::Relay;
use crate::setup::Setup;
use crate::supervisor::guard::Guard;
use crate::supervisor::sandbox::Running;
use crate::supervisor::spool::Spool;
use crate::{Assignment, BALLAST, TaskFolder, children_cpu_ms};

/// Time for init to hand over the last output and records before it is killed as well.
const KILL_PATIENCE: Duration = Duration::from_secs(7);
/// A rank that outlives its peers takes their end for a failure of the network, and says so. So the
/// processes of a job on several nodes are frozen for a moment before SIGTERM, until the other nodes have
/// frozen theirs. Each node times the job by itself, whereas an order to stop reaches all at once.
const FREEZE_AT_TIME_LIMIT: Duration = Duration::from_secs(1);
const FREEZE_ON_ORDER: Duration = Duration::from_millis(100);
/// The first node is to be killed before the others, or its `mpirun` would complain of losing them.
const OTHER_NODES_EXTRA_GRACE: Duration = Duration::from_secs(2);
/// How often a full disk is tried again.
const RETRY: Duration = Duration::from_millis(200);
/// Most tasks of an array end sooner, and so need no thread to watch them.
const UNGUARDED: Duration = Duration::from_millis(20);
/// The first node may stage files for this long after another node is ready, and the job's time
/// runs only from then. Its first remote start tells the others when that was.
const LONGEST_STAGING: Duration = Duration::from_secs(24 * 3600);
/// Bubblewrap and init.
const IDLE_PROCESSES: u64 = 2;
const MAX_FAILED_RANKS: usize = 64;
const MAX_NOTES: usize = 20;
const MAX_NOTE_CHARS: usize = 500;

pub(crate) fn main(folder: &Path, listener: UnixListener) -> anyhow::Result<ExitCode> {
    // Ctrl+C at the worker's terminal must not reach the job.
    rustix::process::setsid()?;
    rustix::thread::set_name(c"skep-supervisor")?;
    std::env::set_current_dir(folder)?;
    let mut assignment = TaskFolder(".".into()).assignment()?;
    let mut sandbox = None;
    let mut earlier_cpu_ms = 0;
    loop {
        let mut supervisor = Supervisor::new(&assignment, &listener)?;
        let followed = supervisor.run(&mut assignment, &mut sandbox);
        supervisor.remote_folders = None;
        supervisor.relay = None;
        let mut result = supervisor.seen.clone();
        let refused_forks = assignment.cgroup.refused_forks();
        result.out_of_memory |= assignment.cgroup.ran_out_of_memory();
        let is_spotless =
            refused_forks == 0 && !result.out_of_memory && supervisor.stage == Stage::Running;
        let idle_cpu_ms = supervisor
            .idle_cpu_ms
            .filter(|_| is_spotless && assignment.cgroup.processes() <= Some(IDLE_PROCESSES));
        if idle_cpu_ms.is_none() {
            end(sandbox.take(), &assignment)?;
        }
        let cpu_ms = idle_cpu_ms.unwrap_or_else(children_cpu_ms);
        result.cpu_ms = cpu_ms.saturating_sub(std::mem::replace(&mut earlier_cpu_ms, cpu_ms));
        supervisor.finish(result, followed, refused_forks, sandbox.is_some())?;
        if sandbox.is_none() {
            return Ok(ExitCode::SUCCESS);
        }
        supervisor.wait_for_worker()?;
        match TaskFolder(".".into()).assignment() {
            Ok(next) if next.task.id != assignment.task.id => assignment = next,
            _ => return end(sandbox, &assignment).map(|()| ExitCode::SUCCESS),
        }
    }
}

/// Returns once its processes and its cgroup are gone.
fn end(sandbox: Option<Running>, assignment: &Assignment) -> anyhow::Result<()> {
    if let Some(mut running) = sandbox {
        running.bubblewrap.kill()?;
    }
    skep_sandbox::wait_until_empty();
    assignment.cgroup.remove();
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Running,
    Stopping,
    Killing,
}

struct Supervisor<'a> {
    spool: Spool<File>,
    listener: &'a UnixListener,
    folder: TaskFolder,
    limits: TaskLimits,
    worker: Option<Channel>,
    started: Instant,
    stage: Stage,
    /// When the next stage begins.
    deadline: Instant,
    is_first: bool,
    has_peers: bool,
    /// When the frozen processes get their SIGTERM.
    stop_due: Option<Instant>,
    /// Taken once it has been sent.
    early_signal: Option<EarlySignal>,
    /// The first reason for the task to end. What follows from it is not a cause.
    ending: Option<TaskEnd>,
    /// The result so far, apart from how the task ended.
    seen: TaskResult,
    remote_starts: HashSet<u64>,
    /// Dropping it fails every file call that is waiting, so that its process can be killed.
    remote_folders: Option<RemoteFolders>,
    relay: Option<Relay>,
    /// Set when init has said that the sandbox can take another task.
    idle_cpu_ms: Option<u64>,
}

impl<'a> Supervisor<'a> {
    fn new(assignment: &Assignment, listener: &'a UnixListener) -> io::Result<Self> {
        let folder = TaskFolder(std::env::current_dir()?);
        let limits = assignment.task.limits;
        let head_start = if assignment.task.is_first() {
            Duration::ZERO
        } else {
            LONGEST_STAGING
        };
        Ok(Self {
            spool: Spool::new(
                File::options().append(true).open(folder.spool())?,
                limits.output_bytes,
            ),
            listener,
            folder,
            limits,
            worker: None,
            started: Instant::now(),
            stage: Stage::Running,
            deadline: Instant::now() + Duration::from_secs(limits.time_s.into()) + head_start,
            is_first: assignment.task.is_first(),
            has_peers: assignment.task.hosts().len() > 1,
            stop_due: None,
            early_signal: assignment.task.early_signal,
            ending: None,
            seen: TaskResult::of(TaskEnd::Stopped),
            remote_starts: HashSet::new(),
            remote_folders: None,
            relay: None,
            idle_cpu_ms: None,
        })
    }

    fn run(
        &mut self,
        assignment: &mut Assignment,
        sandbox: &mut Option<Running>,
    ) -> anyhow::Result<()> {
        if let (Work::Run { index: 0, .. }, attempt @ 2..) =
            (&assignment.task.work, assignment.task.id.attempt)
        {
            self.spool.output(Chunk::remark(format_args!(
                "Attempt {attempt} begins, from the job's inputs."
            )));
        }
        let Running {
            init,
            remote_folders,
            relay,
            ..
        } = match sandbox {
            Some(kept) => kept,
            None => sandbox.insert(sandbox::start(&self.folder, assignment)?),
        };
        self.remote_folders = remote_folders.take();
        self.relay = relay.take();
        init.send(&ToInit::Setup(Box::new(Setup::new(assignment)?)))?;
        self.follow(
            init,
            Guard {
                folder: self.folder.clone(),
                limits: self.limits,
                cgroup: assignment.cgroup.clone(),
            },
        )
    }

    /// Returns when init is idle or has gone, or has ignored the order to go.
    fn follow(&mut self, init: &mut Channel, guard: Guard) -> anyhow::Result<()> {
        let (mut guard, mut alarms): (_, Option<Channel>) = (Some(guard), None);
        while self.idle_cpu_ms.is_none() {
            let worker = self.worker.as_ref().map(|worker| worker.stream.as_fd());
            let alarm = alarms.as_ref().map(|alarms| alarms.stream.as_fd());
            let wake_ups = [
                guard.as_ref().map(|_| self.started + UNGUARDED),
                self.spool.is_behind().then(|| Instant::now() + RETRY),
                self.early_signal_due(),
                self.stop_due,
            ];
            let mut ready = wait_readable(
                [init.stream.as_fd(), self.listener.as_fd()]
                    .into_iter()
                    .chain(worker)
                    .chain(alarm),
                Some(
                    wake_ups
                        .into_iter()
                        .flatten()
                        .fold(self.deadline, Instant::min),
                ),
            )?;
            if alarms.is_some() && ready.pop() == Some(true) {
                let excess = alarms
                    .take()
                    .map(|mut alarms| alarms.receive())
                    .transpose()?
                    .flatten();
                excess
                    .into_iter()
                    .flatten()
                    .try_for_each(|excess| self.kill_for(init, excess))?;
            }
            if let Some(guard) = guard.take_if(|_| self.started.elapsed() >= UNGUARDED) {
                alarms = Some(guard.start()?);
            }
            if ready[0] {
                let Some(messages) = init.receive()? else {
                    return Ok(());
                };
                messages
                    .into_iter()
                    .for_each(|message| self.record(message));
                if self.seen.out_of_memory {
                    self.advance(init, Stage::Killing, TaskEnd::Stopped)?;
                }
                if (1..self.spool.printed_bytes()).contains(&self.limits.printed_bytes) {
                    self.kill_for(
                        init,
                        ExceededLimit::Output {
                            limit_mb: self.limits.printed_bytes >> 20,
                        },
                    )?;
                }
            }
            self.flush()?;
            if self
                .early_signal_due()
                .is_some_and(|due| due <= Instant::now())
                && let Some(early) = self.early_signal.take()
            {
                tell(init, Order::Signal(early.signal, early.target))?;
            }
            if self
                .stop_due
                .take_if(|due| *due <= Instant::now())
                .is_some()
            {
                tell(init, Order::Stop)?;
            }
            if Instant::now() >= self.deadline {
                match self.stage {
                    Stage::Running => self.advance(init, Stage::Stopping, TaskEnd::TimeLimit)?,
                    Stage::Stopping => self.advance(init, Stage::Killing, TaskEnd::Stopped)?,
                    Stage::Killing => bail!("its sandbox did not answer"),
                }
            }
            for order in if ready.get(2) == Some(&true) {
                self.orders()
            } else {
                Vec::new()
            } {
                match &order {
                    Order::Stop => self.advance(init, Stage::Stopping, TaskEnd::Stopped)?,
                    Order::Kill => self.advance(init, Stage::Killing, TaskEnd::Stopped)?,
                    Order::RemoteStart(start) if !self.remote_starts.insert(start.id) => {}
                    Order::RemoteStart(start) => {
                        self.follow_first_node(start)?;
                        tell(init, order)?;
                    }
                    Order::Freeze | Order::RemoteExit(_) | Order::Sweep(_) | Order::Signal(..) => {
                        tell(init, order)?
                    }
                }
            }
            if ready[1] {
                self.worker = Some(Channel::new(self.listener.accept()?.0));
                self.wake_worker(b'.');
            }
        }
        Ok(())
    }

    fn early_signal_due(&self) -> Option<Instant> {
        if self.stage != Stage::Running {
            return None;
        }
        let lead_s = self.early_signal?.lead_s_within(self.limits.time_s);
        self.deadline
            .checked_sub(Duration::from_secs(lead_s.into()))
    }

    /// Takes over the first node's clock, and connects to its network and its folders.
    fn follow_first_node(&mut self, start: &RemoteStart) -> io::Result<()> {
        if self.stage == Stage::Running {
            let time_limit = Duration::from_secs(self.limits.time_s.into());
            let time_left = time_limit.saturating_sub(Duration::from_millis(start.elapsed_ms));
            self.deadline = self.deadline.min(Instant::now() + time_left);
        }
        if let (Some(relay), Some(first)) = (&self.relay, &start.relay) {
            relay.join(first)?;
        }
        match (&self.remote_folders, &start.file_server) {
            (Some(folders), Some(server)) => folders.connect(server),
            _ => Ok(()),
        }
    }

    fn flush(&mut self) -> anyhow::Result<()> {
        if self.spool.is_behind() {
            self.spool.flush().context("writing its spool")?;
            self.wake_worker(b'.');
        }
        Ok(())
    }

    /// Writes the last report, however long a full disk makes that take.
    fn finish(
        &mut self,
        mut result: TaskResult,
        followed: anyhow::Result<()>,
        refused_forks: u64,
        is_sandbox_kept: bool,
    ) -> anyhow::Result<()> {
        result.ending = self.ending.take().unwrap_or_else(|| {
            let said = fs::read_to_string(self.folder.errors()).unwrap_or_default();
            TaskEnd::Fault(match (said.lines().last(), followed) {
                (Some(last), _) => last.trim_end_matches('.').to_owned(),
                (None, Err(error)) => format!("{error:#}"),
                (None, Ok(())) => "its sandbox was killed".to_owned(),
            })
        });
        result.memory_limit_mb = self.limits.memory_mb;
        result.elapsed_ms = self.started.elapsed().as_millis() as u64;
        if refused_forks > 0 && result.excess.is_none() {
            let limit = self.limits.processes;
            match result.ending {
                TaskEnd::Exited(Exit::Code(1..)) => {
                    result.excess = Some(ExceededLimit::Processes { limit })
                }
                _ => result.notes.push(format!(
                    "It reached its limit of {limit} processes and threads on one node."
                )),
            }
        }
        if is_sandbox_kept {
            self.wake_worker(KEPT);
        }
        self.spool.finish(result);
        self.flush()?;
        while self.spool.is_behind() {
            let _ = fs::remove_file(self.folder.0.with_file_name(BALLAST));
            std::thread::sleep(RETRY);
            self.flush()?;
        }
        Ok(())
    }

    /// Returns when the worker lets go of its connection, or makes another.
    fn wait_for_worker(&mut self) -> io::Result<()> {
        while let Some(worker) = &self.worker
            && !wait_readable([worker.stream.as_fd(), self.listener.as_fd()], None)?[1]
        {
            self.orders();
        }
        Ok(())
    }

    fn kill_for(&mut self, init: &mut Channel, excess: ExceededLimit) -> io::Result<()> {
        if self.ending.is_none() {
            self.seen.excess = Some(excess);
        }
        self.advance(init, Stage::Killing, TaskEnd::Stopped)
    }

    fn advance(&mut self, init: &mut Channel, stage: Stage, cause: TaskEnd) -> io::Result<()> {
        if stage <= self.stage {
            return Ok(());
        }
        let freeze = if cause == TaskEnd::TimeLimit {
            FREEZE_AT_TIME_LIMIT
        } else {
            FREEZE_ON_ORDER
        };
        self.stage = stage;
        self.ending.get_or_insert(cause);

        let now = Instant::now();
        if stage == Stage::Killing {
            self.deadline = now + KILL_PATIENCE;
            self.stop_due = None;
            tell(init, Order::Kill)?;
            self.remote_folders = None;
            return Ok(());
        }

        self.deadline = now + Duration::from_secs(self.limits.stop_grace_s.into());
        if !self.has_peers {
            return tell(init, Order::Stop);
        }
        self.deadline += freeze;
        if !self.is_first {
            self.deadline += OTHER_NODES_EXTRA_GRACE;
        }
        self.stop_due = Some(now + freeze);
        tell(init, Order::Freeze)
    }

    fn orders(&mut self) -> Vec<Order> {
        let received = self
            .worker
            .as_mut()
            .and_then(|worker| worker.receive().ok().flatten());
        received.unwrap_or_else(|| {
            self.worker = None;
            Vec::new()
        })
    }

    fn wake_worker(&self, byte: u8) {
        if let Some(worker) = &self.worker {
            // If this fails, the worker is gone or has earlier wake-ups still to read.
            let _ = rustix::net::send(
                &worker.stream,
                &[byte],
                SendFlags::DONTWAIT | SendFlags::NOSIGNAL,
            );
        }
    }

    fn record(&mut self, message: FromInit) {
        match message {
            FromInit::OutOfMemory => self.seen.out_of_memory = true,
            FromInit::Begun => self.seen.has_begun = true,
            FromInit::Output(chunk) => self.spool.output(chunk),
            FromInit::Idle { cpu_ms } => self.idle_cpu_ms = Some(cpu_ms),
            FromInit::RankWasSerial => {
                self.seen.serial_ranks = self.seen.serial_ranks.saturating_add(1)
            }
            FromInit::LaunchEnded(end) if self.ending.is_none() => {
                self.seen.last_launch = Some(end)
            }
            FromInit::LaunchEnded(_) => {}

            FromInit::Note(note) => {
                let note = as_note(&note);
                if self.seen.notes.len() < MAX_NOTES && !self.seen.notes.contains(&note) {
                    self.seen.notes.push(note);
                }
            }
            FromInit::BuildError(error) => {
                self.seen.build_error.get_or_insert_with(|| as_note(&error));
            }
            FromInit::RemoteStart(start) => {
                let elapsed_ms = self.started.elapsed().as_millis() as u64;
                let relay = self.relay.as_ref().and_then(|relay| relay.endpoint.clone());
                self.spool.report(&Report::RemoteStart(RemoteStart {
                    elapsed_ms,
                    relay,
                    ..start
                }));
            }
            FromInit::RemoteExit(exit) => self.spool.report(&Report::RemoteExit(exit)),
            FromInit::Swept(sweep) => {
                // On a full disk the job goes on unwatched.
                if self.folder.leave_sweep(&sweep).is_ok() {
                    self.wake_worker(SWEPT);
                }
            }
            FromInit::Watched(launches) => self.seen.watched = launches,
            FromInit::BuildReads(reads) => {
                // On a full disk the build is only not reused.
                let _ = self.folder.leave_build_reads(&reads);
            }
            FromInit::Quiet => self.spool.report(&Report::Quiet),
            FromInit::RankFailed(mut end) => {
                let failed = &mut self.seen.failed_ranks;
                end.stack = end.stack.tidied();
                if let Some(known) = failed.iter_mut().find(|known| {
                    (known.launch, known.rank) == (end.launch, end.rank)
                        && known.after_ms == end.after_ms
                }) {
                    *known = end;
                    return;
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
                self.ending.get_or_insert(TaskEnd::Exited(exit));
            }
        }
    }
}

/// The job can send any text, so it is cut down to one short line.
fn as_note(text: &str) -> String {
    text.chars()
        .filter(|c| !c.is_control())
        .take(MAX_NOTE_CHARS)
        .collect()
}

/// An init that has just exited is no error: its last messages are still to be read.
fn tell(init: &mut Channel, order: Order) -> io::Result<()> {
    match init.send(&ToInit::Order(order)) {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
            ) =>
        {
            Ok(())
        }
        other => other,
    }
}
