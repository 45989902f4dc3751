//! Process 1 of the sandbox. It starts the task's commands and gathers all output.
//!
//! It exits when the task's command does, on a kill order, or when a one-node job that was told to
//! stop has done so. It has one thread, so that a job at its process limit cannot hold it up.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use rustix::process::{DumpableBehavior, Signal};
use skep_model::{Chunk, Exit, RemoteExit, RemoteStart, Stream};

use super::capture::Capture;
use super::{Call, Line, processes};
use crate::setup::Setup;
use crate::wire::{Channel, FromInit, Order, ToInit, wait_readable};

/// Only children announce their end, so a stopping job is looked at this often.
const STOP_POLL: Duration = Duration::from_millis(20);
/// Remote starts go through the spool and the server, so they are bounded as output is.
const REMOTE_START_BYTES: usize = 16 << 20;
const REMOTE_STARTS_PER_PEER: usize = 16;
/// What ssh exits with when it cannot reach a host.
const UNREACHABLE: i32 = 255;

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    ensure!(rustix::process::getpid().is_init(), "this only runs as a sandbox's first process");
    // The job has our uid, and could otherwise take our descriptors.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    fs::create_dir_all("/run/skep")?;
    let (child_signals, wake) = UnixStream::pair()?;
    signal_hook::low_level::pipe::register(signal_hook::consts::SIGCHLD, wake)?;
    let mut init = Init {
        supervisor: Channel::new(io::stdin().as_fd().try_clone_to_owned()?.into()),
        child_signals,
        listener: Line::listen()?,
        setup: Setup::default(),
        callers: Vec::new(),
        captures: Vec::new(),
        children: HashMap::new(),
        awaited: HashMap::new(),
        next_remote_id: 0,
        remote_start_bytes: 0,
        stopping: false,
        quiet: false,
        done: false,
    };
    while !init.done {
        init.turn()?;
    }
    init.drain()?;
    Ok(ExitCode::SUCCESS)
}

enum Purpose {
    Command,
    Remote(u64),
}

struct Init {
    supervisor: Channel,
    child_signals: UnixStream,
    listener: OwnedFd,
    setup: Setup,
    callers: Vec<Line>,
    captures: Vec<Capture>,
    children: HashMap<u32, Purpose>,
    /// Remote-shell hooks that wait for their command's exit code.
    awaited: HashMap<u64, Line>,
    next_remote_id: u64,
    remote_start_bytes: usize,
    stopping: bool,
    quiet: bool,
    done: bool,
}

