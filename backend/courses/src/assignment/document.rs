//! Parses assignment.toml, and reads its values in such a way that every refusal names its line.

use std::fmt::Display;
use std::ops::{Range, RangeInclusive};

use skep_model::Invalid;
use skep_model::words::join;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::DEFINITION_FILE;
use crate::judging::text_of;

/// Word processors and web pages put these in place of `"` and `'`.
const CURLY_QUOTES: [char; 6] = ['“', '”', '„', '‘', '’', '‚'];

/// Returns the text of a definition, with any BOM, CRLF or UTF-16 undone.
pub(super) fn decode(bytes: &[u8]) -> Result<String, Invalid> {
    let text = text_of(bytes).replace('\r', "\n");
    match text.find([char::REPLACEMENT_CHARACTER, '\0']) {
        Some(place) => Err(refusal(
            &text,
            place,
            "This is not UTF-8. Save the file as that.",
        )),
        None => Ok(text),
    }
}

pub(super) fn parse(text: &str) -> Result<DeTable<'_>, Invalid> {
    DeTable::parse(text)
        .map(Spanned::into_inner)
        .map_err(|error| {
            let place = error.span().map_or(0, |span| span.start);
            let line = text[whole_lines(text, place..place)].trim_end();
            let cause = if has_curly_delimiter(line) {
                "The line has curly quotes, as a word processor makes them. Use straight ones: \"."
                    .to_owned()
            } else if line.contains('\u{a0}') {
                "The line has a no-break space, as a web page makes it. Use a plain space."
                    .to_owned()
            } else {
                format!(
                    "This is not valid TOML: {}.",
                    error.message().trim_end_matches('.')
                )
            };
            refusal(text, place, cause)
        })
}

/// Whether a curly quote stands where a text should begin or end. Inside one it does no harm.
fn has_curly_delimiter(line: &str) -> bool {
    let parts: Vec<&str> = line.split('"').collect();
    let is_unclosed = parts.len().is_multiple_of(2);
    let is_outside = |index: usize| is_unclosed || index.is_multiple_of(2);
    parts
        .iter()
        .enumerate()
        .any(|(index, part)| is_outside(index) && part.contains(CURLY_QUOTES))
}

/// Widens a range of the text to the lines that it touches, with the last one's line break.
pub(super) fn whole_lines(text: &str, range: Range<usize>) -> Range<usize> {
    let before = &text[..text.floor_char_boundary(range.start)];
    let end = text.floor_char_boundary(range.end);
    let start = before.rfind('\n').map_or(0, |newline| newline + 1);
    start
        ..text[end..]
            .find('\n')
            .map_or(text.len(), |newline| end + newline + 1)
}

fn refusal(text: &str, place: usize, cause: impl Display) -> Invalid {
    let line = 1 + text
        .bytes()
        .take(place)
        .filter(|byte| *byte == b'\n')
        .count();
    Invalid(format!("{DEFINITION_FILE}, line {line}: {cause}"))
}

/// Returns the known word that `word` is most likely a misspelling of.
pub(super) fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let max_typos = if word.len() < 5 { 1 } else { 2 };
    known
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= max_typos)
        .map(|candidate| {
            (
                strsim::osa_distance(&word, &candidate.to_lowercase()),
                candidate,
            )
        })
        .filter(|(typos, _)| *typos <= max_typos)
        .min_by_key(|(typos, _)| *typos)
        .map(|(_, candidate)| candidate)
}

/// Returns a question to add to a refusal, or nothing if no known word is near.
pub(super) fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, known)
        .map(|meant| format!(" Did you mean {meant}?"))
        .unwrap_or_default()
}

/// The top of the file, one check, or one band of speed.
#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    text: &'a str,
    place: usize,
    entries: &'a DeTable<'a>,
}

impl<'a> Table<'a> {
    pub fn top(text: &'a str, entries: &'a DeTable<'a>) -> Self {
        Self {
            text,
            place: 0,
            entries,
        }
    }

    pub fn refuse(self, cause: impl Display) -> Invalid {
        refusal(self.text, self.place, cause)
    }

