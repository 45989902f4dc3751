//! Process 1 of the sandbox. It starts the task's commands and gathers all output.
//!
//! A task ends when its command does, on a kill order, or when a one-node job that was told to stop
//! has done so. Init has one thread, so that a job at its process limit cannot hold it up.

mod callers;
mod capture;
mod event_loop;
mod memory_watch;
mod orders;
mod output;
mod output_copy;
mod plain_command;
mod remote_starts;
mod resource_limits;
mod snapshot;
mod startup;
mod streams;
mod typed_input;

use std::collections::HashMap;
use std::fs;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, ensure};
use rustix::process::{DumpableBehavior, Pid};
use skep_model::Endpoint;
use skep_sandbox::{FallocateCalls, RUN_DIR};

use super::calls::{Caller, INIT_SOCKET};
use super::hints::missing_input::MissingInput;
use super::hints::refused_writes::RefusedWrites;
use super::hints::script_errors::BuildErrors;
use super::watcher::WatcherLink;
use crate::cpu_time::children_cpu_ms;
use crate::ipc::messages::{FromInit, ToInit};
use crate::ipc::{Channel, MessageSocket};
use crate::setup::Setup;
use capture::Capture;
use memory_watch::MemoryWatch;
use remote_starts::RemoteStarts;
use snapshot::SandboxSnapshot;
use typed_input::TypedInput;

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    ensure!(
        rustix::process::getpid().is_init(),
        "this only runs as a sandbox's first process"
    );
    // The job has our uid, and could otherwise take our descriptors.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let filtered = if crate::gpus::is_driver_present() {
        skep_sandbox::filter_system_calls_for_gpus()
    } else {
        skep_sandbox::filter_system_calls().map(|()| None)
    };
    let fallocate_calls = filtered.context("filtering its system calls")?;

    let (child_signals, signal_writer) = UnixStream::pair()?;
    signal_hook::low_level::pipe::register(signal_hook::consts::SIGCHLD, signal_writer)?;
    let mut supervisor = Channel::new(io::stdin().as_fd().try_clone_to_owned()?.into());

    let streams = UnixListener::from(io::stdout().as_fd().try_clone_to_owned()?);
    streams.set_nonblocking(true)?;
    rustix::stdio::dup2_stdout(fs::File::create("/dev/null")?)?;

    let mut clean_state = None;
    while let Some((setup, early_messages)) = receive_setup(&mut supervisor)? {
        if clean_state.is_none() && setup.may_keep_sandbox {
            clean_state = Some(SandboxSnapshot::take());
        }
        supervisor.send(&FromInit::Begun)?;

        let mut init = Init::new(
            setup,
            &mut supervisor,
            &child_signals,
            &streams,
            fallocate_calls.as_ref(),
        )?;
        init.run(early_messages)?;

        let is_clean = clean_state
            .as_ref()
            .is_some_and(|clean| *clean == SandboxSnapshot::take());
        if !is_clean || empty_run_dir().is_err() {
            break;
        }
        let cpu_ms = children_cpu_ms();
        init.send(&FromInit::Idle { cpu_ms })?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Waits for the next task, and returns its setup with the messages that were read together with
/// it. Orders that come before the setup were meant for an earlier task. Returns `None` if the
/// supervisor has gone.
fn receive_setup(supervisor: &mut Channel) -> io::Result<Option<(Setup, Vec<ToInit>)>> {
    while let Some(messages) = supervisor.receive()? {
        let mut messages = messages.into_iter();
        while let Some(message) = messages.next() {
            if let ToInit::Setup(setup) = message {
                return Ok(Some((*setup, messages.collect())));
            }
        }
    }
    Ok(None)
}

fn empty_run_dir() -> io::Result<()> {
    for entry in fs::read_dir(RUN_DIR)? {
        fs::remove_file(entry?.path())?;
    }
    Ok(())
}

/// What one of init's children is for.
enum ChildRole {
    /// It runs the task's own command.
    Command,
    /// It runs the remote start with this id, for the first node's `mpirun`.
    Remote(u64),
    FileServer,
    /// It answers streams, in a task whose own command does not.
    Terminals,
}

/// Init's state during one task.
struct Init<'a> {
    supervisor: &'a mut Channel,
    /// A byte arrives here for each SIGCHLD.
    child_signals: &'a UnixStream,
    /// The socket on which the worker opens streams to the terminals.
    streams: &'a UnixListener,
    /// Only a sandbox with a card has these.
    fallocate_calls: Option<&'a FallocateCalls>,
    typed_input: Option<TypedInput>,
    /// The socket on which helpers call.
    listener: OwnedFd,
    watcher: Option<WatcherLink>,
    setup: Setup,
    file_server: Option<Endpoint>,
    refused_writes: RefusedWrites,
    missing_input: MissingInput,
    build_errors: BuildErrors,
    memory: Option<MemoryWatch>,
    callers: Vec<Caller>,
    captures: Vec<Capture>,
    children: HashMap<Pid, ChildRole>,
    remote_starts: RemoteStarts,
    /// The processes that have been suspended until the order to stop.
    frozen: Vec<Pid>,
    is_stopping: bool,
    /// The time since which a stopping job has had no process of the user's.
    empty_since: Option<Instant>,
    has_reported_quiet: bool,
    is_done: bool,
}

impl<'a> Init<'a> {
    fn new(
        setup: Setup,
        supervisor: &'a mut Channel,
        child_signals: &'a UnixStream,
        streams: &'a UnixListener,
        fallocate_calls: Option<&'a FallocateCalls>,
    ) -> io::Result<Self> {
        let listener = MessageSocket::listen(INIT_SOCKET)?;
        let watcher = if setup.runtime.is_watched {
            Some(WatcherLink::listen()?)
        } else {
            None
        };

        Ok(Self {
            supervisor,
            child_signals,
            streams,
            fallocate_calls,
            typed_input: None,
            listener,
            watcher,
            refused_writes: RefusedWrites::new(setup.runtime.has_scratch),
            missing_input: MissingInput::new()?,
            build_errors: BuildErrors::default(),
            memory: setup.watched_memory_mb.map(MemoryWatch::new),
            setup,
            file_server: None,
            callers: Vec::new(),
            captures: Vec::new(),
            children: HashMap::new(),
            remote_starts: RemoteStarts::default(),
            frozen: Vec::new(),
            is_stopping: false,
            empty_since: None,
            has_reported_quiet: false,
            is_done: false,
        })
    }

    /// Runs the task, and returns once all of its processes are gone.
    fn run(&mut self, early_messages: Vec<ToInit>) -> anyhow::Result<()> {
        self.start_task()?;
        for message in early_messages {
            self.on_message(message)?;
        }
        while !self.is_done {
            self.handle_events()?;
        }
        Ok(self.end_task()?)
    }

    fn send(&mut self, message: &FromInit) -> io::Result<()> {
        self.supervisor.send(message)
    }

    fn send_note(&mut self, note: String) -> io::Result<()> {
        self.send(&FromInit::Note(note))
    }
}
