//! Answers the calls of the helpers in the sandbox.

use std::io;
use std::os::fd::OwnedFd;

use skep_model::Stream;

use super::Init;
use super::capture::Capture;
use crate::inside::calls::{Call, Caller};
use crate::inside::hints::script_errors;
use crate::ipc::messages::FromInit;

impl Init<'_> {
    /// Takes one call from each caller that is `ready`, and drops those that have gone.
    pub(super) fn receive_calls(&mut self, ready: &[bool]) -> io::Result<()> {
        let callers = std::mem::take(&mut self.callers);
        for (caller, &is_ready) in callers.into_iter().zip(ready) {
            if !is_ready {
                self.callers.push(caller);
            } else if let Ok((call, fds)) = caller.0.receive() {
                self.on_call(caller, call, fds)?;
            }
        }
        Ok(())
    }

    fn on_call(&mut self, caller: Caller, call: Call, fds: Vec<OwnedFd>) -> io::Result<()> {
        match call {
            Call::Capture { rank } => {
                for (fd, stream) in fds.into_iter().zip([Stream::Stdout, Stream::Stderr]) {
                    self.captures.push(Capture::new(fd, Some(rank), stream));
                }
                self.callers.push(caller);
            }
            // This gets no answer, so that mpirun does not kill the ranks that are still saving
            // their work.
            Call::RankEnded { .. } if self.is_stopping => self.callers.push(caller),
            Call::RankEnded { failed, is_serial } => {
                match failed {
                    Some(end) => self.send(&FromInit::RankFailed(end))?,
                    None if is_serial => self.send(&FromInit::RankWasSerial)?,
                    None => {}
                }
                caller.answer(0);
            }
            Call::IsStopping => caller.answer(self.is_stopping.into()),
            Call::LaunchEnded(end) => {
                self.send(&FromInit::LaunchEnded(end))?;
                caller.answer(0);
            }
            Call::ChangedResult(change) => {
                self.send(&FromInit::ChangedResult(change))?;
                caller.answer(0);
            }
            Call::Note(note) => self.note_and_answer(caller, Some(note))?,
            Call::BuildWarning(line) => {
                self.send(&FromInit::BuildWarning(line))?;
                caller.answer(0);
            }
            Call::ShellError(message) => {
                let note = script_errors::notes_on_output(&message).pop();
                self.note_and_answer(caller, note)?;
            }
            Call::WriteRefused(path) => {
                let note = self.refused_writes.note_on(&path);
                self.note_and_answer(caller, note)?;
            }
            Call::NotRun(reason) => {
                self.send(&FromInit::NotRun(reason))?;
                caller.answer(0);
            }
            Call::WasIdle(idle_s) => {
                self.send(&FromInit::WasIdle(idle_s))?;
                caller.answer(0);
            }
            Call::TakeStreams => self.hand_streams_to(&caller),
            Call::Typed(text) => {
                self.echo_input(text)?;
                caller.answer(0);
            }
            Call::Remote { node, line } => self.request_remote_start(caller, &node, line)?,
        }
        Ok(())
    }

    fn note_and_answer(&mut self, caller: Caller, note: Option<String>) -> io::Result<()> {
        if let Some(note) = note {
            self.send_note(note)?;
        }
        caller.answer(0);
        Ok(())
    }
}
