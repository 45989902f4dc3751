//! Owns one sandbox from start to end, whatever happens to the worker or the server meanwhile.
//!
//! The supervisor enforces the limits and appends reports to the spool. It writes the last report
//! only once all of the task's processes are gone. If the supervisor dies, so does the sandbox.
//!
//! Members of one array may use a sandbox in turn. Between two members, the worker holds its
//! connection open while it renames the task's folder and puts the next assignment there.

mod disk_usage;
mod environment_build;
mod event_loop;
pub(crate) mod fork_server;
mod guard;
mod home_quota;
mod reports;
pub(crate) mod sandbox;
mod spool;
mod stopping;
mod worker_connection;

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use skep_model::{Chunk, EarlySignal, TaskEnd, TaskLimits, TaskResult, Work};

use crate::cpu_time::children_cpu_ms;
use crate::ipc::messages::ToInit;
use crate::mounts::remote_folders::RemoteFolders;
use crate::relay::Relay;
use crate::setup::Setup;
use crate::task_sockets::TaskListeners;
use crate::{Assignment, TaskFolder};
use guard::Guard;
use home_quota::HomeQuota;
use sandbox::RunningSandbox;
use spool::Spool;
use stopping::Stage;
use worker_connection::WorkerConnection;

/// The first node may stage files for this long after another node is ready, and the job's time
/// runs only from then. The first node's first remote start tells the others when that was.
const MAX_STAGING_TIME: Duration = Duration::from_secs(24 * 3600);
/// An idle sandbox holds only bubblewrap and init.
const IDLE_PROCESSES: u64 = 2;

/// Supervises the task in `folder`, and then each task that the worker gives the same sandbox.
fn main(folder: &Path, listeners: &TaskListeners) -> anyhow::Result<ExitCode> {
    // Ctrl+C at the worker's terminal must not reach the job.
    rustix::process::setsid()?;
    rustix::thread::set_name(c"skep-supervisor")?;
    std::env::set_current_dir(folder)?;

    let mut assignment = read_assignment()?;
    let mut sandbox = None;
    let mut earlier_cpu_ms = 0;
    loop {
        let mut supervisor = Supervisor::new(&assignment, &listeners.control)?;
        let outcome = supervisor.run(&mut assignment, &mut sandbox, &listeners.terminals);
        supervisor.remote_folders = None;
        supervisor.relay = None;

        // The cgroup's counters must be read before the cgroup is removed with the sandbox.
        let refused_forks = assignment.cgroup.refused_forks();
        supervisor.result.out_of_memory |= assignment.cgroup.ran_out_of_memory();
        let cpu_ms = match supervisor.idle_cpu_ms {
            Some(cpu_ms) if supervisor.can_keep_sandbox(&assignment, refused_forks) => cpu_ms,
            _ => {
                destroy_sandbox(sandbox.take(), &assignment)?;
                children_cpu_ms()
            }
        };
        supervisor.result.cpu_ms = cpu_ms.saturating_sub(earlier_cpu_ms);
        earlier_cpu_ms = cpu_ms;

        let is_sandbox_kept = sandbox.is_some();
        supervisor.write_last_report(outcome, refused_forks, is_sandbox_kept)?;
        if !is_sandbox_kept {
            return Ok(ExitCode::SUCCESS);
        }

        supervisor.worker.wait_for_release()?;
        match read_assignment() {
            Ok(next) if next.task.id != assignment.task.id => assignment = next,
            _ => {
                destroy_sandbox(sandbox, &assignment)?;
                return Ok(ExitCode::SUCCESS);
            }
        }
    }
}

/// Reads the assignment through the working directory, which follows the folder when it is renamed.
fn read_assignment() -> io::Result<Assignment> {
    TaskFolder(".".into()).assignment()
}

/// Returns once the sandbox's processes and its cgroup are gone.
fn destroy_sandbox(sandbox: Option<RunningSandbox>, assignment: &Assignment) -> anyhow::Result<()> {
    if let Some(mut sandbox) = sandbox {
        sandbox.bubblewrap.kill()?;
    }
    skep_sandbox::wait_until_empty();
    assignment.cgroup.remove();
    Ok(())
}

