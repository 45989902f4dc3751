//! Turns one stream's bytes into chunks of whole lines, so that ranks do not cut into each other.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use encoding_rs::{Decoder, UTF_8};
use rustix::io::Errno;
use skep_model::{Chunk, Stream};

/// How long an unfinished line, such as a row of progress dots, waits for its end.
const PATIENCE: Duration = Duration::from_millis(250);
const MAX_HELD_BYTES: usize = 1 << 16;

struct Lines {
    decoder: Decoder,
    held: String,
}

impl Lines {
    fn new() -> Self {
        Self {
            decoder: UTF_8.new_decoder_without_bom_handling(),
            held: String::new(),
        }
    }

    /// Returns the lines that `bytes` complete. No bytes is the end of the stream.
    fn push(&mut self, bytes: &[u8]) -> String {
        self.held.reserve(
            self.decoder
                .max_utf8_buffer_length(bytes.len())
                .expect("a read is small"),
        );
        let _ = self
            .decoder
            .decode_to_string(bytes, &mut self.held, bytes.is_empty());
        let complete = match self.held.rfind('\n') {
            _ if bytes.is_empty() => self.held.len(),
            Some(end) => end + 1,
            None if self.held.len() >= MAX_HELD_BYTES => self.held.len(),
            None => 0,
        };
        self.held.drain(..complete).collect()
    }
}

pub(super) struct Capture {
    pub fd: OwnedFd,
    rank: Option<u32>,
    stream: Stream,
    lines: Lines,
    /// A batch script's output file.
    pub copy: Option<File>,
    /// When the unfinished line is to be sent as it is.
    pub due: Option<Instant>,
    pub ended: bool,
}

impl Capture {
    pub fn new(fd: OwnedFd, rank: Option<u32>, stream: Stream) -> Self {
        let ended = rustix::io::ioctl_fionbio(&fd, true).is_err();
        Self {
            fd,
            rank,
            stream,
            lines: Lines::new(),
            copy: None,
            due: None,
            ended,
        }
    }

    pub fn read(&mut self) -> Option<Chunk> {
        let mut buffer = [0; 1 << 16];
        let length = match rustix::io::read(&self.fd, &mut buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return None,
            // A terminal ends with EIO.
            result => result.unwrap_or(0),
        };
        self.ended = length == 0;
        // If the disk is full the log still has it.
        let _ = self
            .copy
            .as_mut()
            .map(|copy| copy.write_all(&buffer[..length]));
        let text = self.lines.push(&buffer[..length]);
        let earlier = self.due.filter(|_| text.is_empty());
        self.due =
            (!self.lines.held.is_empty()).then(|| earlier.unwrap_or(Instant::now() + PATIENCE));
        self.chunk(text)
    }

    /// Gives up waiting for the end of the unfinished line.
    pub fn flush(&mut self) -> Option<Chunk> {
        self.due = None;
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Lines;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_text_is_the_same_however_the_reads_fall(
            pieces in prop::collection::vec(prop::sample::select(vec!["a".as_bytes(), b"\n", "é".as_bytes(), "🐝".as_bytes(), b"\xe4", b"\0"]), 0..60),
            read_size in 1..9usize,
        ) {
            let bytes = pieces.concat();
            let mut lines = Lines::new();
            let chunks: Vec<String> = bytes.chunks(read_size).map(|read| lines.push(read)).collect();
            prop_assert!(chunks.iter().all(|chunk| chunk.is_empty() || chunk.ends_with('\n')));
            prop_assert_eq!(chunks.concat() + &lines.push(&[]), String::from_utf8_lossy(&bytes));
        }
    }
}
