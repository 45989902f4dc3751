//! The latest output of one terminal, which viewers read by offset.

use std::collections::VecDeque;

/// A viewer that comes back gets this much. It is some thousands of lines.
pub(super) const SCROLLBACK_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Scrollback {
    bytes: VecDeque<u8>,
    /// The offset of the first byte that is still kept.
    start: u64,
    /// The kept output, as runs of bytes from one stream.
    runs: VecDeque<Run>,
}

struct Run {
    stream: u8,
    end: u64,
}

impl Scrollback {
    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    pub fn push(&mut self, stream: u8, output: &[u8]) {
        self.bytes.extend(output);
        let end = self.end();
        match self.runs.back_mut() {
            Some(last) if last.stream == stream => last.end = end,
            _ => self.runs.push_back(Run { stream, end }),
        }

        let excess = self.bytes.len().saturating_sub(SCROLLBACK_BYTES);
        self.bytes.drain(..excess);
        self.start += excess as u64;
        while self.runs.front().is_some_and(|run| run.end <= self.start) {
            self.runs.pop_front();
        }
    }

    /// Returns what is kept of both streams from `offset` on.
    pub fn bytes_from(&self, offset: u64) -> Vec<u8> {
        let first = offset.saturating_sub(self.start) as usize;
        self.bytes.range(first..).copied().collect()
    }

    /// Returns a stream's number, followed by at most `max_bytes` of its output from `offset` on.
    /// The offset must be that of a byte that is kept.
    pub fn message_at(&self, offset: u64, max_bytes: usize) -> Vec<u8> {
        let run = &self.runs[self.runs.partition_point(|run| run.end <= offset)];
        let first = (offset - self.start) as usize;
        let length = max_bytes.min((run.end - offset) as usize);

        let mut message = vec![run.stream];
        message.extend(self.bytes.range(first..first + length));
        message
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_has_the_output_of_one_stream() {
        let mut scrollback = Scrollback::default();
        for (stream, output) in [(1, "ab"), (1, "c"), (2, "de"), (1, "f")] {
            scrollback.push(stream, output.as_bytes());
        }
        assert_eq!(scrollback.message_at(1, 100), b"\x01bc");
        assert_eq!(scrollback.message_at(3, 1), b"\x02d");
        assert_eq!(scrollback.message_at(5, 100), b"\x01f");
    }

    #[test]
    fn the_oldest_output_makes_way_and_offsets_stay() {
        let mut scrollback = Scrollback::default();
        scrollback.push(2, b"old");
        scrollback.push(1, &vec![b'x'; SCROLLBACK_BYTES - 1]);
        scrollback.push(2, b"new");

        assert_eq!(scrollback.start(), 5);
        assert_eq!(scrollback.message_at(5, 2), b"\x01xx");
        assert_eq!(scrollback.message_at(scrollback.end() - 3, 100), b"\x02new");
    }
}
