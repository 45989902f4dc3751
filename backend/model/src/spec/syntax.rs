//! The ways in which people write the values of a spec's fields, in a flag or in a form.

use std::collections::BTreeMap;

use jiff::Zoned;

use super::InputKind;
use crate::words::{join, mebibytes, seconds};
use crate::{
    Dependency, Email, GpuRequest, Invalid, MailEvent, Timestamp, parse_dependencies,
    parse_duration, parse_time,
};

/// Text that was typed for one field.
pub(super) struct FieldText<'a> {
    pub text: &'a str,
    /// A refusal uses this name for the field.
    pub field: &'a str,
    pub now: &'a Zoned,
}

/// Turns text into one type of value, and back.
pub(super) trait Syntax {
    type Value;
    const INPUT: InputKind = InputKind::Text;
    const EXAMPLES: &'static [&'static str];

    fn parse(input: FieldText) -> Result<Self::Value, Invalid>;

    /// Returns text that [`Self::parse`] turns into the same value.
    fn print(value: &Self::Value) -> String;

    /// Returns the value as it reads best in a sentence.
    fn describe(value: &Self::Value) -> String {
        Self::print(value)
    }
}

pub(super) struct Text;

impl Syntax for Text {
    type Value = String;
    const EXAMPLES: &'static [&'static str] = &["ring", "-x", "a \"b\" 'c' $d=é, <f>"];

    fn parse(input: FieldText) -> Result<String, Invalid> {
        Ok(input.text.to_owned())
    }

    fn print(text: &String) -> String {
        text.clone()
    }
}

pub(super) struct Count;

impl Syntax for Count {
    type Value = u32;
    const INPUT: InputKind = InputKind::Number;
    const EXAMPLES: &'static [&'static str] = &["1", "64"];

    fn parse(FieldText { text, field, .. }: FieldText) -> Result<u32, Invalid> {
        text.trim()
            .parse()
            .map_err(|_| Invalid(format!("\"{text}\" is not a number for {field}.")))
    }

    fn print(count: &u32) -> String {
        count.to_string()
    }
}

pub(super) struct Switch;

impl Syntax for Switch {
    type Value = bool;
    const INPUT: InputKind = InputKind::Switch;
    const EXAMPLES: &'static [&'static str] = &["true", "false"];

    fn parse(FieldText { text, field, .. }: FieldText) -> Result<bool, Invalid> {
        text.parse().map_err(|_| {
            Invalid(format!(
                "Write true or false for {field}, and not \"{text}\"."
            ))
        })
    }

    fn print(is_on: &bool) -> String {
        is_on.to_string()
    }

    fn describe(is_on: &bool) -> String {
        if *is_on { "yes" } else { "no" }.into()
    }
}

pub(super) struct Seconds;

impl Syntax for Seconds {
    type Value = u32;
    const EXAMPLES: &'static [&'static str] = &["90s", "1h 30m", "01:30:00"];

    fn parse(input: FieldText) -> Result<u32, Invalid> {
        parse_duration(input.text)
    }

    fn print(length_s: &u32) -> String {
        format!("{length_s}s")
    }

    fn describe(length_s: &u32) -> String {
        seconds(*length_s)
    }
}

pub(super) struct Memory;

impl Syntax for Memory {
    type Value = u64;
    const EXAMPLES: &'static [&'static str] = &["512M", "1.5 GB"];

    fn parse(input: FieldText) -> Result<u64, Invalid> {
        parse_memory_mb(input.text)
    }

    fn print(memory_mb: &u64) -> String {
        format!("{memory_mb}M")
    }

    fn describe(memory_mb: &u64) -> String {
        match *memory_mb {
            0 => String::new(),
            memory_mb => mebibytes(memory_mb),
        }
    }
}

/// Reads `512M` or `4 GB`. As in every batch system, units are powers of 1024 however they are spelt.
pub fn parse_memory_mb(text: &str) -> Result<u64, Invalid> {
    let lower = text.trim().to_lowercase();
    let in_binary_units = format!("{}ib", lower.trim_end_matches('b').trim_end_matches('i'));
    match in_binary_units.parse::<bytesize::ByteSize>() {
        Ok(size) => Ok(size.0.div_ceil(1 << 20)),
        Err(_) => Err(Invalid(format!(
            "\"{text}\" is not an amount of memory. Write it with a unit, like 512M or 4G."
        ))),
    }
}

/// A moment. Empty text means now, which is how a change takes an earliest start away.
pub(super) struct Moment;

