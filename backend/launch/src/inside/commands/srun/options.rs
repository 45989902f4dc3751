//! Reads `srun`'s command line as Slurm does: short options may be grouped, and long ones
//! abbreviated.

use anyhow::{Context, ensure};
use skep_model::GpuRequest;
use skep_model::slurm_syntax::{Submitter, TakesValue, parse_gres};

use super::cards::StepCards;
use super::option_table::{HARMLESS, VARIABLES};
use crate::mpi::options::with_hyphen;

#[derive(Debug, Default)]
pub(super) struct Options {
    pub tasks: Option<u32>,
    pub nodes: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub cpus_per_task: Option<u32>,
    /// Without this, every task sees all of the job's cards on its node.
    pub cards: Option<StepCards>,
    pub node_list: Option<String>,
    pub excluded: Option<String>,
    /// The step starts at this node of the job, counted from 0.
    pub first_node: usize,
    /// The step may share cores with other steps.
    pub overlaps: bool,
    pub name: Option<String>,
    pub folder: Option<String>,
    pub export: Option<String>,
    pub input: Option<String>,
    pub output: Option<String>,
    pub errors: Option<String>,
    pub appends: bool,
    pub labels_lines: bool,
    pub kills_on_failure: bool,
    pub is_multi_prog: bool,
    /// The step is one task, which talks to `srun`'s own terminal.
    pub is_on_terminal: bool,
    /// The program and its arguments.
    pub command: Vec<String>,
    pub notes: Vec<String>,
}

impl Options {
    /// Reads a command line. `variable` gives the value of a variable that the script has set.
    pub fn read(
        words: &[String],
        variable: impl Fn(&str) -> Option<String>,
    ) -> anyhow::Result<Self> {
        let mut options = Self::default();
        for (name, option) in VARIABLES {
            if let Some(value) = variable(name) {
                options.set(option, &value)?;
            }
        }

        let mut words = words.iter().cloned().peekable();
        while let Some(typed) = words.next_if(|word| with_hyphen(word).starts_with('-')) {
            let word = with_hyphen(&typed);
            if word == "--" {
                break;
            }

            // A word processor makes one dash of two hyphens.
            let is_long_after_dash = word != typed
                && word.len() > 3
                && Submitter::Srun.find_long(name_of(&word[1..])).is_some();
            if let Some(option) = word.strip_prefix("--") {
                options.read_long(option, &mut words)?;
            } else if is_long_after_dash {
                options.read_long(&word[1..], &mut words)?;
            } else {
                options.read_short(&word[1..], &mut words)?;
            }
        }

        if options.is_on_terminal {
            // A shell must leave the job's cores to the steps that are typed into it.
            options.overlaps = true;
        }
        options.command = words.collect();
        ensure!(!options.command.is_empty(), "no program was given");
        let is_heterogeneous = options
            .command
            .windows(2)
            .any(|pair| pair[0] == ":" && pair[1].starts_with('-'));
        ensure!(
            !is_heterogeneous,
            "steps with several parts are not supported; use --multi-prog"
        );
        Ok(options)
    }

    fn read_long(
        &mut self,
        word: &str,
        rest: &mut impl Iterator<Item = String>,
    ) -> anyhow::Result<()> {
        let given = name_of(word);
        let option = Submitter::Srun.find_long(given);
        let name = option.map_or(given, |option| option.name);
        let needs_value = option.is_some_and(|option| option.takes_value == TakesValue::Required);

        let value = match word.split_once('=') {
            Some((_, attached)) => attached.to_owned(),
            None if needs_value => rest
                .next()
                .with_context(|| format!("--{name} needs a value"))?,
            None => String::new(),
        };
        self.set(name, &value)
    }

    /// Reads a group of short options. One that can take a value takes the rest of the group.
    fn read_short(
        &mut self,
        letters: &str,
        rest: &mut impl Iterator<Item = String>,
    ) -> anyhow::Result<()> {
        let mut letters = letters.chars();
        while let Some(letter) = letters.next() {
            let attached = letters.as_str();
            let Some(option) = Submitter::Srun.find_short(letter) else {
                self.notes
                    .push(format!("\"srun -{letter}{attached}\" was ignored."));
                break;
            };

            match option.takes_value {
                TakesValue::Never => self.set(option.name, "")?,
                TakesValue::Required if attached.is_empty() => {
                    let value = rest
                        .next()
                        .with_context(|| format!("-{letter} needs a value"))?;
                    return self.set(option.name, &value);
                }
                TakesValue::Required | TakesValue::Optional => {
                    return self.set(option.name, attached);
                }
            }
        }
        Ok(())
    }

