//! Splits a GIFT file into questions, and tells its punctuation from its text.
//!
//! Moodle needs a backslash before each of `{ } = ~ # :` in a text, which makes C hard to write.
//! So Skep also takes them as text within backticks, and takes a fenced block exactly as it stands.

use skep_model::Invalid;

use super::fault;

/// The characters that GIFT uses as punctuation.
pub(super) const PUNCTUATION: [char; 6] = ['{', '}', '=', '~', '#', ':'];
const FENCE: &str = "```";

/// One character of a question, with its escape resolved.
#[derive(Debug, Clone, Copy)]
pub(super) struct Symbol {
    pub character: char,
    /// It was escaped or is in code, so it cannot be punctuation.
    pub is_literal: bool,
    pub line: u32,
}

impl Symbol {
    pub fn is(&self, punctuation: char) -> bool {
        self.character == punctuation && !self.is_literal
    }
}

pub(super) fn text_of(symbols: &[Symbol]) -> String {
    let text: String = symbols.iter().map(|symbol| symbol.character).collect();
    text.trim().to_owned()
}

pub(super) fn trim_start(symbols: &[Symbol]) -> &[Symbol] {
    let spaces = symbols
        .iter()
        .take_while(|symbol| symbol.character.is_whitespace());
    &symbols[spaces.count()..]
}

pub(super) fn strip_prefix<'a>(symbols: &'a [Symbol], punctuation: &str) -> Option<&'a [Symbol]> {
    punctuation.chars().try_fold(symbols, |rest, character| {
        let (first, rest) = rest.split_first()?;
        first.is(character).then_some(rest)
    })
}

/// Returns what is before and after the first place that has this punctuation.
pub(super) fn split_once<'a>(
    symbols: &'a [Symbol],
    punctuation: &str,
) -> Option<(&'a [Symbol], &'a [Symbol])> {
    (0..symbols.len()).find_map(|place| {
        Some((
            &symbols[..place],
            strip_prefix(&symbols[place..], punctuation)?,
        ))
    })
}

/// Like [`split_once`], but without the punctuation the second part is empty.
pub(super) fn split_off<'a>(
    symbols: &'a [Symbol],
    punctuation: &str,
) -> (&'a [Symbol], &'a [Symbol]) {
    split_once(symbols, punctuation).unwrap_or((symbols, &[]))
}

/// Returns each question's symbols, without comments and categories. None of them is empty.
pub(super) fn blocks(text: &str) -> Result<Vec<Vec<Symbol>>, Invalid> {
    let mut blocks = Vec::new();
    let mut block = Vec::new();
    let mut lines = (1..).zip(text.lines());
    while let Some((number, line)) = lines.next() {
        let line = line.trim();
        if line.is_empty() {
            blocks.push(std::mem::take(&mut block));
        } else if opens_fence(line) {
            push_fenced(&mut block, (number, line), &mut lines)?;
        } else if !line.starts_with("//") && !line.starts_with("$CATEGORY:") {
            push_line(&mut block, number, line);
        }
    }
    blocks.push(block);
    blocks.retain(|block| !block.is_empty());
    Ok(blocks)
}

/// A block that is written on one line, with `\n` for its line ends, needs no special care.
fn opens_fence(line: &str) -> bool {
    line.starts_with(FENCE) && !line.trim_start_matches('`').contains('`') && !line.contains("\\n")
}

/// Adds the fenced block that begins with `opening`, and takes its other lines from `lines`.
fn push_fenced<'a>(
    block: &mut Vec<Symbol>,
    opening: (u32, &'a str),
    lines: &mut impl Iterator<Item = (u32, &'a str)>,
) -> Result<(), Invalid> {
    let mut code = vec![opening];
    let (last_number, last_line) = loop {
        match lines.next() {
            Some((number, line)) if line.trim_start().starts_with(FENCE) => {
                break (number, line.trim());
            }
            Some(line) => code.push(line),
            None => {
                return Err(fault(
                    opening.0,
                    "This block of code has no closing ``` on a line of its own.",
                ));
            }
        }
    };

    let has_escapes = code.iter().any(|(_, line)| is_escaped_for_moodle(line));
    for (number, line) in code {
        let line = line.trim_end();
        let characters = if has_escapes {
            unescape(line)
        } else {
            line.chars().map(|character| (character, true)).collect()
        };
        let characters = characters
            .into_iter()
            .map(|(character, _)| character)
            .chain(['\n']);
        block.extend(characters.map(|character| Symbol {
            character,
            is_literal: true,
            line: number,
        }));
    }
    push_line(block, last_number, last_line);
    Ok(())
}

fn is_escaped_for_moodle(line: &str) -> bool {
    let escapes_punctuation = line
        .split('\\')
        .skip(1)
        .any(|after| after.starts_with(PUNCTUATION));
    escapes_punctuation || line.contains("\\\\n") || line.trim() == "\\n"
}

fn push_line(block: &mut Vec<Symbol>, number: u32, line: &str) {
    let mut symbols: Vec<Symbol> = unescape(line)
        .into_iter()
        .map(|(character, is_literal)| Symbol {
            character,
            is_literal,
            line: number,
        })
        .collect();

    let is_backtick = |place: usize| {
        symbols
            .get(place)
            .is_some_and(|symbol| symbol.character == '`')
    };
    let is_single_backtick = |&place: &usize| {
        is_backtick(place) && !is_backtick(place + 1) && !is_backtick(place.wrapping_sub(1))
    };
    let backticks: Vec<usize> = (0..symbols.len()).filter(is_single_backtick).collect();
    for pair in backticks.chunks_exact(2) {
        for symbol in &mut symbols[pair[0]..pair[1]] {
            symbol.is_literal = true;
        }
    }

    block.extend(symbols);
    block.push(Symbol {
        character: '\n',
        is_literal: false,
        line: number,
    });
}

/// Returns each character, and whether it was escaped. A backslash that escapes nothing stays.
fn unescape(line: &str) -> Vec<(char, bool)> {
    let mut resolved = Vec::new();
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        let escaped = characters.next_if(|next| {
            character == '\\' && (PUNCTUATION.contains(next) || matches!(next, '\\' | 'n'))
        });
        resolved.push(match escaped {
            Some('n') => ('\n', true),
            Some(escaped) => (escaped, true),
            None => (character, false),
        });
    }
    resolved
}
