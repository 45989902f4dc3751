//! Tells a C variable from a compound literal, such as `&(int){1}`, at the same address.
//!
//! The compiler may put a literal where a variable is not yet in use, and the debug information does
//! not mention literals. Forbidding that would make stacks larger, so the source is read instead.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use crate::dwarf::Function;

const MAX_SOURCE_BYTES: u64 = 4 << 20;
const MAX_STATEMENT_LINES: usize = 8;

/// What the source says about the functions that a frame is in.
#[derive(Default)]
pub(super) struct Source {
    has_literal: bool,
    /// The words of the statements that the functions are at.
    words: Vec<String>,
}

impl Source {
    pub fn of(functions: &[Function]) -> Self {
        let mut source = Self::default();
        for function in functions.iter().filter(|function| function.is_c) {
            source.add(function);
        }
        source
    }

    fn add(&mut self, function: &Function) -> Option<()> {
        let path = Path::new(function.file.as_ref()?);
        let file = path.is_file().then(|| File::open(path))?.ok()?;
        let lines = BufReader::new(file.take(MAX_SOURCE_BYTES))
            .split(b'\n')
            .map_while(Result::ok);
        // The function's heading is left out, since `char *argv[]) {` looks like a literal.
        let first_line = function.first_line? as usize;
        let current_line = function.line? as usize;
        for (number, line) in (1..current_line + MAX_STATEMENT_LINES).zip(lines) {
            let line = String::from_utf8_lossy(&line);
            self.has_literal |=
                (number > first_line || number == current_line) && has_literal(&line);
            if number >= current_line {
                let words =
                    line.split(|character: char| !character.is_alphanumeric() && character != '_');
                self.words.extend(words.take(200).map(String::from));
                if line.contains(';') {
                    break;
                }
            }
        }
        Some(())
    }

    /// A variable that the statement names is in use, and so has its place to itself.
    pub fn may_hide(&self, variable: &str) -> bool {
        self.has_literal && !self.words.iter().any(|word| word == variable)
    }
}

/// Looks for `&(type){` and for `(type[length]){`. A condition may pass for the second.
fn has_literal(line: &str) -> bool {
    let code: String = line.split_whitespace().collect();
    let mut starts = code.match_indices("){").map(|(end, _)| &code[..end]);
    starts.any(|start| {
        start.ends_with(']')
            || start
                .rsplit_once('(')
                .is_some_and(|(before, _)| before.ends_with('&'))
    })
}
