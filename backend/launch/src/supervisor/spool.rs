//! Writes a task's reports to disk. Output past the limit is dropped from the middle, since a
//! run's settings are at its start and its result at its end. While the disk is full, reports wait in memory.

use std::collections::VecDeque;
use std::io::{self, Write};

use bytesize::ByteSize;
use skep_model::{Chunk, LOG_GROWTH, Report, TaskResult};

use crate::ipc::messages::line;

/// What the server adds to each record, so that the limit holds for its log too.
const RECORD_OVERHEAD: u64 = 128;
const MAX_TAIL_BYTES: u64 = 1 << 20;

pub(crate) struct Spool<W> {
    file: W,
    unwritten: VecDeque<u8>,
    printed_bytes: u64,
    /// What may still be written at once. The rest of the limit is kept for the tail.
    head_room: Option<u64>,
    tail_limit: u64,
    /// The newest records past the head, each with the length of its text.
    tail: VecDeque<(Vec<u8>, u64)>,
    tail_bytes: u64,
    dropped: u64,
}

/// Its text, unless the record is far larger than that.
fn cost(record: &[u8], text_bytes: u64) -> u64 {
    text_bytes.max((record.len() as u64 + RECORD_OVERHEAD).div_ceil(LOG_GROWTH))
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
            tail_bytes: 0,
            dropped: 0,
        }
    }

    pub fn printed_bytes(&self) -> u64 {
        self.printed_bytes
    }

    pub fn is_behind(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// Writes as much as the disk has room for.
    pub fn flush(&mut self) -> io::Result<()> {
        while self.is_behind() {
            match self.file.write(self.unwritten.as_slices().0) {
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
                    ) =>
                {
                    break;
                }
                written => drop(self.unwritten.drain(..written?)),
            }
        }
        Ok(())
    }

    pub fn report(&mut self, report: &Report) {
        self.unwritten.extend(line(report));
    }

    pub fn output(&mut self, chunk: Chunk) {
        let text_bytes = chunk.text.len() as u64;
        self.printed_bytes += text_bytes;
        let record = line(&Report::Output(chunk));
        if let Some(room) = self.head_room {
            self.head_room = room.checked_sub(cost(&record, text_bytes));
            if self.head_room.is_some() {
                return self.unwritten.extend(record);
            }
            self.report(&Report::Output(Chunk::remark(
                "The output has reached its limit. Its end follows when the job ends.",
            )));
        }
        self.tail_bytes += cost(&record, text_bytes);
        self.tail.push_back((record, text_bytes));
        while self.tail_bytes > self.tail_limit && self.tail.len() > 1 {
            let (oldest, text_bytes) = self.tail.pop_front().expect("the tail is not empty");
            self.tail_bytes -= cost(&oldest, text_bytes);
            self.dropped += text_bytes;
        }
    }

    pub fn finish(&mut self, result: TaskResult) {
        if self.dropped > 0 {
            let gap = format!("{} of output is left out here.", ByteSize(self.dropped));
            self.report(&Report::Output(Chunk::remark(gap)));
        }
        self.unwritten
            .extend(self.tail.drain(..).flat_map(|(record, _)| record));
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
        let at = |needle: &str| text.find(needle).unwrap();
        assert!(
            at("<0>") < at("left out here")
                && at("left out here") < at("<999>")
                && at("<999>") < at("ended")
        );
        assert!(!text.contains("<500>"));
    }

    #[test]
    fn output_within_the_limit_is_whole() {
        assert_eq!(spooled(1000, 1 << 20).lines().count(), 1001);
    }
}