/// The supervisor's state during one task.
struct Supervisor<'a> {
    spool: Spool<File>,
    folder: TaskFolder,
    limits: TaskLimits,
    worker: WorkerConnection<'a>,
    started: Instant,
    stage: Stage,
    /// The time at which the next stage begins.
    deadline: Instant,
    is_first_node: bool,
    has_peers: bool,
    /// The time at which the frozen processes get their SIGTERM.
    stop_due: Option<Instant>,
    /// The signal that warns the job of its time limit.
    early_signal: Option<EarlySignal>,
    has_sent_early_signal: bool,
    /// The first reason for the task to end. What follows from that reason is not a cause.
    ending: Option<TaskEnd>,
    /// The result so far, apart from how the task ended.
    result: TaskResult,
    /// The ids of the remote starts that init has been given, since the worker may repeat one.
    remote_starts: HashSet<u64>,
    /// Dropping this fails every file call that is waiting, so that the caller can be killed.
    remote_folders: Option<RemoteFolders>,
    relay: Option<Relay>,
    /// The sandbox's processor time, once init has said that the sandbox can take another task.
    idle_cpu_ms: Option<u64>,
    /// How often the spool has been told that the job waits for input, or no longer does.
    input_reports: u32,
}

impl<'a> Supervisor<'a> {
    fn new(assignment: &Assignment, listener: &'a UnixListener) -> io::Result<Self> {
        let task = &assignment.task;
        let folder = TaskFolder(std::env::current_dir()?);
        let spool_file = File::options().append(true).open(folder.spool())?;
        let time_limit = Duration::from_secs(task.limits.time_s.into());
        let staging_time = if task.is_first() {
            Duration::ZERO
        } else {
            MAX_STAGING_TIME
        };

        Ok(Self {
            spool: Spool::new(spool_file, task.limits.output_bytes),
            folder,
            limits: task.limits,
            worker: WorkerConnection::new(listener),
            started: Instant::now(),
            stage: Stage::Running,
            deadline: Instant::now() + time_limit + staging_time,
            is_first_node: task.is_first(),
            has_peers: task.hosts().len() > 1,
            stop_due: None,
            early_signal: task.early_signal,
            has_sent_early_signal: false,
            ending: None,
            result: TaskResult::of(TaskEnd::Stopped),
            remote_starts: HashSet::new(),
            remote_folders: None,
            relay: None,
            idle_cpu_ms: None,
            input_reports: 0,
        })
    }

    /// Runs the task in `sandbox`, which it starts first unless an earlier task has left one.
    fn run(
        &mut self,
        assignment: &mut Assignment,
        sandbox: &mut Option<RunningSandbox>,
        terminals: &UnixListener,
    ) -> anyhow::Result<()> {
        if let Some(recipe) = assignment.task.recipe.clone() {
            return self.build_environment(assignment, &recipe, sandbox, terminals);
        }

        let attempt = assignment.task.id.attempt;
        if attempt > 1 && matches!(assignment.task.work, Work::Run { index: 0, .. }) {
            let remark = match assignment.task.home {
                Some(_) => format!("Attempt {attempt} begins."),
                None => format!("Attempt {attempt} begins, from the job's inputs."),
            };
            self.spool.output(Chunk::remark(remark));
        }

        let sandbox = match sandbox {
            Some(kept) => kept,
            None => sandbox.insert(sandbox::start(&self.folder, assignment, terminals)?),
        };
        self.remote_folders = sandbox.remote_folders.take();
        self.relay = sandbox.relay.take();

        let homes = HomeQuota::start(assignment, sandbox.bubblewrap.id());
        if let Some(note) = homes.as_ref().and_then(HomeQuota::note) {
            self.record_note(&note);
        }

        let setup = Setup::new(assignment)?;
        sandbox.init.send(&ToInit::Setup(Box::new(setup)))?;

        let guard = Guard {
            folder: self.folder.clone(),
            limits: self.limits,
            cgroup: assignment.cgroup.clone(),
            homes,
        };
        self.run_event_loop(&mut sandbox.init, guard)
    }

    /// Returns whether the task ended by itself, reached no limit and left no process behind.
    fn can_keep_sandbox(&self, assignment: &Assignment, refused_forks: u64) -> bool {
        refused_forks == 0
            && !self.result.out_of_memory
            && self.stage == Stage::Running
            && assignment
                .cgroup
                .processes()
                .is_none_or(|count| count <= IDLE_PROCESSES)
    }
}
