//! Writes a task's reports to disk.
//!
//! Output past the limit is dropped from the middle, since a run's settings are at its start and
//! its result is at its end. While the disk is full, reports wait in memory.

use std::collections::VecDeque;
use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::io::{self, Write};

use bytesize::ByteSize;
use skep_model::{Chunk, LOG_GROWTH, Report, TaskResult};

use crate::ipc::json_line;

/// The server adds this many bytes to each record. They are counted so that the limit holds for the
/// server's log too.
const RECORD_OVERHEAD: u64 = 128;
const MAX_TAIL_BYTES: u64 = 1 << 20;

pub(super) struct Spool<W> {
    file: W,
    unwritten: VecDeque<u8>,
    printed_bytes: u64,
    /// The output that may still be written at once, or `None` once the head is full. The rest of
    /// the limit is kept for the tail.
    head_room: Option<u64>,
    tail_limit: u64,
    /// The newest records past the head. They are written when the task ends.
    tail: VecDeque<OutputRecord>,
    tail_cost: u64,
    dropped_bytes: u64,
}

struct OutputRecord {
    line: Vec<u8>,
    text_bytes: u64,
}

impl OutputRecord {
    fn new(chunk: Chunk) -> Self {
        Self {
            text_bytes: chunk.text.len() as u64,
            line: json_line(&Report::Output(chunk)),
        }
    }

    /// Returns how much of the limit the record uses. That is the length of its text, unless the
    /// record is far larger than its text.
    fn cost(&self) -> u64 {
        let stored_bytes = self.line.len() as u64 + RECORD_OVERHEAD;
        self.text_bytes.max(stored_bytes.div_ceil(LOG_GROWTH))
    }
}

impl<W: Write> Spool<W> {
    pub fn new(file: W, output_limit: u64) -> Self {
        let tail_limit = (output_limit / 4).min(MAX_TAIL_BYTES);
        Self {
            file,
            unwritten: VecDeque::new(),
            printed_bytes: 0,
            head_room: Some(output_limit - tail_limit),
            tail_limit,
            tail: VecDeque::new(),
            tail_cost: 0,
            dropped_bytes: 0,
        }
    }

    /// Returns how much the task has printed, including what was dropped.
    pub fn printed_bytes(&self) -> u64 {
        self.printed_bytes
    }

    pub fn is_behind(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// Writes as much as the disk has room for.
    pub fn flush(&mut self) -> io::Result<()> {
        while self.is_behind() {
            let (front, _) = self.unwritten.as_slices();
            let written = match self.file.write(front) {
                Err(error) if matches!(error.kind(), StorageFull | QuotaExceeded) => break,
                other => other?,
            };
            self.unwritten.drain(..written);
        }
        Ok(())
    }

    pub fn report(&mut self, report: &Report) {
        self.unwritten.extend(json_line(report));
    }

    pub fn output(&mut self, chunk: Chunk) {
        let record = OutputRecord::new(chunk);
        self.printed_bytes += record.text_bytes;

        if let Some(room) = self.head_room {
            self.head_room = room.checked_sub(record.cost());
            if self.head_room.is_some() {
                self.unwritten.extend(record.line);
                return;
            }
            let remark = "The output has reached its limit. Its end follows when the job ends.";
            self.report(&Report::Output(Chunk::remark(remark)));
        }
        self.push_to_tail(record);
    }

    fn push_to_tail(&mut self, record: OutputRecord) {
        self.tail_cost += record.cost();
        self.tail.push_back(record);
        while self.tail_cost > self.tail_limit && self.tail.len() > 1 {
            let oldest = self.tail.pop_front().expect("the tail is not empty");
            self.tail_cost -= oldest.cost();
            self.dropped_bytes += oldest.text_bytes;
        }
    }

    /// Adds the tail of the output, and then the task's last report.
    pub fn finish(&mut self, result: TaskResult) {
        if self.dropped_bytes > 0 {
            let gap = format!(
                "{} of output is left out here.",
                ByteSize(self.dropped_bytes)
            );
            self.report(&Report::Output(Chunk::remark(gap)));
        }
        for record in self.tail.drain(..) {
            self.unwritten.extend(record.line);
        }
        self.report(&Report::Ended(result));
    }
}

#[cfg(test)]
mod tests {
    use skep_model::{Stream, TaskEnd};

    use super::*;

    fn spooled(lines: u32, limit: u64) -> String {
        let mut file = Vec::new();
        let mut spool = Spool::new(&mut file, limit);
        for number in 0..lines {
            spool.output(Chunk {
                rank: Some(0),
                stream: Stream::Stdout,
                text: format!("<{number}>\n"),
            });
        }
        spool.finish(TaskResult::of(TaskEnd::Stopped));
        spool.flush().unwrap();
        String::from_utf8(file).unwrap()
    }

    #[test]
    fn output_past_the_limit_keeps_its_start_and_its_end() {
        let text = spooled(1000, 20_000);
        assert!(text.len() < 20_000 * LOG_GROWTH as usize);
        let position = |needle: &str| text.find(needle).unwrap();
        assert!(
            ["<0>", "left out here", "<999>", "ended"]
                .map(position)
                .is_sorted()
        );
        assert!(!text.contains("<500>"));
    }

    #[test]
    fn output_within_the_limit_is_whole() {
        assert_eq!(spooled(1000, 1 << 20).lines().count(), 1001);
    }
}
