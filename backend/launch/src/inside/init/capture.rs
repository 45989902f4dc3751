//! Turns one stream's bytes into chunks of whole lines, so that ranks do not cut into each other.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use encoding_rs::{Decoder, UTF_8};
use rustix::io::Errno;
use skep_model::{Chunk, Stream};

use super::output_copy::OutputCopy;

/// An unfinished line, such as a row of progress dots, waits this long for its end.
const FLUSH_DELAY: Duration = Duration::from_millis(250);
const MAX_HELD_BYTES: usize = 1 << 16;

struct LineBuffer {
    decoder: Decoder,
    held: String,
}

impl LineBuffer {
    fn new() -> Self {
        Self {
            decoder: UTF_8.new_decoder_without_bom_handling(),
            held: String::new(),
        }
    }

    /// Returns the lines that `bytes` complete. An empty slice stands for the end of the stream.
    fn push(&mut self, bytes: &[u8]) -> String {
        let is_end = bytes.is_empty();
        let max_length = self
            .decoder
            .max_utf8_buffer_length(bytes.len())
            .expect("a read is small");
        self.held.reserve(max_length);
        let _ = self.decoder.decode_to_string(bytes, &mut self.held, is_end);

        let complete = match self.held.rfind('\n') {
            _ if is_end => self.held.len(),
            Some(newline) => newline + 1,
            None if self.held.len() >= MAX_HELD_BYTES => self.held.len(),
            None => 0,
        };
        self.held.drain(..complete).collect()
    }
}

/// One stream of output that init reads.
pub(super) struct Capture {
    fd: OwnedFd,
    rank: Option<u32>,
    stream: Stream,
    lines: LineBuffer,
    pub copy: Option<OutputCopy>,
    /// The note on why the copy was given up, until that has been sent.
    pub copy_failure: Option<String>,
    /// The time at which the unfinished line is sent as it is.
    pub flush_due: Option<Instant>,
    pub has_ended: bool,
}

impl Capture {
    pub fn new(fd: OwnedFd, rank: Option<u32>, stream: Stream) -> Self {
        let has_ended = rustix::io::ioctl_fionbio(&fd, true).is_err();
        Self {
            fd,
            rank,
            stream,
            lines: LineBuffer::new(),
            copy: None,
            copy_failure: None,
            flush_due: None,
            has_ended,
        }
    }

    /// Reads once, and returns the lines that this completes.
    pub fn read(&mut self) -> Option<Chunk> {
        let mut buffer = [0; 1 << 16];
        let length = match rustix::io::read(&self.fd, &mut buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return None,
            // A terminal ends with EIO.
            result => result.unwrap_or(0),
        };
        self.has_ended = length == 0;

        if let Some(copy) = &mut self.copy
            && let Err(note) = copy.write(&buffer[..length])
        {
            // Later writes might succeed, and would leave a gap that nobody sees.
            self.copy = None;
            self.copy_failure = Some(note);
        }

        let text = self.lines.push(&buffer[..length]);
        let is_new_line = !text.is_empty() || self.flush_due.is_none();
        if self.lines.held.is_empty() {
            self.flush_due = None;
        } else if is_new_line {
            self.flush_due = Some(Instant::now() + FLUSH_DELAY);
        }
        self.chunk(text)
    }

    /// Returns the unfinished line, if it has waited long enough for its end.
    pub fn flush_if_due(&mut self, now: Instant) -> Option<Chunk> {
        if self.flush_due? > now {
            return None;
        }
        self.flush_due = None;
        let text = std::mem::take(&mut self.lines.held);
        self.chunk(text)
    }

    fn chunk(&self, text: String) -> Option<Chunk> {
        (!text.is_empty()).then_some(Chunk {
            rank: self.rank,
            stream: self.stream,
            text,
        })
    }
}

impl AsFd for Capture {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::LineBuffer;

    /// Returns bytes that mix characters of several lengths, line ends and invalid UTF-8.
    fn output() -> impl Strategy<Value = Vec<u8>> {
        let pieces = vec![
            "a".as_bytes(),
            b"\n",
            "é".as_bytes(),
            "🐝".as_bytes(),
            b"\xe4",
            b"\0",
        ];
        prop::collection::vec(prop::sample::select(pieces), 0..60)
            .prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn the_text_is_the_same_however_the_reads_fall(bytes in output(), read_size in 1..9usize) {
            let mut lines = LineBuffer::new();
            let mut text = String::new();
            for read in bytes.chunks(read_size) {
                let chunk = lines.push(read);
                prop_assert!(chunk.is_empty() || chunk.ends_with('\n'));
                text += &chunk;
            }

            text += &lines.push(&[]);
            prop_assert_eq!(text, String::from_utf8_lossy(&bytes));
        }
    }
}
