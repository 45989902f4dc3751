//! The description of one field of a spec.

use jiff::Zoned;

use crate::{Invalid, JobSpec};

/// How one field of a [`JobSpec`] is named, shown, read from text and written as text.
pub struct Field {
    /// The field's name in JSON.
    pub key: &'static str,
    /// The name of its flag, without the dashes, and of its input in a form.
    pub name: &'static str,
    pub short_flag: Option<char>,
    /// Another spelling of the flag.
    pub alias: Option<&'static str>,
    /// The flag's description in `--help`. For a switch that is on by default, it describes `--no-NAME`.
    pub help: &'static str,
    /// What `--help` calls the flag's value.
    pub value_name: &'static str,
    /// The input's label in a form. For a switch that is on by default, it describes turning that off.
    pub label: &'static str,
    /// What an empty input shows.
    pub placeholder: &'static str,
    /// What a job's history calls the field.
    pub noun: &'static str,
    pub section: Section,
    pub scope: Scope,
    pub input: InputKind,
    /// On the command line, its words follow a `--` and have no flag.
    pub is_trailing: bool,
    /// Leaving this switch out means true.
    pub is_on_by_default: bool,
    /// Texts that the field accepts. The round-trip tests draw on them.
    pub examples: &'static [&'static str],
    pub(super) accessors: Accessors,
}

/// Reaches one field's value within a spec.
pub(super) struct Accessors {
    pub read: fn(&mut JobSpec, &str, &Zoned) -> Result<(), Invalid>,
    pub print: fn(&JobSpec) -> Option<String>,
    pub describe: fn(&JobSpec) -> Option<String>,
    pub clear: fn(&mut JobSpec),
}

/// The part of the form in which a field is shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Section {
    /// These are always in view.
    Basic,
    /// These say where and when the job may start.
    Scheduling,
    /// These say how the job runs.
    Running,
    /// These say which files the job has, and how they are built.
    Building,
}

/// The requests in which a field may be given. Each scope includes those after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// It may also be changed while the job waits.
    Change,
    /// It may also be given when a job is run again.
    Rerun,
    /// It brings files, so only a new submission offers it.
    Submit,
}

/// What kind of text a field takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InputKind {
    Text,
    Number,
    /// The text has items with commas between them. A repeated flag adds to them.
    List,
    /// The text has words that are quoted as in a shell. Each use of the flag gives one word.
    Words,
    /// The text is `true` or `false`.
    Switch,
}

impl Field {
    /// Returns the field whose flag and input have this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        super::FIELDS.iter().find(|field| field.name == name)
    }

    /// Sets the field from text. A time of day is read in the zone of `now`.
    pub fn read(&self, spec: &mut JobSpec, text: &str, now: &Zoned) -> Result<(), Invalid> {
        (self.accessors.read)(spec, text, now)
    }

    /// Returns the text that [`Self::read`] would turn into the field's value, if that is set.
    pub fn text(&self, spec: &JobSpec) -> Option<String> {
        (self.accessors.print)(spec)
    }

    pub fn clear(&self, spec: &mut JobSpec) {
        (self.accessors.clear)(spec);
    }

    /// Returns a clause such as `time limit 10 min`, if the field is set.
    pub(super) fn describe(&self, spec: &JobSpec) -> Option<String> {
        let value = (self.accessors.describe)(spec)?;
        // In a change, these values take the request away.
        let value = if value.is_empty() || value == "0" {
            "none"
        } else {
            &value
        };
        Some(format!("{} {value}", self.noun))
    }

    /// Whether this is a switch that is set to its default, and there is no template for it to overrule.
    pub(super) fn is_redundant_in(&self, spec: &JobSpec) -> bool {
        self.input == InputKind::Switch
            && spec.template.is_none()
            && self.text(spec) == Some(self.is_on_by_default.to_string())
    }

    /// Returns the flags that set this field as it is in `spec`.
    pub(super) fn flags(&self, spec: &JobSpec) -> Vec<String> {
        let name = self.name;
        let text = self.text(spec).unwrap_or_default();
        if text.is_empty() || self.is_redundant_in(spec) {
            return Vec::new();
        }
        match self.input {
            InputKind::Switch if text == "true" => vec![format!("--{name}")],
            InputKind::Switch if self.is_on_by_default => vec![format!("--no-{name}")],
            InputKind::Words => {
                let words = shlex::split(&text).unwrap_or_default();
                words
                    .iter()
                    .map(|word| format!("--{name}={word}"))
                    .collect()
            }
            _ => vec![format!("--{name}={text}")],
        }
    }
}

/// These build the descriptions in `fields.rs`.
impl Field {
    pub(super) const fn new(name: &'static str, label: &'static str, section: Section) -> Self {
        Self {
            key: name,
            name,
            short_flag: None,
            alias: None,
            help: "",
            value_name: "",
            label,
            placeholder: "",
            noun: name,
            section,
            scope: Scope::Rerun,
            input: InputKind::Text,
            is_trailing: false,
            is_on_by_default: false,
            examples: &[],
            accessors: Accessors {
                read: |_, _, _| Ok(()),
                print: |_| None,
                describe: |_| None,
                clear: |_| (),
            },
        }
    }

    pub(super) const fn help(self, value_name: &'static str, help: &'static str) -> Self {
        Self {
            value_name,
            help,
            ..self
        }
    }

    pub(super) const fn short_flag(self, letter: char) -> Self {
        Self {
            short_flag: Some(letter),
            ..self
        }
    }

    pub(super) const fn alias(self, alias: &'static str) -> Self {
        Self {
            alias: Some(alias),
            ..self
        }
    }

    pub(super) const fn placeholder(self, placeholder: &'static str) -> Self {
        Self {
            placeholder,
            ..self
        }
    }

    pub(super) const fn noun(self, noun: &'static str) -> Self {
        Self { noun, ..self }
    }

    pub(super) const fn scope(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    pub(super) const fn trailing(self) -> Self {
        Self {
            is_trailing: true,
            ..self
        }
    }

    pub(super) const fn on_by_default(self) -> Self {
        Self {
            is_on_by_default: true,
            ..self
        }
    }
}