impl Init {
    fn turn(&mut self) -> anyhow::Result<()> {
        let fds = [self.supervisor.stream.as_fd(), self.child_signals.as_fd(), self.listener.as_fd()]
            .into_iter()
            .chain(self.captures.iter().map(|capture| capture.fd.as_fd()))
            .chain(self.callers.iter().map(|caller| caller.0.as_fd()));
        let deadlines = self.captures.iter().filter_map(|capture| capture.due);
        let ready = wait_readable(fds, deadlines.chain(self.stopping.then(|| Instant::now() + STOP_POLL)).min())?;
        let (captures_ready, callers_ready) = ready[3..].split_at(self.captures.len());

        self.forward_output(captures_ready)?;
        for (caller, &ready) in std::mem::take(&mut self.callers).into_iter().zip(callers_ready) {
            if !ready {
                self.callers.push(caller);
            } else if let Ok((call, fds)) = caller.receive() {
                self.on_call(caller, call, fds)?;
            }
        }
        if ready[2] {
            self.callers.extend(Line::accept(&self.listener));
        }
        if ready[0] {
            for message in self.supervisor.receive()?.context("the supervisor has gone")? {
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
        if self.stopping && !self.quiet && processes::users_processes().next().is_none() {
            self.quiet = true;
            self.done |= !self.setup.spans_nodes;
            self.supervisor.send(&FromInit::Quiet)?;
        }
        Ok(())
    }

    fn forward_output(&mut self, ready: &[bool]) -> io::Result<()> {
        let now = Instant::now();
        for (capture, &ready) in self.captures.iter_mut().zip(ready) {
            let read = if ready { capture.read() } else { None };
            let overdue = capture.due.filter(|&due| due <= now).and_then(|_| capture.flush());
            read.into_iter().chain(overdue).try_for_each(|chunk| self.supervisor.send(&FromInit::Output(chunk)))?;
        }
        self.captures.retain(|capture| !capture.ended);
        Ok(())
    }

    /// Ends what is left of the job, and sends all that it had written.
    fn drain(&mut self) -> io::Result<()> {
        processes::kill_all();
        // A descriptor from a forged call might never run dry.
        let patience = Instant::now() + Duration::from_secs(2);
        while !self.captures.is_empty() && Instant::now() < patience {
            let ready = wait_readable(self.captures.iter().map(|capture| capture.fd.as_fd()), Some(patience))?;
            self.forward_output(&ready)?;
        }
        Ok(())
    }

    fn on_message(&mut self, message: ToInit) -> anyhow::Result<()> {
        match message {
            ToInit::Setup(setup) => {
                processes::limit(&setup).context("setting limits")?;
                setup.files.iter().try_for_each(|(path, content)| fs::write(path, content))?;
                self.setup = setup;
                if let Some(command) = self.setup.command.take() {
                    let stdin = File::open(self.setup.stdin.as_deref().unwrap_or("/dev/null"))?;
                    self.start(Purpose::Command, &command, stdin.into())
                        .with_context(|| format!("starting {}", command[0]))?;
                }
            }
            ToInit::Order(Order::Kill) => self.done = true,
            ToInit::Order(Order::Stop) => {
                self.stopping = true;
                // Listed first, so that what a signal handler starts is not signalled too.
                for pid in processes::users_processes().collect::<Vec<_>>() {
                    let _ = rustix::process::kill_process(pid, Signal::TERM);
                }
            }
            ToInit::Order(Order::RemoteStart(RemoteStart { id, line, .. })) => {
                // bash, unlike dash, leaves no shell behind to be taken for a process of the user.
                if self.stopping
                    || self.start(Purpose::Remote(id), &["bash".into(), "-c".into(), line], Stdio::null()).is_err()
                {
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

    fn start(&mut self, purpose: Purpose, words: &[String], stdin: Stdio) -> io::Result<()> {
        let (stdout, child_stdout) = io::pipe()?;
        let (stderr, child_stderr) = io::pipe()?;
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).envs(&self.setup.env).stdin(stdin).stdout(child_stdout).stderr(child_stderr);
        self.children.insert(command.spawn()?.id(), purpose);
        self.captures.push(Capture::new(stdout.into(), None, Stream::Stdout));
        self.captures.push(Capture::new(stderr.into(), None, Stream::Stderr));
        Ok(())
    }

    fn on_exit(&mut self, purpose: Purpose, exit: Exit) -> io::Result<()> {
        match purpose {
            Purpose::Remote(id) => self.supervisor.send(&FromInit::RemoteExit(RemoteExit { id, code: exit.code() })),
            Purpose::Command => {
                self.done |= !self.stopping;
                self.supervisor.send(&FromInit::CommandEnded(exit))
            }
        }
    }

    fn on_call(&mut self, caller: Line, call: Call, fds: Vec<OwnedFd>) -> io::Result<()> {
        match call {
            Call::Capture { rank } => {
                let streams = fds.into_iter().zip([Stream::Stdout, Stream::Stderr]);
                self.captures.extend(streams.map(|(fd, stream)| Capture::new(fd, Some(rank), stream)));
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
            Call::Remote { node, line } => self.start_remote(caller, &node, line)?,
        }
        Ok(())
    }

    fn start_remote(&mut self, hook: Line, name: &str, line: String) -> io::Result<()> {
        self.remote_start_bytes += line.len() + 256;
        let too_many = self.remote_start_bytes > REMOTE_START_BYTES
            || self.awaited.len() >= REMOTE_STARTS_PER_PEER * self.setup.peers.len();
        let refusal = match self.setup.peers.iter().find(|peer| peer.as_str() == name) {
            None => format!("{name:?} is not one of this job's other nodes."),
            Some(_) if too_many => "This job has started too many commands on its other nodes.".to_owned(),
            Some(node) => {
                self.next_remote_id += 1;
                self.awaited.insert(self.next_remote_id, hook);
                return self.supervisor.send(&FromInit::RemoteStart(RemoteStart {
                    id: self.next_remote_id,
                    node: node.clone(),
                    line,
                }));
            }
        };
        hook.answer(UNREACHABLE);
        self.supervisor.send(&FromInit::Output(Chunk::remark(refusal)))
    }
}
