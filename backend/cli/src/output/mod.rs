//! Prints tables for people, and JSON for programs.
//!
//! Commands first lay out what they have fetched, and then print it. Laying out reads neither the
//! clock nor the environment, so the tests can compare it with snapshots.

mod clock;
mod table;

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;
use skep_protocol::rest::List;

pub(crate) use clock::Clock;
pub(crate) use table::{Facts, Table, aligned};

/// Prints the text and a newline. Unlike `println!`, it does not panic at a closed pipe.
pub(crate) fn print(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

pub(crate) fn print_json(value: &impl Serialize) -> io::Result<()> {
    print(serde_json::to_string_pretty(value)?)
}

/// Prints a list as JSON, or else as the table that `lay_out` makes of its items.
pub(crate) fn print_list<T: Serialize, D: Display>(
    list: &List<T>,
    as_json: bool,
    lay_out: impl FnOnce(&[T]) -> D,
) -> io::Result<()> {
    if as_json {
        print_json(list)
    } else {
        print(lay_out(&list.items))
    }
}

/// Returns other people's text with its lines and tabs, but nothing that could steer this terminal.
pub(crate) fn printable(text: &str) -> String {
    let is_unsafe = |character: char| character.is_control() && !matches!(character, '\n' | '\t');
    text.replace("\r\n", "\n").replace(is_unsafe, "\u{fffd}")
}

/// Returns the value as text, or empty text if there is none.
pub(crate) fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub(crate) fn join_with(separator: &str, items: impl IntoIterator<Item = impl ToString>) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(separator)
}
