//! Forwards the job's output to the supervisor, with notes on the errors that it shows.

use std::io;
use std::time::{Duration, Instant};

use skep_model::Chunk;

use super::Init;
use crate::inside::hints::script_errors;
use crate::inside::watcher::WatcherLink;
use crate::inside::{processes, trials};
use crate::ipc::PollSet;
use crate::ipc::messages::FromInit;
use crate::mpi::without_noise;

/// The last output is read for at most this long, since a descriptor from a forged call might never
/// run dry.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

impl Init<'_> {
    /// Reads the captures that are `ready`, and sends their whole lines and any overdue part of a
    /// line.
    pub(super) fn forward_output(&mut self, ready: &[bool]) -> io::Result<()> {
        let now = Instant::now();
        for (index, &is_ready) in ready.iter().enumerate() {
            let capture = &mut self.captures[index];
            let lines = if is_ready { capture.read() } else { None };
            let overdue = capture.flush_if_due(now);
            if let Some(note) = capture.copy_failure.take() {
                self.send_note(note)?;
            }
            for chunk in lines.into_iter().chain(overdue) {
                self.forward_chunk(chunk)?;
            }
        }

        self.captures.retain(|capture| !capture.has_ended);
        Ok(())
    }

    fn forward_chunk(&mut self, chunk: Chunk) -> io::Result<()> {
        let runtime = &self.setup.runtime;
        // Once the job is being stopped, MPI's daemons only complain of losing each other.
        let is_from_launcher =
            chunk.rank.is_none() && (runtime.program.is_some() || runtime.index > 0);
        if self.is_stopping && is_from_launcher {
            return Ok(());
        }
        let Some(chunk) = without_noise(chunk) else {
            return Ok(());
        };

        let mut notes = self.refused_writes.notes_on_output(&chunk.text);
        let is_script = runtime.program.is_none() && !self.setup.is_build;
        if is_script {
            notes.extend(script_errors::notes_on_output(&chunk.text));
            if let Some(error) = self.build_errors.read(&chunk.text) {
                self.send(&FromInit::BuildError(error))?;
            }
        }

        for note in notes {
            self.send_note(note)?;
        }
        self.send(&FromInit::Output(chunk))
    }

    /// Ends what is left of the job, and sends all that it had written.
    pub(super) fn end_task(&mut self) -> io::Result<()> {
        let last_messages = self.watcher.take().map(WatcherLink::finish);
        processes::kill_all();
        if self.setup.runtime.time_for_trials_s.is_some() && self.setup.runtime.index == 0 {
            trials::folder::remove();
        }
        for message in last_messages.unwrap_or_default() {
            self.send(&message)?;
        }

        let deadline = Instant::now() + DRAIN_TIMEOUT;
        while !self.captures.is_empty() && Instant::now() < deadline {
            let mut poll = PollSet::default();
            let captures = poll.add_all(&self.captures);
            let readable = poll.wait(Some(deadline))?;
            self.forward_output(readable.each(&captures))?;
        }

        for note in self.missing_input.notes() {
            self.send_note(note)?;
        }
        Ok(())
    }
}
