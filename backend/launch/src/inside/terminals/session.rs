//! One shell with its scrollback. It runs on while nobody looks at it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, PidfdFlags, Signal};
use skep_model::Exit;

use super::pty;
use super::queries::Queries;
use super::scrollback::{SCROLLBACK_BYTES, Scrollback};
use super::shell::{Output, Shell};
use crate::ipc::PollSet;

const READ_BYTES: usize = 16 << 10;
/// The shell is held up while its quickest viewer is this far behind, so that one viewer at least
/// misses nothing.
const MAX_UNSENT_BYTES: u64 = (SCROLLBACK_BYTES - READ_BYTES) as u64;
/// A process that the shell has left behind may print for ever, so only this much is read after
/// the shell's end. It is more than a pipe holds.
const MAX_LAST_READS: usize = 128;
const MAX_WAITING_INPUTS: usize = 64;
/// A shell that ignores a hang-up for this long is killed.
const HANG_UP_GRACE: Duration = Duration::from_secs(2);

pub(super) struct Session {
    state: Mutex<State>,
    /// This signals any change to the state.
    pub changed: Condvar,
    /// The shell's process, which leads a process group.
    leader: Pid,
    terminal: Option<OwnedFd>,
}

pub(super) struct State {
    pub scrollback: Scrollback,
    pub viewers: usize,
    /// Some viewer has been sent all output before this offset.
    pub sent: u64,
    pub active_at: Instant,
    pub exit_code: Option<i32>,
    /// Some viewer has been sent the last output and the exit code.
    pub is_end_sent: bool,
    /// Why Skep has ended the shell, if it has.
    pub reason: Option<String>,
    pub hung_up_at: Option<Instant>,
    /// The queue of the thread that writes the shell's input. A piped shell's input closes with it.
    input: Option<SyncSender<Vec<u8>>>,
}

impl State {
    /// Returns the output that is still kept and that no viewer has been sent.
    pub fn unsent_output(&self) -> Vec<u8> {
        self.scrollback.bytes_from(self.sent)
    }
}

impl Session {
    /// Finds the queries that some viewer has been sent already. A pipe's output has none.
    pub fn old_queries(&self) -> Queries {
        if self.terminal.is_none() {
            return Queries::default();
        }
        let state = self.state();
        let start = state.scrollback.start();
        let mut output = state.scrollback.bytes_from(start);
        output.truncate(state.sent.saturating_sub(start) as usize);
        drop(state);
        Queries::find(&output, start)
    }

    pub fn start(shell: Shell) -> io::Result<Arc<Self>> {
        let Shell {
            process,
            input,
            outputs,
            terminal,
        } = shell;
        let leader = Pid::from_child(&process);
        let ending = rustix::process::pidfd_open(leader, PidfdFlags::empty())?;
        let (sender, typed) = mpsc::sync_channel(MAX_WAITING_INPUTS);
        let session = Arc::new(Self {
            state: Mutex::new(State {
                scrollback: Scrollback::default(),
                viewers: 0,
                sent: 0,
                active_at: Instant::now(),
                exit_code: None,
                is_end_sent: false,
                reason: None,
                hung_up_at: None,
                input: Some(sender),
            }),
            changed: Condvar::new(),
            leader,
            terminal,
        });

        // Input has a thread of its own, so that a shell which does not read holds up no viewer's
        // acknowledgements.
        std::thread::Builder::new().spawn(move || write_input(input, &typed))?;
        let reader = session.clone();
        std::thread::Builder::new().spawn(move || reader.follow(process, &ending, outputs))?;
        Ok(session)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the state once `is_ready` holds for it.
    pub fn wait_until(&self, mut is_ready: impl FnMut(&State) -> bool) -> MutexGuard<'_, State> {
        self.changed
            .wait_while(self.state(), |state| !is_ready(state))
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.changed.notify_all();
    }

    /// Returns the queue for input that is about to be sent, unless the input has ended.
    pub fn input(&self) -> Option<SyncSender<Vec<u8>>> {
        let mut state = self.state();
        state.active_at = Instant::now();
        state.input.clone()
    }

    pub fn end_input(&self) {
        if self.terminal.is_none() {
            self.state().input = None;
        }
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        if let Some(terminal) = &self.terminal {
            let _ = pty::resize(terminal, columns, rows);
        }
    }

    /// Tells the shell that its terminal has gone.
    pub fn hang_up(&self, reason: Option<String>) {
        self.update(|state| {
            if state.exit_code.is_none() && state.hung_up_at.is_none() {
                state.hung_up_at = Some(Instant::now());
                state.reason = reason;
                let _ = rustix::process::kill_process_group(self.leader, Signal::HUP);
            }
        });
    }

    /// Kills a shell that has ignored its hang-up for too long.
    pub fn kill_if_overdue(&self) {
        let state = self.state();
        if state.exit_code.is_none()
            && state
                .hung_up_at
                .is_some_and(|time| time.elapsed() > HANG_UP_GRACE)
        {
            let _ = rustix::process::kill_process_group(self.leader, Signal::KILL);
        }
    }

    /// Keeps the shell's output until the shell ends, and then records how it did.
    fn follow(&self, mut process: Child, ending: &OwnedFd, mut outputs: Vec<Output>) {
        while let Ok(false) = self.read_ready(&mut outputs, Some(ending)) {}
        for _ in 0..MAX_LAST_READS {
            if !matches!(self.read_ready(&mut outputs, None), Ok(false)) {
                break;
            }
        }

        let exit = match process.wait() {
            Ok(status) => status
                .signal()
                .map_or(Exit::Code(status.code().unwrap_or(1)), Exit::Signal),
            Err(_) => Exit::Code(1),
        };
        self.update(|state| {
            state.exit_code = Some(exit.code());
            state.active_at = Instant::now();
            state.input = None;
        });
    }

    /// Reads once from each output that has something, and returns whether that was the last time.
    /// With `ending`, it waits for output or for the shell's end. Without it, it does not wait.
    fn read_ready(&self, outputs: &mut Vec<Output>, ending: Option<&OwnedFd>) -> io::Result<bool> {
        let mut poll = PollSet::default();
        let sources = poll.add_all(outputs.iter().map(|output| &output.source));
        let end = poll.add_all(ending);
        let readable = poll.wait(ending.is_none().then(Instant::now))?;

        let mut is_ready = readable.each(&sources).iter();
        outputs.retain(|output| is_ready.next() != Some(&true) || self.read(output));
        Ok(readable.any(&end) || (ending.is_none() && !readable.any(&sources)))
    }

    /// Returns false if the output has ended.
    fn read(&self, output: &Output) -> bool {
        let mut buffer = [0; READ_BYTES];
        // A terminal ends with an error.
        let Ok(length @ 1..) =
            rustix::io::retry_on_intr(|| rustix::io::read(&output.source, &mut buffer))
        else {
            return false;
        };

        let mut state = self.wait_until(|state| {
            // A terminal's old output may scroll away unseen, but a pipe's must all arrive.
            let is_unwatched = self.terminal.is_some() && state.viewers == 0;
            let unsent = state.scrollback.end() - state.sent;
            is_unwatched || unsent <= MAX_UNSENT_BYTES || state.hung_up_at.is_some()
        });
        state.scrollback.push(output.stream, &buffer[..length]);
        state.active_at = Instant::now();
        self.changed.notify_all();
        true
    }
}

fn write_input(mut input: File, typed: &Receiver<Vec<u8>>) {
    while let Ok(bytes) = typed.recv() {
        if input.write_all(&bytes).is_err() {
            break;
        }
    }
}