impl Syntax for Moment {
    type Value = Timestamp;
    const EXAMPLES: &'static [&'static str] = &["18:00", "+2h", "2027-01-05 14:00"];

    fn parse(FieldText { text, now, .. }: FieldText) -> Result<Timestamp, Invalid> {
        if text.is_empty() {
            Ok(now.into())
        } else {
            parse_time(text, now)
        }
    }

    fn print(time: &Timestamp) -> String {
        time.to_string()
    }
}

fn list_items(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', ' ']).filter(|item| !item.is_empty())
}

pub(super) struct Names;

impl Syntax for Names {
    type Value = Vec<String>;
    const INPUT: InputKind = InputKind::List;
    const EXAMPLES: &'static [&'static str] = &["bee1", "bee1, bee2 bee3"];

    fn parse(input: FieldText) -> Result<Vec<String>, Invalid> {
        Ok(list_items(input.text).map(String::from).collect())
    }

    fn print(names: &Vec<String>) -> String {
        names.join(",")
    }

    fn describe(names: &Vec<String>) -> String {
        join(names)
    }
}

pub(super) struct MailEvents;

impl Syntax for MailEvents {
    type Value = Vec<MailEvent>;
    const INPUT: InputKind = InputKind::List;
    const EXAMPLES: &'static [&'static str] = &["fail", "begin,end"];

    fn parse(input: FieldText) -> Result<Vec<MailEvent>, Invalid> {
        let parse_event = |word: &str| {
            word.parse().map_err(|_| {
                Invalid(format!(
                    "Skep sends no mail at \"{word}\". Choose among begin, end and fail."
                ))
            })
        };
        list_items(input.text).map(parse_event).collect()
    }

    fn print(events: &Vec<MailEvent>) -> String {
        join(events).replace(' ', "")
    }
}

pub(super) struct Gpus;

impl Syntax for Gpus {
    type Value = GpuRequest;
    const EXAMPLES: &'static [&'static str] = &["1", "a100:2"];

    fn parse(input: FieldText) -> Result<GpuRequest, Invalid> {
        input.text.parse()
    }

    fn print(request: &GpuRequest) -> String {
        request.to_string()
    }
}

pub(super) struct Address;

impl Syntax for Address {
    type Value = Email;
    const EXAMPLES: &'static [&'static str] = &["ada@example.org"];

    fn parse(input: FieldText) -> Result<Email, Invalid> {
        input.text.parse()
    }

    fn print(address: &Email) -> String {
        address.to_string()
    }
}

pub(super) struct Dependencies;

impl Syntax for Dependencies {
    type Value = Vec<Dependency>;
    const EXAMPLES: &'static [&'static str] = &["12", "afterok:12:13_2,afternotok:9"];

    fn parse(input: FieldText) -> Result<Vec<Dependency>, Invalid> {
        parse_dependencies(input.text)
    }

    fn print(dependencies: &Vec<Dependency>) -> String {
        join(dependencies).replace(' ', "")
    }

    fn describe(dependencies: &Vec<Dependency>) -> String {
        join(dependencies)
    }
}

/// Words that are quoted as in a shell.
pub(super) struct Words;

impl Syntax for Words {
    type Value = Vec<String>;
    const INPUT: InputKind = InputKind::Words;
    const EXAMPLES: &'static [&'static str] = &["10", "-n 'two words' \"it's\" '' --"];

    fn parse(FieldText { text, .. }: FieldText) -> Result<Vec<String>, Invalid> {
        shlex::split(text).ok_or_else(|| Invalid(format!("A quote is never closed in: {text}")))
    }

    fn print(words: &Vec<String>) -> String {
        // Only a NUL cannot be quoted, and no job that has one in its words is accepted.
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }
}

/// Environment variables, as [`Words`] of the form `NAME=VALUE`.
pub(super) struct Variables;

impl Syntax for Variables {
    type Value = BTreeMap<String, String>;
    const INPUT: InputKind = InputKind::Words;
    const EXAMPLES: &'static [&'static str] = &["A=1", "A= B='two words' C=x=y"];

    fn parse(input: FieldText) -> Result<Self::Value, Invalid> {
        let mut variables = BTreeMap::new();
        for word in Words::parse(input)? {
            let Some((name, value)) = word.split_once('=') else {
                return Err(Invalid(format!(
                    "Write the variable \"{word}\" as NAME=VALUE."
                )));
            };
            variables.insert(name.to_owned(), value.to_owned());
        }
        Ok(variables)
    }

    fn print(variables: &Self::Value) -> String {
        let words = variables
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        Words::print(&words.collect())
    }
}
