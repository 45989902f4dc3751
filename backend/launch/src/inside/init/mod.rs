//! Process 1 of the sandbox. It starts the task's commands and gathers all output.
//!
//! A task ends when its command does, on a kill order, or when a one-node job that was told to stop has
//! done so. Init has one thread, so that a job at its process limit cannot hold it up.

mod capture;
mod memory_watch;
mod plain_command;
mod snapshot;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use rustix::process::{DumpableBehavior, Pid, Signal};
use skep_model::{Chunk, Endpoint, Exit, RemoteExit, RemoteStart, SignalTarget, Stream};
use skep_sandbox::{RUN_DIR, SCRATCH_DIR, TEMPORARY_DIR, WORK_DIR};

use crate::inside::hints::missing_input::{self, MissingInput};
use crate::inside::hints::refused_writes::RefusedWrites;
use crate::inside::hints::script_errors::{self, BuildErrors};
use crate::inside::init::capture::Capture;
use crate::inside::init::memory_watch::MemoryWatch;
use crate::inside::init::snapshot::leavings;
use crate::inside::watcher::WatcherLink;
use crate::inside::{Call, MessageSocket, SOCKET, file_server, processes, tracer};
use crate::ipc::messages::{Channel, FromInit, Order, ToInit, wait_readable};
use crate::mpi::{settings, without_noise};
use crate::setup::runtime::Runtime;
use crate::setup::{BASH, Setup, USER};

const WATCHER_LOST: &str = "Skep could not watch this job to its end, so findings and parts of its profile may be missing.";
/// Only children announce their end, so a stopping job is looked at this often.
const STOP_POLL: Duration = Duration::from_millis(20);

const FORWARDING: Duration = Duration::from_millis(100);
/// Remote starts go through the spool and the server, so they are bounded as output is.
const REMOTE_START_BYTES: usize = 16 << 20;
const REMOTE_STARTS_PER_PEER: usize = 128;
/// What ssh exits with when it cannot reach a host.
const UNREACHABLE: i32 = 255;

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    ensure!(
        rustix::process::getpid().is_init(),
        "this only runs as a sandbox's first process"
    );
    // The job has our uid, and could otherwise take our descriptors.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    skep_sandbox::filter_system_calls().context("filtering its system calls")?;
    let (child_signals, wake) = UnixStream::pair()?;
    signal_hook::low_level::pipe::register(signal_hook::consts::SIGCHLD, wake)?;
    let mut supervisor = Channel::new(io::stdin().as_fd().try_clone_to_owned()?.into());
    let mut pristine = None;
    loop {
        let mut messages = Vec::new().into_iter();
        let setup = loop {
            match messages.next() {
                Some(ToInit::Setup(setup)) => break *setup,
                Some(ToInit::Order(_)) => {}
                None => match supervisor.receive()? {
                    Some(more) => messages = more.into_iter(),
                    None => return Ok(ExitCode::SUCCESS),
                },
            }
        };

        pristine = pristine.or_else(|| setup.may_keep_sandbox.then(leavings));
        supervisor.send(&FromInit::Begun)?;
        let mut init = Init {
            supervisor: &mut supervisor,
            child_signals: &child_signals,
            listener: MessageSocket::listen(SOCKET)?,
            watcher: setup
                .runtime
                .is_watched
                .then(WatcherLink::listen)
                .transpose()?,
            refused_writes: RefusedWrites::new(setup.runtime.has_scratch),
            missing_input: MissingInput::new()?,
            build_errors: BuildErrors::default(),
            memory: setup.watched_memory_mb.map(MemoryWatch::new),
            setup,
            file_server: None,
            callers: Vec::new(),
            captures: Vec::new(),
            children: HashMap::new(),
            awaited: HashMap::new(),
            next_remote_id: 0,
            remote_start_bytes: 0,
            frozen: Vec::new(),
            stopping: false,
            empty_since: None,
            quiet: false,
            done: false,
        };
        init.begin()?;
        messages.try_for_each(|message| init.on_message(message))?;
        while !init.done {
            init.turn()?;
        }
        init.drain()?;
        if pristine
            .as_ref()
            .is_none_or(|pristine| *pristine != leavings())
            || empty_run_dir().is_err()
        {
            return Ok(ExitCode::SUCCESS);
        }
        supervisor.send(&FromInit::Idle {
            cpu_ms: crate::children_cpu_ms(),
        })?;
    }
}

