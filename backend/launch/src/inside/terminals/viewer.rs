//! Serves one stream that is attached to a session: its input one way, and the output the other.

use std::io::{self, BufReader};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use std::sync::mpsc::TrySendError;

use skep_model::stream::Frame;
use skep_model::terminal::{TerminalMessage, TerminalOptions, ViewerMessage};

use super::session::{Session, State};
use super::{receive, send};

const MAX_OUTPUT_BYTES: usize = 32 << 10;

pub(super) struct Viewer<'a> {
    session: &'a Session,
    stream: &'a UnixStream,
    /// The most output that is sent beyond `acknowledged`.
    window: u64,
    /// This and the flags change only while the session's state is locked, so no wake-up is lost.
    acknowledged: AtomicU64,
    has_left: AtomicBool,
    is_input_blocked: AtomicBool,
}

/// Returns when the viewer has left, or has been told of the shell's end.
pub(super) fn serve(
    session: &Session,
    reader: BufReader<&UnixStream>,
    options: &TerminalOptions,
) -> io::Result<()> {
    let viewer = Viewer {
        session,
        stream: reader.get_ref(),
        window: options
            .window
            .map_or(u64::MAX, |window| window.max(1).into()),
        acknowledged: AtomicU64::new(0),
        has_left: AtomicBool::new(false),
        is_input_blocked: AtomicBool::new(false),
    };
    if let Some((columns, rows)) = options.columns.zip(options.rows) {
        session.resize(columns, rows);
    }

    session.update(|state| state.viewers += 1);
    let result = std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, || viewer.take_input(reader))?;
        let result = viewer.send_output(options.offset.unwrap_or(0));
        // Closing a socket with unread input would make the worker lose the last of the output. So
        // the input is read until the worker has seen this end, and closes its own.
        let _ = viewer.stream.shutdown(Shutdown::Write);
        result
    });
    session.update(|state| state.viewers -= 1);
    result
}

impl Viewer<'_> {
    fn take_input(&self, mut reader: BufReader<&UnixStream>) {
        while let Ok(frame) = receive(&mut reader) {
            match frame {
                Frame::Bytes(bytes) => self.pass_input(bytes),
                json => {
                    if let Some(message) = json.message() {
                        self.on_message(&message);
                    }
                }
            }
        }
        self.session
            .update(|_| self.has_left.store(true, Ordering::Relaxed));
    }

    fn pass_input(&self, bytes: Vec<u8>) {
        let set_blocked = |is_blocked| {
            self.session
                .update(|_| self.is_input_blocked.store(is_blocked, Ordering::Relaxed));
        };
        // Sending fails only once the shell has closed its input.
        if let Some(input) = self.session.input()
            && let Err(TrySendError::Full(bytes)) = input.try_send(bytes)
        {
            set_blocked(true);
            let _ = input.send(bytes);
            set_blocked(false);
        }
    }

    fn on_message(&self, message: &ViewerMessage) {
        match *message {
            ViewerMessage::Resize { columns, rows } => self.session.resize(columns, rows),
            ViewerMessage::Ack { offset } => self.acknowledge(offset),
            ViewerMessage::EndInput => self.session.end_input(),
            ViewerMessage::HangUp => self.session.hang_up(None),
        }
    }

    fn acknowledge(&self, offset: u64) {
        self.session.update(|_| {
            self.acknowledged.fetch_max(offset, Ordering::Relaxed);
        });
    }

    /// Returns how much output the viewer may be sent, if it has all before `offset`.
    fn room_after(&self, offset: u64) -> u64 {
        // Acknowledgements are stuck behind blocked input, which the shell may not read before it
        // has printed more.
        if self.is_input_blocked.load(Ordering::Relaxed) {
            return u64::MAX;
        }
        let acknowledged = self.acknowledged.load(Ordering::Relaxed);
        acknowledged
            .saturating_add(self.window)
            .saturating_sub(offset)
    }

    fn has_news(&self, state: &State, offset: u64) -> bool {
        if offset < state.scrollback.end() {
            self.room_after(offset) > 0
        } else {
            state.exit_code.is_some()
        }
    }

    fn send_output(&self, wanted_offset: u64) -> io::Result<()> {
        let old_queries = self.session.old_queries();
        let mut offset = self.move_to(wanted_offset)?;
        loop {
            let has_left = || self.has_left.load(Ordering::Relaxed);
            let state = self
                .session
                .wait_until(|state| has_left() || self.has_news(state, offset));
            if has_left() {
                return Ok(());
            }
            if offset < state.scrollback.start() {
                drop(state);
                offset = self.move_to(offset)?;
                continue;
            }
            if let Some(code) = state.exit_code
                && offset == state.scrollback.end()
            {
                let reason = state.reason.clone();
                drop(state);
                send(
                    self.stream,
                    &Frame::json(&TerminalMessage::Exit { code, reason }),
                )?;
                self.session.update(|state| state.is_end_sent = true);
                return Ok(());
            }

            let max_bytes = self.room_after(offset).min(MAX_OUTPUT_BYTES as u64);
            let mut message = state.scrollback.message_at(offset, max_bytes as usize);
            drop(state);
            old_queries.erase(&mut message[1..], offset);
            offset += message.len() as u64 - 1;
            send(self.stream, &Frame::Bytes(message))?;
            self.session
                .update(|state| state.sent = state.sent.max(offset));
        }
    }

    /// Tells the viewer the nearest offset to `wanted` at which there is output, and returns that.
    fn move_to(&self, wanted: u64) -> io::Result<u64> {
        let state = self.session.state();
        let offset = wanted.clamp(state.scrollback.start(), state.scrollback.end());
        drop(state);

        self.acknowledge(offset);
        self.session
            .update(|state| state.sent = state.sent.max(offset));
        send(
            self.stream,
            &Frame::json(&TerminalMessage::Position { offset }),
        )?;
        Ok(offset)
    }
}