    /// The job's cards are all that a step can have, so a model that it names changes nothing.
    fn set_cards(&mut self, name: &str, value: &str) -> anyhow::Result<()> {
        let request: Option<GpuRequest> = if name == "gres" {
            parse_gres(value)?.gpus
        } else {
            Some(value.parse()?)
        };
        let Some(GpuRequest { count, .. }) = request else {
            return Ok(());
        };

        self.cards = Some(match (name, self.cards) {
            ("gpus-per-task", _) => StepCards::PerTask(count),
            (_, Some(per_task @ StepCards::PerTask(_))) if count > 0 => per_task,
            ("gpus", _) => StepCards::Total(count),
            _ => StepCards::PerNode(count),
        });
        Ok(())
    }

    fn set(&mut self, name: &str, value: &str) -> anyhow::Result<()> {
        let number = || {
            parse_count(value)
                .with_context(|| format!("--{name} needs a number, and \"{value}\" is none"))
        };
        let text = Some(value.to_owned());

        match name {
            "ntasks" => self.tasks = Some(number()?),
            "nodes" => self.nodes = Some(number()?),
            "ntasks-per-node" | "tasks-per-node" => self.tasks_per_node = Some(number()?),
            "cpus-per-task" => self.cpus_per_task = Some(number()?),
            "nodelist" => self.node_list = Some(list_or_file(value)?),
            "nodefile" => self.node_list = Some(read_node_file(value)?),
            "exclude" => self.excluded = Some(list_or_file(value)?),
            "relative" => self.first_node = value.parse().context("--relative needs a number")?,
            "overlap" | "overcommit" | "oversubscribe" => self.overlaps = true,
            "job-name" => self.name = text,
            "chdir" => self.folder = text,
            "export" => self.export = text,
            "input" => self.input = text,
            "output" => self.output = text,
            "error" => self.errors = text,
            "open-mode" => {
                ensure!(
                    value.starts_with(['a', 'A', 't', 'T']),
                    "--open-mode is append or truncate"
                );
                self.appends = value.starts_with(['a', 'A']);
            }
            "label" => self.labels_lines = true,
            "kill-on-bad-exit" => self.kills_on_failure = value != "0",
            "multi-prog" => self.is_multi_prog = true,
            "pty" => self.is_on_terminal = true,
            "distribution" if value.starts_with("block") || value.starts_with('*') => {}
            "gres" | "gpus" | "gpus-per-node" | "gpus-per-task" => self.set_cards(name, value)?,
            _ if HARMLESS.contains(&name) => {}
            _ => {
                let shown = format!("--{name}={value}");
                self.notes.push(format!(
                    "\"srun {}\" was ignored.",
                    shown.trim_end_matches('=')
                ));
            }
        }
        Ok(())
    }
}

fn name_of(word: &str) -> &str {
    word.split_once('=').map_or(word, |(name, _)| name)
}

/// Reads a positive number. A range such as `2-4` stands for its least number.
fn parse_count(value: &str) -> Option<u32> {
    let least = value.split('-').next()?.parse().ok()?;
    (least > 0).then_some(least)
}

/// Returns a list of nodes. Slurm takes a list that has a slash in it for the name of a file.
fn list_or_file(value: &str) -> anyhow::Result<String> {
    if value.contains('/') {
        read_node_file(value)
    } else {
        Ok(value.to_owned())
    }
}

fn read_node_file(path: &str) -> anyhow::Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("reading {path}"))?;
    Ok(text.split_whitespace().collect::<Vec<_>>().join(","))
}

#[cfg(test)]
pub(super) fn read_line(line: &str) -> anyhow::Result<Options> {
    Options::read(
        &line.split(' ').map(String::from).collect::<Vec<_>>(),
        |_| None,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_read_in_every_spelling() {
        for line in [
            "-ln2 -K a -n 9",
            "--label --ntasks 2 --kill a -n 9",
            "-l –ntasks=2 -K1 -- a -n 9",
        ] {
            let options = read_line(line).unwrap();
            assert_eq!(options.tasks, Some(2), "{line}");
            assert!(options.labels_lines && options.kills_on_failure, "{line}");
            assert_eq!(options.command, ["a", "-n", "9"]);
        }
    }

    #[test]
    fn the_value_of_an_ignored_option_is_not_taken_for_the_program() {
        let options = read_line("--mpi pmix --task-prolog first.sh -m cyclic a").unwrap();
        assert_eq!(options.command, ["a"]);
        assert_eq!(
            options.notes,
            [
                "\"srun --task-prolog=first.sh\" was ignored.",
                "\"srun --distribution=cyclic\" was ignored."
            ]
        );
    }

    #[test]
    fn what_cannot_be_done_is_refused() {
        for (line, cause) in [
            ("--gpus-per-task=-1 a", "GPUs"),
            ("-n1 a : -n2 b", "--multi-prog"),
            ("-n x a", "a number"),
        ] {
            assert!(
                read_line(line).unwrap_err().to_string().contains(cause),
                "{line}"
            );
        }
    }
}
