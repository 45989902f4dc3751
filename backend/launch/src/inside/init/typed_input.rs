//! The standard input of a job whose owner types it.
//!
//! The input is a terminal, because only then does C flush a prompt that has no line end before it
//! reads. The viewer edits and echoes the lines, so this terminal passes every character on as it is.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};
use skep_model::{Chunk, Stream};

use super::Init;
use crate::inside::terminals::keyboard::END_OF_FILE;
use crate::inside::terminals::pty::Pty;
use crate::ipc::messages::FromInit;

const CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// A special character with this value is turned off.
const DISABLED: u8 = 0;

pub(super) struct TypedInput {
    /// The terminal's outer end, to which the typed text is written.
    pub keyboard: OwnedFd,
    /// Init's own handle on the inner end. It keeps the text that no process has read yet.
    inner: OwnedFd,
    pub check_due: Instant,
    was_awaited: bool,
}

impl TypedInput {
    /// Returns the input, and the path at which the job opens it.
    pub fn open() -> io::Result<(Self, String)> {
        let pty = Pty::open()?;
        let mut modes = tcgetattr(&pty.inner)?;
        modes.make_raw();
        // Only a terminal that reads by lines can signal the end of the input.
        modes.local_modes |= LocalModes::ICANON;
        modes.special_codes[SpecialCodeIndex::VEOF] = END_OF_FILE;
        modes.special_codes[SpecialCodeIndex::VERASE] = DISABLED;
        modes.special_codes[SpecialCodeIndex::VKILL] = DISABLED;
        tcsetattr(&pty.inner, OptionalActions::Now, &modes)?;
        rustix::io::ioctl_fionbio(&pty.inner, true)?;

        let path = pty.inner_path()?;
        let input = Self {
            keyboard: pty.outer,
            inner: pty.inner,
            check_due: Instant::now(),
            was_awaited: false,
        };
        Ok((input, path))
    }

    /// Returns whether a process is blocked in a read of the input. A terminal lets one reader in at
    /// a time, so a read of no bytes is refused exactly then, and otherwise takes nothing.
    fn is_awaited(&self) -> bool {
        rustix::io::read(&self.inner, &mut [0u8; 0]) == Err(Errno::AGAIN)
    }
}

impl Init<'_> {
    /// Tells the supervisor when a process begins or ceases to wait for input.
    pub(super) fn check_typed_input(&mut self) -> io::Result<()> {
        let Some(input) = &mut self.typed_input else {
            return Ok(());
        };
        let now = Instant::now();
        if now < input.check_due {
            return Ok(());
        }
        input.check_due = now + CHECK_INTERVAL;

        let is_awaited = input.is_awaited();
        if std::mem::replace(&mut input.was_awaited, is_awaited) == is_awaited {
            return Ok(());
        }
        if is_awaited {
            self.flush_unfinished_lines()?;
        }
        self.send(&FromInit::AwaitsInput(is_awaited))
    }

    /// Adds typed text to the log, after the prompt that it answers.
    pub(super) fn echo_input(&mut self, text: String) -> io::Result<()> {
        self.flush_unfinished_lines()?;
        self.send(&FromInit::Output(Chunk {
            rank: None,
            stream: Stream::Stdin,
            text,
        }))
    }

    fn flush_unfinished_lines(&mut self) -> io::Result<()> {
        self.forward_output(&vec![true; self.captures.len()])?;
        let now = Instant::now();
        for capture in &mut self.captures {
            capture.flush_due = capture.flush_due.map(|_| now);
        }
        self.forward_output(&vec![false; self.captures.len()])
    }
}
