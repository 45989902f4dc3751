//! Starts the helper that serves terminals when the first stream comes. Most jobs never get one.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;

use super::{ChildRole, Init};
use crate::helpers::TERMINALS;
use crate::image::BIN;
use crate::inside::calls::Caller;

impl Init<'_> {
    /// Returns the socket for streams, unless a helper is listening on it.
    pub(super) fn unanswered_streams(&self) -> Option<&UnixListener> {
        let is_own_command = self.setup.runtime.terminals.is_own_command();
        let has_helper = self
            .children
            .values()
            .any(|role| matches!(role, ChildRole::Terminals));
        (!is_own_command && !has_helper).then_some(self.streams)
    }

    pub(super) fn start_terminals(&mut self) {
        let words = [format!("{BIN}/{TERMINALS}")];
        let has_started = !self.is_stopping
            && !self.setup.refuses_streams
            && File::open("/dev/null")
                .and_then(|stdin| self.spawn(ChildRole::Terminals, &words, stdin))
                .is_ok();
        if !has_started {
            self.refuse_waiting_streams();
        }
    }

    /// Closes the streams that nobody has taken, so that they do not wake init again and again.
    pub(super) fn refuse_waiting_streams(&self) {
        while self.streams.accept().is_ok() {}
    }

    pub(super) fn hand_streams_to(&self, helper: &Caller) {
        let mut fds = vec![self.streams.as_fd()];
        fds.extend(
            self.typed_input
                .as_ref()
                .map(|input| input.keyboard.as_fd()),
        );
        // The helper may have been killed meanwhile.
        let _ = helper.0.send(&0, &fds);
    }
}
