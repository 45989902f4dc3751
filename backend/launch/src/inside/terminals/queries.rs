//! Finds the escape sequences with which a program asks its terminal something.
//!
//! A terminal answers by typing. If it were sent the queries in the scrollback again, the answers
//! would land on the command line, since the program that asked is no longer listening.

use std::ops::Range;

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;

/// The places of the queries in a part of a terminal's output, by offset.
#[derive(Default)]
pub(super) struct Queries(Vec<Range<u64>>);

impl Queries {
    /// `offset` is that of the first byte of `output`.
    pub fn find(output: &[u8], offset: u64) -> Self {
        let mut places = Vec::new();
        for (position, &byte) in output.iter().enumerate() {
            if byte == ESCAPE
                && let Some(length) = query_length(&output[position..])
            {
                let start = offset + position as u64;
                places.push(start..start + length as u64);
            }
        }
        Self(places)
    }

    /// Overwrites the queries with null bytes, which terminals ignore. So offsets stay as they are.
    pub fn erase(&self, output: &mut [u8], offset: u64) {
        let end = offset + output.len() as u64;
        let first = self.0.partition_point(|place| place.end <= offset);
        for place in self.0[first..].iter().take_while(|place| place.start < end) {
            let from = place.start.max(offset) - offset;
            let to = place.end.min(end) - offset;
            output[from as usize..to as usize].fill(0);
        }
    }
}

/// Returns the length of the escape sequence with which `output` begins, if that is a query.
fn query_length(output: &[u8]) -> Option<usize> {
    let (&[_, kind], rest) = output.split_first_chunk()?;
    let length_of_rest = match kind {
        b'[' => {
            let last = rest.iter().position(|byte| !(b' '..=b'?').contains(byte))?;
            is_control_query(&rest[..=last]).then_some(last + 1)?
        }
        b']' | b'P' => {
            let end = rest
                .iter()
                .position(|&byte| byte == BELL || byte == ESCAPE)?;
            let terminator_length = match rest[end..] {
                [BELL, ..] => 1,
                [ESCAPE, b'\\', ..] => 2,
                _ => return None,
            };
            is_string_query(kind, &rest[..end]).then_some(end + terminator_length)?
        }
        _ => return None,
    };
    Some(2 + length_of_rest)
}

/// Decides for what follows `ESC [`.
fn is_control_query(sequence: &[u8]) -> bool {
    match sequence {
        // These ask for the terminal's kind, its version, its status or its cursor.
        [.., b'c'] | [b'>', .., b'q'] | [b'0'..=b'9' | b'?', .., b'n'] => true,
        // These ask for a mode, or for the settings of the keyboard or of graphics.
        [.., b'$', b'p'] | [b'?', .., b'u' | b'm' | b'S'] => true,
        // These ask for the window's state, size or title.
        [b'1', b'1' | b'3'..=b'9', .., b't'] | [b'2', b'0' | b'1', b't'] => true,
        _ => false,
    }
}

/// Decides for the text between `ESC ]` or `ESC P` and its terminator.
fn is_string_query(kind: u8, text: &[u8]) -> bool {
    // They ask for a colour or the clipboard, and for a setting or a capability.
    matches!(
        (kind, text),
        (b']', [.., b';', b'?']) | (b'P', [b'$' | b'+', b'q', ..])
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queries_are_erased_across_messages_and_all_else_stays() {
        let kept = "a\x1b[1;31m\x1b[?25l\x1b[22;0;0t\x1b[>4;2m\x1b[2 q\x1b]0;why?\x07\x1b[u";
        let queries = "\x1b[6n\x1b[>c\x1b[?12$p\x1b[?4m\x1b[18t\x1b]11;?\x07\x1bP+q436f\x1b\\";
        let mut output = format!("{kept}{queries}{kept}\x1b[").into_bytes();

        let found = Queries::find(&output, 100);
        for (offset, message) in (100..).step_by(5).zip(output.chunks_mut(5)) {
            found.erase(message, offset);
        }
        let erased = "\0".repeat(queries.len());
        assert_eq!(
            String::from_utf8(output).unwrap(),
            format!("{kept}{erased}{kept}\x1b[")
        );
    }
}
