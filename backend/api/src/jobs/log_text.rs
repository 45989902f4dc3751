//! Turns a job's output into one text, in which no line has parts from two ranks or streams.

use skep_model::{NodeName, Phase, Stream};
use skep_protocol::rest::Output;

/// Once this much is held back, an unfinished line is passed on as it is.
const MAX_HELD_BYTES: usize = 1 << 20;

/// One stream of one process.
#[derive(Clone, PartialEq)]
struct Source {
    phase: Phase,
    attempt: u32,
    node: NodeName,
    rank: Option<u32>,
    stream: Stream,
}

struct UnfinishedLine {
    source: Source,
    text: String,
}

#[derive(Default)]
pub(super) struct LogText {
    /// The text that is ready to be taken.
    ready: String,
    /// The lines that are held back until they end, oldest first.
    held: Vec<UnfinishedLine>,
    /// The source of the last line that was passed on, if that line has not ended.
    open_line: Option<Source>,
    /// The offset of the last output.
    offset: u64,
}

impl LogText {
    pub fn add(&mut self, output: Output) {
        // Offsets start again where the log of an array's next member begins.
        if output.offset <= self.offset {
            self.finish();
        }
        self.offset = output.offset;

        let source = Source {
            phase: output.phase,
            attempt: output.attempt,
            node: output.node,
            rank: output.rank,
            stream: output.stream,
        };
        if source.stream == Stream::Stdin {
            self.pass_on_prompt(&source);
        }
        let mut text = self.take_held(&source) + &output.text;

        let complete_bytes = text.rfind('\n').map_or(0, |end| end + 1);
        let unfinished_bytes = text.len() - complete_bytes;
        if unfinished_bytes > 0 && self.held_bytes() + unfinished_bytes <= MAX_HELD_BYTES {
            self.held.push(UnfinishedLine {
                source: source.clone(),
                text: text.split_off(complete_bytes),
            });
        }
        self.pass_on(source, &text);
    }

    /// Passes on the lines that have not ended.
    pub fn finish(&mut self) {
        for line in std::mem::take(&mut self.held) {
            self.pass_on(line.source, &line.text);
        }
    }

    /// Returns the text that has become ready since the last call.
    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.ready)
    }

    /// Passes on the line that typed input answers, so that the input follows it as at a terminal.
    fn pass_on_prompt(&mut self, input: &Source) {
        let prompt = self.held.iter().rposition(|line| {
            let is_reader = matches!(line.source.rank, None | Some(0));
            is_reader && line.source.phase == input.phase && line.source.attempt == input.attempt
        });
        if let Some(position) = prompt {
            let prompt = self.held.remove(position);
            self.pass_on(input.clone(), &prompt.text);
        }
    }

    fn take_held(&mut self, source: &Source) -> String {
        match self.held.iter().position(|line| line.source == *source) {
            Some(position) => self.held.remove(position).text,
            None => String::new(),
        }
    }

    fn held_bytes(&self) -> usize {
        self.held.iter().map(|line| line.text.len()).sum()
    }

    fn pass_on(&mut self, source: Source, text: &str) {
        if text.is_empty() {
            return;
        }
        if self.open_line.as_ref().is_some_and(|open| *open != source) {
            self.ready.push('\n');
        }
        self.ready += text;
        self.open_line = (!text.ends_with('\n')).then_some(source);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text_of(pieces: &[(u32, &str)]) -> String {
        text_of_streams(
            pieces
                .iter()
                .map(|&(rank, text)| (rank, Stream::Stdout, text)),
        )
    }

    fn text_of_streams<'a>(pieces: impl IntoIterator<Item = (u32, Stream, &'a str)>) -> String {
        let mut log = LogText::default();
        for ((rank, stream, text), offset) in pieces.into_iter().zip(1..) {
            log.add(Output {
                phase: Phase::Run,
                attempt: 1,
                node: "bee1".parse().unwrap(),
                rank: Some(rank),
                stream,
                text: text.into(),
                is_boilerplate: false,
                offset,
            });
        }
        log.finish();
        log.take()
    }

    #[test]
    fn a_line_is_held_back_until_it_ends() {
        let text = text_of(&[(0, "Hello, "), (1, "Ready\n"), (0, "world\n")]);
        assert_eq!(text, "Ready\nHello, world\n");
    }

    #[test]
    fn typed_input_follows_its_prompt() {
        let text = text_of_streams([
            (0, Stream::Stdout, "How many? "),
            (0, Stream::Stdin, "5\n"),
            (0, Stream::Stdout, "Done\n"),
        ]);
        assert_eq!(text, "How many? 5\nDone\n");
    }

    #[test]
    fn lines_that_never_end_are_kept_apart() {
        assert_eq!(text_of(&[(0, "zero"), (1, "one")]), "zero\none");
    }
}
