//! Writes what a job's owner types to the terminal that is the job's standard input.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;

use skep_model::stream::StreamReply;

use crate::inside::calls::{Call, call_init};

/// This byte has the terminal pass on the line so far, or else report the end of the input. It
/// stands in for Ctrl+D, and is in no UTF-8 text.
pub(in crate::inside) const END_OF_FILE: u8 = 0xff;
/// A terminal drops what a line has beyond 4095 bytes.
const MAX_PIECE_BYTES: usize = 4000;
/// A terminal reports the end once for each such byte, and programs may well read again.
const ENDS: usize = 256;

/// The terminal's outer end, until the input has been ended.
pub(super) struct Keyboard(Option<File>);

impl Keyboard {
    pub fn new(terminal: Option<OwnedFd>) -> Self {
        Self(terminal.map(File::from))
    }

    /// Waits while the job has much input that it has not read.
    pub fn type_text(&mut self, mut text: &str, end: bool) -> io::Result<StreamReply> {
        let Some(terminal) = &mut self.0 else {
            return Ok(StreamReply::InputIsClosed);
        };

        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.floor_char_boundary(MAX_PIECE_BYTES));
            call_init(&Call::Typed(piece.to_owned()))?;
            terminal.write_all(piece.as_bytes())?;
            if !piece.ends_with('\n') {
                terminal.write_all(&[END_OF_FILE])?;
            }
            text = rest;
        }

        if end && let Some(mut terminal) = self.0.take() {
            // This goes on for as long as the job keeps reading, and waits while it does not.
            std::thread::Builder::new()
                .spawn(move || while terminal.write_all(&[END_OF_FILE; ENDS]).is_ok() {})?;
        }
        Ok(StreamReply::Done)
    }
}
