//! Waits for anything to happen in the sandbox, and passes each event to the code that handles it.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use skep_model::Exit;

use super::{ChildRole, Init};
use crate::inside::calls::Caller;
use crate::inside::{processes, tracer};
use crate::ipc::messages::FromInit;
use crate::ipc::{MessageSocket, PollSet};

const WATCHER_LOST: &str = "Skep could not watch this job to its end, so findings and parts of its \
                            profile may be missing.";
/// Only children announce their end, so a stopping job is looked at this often.
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The sources that have something to read.
struct Ready {
    supervisor: bool,
    child_signals: bool,
    listener: bool,
    captures: Vec<bool>,
    callers: Vec<bool>,
    watcher: bool,
    streams: bool,
    fallocate_calls: bool,
}

impl Init<'_> {
    /// Waits once, and handles all that has happened.
    pub(super) fn handle_events(&mut self) -> anyhow::Result<()> {
        let ready = self.wait()?;

        if ready.watcher {
            self.forward_watcher_messages()?;
        }
        self.forward_output(&ready.captures)?;
        self.check_memory()?;
        self.check_typed_input()?;
        self.receive_calls(&ready.callers)?;
        if ready.listener
            && let Ok(socket) = MessageSocket::accept(&self.listener)
        {
            self.callers.push(Caller(socket));
        }
        if ready.streams {
            self.start_terminals();
        }
        if ready.fallocate_calls
            && let Some(calls) = self.fallocate_calls
        {
            calls.answer_next();
        }
        if ready.supervisor {
            let messages = self
                .supervisor
                .receive()?
                .context("the supervisor has gone")?;
            for message in messages {
                self.on_message(message)?;
            }
        }
        if ready.child_signals {
            self.reap_children()?;
        }
        Ok(self.report_if_quiet()?)
    }

    fn wait(&self) -> io::Result<Ready> {
        let mut poll = PollSet::default();
        let supervisor = poll.add(&self.supervisor);
        let child_signals = poll.add(self.child_signals);
        let listener = poll.add(&self.listener);
        let captures = poll.add_all(&self.captures);
        let callers = poll.add_all(&self.callers);
        let watcher = poll.add_all(&self.watcher);
        let streams = poll.add_all(self.unanswered_streams());
        let fallocate_calls = poll.add_all(self.fallocate_calls);

        let readable = poll.wait(self.next_wake_up())?;
        Ok(Ready {
            supervisor: readable.any(&supervisor),
            child_signals: readable.any(&child_signals),
            listener: readable.any(&listener),
            captures: readable.each(&captures).to_vec(),
            callers: readable.each(&callers).to_vec(),
            watcher: readable.any(&watcher),
            streams: readable.any(&streams),
            fallocate_calls: readable.any(&fallocate_calls),
        })
    }

    fn next_wake_up(&self) -> Option<Instant> {
        let flush_due = self
            .captures
            .iter()
            .filter_map(|capture| capture.flush_due)
            .min();
        let memory_check_due = self.memory.as_ref().map(|memory| memory.due);
        let stop_check_due = self
            .is_stopping
            .then(|| Instant::now() + STOP_POLL_INTERVAL);
        let input_check_due = self.typed_input.as_ref().map(|input| input.check_due);
        [flush_due, memory_check_due, stop_check_due, input_check_due]
            .into_iter()
            .flatten()
            .min()
    }

    fn forward_watcher_messages(&mut self) -> io::Result<()> {
        let Some(watcher) = &mut self.watcher else {
            return Ok(());
        };
        let Some(messages) = watcher.on_readable() else {
            self.watcher = None;
            return self.send_note(WATCHER_LOST.into());
        };

        for message in &messages {
            self.send(message)?;
        }
        Ok(())
    }

    fn check_memory(&mut self) -> io::Result<()> {
        if let Some(memory) = &mut self.memory
            && memory.is_over_limit()
        {
            self.memory = None;
            self.send(&FromInit::OutOfMemory)?;
        }
        Ok(())
    }

    fn reap_children(&mut self) -> anyhow::Result<()> {
        let _signal_count = self.child_signals.read(&mut [0; 256])?;
        while let Some((pid, exit)) = processes::reap() {
            match self.children.remove(&pid) {
                Some(ChildRole::Command) => self.on_command_exit(exit)?,
                Some(ChildRole::Remote(id)) => self.report_remote_exit(id, exit.code())?,
                Some(ChildRole::FileServer) => {
                    bail!("the process that shares its folder with its other nodes was killed");
                }
                Some(ChildRole::Terminals) => self.refuse_waiting_streams(),
                // Init also inherits the job's orphans.
                None => {}
            }
        }
        Ok(())
    }

    fn on_command_exit(&mut self, exit: Exit) -> io::Result<()> {
        // A job that is being stopped may have other processes that are still saving their work.
        if !self.is_stopping {
            self.is_done = true;
        }
        if self.setup.is_build
            && let Some(reads) = tracer::saved_reads()
        {
            self.send(&FromInit::BuildReads(reads))?;
        }
        self.send(&FromInit::CommandEnded(exit))
    }
}