fn empty_run_dir() -> io::Result<()> {
    fs::read_dir(RUN_DIR)?.try_for_each(|entry| fs::remove_file(entry?.path()))
}

enum Purpose {
    Command,
    Remote(u64),
    FileServer,
}

struct Init<'a> {
    supervisor: &'a mut Channel,
    child_signals: &'a UnixStream,
    listener: OwnedFd,
    watcher: Option<WatcherLink>,
    setup: Setup,
    file_server: Option<Endpoint>,
    refused_writes: RefusedWrites,
    missing_input: MissingInput,
    build_errors: BuildErrors,
    memory: Option<MemoryWatch>,
    callers: Vec<MessageSocket>,
    captures: Vec<Capture>,
    children: HashMap<u32, Purpose>,
    /// Remote-shell hooks that wait for their command's exit code.
    awaited: HashMap<u64, MessageSocket>,
    next_remote_id: u64,
    remote_start_bytes: usize,
    frozen: Vec<Pid>,
    stopping: bool,
    empty_since: Option<Instant>,
    quiet: bool,
    done: bool,
}

impl Init<'_> {
    fn turn(&mut self) -> anyhow::Result<()> {
        let fds = [
            self.supervisor.stream.as_fd(),
            self.child_signals.as_fd(),
            self.listener.as_fd(),
        ]
        .into_iter()
        .chain(self.captures.iter().map(|capture| capture.fd.as_fd()))
        .chain(self.callers.iter().map(|caller| caller.0.as_fd()))
        .chain(self.watcher.as_ref().map(WatcherLink::fd));
        let deadlines = self.captures.iter().filter_map(|capture| capture.due);
        let deadlines = deadlines.chain(self.memory.as_ref().map(|memory| memory.due));
        let ready = wait_readable(
            fds,
            deadlines
                .chain(self.stopping.then(|| Instant::now() + STOP_POLL))
                .min(),
        )?;
        let (captures_ready, callers_ready) = ready[3..].split_at(self.captures.len());

        if let Some(watcher) = self
            .watcher
            .as_mut()
            .filter(|_| ready.last() == Some(&true))
        {
            match watcher.on_readable() {
                Some(messages) => messages
                    .iter()
                    .try_for_each(|message| self.supervisor.send(message))?,
                None => {
                    self.watcher = None;
                    self.supervisor.send(&FromInit::Note(WATCHER_LOST.into()))?;
                }
            }
        }
        self.forward_output(captures_ready)?;
        if self.memory.take_if(MemoryWatch::is_over_limit).is_some() {
            self.supervisor.send(&FromInit::OutOfMemory)?;
        }
        for (caller, &ready) in std::mem::take(&mut self.callers)
            .into_iter()
            .zip(callers_ready)
        {
            if !ready {
                self.callers.push(caller);
            } else if let Ok((call, fds)) = caller.receive() {
                self.on_call(caller, call, fds)?;
            }
        }
        if ready[2] {
            self.callers.extend(MessageSocket::accept(&self.listener));
        }
        if ready[0] {
            for message in self
                .supervisor
                .receive()?
                .context("the supervisor has gone")?
            {
                self.on_message(message)?;
            }
        }
        if ready[1] {
            let _signals = self.child_signals.read(&mut [0; 256])?;
            while let Some((pid, exit)) = processes::reap() {
                if let Some(purpose) = self.children.remove(&pid) {
                    self.on_exit(purpose, exit)?;
                }
            }
        }
        if self.stopping && !self.quiet && self.has_settled() {
            self.quiet = true;
            self.done |= self.setup.runtime.hosts.len() == 1;
            self.supervisor.send(&FromInit::Quiet)?;
        }
        Ok(())
    }

    /// In a shell line the ranks' last output has still to pass through `mpirun`.
    fn has_settled(&mut self) -> bool {
        let is_empty = self.users_processes().is_empty();
        self.empty_since = self
            .empty_since
            .or(Some(Instant::now()))
            .filter(|_| is_empty);
        self.empty_since.is_some_and(|since| {
            self.setup.runtime.program.is_some() || since.elapsed() >= FORWARDING
        })
    }

    fn forward_output(&mut self, ready: &[bool]) -> io::Result<()> {
        let now = Instant::now();
        let runtime = &self.setup.runtime;
        // Once the job is being stopped, MPI's daemons only complain of losing each other.
        let only_ranks = self.stopping && (runtime.program.is_some() || runtime.index > 0);
        for (capture, &ready) in self.captures.iter_mut().zip(ready) {
            let read = if ready { capture.read() } else { None };
            let overdue = capture
                .due
                .filter(|&due| due <= now)
                .and_then(|_| capture.flush());
            let chunks = read
                .into_iter()
                .chain(overdue)
                .filter(|chunk| chunk.rank.is_some() || !only_ranks)
                .filter_map(without_noise);
            for chunk in chunks {
                let mut notes = self.refused_writes.notes_on_output(&chunk.text);
                if runtime.program.is_none() && !self.setup.is_build {
                    notes.extend(script_errors::notes_on_output(&chunk.text));
                    if let Some(error) = self.build_errors.read(&chunk.text) {
                        self.supervisor.send(&FromInit::BuildError(error))?;
                    }
                }
                for note in notes {
                    self.supervisor.send(&FromInit::Note(note))?;
                }
                self.supervisor.send(&FromInit::Output(chunk))?;
            }
        }
        self.captures.retain(|capture| !capture.ended);
        Ok(())
    }

    /// Ends what is left of the job, and sends all that it had written.
    fn drain(&mut self) -> io::Result<()> {
        let records = self
            .watcher
            .take()
            .map(WatcherLink::finish)
            .unwrap_or_default();
        processes::kill_all();
        records
            .iter()
            .try_for_each(|message| self.supervisor.send(message))?;
        // A descriptor from a forged call might never run dry.
        let patience = Instant::now() + Duration::from_secs(2);
        while !self.captures.is_empty() && Instant::now() < patience {
            let ready = wait_readable(
                self.captures.iter().map(|capture| capture.fd.as_fd()),
                Some(patience),
            )?;
            self.forward_output(&ready)?;
        }
        for note in self.missing_input.notes() {
            self.supervisor.send(&FromInit::Note(note))?;
        }
        Ok(())
    }

    /// An earlier job may have failed to write the standard input, or a script may name a folder that a
    /// mount does not have. That is the job's own failure, and must not count as the node's.
    fn fail_if_files_are_missing(&mut self) -> io::Result<()> {
        let setup = &mut self.setup;
        if setup.command.is_none() {
            return Ok(());
        }
        let is_mounted = !Path::new(&setup.folder).starts_with(WORK_DIR);
        let cause = if let Some(path) = setup
            .runtime
            .stdin
            .take_if(|path| !Path::new(path).is_file())
        {
            format!("the job has no file \"{path}\" for its standard input")
        } else if is_mounted && std::env::set_current_dir(&setup.folder).is_err() {
            let folder = std::mem::replace(&mut setup.folder, WORK_DIR.into());
            format!("the script asks to start in {folder}, and there is no such folder")
        } else {
            return Ok(());
        };
        setup.command = Some(vec!["false".into()]);
        setup.line = None;
        self.supervisor.send(&FromInit::Note(format!(
            "Nothing was run, because {cause}."
        )))
    }

    fn begin(&mut self) -> anyhow::Result<()> {
        self.fail_if_files_are_missing()?;
        let Setup {
            runtime,
            files,
            folder,
            copies,
            ..
        } = &self.setup;
        processes::limit(&self.setup).context("setting limits")?;
        runtime.save()?;
        files
            .iter()
            .try_for_each(|(path, content)| fs::write(path, content))?;
        if !self.setup.mpi.is_empty() {
            self.select(&self.setup.mpi)?;
        }
        // On the other nodes init must not touch the job's folder, which may keep it waiting.
        let Some(command) = self.setup.command.clone() else {
            return Ok(());
        };
        if !self.setup.served_folders.is_empty() {
            let (pid, endpoint) = file_server::start(&self.setup.served_folders)
                .context("starting its file server")?;
            self.children.insert(pid, Purpose::FileServer);
            self.file_server = Some(endpoint);
        }
        if runtime.has_scratch {
            // Scripts expect /scratch/$USER to be there.
            let _ = fs::create_dir(Path::new(SCRATCH_DIR).join(USER));
        }
        fs::create_dir_all(folder)?;
        std::env::set_current_dir(folder)?;
        let stdin = match &runtime.stdin {
            _ if runtime.program.is_some() || self.setup.is_build => File::open("/dev/null")?,
            Some(path) => File::open(path)?,
            None => missing_input::for_job()?,
        };
        let open = |path: &String| {
            fs::create_dir_all(Path::new(path).parent().unwrap_or(Path::new("")))?;
            File::create(path).and_then(|_| File::options().append(true).open(path))
        };
        let copies = copies.each_ref().map(|path| {
            path.as_ref().map(|path| {
                open(path).map_err(|error| {
                    format!("The output file \"{path}\" could not be made: {error}.")
                })
            })
        });
        self.start(Purpose::Command, &command, stdin)
            .with_context(|| format!("starting {}", command[0]))?;
        for (at, copy) in copies.into_iter().enumerate() {
            match copy.transpose() {
                Ok(copy) => self.captures[at].copy = copy,
                Err(note) => self.supervisor.send(&FromInit::Note(note))?,
            }
        }
        Ok(())
    }

    fn select(&self, name: &str) -> anyhow::Result<()> {
        let runtime = &self.setup.runtime;
        let mpi = runtime.mpis.iter().find(|mpi| mpi.name == name);
        Ok(settings::activate(
            runtime,
            mpi.with_context(|| {
                format!("{} does not have {name}", runtime.hosts[runtime.index].node)
            })?,
        )?)
    }

    /// Without the shells that hold MPI's daemons, and what looks up lines for the watcher.
    fn users_processes(&self) -> Vec<Pid> {
        let is_remote = |pid: &Pid| {
            matches!(
                self.children
                    .get(&pid.as_raw_nonzero().get().unsigned_abs()),
                Some(Purpose::Remote(_))
            )
        };
        processes::users_processes()
            .filter(|pid| {
                !is_remote(pid)
                    && !self
                        .watcher
                        .as_ref()
                        .is_some_and(|watcher| watcher.owns(*pid))
            })
            .collect()
    }

    /// Passes on a signal that the user has asked for.
    fn signal(&mut self, signal: skep_model::Signal, target: SignalTarget) -> io::Result<()> {
        let commands = self
            .children
            .iter()
            .filter(|(_, purpose)| matches!(purpose, Purpose::Command));
        let script: Vec<Pid> = commands
            .filter_map(|(&pid, _)| Pid::from_raw(pid as i32))
            .collect();
        let is_between_launches = !script.is_empty() && !processes::has_launch();

        let receivers = match target {
            _ if self.setup.runtime.program.is_some() => processes::ranks(),
            SignalTarget::Auto if is_between_launches => script,
            SignalTarget::Ranks if is_between_launches => {
                let note = format!(
                    "{signal} was meant for the ranks, and none was running. To signal the script itself, use --signal=B:{signal} or \"skep signal --batch\"."
                );
                return self.supervisor.send(&FromInit::Note(note));
            }
            SignalTarget::Auto | SignalTarget::Ranks => processes::ranks(),
            SignalTarget::Script => script,
            SignalTarget::All => self.users_processes(),
        };
        let signal = Signal::from_named_raw(signal.number()).ok_or(io::ErrorKind::InvalidInput)?;
        for pid in receivers {
            // It may have ended just now.
            let _ = rustix::process::kill_process(pid, signal);
        }
        Ok(())
    }

    fn on_message(&mut self, message: ToInit) -> anyhow::Result<()> {
        match message {
            ToInit::Setup(_) => {}
            ToInit::Order(Order::Kill) => self.done = true,
            ToInit::Order(Order::Sweep(round)) => self
                .watcher
                .iter_mut()
                .for_each(|watcher| watcher.ask_for_sweep(round)),
            ToInit::Order(Order::Signal(signal, target)) => self.signal(signal, target)?,
            ToInit::Order(Order::Stop) => {
                self.stopping = true;
                // Listed first, so that what a signal handler starts is not signalled too.
                for pid in self.users_processes() {
                    let _ = rustix::process::kill_process(pid, Signal::TERM);
                }
                for pid in self.frozen.drain(..) {
                    let _ = rustix::process::kill_process(pid, Signal::CONT);
                }
            }
            ToInit::Order(Order::Freeze) => {
                self.frozen = self.users_processes();
                for &pid in &self.frozen {
                    let _ = rustix::process::kill_process(pid, Signal::STOP);
                }
            }
            ToInit::Order(Order::RemoteStart(RemoteStart { id, .. })) if self.stopping => {
                self.on_exit(Purpose::Remote(id), Exit::Code(UNREACHABLE))?;
            }
            ToInit::Order(Order::RemoteStart(RemoteStart { id, mpi, line, .. })) => {
                let words = [BASH.into(), "-c".into(), line];
                if let Err(error) = self.select(&mpi).and_then(|()| {
                    Ok(self.start(Purpose::Remote(id), &words, File::open("/dev/null")?)?)
                }) {
                    self.supervisor
                        .send(&FromInit::Output(Chunk::remark(format_args!("{error:#}."))))?;
                    self.on_exit(Purpose::Remote(id), Exit::Code(UNREACHABLE))?;
                }
            }
            ToInit::Order(Order::RemoteExit(RemoteExit { id, code })) => {
                if let Some(hook) = self.awaited.remove(&id) {
                    hook.answer(code);
                }
            }
        }
        Ok(())
    }

    fn start(&mut self, purpose: Purpose, words: &[String], stdin: File) -> io::Result<()> {
        let (stdout, child_stdout) = io::pipe()?;
        let (stderr, child_stderr) = io::pipe()?;
        let Setup {
            runtime: Runtime { env, .. },
            line,
            folder,
            ..
        } = &self.setup;
        let spawn = |command: &mut Command| {
            command.envs(env).stdin(stdin.try_clone()?);
            command
                .stdout(child_stdout.try_clone()?)
                .stderr(child_stderr.try_clone()?)
                .spawn()
        };
        let mut command = Command::new(&words[0]);
        let mut child = None;
        if matches!(purpose, Purpose::Remote(_)) {
            // Init waits for the program to start, so this must be no folder that can keep it waiting.
            command.current_dir(TEMPORARY_DIR);
        } else if let Some((program, words)) = line
            .as_ref()
            .and_then(|line| plain_command::command(line, env))
        {
            child = spawn(
                Command::new(program)
                    .arg0(words[0])
                    .args(&words[1..])
                    .env("PWD", folder),
            )
            .ok();
        }
        self.children.insert(
            child
                .map_or_else(|| spawn(command.args(&words[1..])), Ok)?
                .id(),
            purpose,
        );
        self.captures
            .push(Capture::new(stdout.into(), None, Stream::Stdout));
        self.captures
            .push(Capture::new(stderr.into(), None, Stream::Stderr));
        Ok(())
    }

    fn on_exit(&mut self, purpose: Purpose, exit: Exit) -> anyhow::Result<()> {
        let message = match purpose {
            Purpose::FileServer => {
                bail!("the process that shares its folder with its other nodes was killed")
            }
            Purpose::Remote(id) => FromInit::RemoteExit(RemoteExit {
                id,
                code: exit.code(),
            }),
            Purpose::Command => {
                self.done |= !self.stopping;
                if self.setup.is_build
                    && let Some(reads) = tracer::reads()
                {
                    self.supervisor.send(&FromInit::BuildReads(reads))?;
                }
                FromInit::CommandEnded(exit)
            }
        };
        Ok(self.supervisor.send(&message)?)
    }

    fn on_call(&mut self, caller: MessageSocket, call: Call, fds: Vec<OwnedFd>) -> io::Result<()> {
        match call {
            Call::Capture { rank } => {
                let streams = fds.into_iter().zip([Stream::Stdout, Stream::Stderr]);
                self.captures
                    .extend(streams.map(|(fd, stream)| Capture::new(fd, Some(rank), stream)));
                self.callers.push(caller);
            }
            // Unanswered, so that mpirun does not kill the ranks that are still saving their work.
            Call::RankEnded { .. } if self.stopping => self.callers.push(caller),
            Call::RankEnded { failed, is_serial } => {
                match failed {
                    Some(end) => self.supervisor.send(&FromInit::RankFailed(end))?,
                    None if is_serial => self.supervisor.send(&FromInit::RankWasSerial)?,
                    None => {}
                }
                caller.answer(0);
            }
            Call::IsStopping => caller.answer(self.stopping.into()),
            Call::LaunchEnded(end) => self.pass_on(caller, &FromInit::LaunchEnded(end))?,

            Call::Note(note) => self.pass_on(caller, &FromInit::Note(note))?,
            Call::ShellError(message) => match script_errors::notes_on_output(&message).pop() {
                Some(note) => self.pass_on(caller, &FromInit::Note(note))?,
                None => caller.answer(0),
            },
            Call::WriteRefused(path) => match self.refused_writes.note_on(&path) {
                Some(note) => self.pass_on(caller, &FromInit::Note(note))?,
                None => caller.answer(0),
            },
            Call::Remote { node, line } => self.start_remote(caller, &node, line)?,
        }
        Ok(())
    }

    fn pass_on(&mut self, caller: MessageSocket, message: &FromInit) -> io::Result<()> {
        self.supervisor.send(message).map(|()| caller.answer(0))
    }

    fn start_remote(&mut self, hook: MessageSocket, name: &str, line: String) -> io::Result<()> {
        let runtime = &self.setup.runtime;
        let mpi = settings::active(runtime)
            .map(|mpi| mpi.name.clone())
            .unwrap_or_default();
        self.remote_start_bytes += line.len() + 256;
        let too_many = self.remote_start_bytes > REMOTE_START_BYTES
            || self.awaited.len() >= REMOTE_STARTS_PER_PEER * runtime.peers().len();
        let refusal = match runtime
            .peers()
            .iter()
            .map(|peer| &peer.node)
            .find(|peer| peer.as_str() == name)
        {
            None => format!("{name:?} is not one of this job's other nodes."),
            Some(_) if too_many => {
                "This job has started too many commands on its other nodes.".to_owned()
            }
            Some(node) => {
                self.next_remote_id += 1;
                self.awaited.insert(self.next_remote_id, hook);
                return self.supervisor.send(&FromInit::RemoteStart(RemoteStart {
                    id: self.next_remote_id,
                    node: node.clone(),
                    mpi,
                    line,
                    file_server: self.file_server.clone(),
                    relay: None,
                    elapsed_ms: 0,
                }));
            }
        };
        hook.answer(UNREACHABLE);
        self.supervisor
            .send(&FromInit::Output(Chunk::remark(refusal)))
    }
}
