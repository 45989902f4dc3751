//! Turns a text in any of GIFT's formats into Markdown that reads the same.

use super::html;
use super::symbols::{Symbol, strip_prefix, text_of, trim_start};

#[derive(Debug, Clone, Copy)]
pub(super) enum Format {
    /// Moodle's own format, and the default. It is plain text, unless it has code in backticks or
    /// HTML's tags.
    Automatic,
    Html,
    Markdown,
    Plain,
}

const TAGS: [(&str, Format); 4] = [
    ("[moodle]", Format::Automatic),
    ("[html]", Format::Html),
    ("[markdown]", Format::Markdown),
    ("[plain]", Format::Plain),
];

impl Format {
    /// Returns the format that the text begins by naming, or else this one, and the rest.
    pub fn overridden_in(self, symbols: &[Symbol]) -> (Self, &[Symbol]) {
        let symbols = trim_start(symbols);
        let named = TAGS
            .iter()
            .find_map(|(tag, format)| Some((*format, strip_prefix(symbols, tag)?)));
        named.unwrap_or((self, symbols))
    }

    /// Reads a choice, a feedback or an explanation of a question that has this format.
    pub fn read(self, symbols: &[Symbol]) -> String {
        let (format, symbols) = self.overridden_in(symbols);
        format.to_markdown(&text_of(symbols))
    }

    pub fn to_markdown(self, text: &str) -> String {
        match self {
            Self::Automatic if text.contains('`') => text.to_owned(),
            Self::Automatic if html::has_tags(text) => html::to_markdown(text),
            Self::Markdown => text.to_owned(),
            Self::Html => html::to_markdown(text),
            Self::Automatic | Self::Plain => {
                let lines: Vec<String> =
                    text.lines().map(|line| escape(line.trim(), true)).collect();
                lines.join(LINE_BREAK)
            }
        }
    }
}

pub(super) const LINE_BREAK: &str = "  \n";

/// Escapes what Markdown would take for markup in a piece of one line, and little else.
pub(super) fn escape(text: &str, starts_line: bool) -> String {
    let mut escaped = String::new();
    for (offset, character) in text.char_indices() {
        let before = &text[..offset];
        let after = &text[offset + character.len_utf8()..];
        let is_markup = match character {
            '\\' | '`' | '*' | '[' | '<' | '~' | '|' => true,
            '&' => after.starts_with(|next: char| next.is_alphanumeric() || next == '#'),
            '_' => is_emphasis(before, after),
            '#' | '>' | '-' | '+' | '=' => starts_line && before.is_empty(),
            '.' | ')' => {
                let follows_number = (1..10).contains(&before.len())
                    && before.bytes().all(|byte| byte.is_ascii_digit());
                starts_line
                    && follows_number
                    && after.chars().next().is_none_or(char::is_whitespace)
            }
            _ => false,
        };
        if is_markup {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// Whether an underscore could begin or end emphasis. One within a name or a blank cannot.
fn is_emphasis(before: &str, after: &str) -> bool {
    let is_within_name =
        before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
    let is_underscore = |character: &char| *character == '_';
    let neighbours = before
        .chars()
        .rev()
        .take(4)
        .take_while(is_underscore)
        .count()
        + after.chars().take(4).take_while(is_underscore).count();
    !is_within_name && neighbours < 4
}
