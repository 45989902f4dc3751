//! Turns a job's output into one text, in which no line has parts from two ranks or streams.

use skep_model::{NodeName, Phase, Stream};
use skep_protocol::rest::Output;

/// Past this, an unfinished line is passed on as it is.
const MAX_HELD_BYTES: usize = 1 << 20;

#[derive(Clone, PartialEq)]
struct Writer {
    phase: Phase,
    attempt: u32,
    node: NodeName,
    rank: Option<u32>,
    stream: Stream,
}

#[derive(Default)]
pub(crate) struct LogText {
    /// The lines that have been begun and not ended, oldest first.
    unfinished: Vec<(Writer, String)>,
    /// Whose unfinished line the text so far ends in.
    open: Option<Writer>,
    offset: u64,
}

impl LogText {
    pub fn add(&mut self, output: Output, text: &mut String) {
        // The log of an array's next member begins.
        if output.offset <= std::mem::replace(&mut self.offset, output.offset) {
            self.finish(text);
        }

        let Output {
            phase,
            attempt,
            node,
            rank,
            stream,
            ..
        } = output;
        let writer = Writer {
            phase,
            attempt,
            node,
            rank,
            stream,
        };
        let held = self
            .unfinished
            .iter()
            .position(|(other, _)| *other == writer);
        let mut lines = held
            .map(|place| self.unfinished.remove(place).1)
            .unwrap_or_default()
            + &output.text;

        let held_bytes: usize = self.unfinished.iter().map(|(_, line)| line.len()).sum();
        let complete = lines.rfind('\n').map_or(0, |end| end + 1);
        if complete < lines.len() && held_bytes + lines.len() - complete <= MAX_HELD_BYTES {
            self.unfinished
                .push((writer.clone(), lines.split_off(complete)));
        }
        self.write(writer, &lines, text);
    }

    pub fn finish(&mut self, text: &mut String) {
        for (writer, line) in std::mem::take(&mut self.unfinished) {
            self.write(writer, &line, text);
        }
    }

    fn write(&mut self, writer: Writer, lines: &str, text: &mut String) {
        if lines.is_empty() {
            return;
        }
        if self.open.as_ref().is_some_and(|open| *open != writer) {
            text.push('\n');
        }
        *text += lines;
        self.open = (!lines.ends_with('\n')).then_some(writer);
    }
}
