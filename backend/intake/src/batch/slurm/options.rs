//! Splits `#SBATCH` directives into options, which are then taken out one by one.

use skep_model::Invalid;

use crate::batch::{Directive, Setting, Settings};
use crate::error::Result;

const SHORT_NAMES: [(char, &str); 26] = [
    ('A', "account"),
    ('a', "array"),
    ('b', "begin"),
    ('C', "constraint"),
    ('c', "cpus-per-task"),
    ('D', "chdir"),
    ('d', "dependency"),
    ('e', "error"),
    ('G', "gpus"),
    ('H', "hold"),
    ('i', "input"),
    ('J', "job-name"),
    ('k', "no-kill"),
    ('L', "licenses"),
    ('M', "clusters"),
    ('m', "distribution"),
    ('N', "nodes"),
    ('n', "ntasks"),
    ('o', "output"),
    ('p', "partition"),
    ('Q', "quiet"),
    ('q', "qos"),
    ('t', "time"),
    ('W', "wait"),
    ('w', "nodelist"),
    ('x', "exclude"),
];
const LONG_ONLY: [&str; 14] = [
    "ntasks-per-node",
    "tasks-per-node",
    "mem",
    "mem-per-cpu",
    "export",
    "gres",
    "gpus-per-node",
    "gpus-per-task",
    "workdir",
    "mail-type",
    "mail-user",
    "exclusive",
    "reservation",
    "signal",
];

fn known_names() -> impl Iterator<Item = &'static str> {
    SHORT_NAMES
        .into_iter()
        .map(|(_, long)| long)
        .chain(LONG_ONLY)
}

/// Slurm takes any beginning of an option that is not also another's.
fn full_name(given: &str) -> &str {
    let matching: Vec<&str> = known_names()
        .filter(|name| name.starts_with(given))
        .collect();
    match matching[..] {
        [only] => only,
        _ => given,
    }
}

/// Returns an option's long name, and its value if that is in the same word. `body` is the word
/// without its first hyphen.
fn split_option(body: &str) -> (&str, Option<&str>) {
    let bare = body.trim_start_matches('-');
    let (long, long_value) = match bare.split_once('=') {
        Some((name, value)) => (name, Some(value)),
        None => (bare, None),
    };
    // A word processor makes one dash of two hyphens.
    if body.starts_with('-') || known_names().any(|name| name == long) {
        return (full_name(long), long_value);
    }

    for (letter, name) in SHORT_NAMES {
        if let Some(rest) = body.strip_prefix(letter) {
            let value = rest.trim_start_matches('=');
            return (name, (!value.is_empty()).then_some(value));
        }
    }
    (long, long_value)
}

/// Returns the option that says the same thing in another way, and so is replaced by this one.
fn rival_of(name: &str) -> Option<&'static str> {
    match name {
        "mem" => Some("mem-per-cpu"),
        "mem-per-cpu" => Some("mem"),
        "requeue" => Some("no-requeue"),
        "no-requeue" => Some("requeue"),
        _ => None,
    }
}

fn show(name: &str, value: &str) -> String {
    format!("--{name}={value}").trim_end_matches('=').to_owned()
}

/// The options by their long names. The last of each wins, except that kinds of mail add up.
pub(super) struct Options<'a> {
    settings: Settings<'a>,
}

impl<'a> Options<'a> {
    pub fn parse(directives: &'a [Directive]) -> Result<Self> {
        let mut settings = Settings::new();
        for directive in directives {
            let mut words = directive.words.iter().peekable();
            while let Some(word) = words.next() {
                let Some(body) = word.strip_prefix('-') else {
                    return Err(directive.refusal(format!("\"{word}\" is not an option")));
                };
                let (name, attached) = split_option(body);
                let mut value = match attached {
                    Some(value) => value.to_owned(),
                    None => words
                        .next_if(|next| !next.starts_with('-'))
                        .cloned()
                        .unwrap_or_default(),
                };
                if name == "mail-type"
                    && !value.eq_ignore_ascii_case("none")
                    && let Some(earlier) = settings.get(name)
                {
                    value = format!("{},{value}", earlier.value);
                }
                if let Some(rival) = rival_of(name) {
                    settings.remove(rival);
                }
                settings.insert(name.to_owned(), Setting { value, directive });
            }
        }
        Ok(Self { settings })
    }

    /// Returns an option's value without removing it.
    pub fn peek(&self, name: &str) -> Option<&str> {
        self.settings
            .get(name)
            .map(|setting| setting.value.as_str())
    }

    /// Returns an option's value, if the command line and not the script has given it.
    pub fn on_command_line(&self, name: &str) -> Option<&str> {
        let setting = self.settings.get(name)?;
        setting
            .directive
            .line
            .is_none()
            .then_some(setting.value.as_str())
    }

    /// Removes an option and parses it. `form` says what it should look like.
    pub fn take<T>(
        &mut self,
        name: &str,
        form: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(Setting { value, directive }) = self.settings.remove(name) else {
            return Ok(None);
        };
        parse(&value)
            .map(Some)
            .ok_or_else(|| directive.refusal(format!("\"--{name}={value}\" is not {form}")))
    }

    pub fn take_text(&mut self, name: &str) -> Result<Option<String>> {
        self.take(name, "complete", |value| {
            (!value.is_empty()).then(|| value.to_owned())
        })
    }

    /// Removes an option and parses it with a parser that has messages of its own.
    pub fn take_parsed<T>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, Invalid>,
    ) -> Result<Option<T>> {
        let Some(Setting { value, directive }) = self.settings.remove(name) else {
            return Ok(None);
        };
        parse(&value)
            .map(Some)
            .map_err(|cause| directive.unreadable(cause))
    }

    /// Removes an option that has no value, and returns whether it was given.
    pub fn take_flag(&mut self, name: &str) -> bool {
        self.settings.remove(name).is_some()
    }

    /// Refuses the options that cannot be ignored without changing the job's result.
    pub fn refuse_unsupported(&self) -> Result<()> {
        for (name, Setting { value, directive }) in &self.settings {
            if matches!(value.as_str(), "0" | "none") {
                continue;
            }
            let why = if ["gpus-per-socket", "tres-per-task"].contains(&name.as_str())
                && (name.contains("gpu") || value.contains("gpu"))
            {
                "counts GPUs in a way that Skep does not. Use --gpus-per-node or --gpus-per-task"
            } else if name == "container" {
                "asks for a container, which Skep does not have"
            } else {
                continue;
            };
            return Err(directive.refusal(format!("\"{}\" {why}", show(name, value))));
        }
        Ok(())
    }

    /// Returns the options that nothing has taken, each with its line.
    pub fn remaining(&self) -> Vec<String> {
        self.settings
            .iter()
            .map(|(name, setting)| setting.directive.locate(&show(name, &setting.value)))
            .collect()
    }
}