    /// Returns the values in the order of the file.
    pub fn values(self) -> Vec<Value<'a>> {
        let mut values: Vec<Value> = self
            .entries
            .iter()
            .map(|(key, value)| Value {
                text: self.text,
                key: key.get_ref(),
                value,
            })
            .collect();
        values.sort_by_key(|value| value.span().start);
        values
    }

    pub fn get(self, key: &'a str) -> Option<Value<'a>> {
        Some(Value {
            text: self.text,
            key,
            value: self.entries.get(key)?,
        })
    }

    /// Reads the value of a key that may be left out.
    pub fn read<T>(
        self,
        key: &'a str,
        read: impl FnOnce(Value<'a>) -> Result<T, Invalid>,
    ) -> Result<Option<T>, Invalid> {
        self.get(key).map(read).transpose()
    }

    /// Reads a `true` or a `false`. A key that is left out is false.
    pub fn switch(self, key: &'a str) -> Result<bool, Invalid> {
        Ok(self.read(key, Value::boolean)?.unwrap_or(false))
    }

    /// Refuses the first key that is not `known`. A key that belongs `elsewhere` gets the `advice`.
    pub fn refuse_unknown_keys(
        self,
        known: &[&str],
        elsewhere: &[&str],
        advice: &str,
    ) -> Result<(), Invalid> {
        let Some(unknown) = self
            .values()
            .into_iter()
            .find(|value| !known.contains(&value.key))
        else {
            return Ok(());
        };
        let key = unknown.key;
        let cause = if elsewhere.contains(&key) {
            format!("`{key}` {advice}")
        } else if let Some(meant) = nearest(key, known.iter().copied()) {
            format!("The key `{key}` is unknown. Did you mean `{meant}`?")
        } else {
            format!(
                "The key `{key}` is unknown. The keys here are {}.",
                join(known)
            )
        };
        Err(unknown.refuse(cause))
    }

    /// Refuses a table that has both keys.
    pub fn refuse_both(self, one: &'a str, other: &'a str) -> Result<(), Invalid> {
        match self.get(one).and(self.get(other)) {
            Some(value) => {
                Err(value.refuse(format!("Give either `{one}` or `{other}`, but not both.")))
            }
            None => Ok(()),
        }
    }
}

/// A key's value, or one item of its list.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    text: &'a str,
    pub key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Value<'a> {
    pub fn span(self) -> Range<usize> {
        self.value.span()
    }

    pub fn refuse(self, cause: impl Display) -> Invalid {
        refusal(self.text, self.span().start, cause)
    }

    /// Refuses the value, and says what it should have been.
    pub fn must_be(self, wanted: impl Display) -> Invalid {
        const MAX_QUOTED_CHARS: usize = 60;
        let written = self
            .text
            .get(self.span())
            .and_then(|text| text.lines().next());
        let written = written.unwrap_or_default();
        self.refuse(format!(
            "`{}` must be {wanted}, and not {written:.MAX_QUOTED_CHARS$}.",
            self.key
        ))
    }

    pub fn is_text(self) -> bool {
        self.value.get_ref().is_str()
    }

    /// Returns the items of a list. Any other value is a list of one.
    pub fn items(self) -> Vec<Self> {
        match self.value.get_ref() {
            DeValue::Array(items) => items.iter().map(|value| Self { value, ..self }).collect(),
            _ => vec![self],
        }
    }

    pub fn table(self) -> Option<Table<'a>> {
        Some(Table {
            text: self.text,
            place: self.span().start,
            entries: self.value.get_ref().as_table()?,
        })
    }

    /// Returns a text, or a number or a time as it is written. So quotes never matter.
    pub fn text(self) -> Result<String, Invalid> {
        let text = match self.value.get_ref() {
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string(), |number| number.to_string()),
            DeValue::Float(number) => number.to_string(),
            DeValue::Boolean(switch) => switch.to_string(),
            DeValue::Datetime(time) => time.to_string(),
            DeValue::Array(_) | DeValue::Table(_) => return Err(self.must_be("a single value")),
        };
        if text.contains('\0') {
            return Err(self.must_be("text without a null character"));
        }
        Ok(text)
    }

    /// Returns a short text of one line, such as a title.
    pub fn label(self) -> Result<String, Invalid> {
        const MAX_CHARS: usize = 200;
        let text = self.text()?;
        let text = text.trim();
        if !(1..=MAX_CHARS).contains(&text.chars().count()) || text.contains(char::is_control) {
            return Err(self.must_be(format!("one line of 1 to {MAX_CHARS} characters")));
        }
        Ok(text.to_owned())
    }

    fn boolean(self) -> Result<bool, Invalid> {
        let switch = self.text()?.to_lowercase().parse();
        switch.map_err(|_| self.must_be("true or false"))
    }

    pub fn number(self, range: RangeInclusive<f64>) -> Result<f64, Invalid> {
        let number = self.text()?.trim().parse().ok();
        number
            .filter(|number| range.contains(number))
            .ok_or_else(|| {
                self.must_be(format!(
                    "a number from {} to {}",
                    range.start(),
                    range.end()
                ))
            })
    }

    pub fn whole_number(self, range: RangeInclusive<u32>) -> Result<u32, Invalid> {
        let number = self.text()?.trim().parse().ok();
        number
            .filter(|number| range.contains(number))
            .ok_or_else(|| {
                self.must_be(format!(
                    "a whole number from {} to {}",
                    range.start(),
                    range.end()
                ))
            })
    }

    /// Returns the choice that the value names, whatever its letter case.
    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T, Invalid> {
        let given = self.text()?.to_lowercase().replace(['-', ' '], "_");
        let found = choices.iter().find(|(name, _)| *name == given);
        found.map(|(_, choice)| *choice).ok_or_else(|| {
            let names = choices.iter().map(|(name, _)| format!("\"{name}\""));
            self.must_be(format!("one of {}", join(names)))
        })
    }
}
