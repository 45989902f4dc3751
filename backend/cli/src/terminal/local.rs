//! This process's own standard input, and the terminal behind it.

use std::io::{self, IsTerminal};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::getpgrp;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr};
use tokio::sync::mpsc;

const PIECE_BYTES: usize = 64 << 10;
const FOREGROUND_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// Returns whether somebody can type at this process.
pub(crate) fn has_keyboard() -> bool {
    io::stdin().is_terminal() && !is_in_background()
}

fn is_in_background() -> bool {
    tcgetpgrp(io::stdin()).is_ok_and(|foreground| foreground != getpgrp())
}

/// Returns the terminal's columns and rows, if it knows them.
pub(super) fn size() -> Option<(u16, u16)> {
    let size = tcgetwinsize(io::stdin()).ok()?;
    (size.ws_col > 0 && size.ws_row > 0).then_some((size.ws_col, size.ws_row))
}

/// Reads standard input in pieces, as it comes. The channel closes at its end.
pub(super) fn read_input() -> mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut buffer = vec![0; PIECE_BYTES];
        loop {
            match read_in_foreground(&mut buffer) {
                Err(Errno::INTR | Errno::AGAIN) => {}
                Ok(0) | Err(_) => return,
                Ok(length) => {
                    if sender.blocking_send(buffer[..length].to_vec()).is_err() {
                        return;
                    }
                }
            }
        }
    });
    receiver
}

/// A read from the terminal would stop a process that has been put in the background.
fn read_in_foreground(buffer: &mut [u8]) -> Result<usize, Errno> {
    let stdin = io::stdin();
    poll(&mut [PollFd::new(&stdin, PollFlags::IN)], None)?;
    if is_in_background() {
        std::thread::sleep(FOREGROUND_CHECK_INTERVAL);
        return Err(Errno::AGAIN);
    }
    rustix::io::read(&stdin, buffer)
}

/// While this lives, the terminal passes on every key at once, and echoes nothing.
pub(super) struct RawMode {
    before: Termios,
}

impl RawMode {
    pub fn enter() -> io::Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self { before })
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // This fails only if the terminal has gone.
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.before);
    }
}
