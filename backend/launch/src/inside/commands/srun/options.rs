//! Reads `srun`'s command line as Slurm does: short options may be grouped, and long ones abbreviated.

use std::iter::Peekable;

use anyhow::{Context, bail, ensure};

use crate::mpi::options::undash;

#[derive(Clone, Copy, PartialEq)]
enum Value {
    Never,
    Required,
    /// It counts only if it is attached, as in `-K1` or `--exclusive=user`.
    Optional,
}

/// Every option that has a short form or that a step obeys, and the others that take a value.
const OPTIONS: &[(&str, Option<char>, Value)] = &[
    ("account", Some('A'), Value::Required),
    ("acctg-freq", None, Value::Required),
    ("begin", Some('b'), Value::Required),
    ("bb", None, Value::Required),
    ("bbf", None, Value::Required),
    ("chdir", Some('D'), Value::Required),
    ("clusters", Some('M'), Value::Required),
    ("comment", None, Value::Required),
    ("constraint", Some('C'), Value::Required),
    ("container", None, Value::Required),
    ("core-spec", Some('S'), Value::Required),
    ("cores-per-socket", None, Value::Required),
    ("cpu-bind", None, Value::Required),
    ("cpu_bind", None, Value::Required),
    ("cpu-freq", None, Value::Required),
    ("cpus-per-task", Some('c'), Value::Required),
    ("deadline", None, Value::Required),
    ("dependency", Some('d'), Value::Required),
    ("distribution", Some('m'), Value::Required),
    ("epilog", None, Value::Required),
    ("error", Some('e'), Value::Required),
    ("exclude", Some('x'), Value::Required),
    ("export", None, Value::Required),
    ("extra-node-info", Some('B'), Value::Required),
    ("gpus", Some('G'), Value::Required),
    ("gres", None, Value::Required),
    ("gres-flags", None, Value::Required),
    ("het-group", None, Value::Required),
    ("hint", None, Value::Required),
    ("input", Some('i'), Value::Required),
    ("job-name", Some('J'), Value::Required),
    ("jobid", None, Value::Required),
    ("licenses", Some('L'), Value::Required),
    ("mail-type", None, Value::Required),
    ("mail-user", None, Value::Required),
    ("mem", None, Value::Required),
    ("mem-bind", None, Value::Required),
    ("mem_bind", None, Value::Required),
    ("mem-per-cpu", None, Value::Required),
    ("mincpus", None, Value::Required),
    ("mpi", None, Value::Required),
    ("msg-timeout", None, Value::Required),
    ("network", None, Value::Required),
    ("nodefile", Some('F'), Value::Required),
    ("nodelist", Some('w'), Value::Required),
    ("nodes", Some('N'), Value::Required),
    ("ntasks", Some('n'), Value::Required),
    ("ntasks-per-core", None, Value::Required),
    ("ntasks-per-node", None, Value::Required),
    ("ntasks-per-socket", None, Value::Required),
    ("open-mode", None, Value::Required),
    ("output", Some('o'), Value::Required),
    ("partition", Some('p'), Value::Required),
    ("profile", None, Value::Required),
    ("prolog", None, Value::Required),
    ("qos", Some('q'), Value::Required),
    ("relative", Some('r'), Value::Required),
    ("reservation", None, Value::Required),
    ("signal", None, Value::Required),
    ("slurmd-debug", None, Value::Required),
    ("sockets-per-node", None, Value::Required),
    ("switches", None, Value::Required),
    ("task-epilog", None, Value::Required),
    ("task-prolog", None, Value::Required),
    ("tasks-per-node", None, Value::Required),
    ("threads", Some('T'), Value::Required),
    ("threads-per-core", None, Value::Required),
    ("time", Some('t'), Value::Required),
    ("time-min", None, Value::Required),
    ("tmp", None, Value::Required),
    ("wait", Some('W'), Value::Required),
    ("wckey", None, Value::Required),
    ("bcast", None, Value::Optional),
    ("exclusive", None, Value::Optional),
    ("immediate", Some('I'), Value::Optional),
    ("kill-on-bad-exit", Some('K'), Value::Optional),
    ("no-kill", Some('k'), Value::Optional),
    ("propagate", None, Value::Optional),
    ("resv-ports", None, Value::Optional),
    ("disable-status", Some('X'), Value::Never),
    ("exact", None, Value::Never),
    ("label", Some('l'), Value::Never),
    ("multi-prog", None, Value::Never),
    ("overcommit", Some('O'), Value::Never),
    ("overlap", None, Value::Never),
    ("oversubscribe", Some('s'), Value::Never),
    ("preserve-env", Some('E'), Value::Never),
    ("quiet", Some('Q'), Value::Never),
    ("unbuffered", Some('u'), Value::Never),
    ("verbose", Some('v'), Value::Never),
    ("whole", None, Value::Never),
];

/// These tune how a step runs, or describe the job that it is in. Leaving them out changes no result.
const HARMLESS: &[&str] = &[
    "account",
    "acctg-freq",
    "bcast",
    "comment",
    "cores-per-socket",
    "cpu-bind",
    "cpu_bind",
    "cpu-freq",
    "disable-status",
    "exact",
    "exclusive",
    "hint",
    "immediate",
    "jobid",
    "mem",
    "mem-bind",
    "mem_bind",
    "mem-per-cpu",
    "mpi",
    "msg-timeout",
    "network",
    "no-kill",
    "ntasks-per-core",
    "ntasks-per-socket",
    "partition",
    "preserve-env",
    "propagate",
    "qos",
    "quiet",
    "resv-ports",
    "slurmd-debug",
    "sockets-per-node",
    "threads",
    "threads-per-core",
    "unbuffered",
    "verbose",
    "whole",
];

/// Variables that stand for an option, unless the command line has that option.
const VARIABLES: [(&str, &str); 8] = [
    ("SLURM_NTASKS", "ntasks"),
    ("SLURM_JOB_NUM_NODES", "nodes"),
    ("SLURM_NTASKS_PER_NODE", "ntasks-per-node"),
    ("SRUN_CPUS_PER_TASK", "cpus-per-task"),
    ("SRUN_EXPORT_ENV", "export"),
    ("SLURM_OPEN_MODE", "open-mode"),
    ("SLURM_KILL_BAD_EXIT", "kill-on-bad-exit"),
    ("SLURM_OVERLAP", "overlap"),
];

#[derive(Debug, Default)]
pub(super) struct Options {
    pub tasks: Option<u32>,
    pub nodes: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub cpus_per_task: Option<u32>,
    pub node_list: Option<String>,
    pub excluded: Option<String>,
    /// The step starts at this node of the job, counted from 0.
    pub first_node: usize,
    /// It may share cores with other steps.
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
    /// The program and its arguments.
    pub command: Vec<String>,
    pub notes: Vec<String>,
}

impl Options {
    /// `variable` gives the value of a variable that the script has set.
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
        while let Some(word) = words.next_if(|word| undash(word).starts_with('-')) {
            match undash(&word).as_str() {
                "--" => break,
                word if word.starts_with("--") => options.read_long(&word[2..], &mut words)?,
                // A word processor makes one dash of two hyphens.
                typed
                    if typed != word
                        && typed.len() > 3
                        && find_long(name_of(&typed[1..])).is_some() =>
                {
                    options.read_long(&typed[1..], &mut words)?
                }
                word => options.read_short(&word[1..], &mut words)?,
            }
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
        rest: &mut Peekable<impl Iterator<Item = String>>,
    ) -> anyhow::Result<()> {
        let given = name_of(word);
        let (name, kind) = find_long(given).unwrap_or((given, Value::Optional));
        let value = match word.split_once('=') {
            Some((_, attached)) => attached.to_owned(),
            None if kind == Value::Required => rest
                .next()
                .with_context(|| format!("--{name} needs a value"))?,
            None => String::new(),
        };
        self.set(name, &value)
    }

    fn read_short(
        &mut self,
        letters: &str,
        rest: &mut Peekable<impl Iterator<Item = String>>,
    ) -> anyhow::Result<()> {
        let mut letters = letters.chars();
        while let Some(letter) = letters.next() {
            let Some(&(name, _, kind)) =
                OPTIONS.iter().find(|(_, short, _)| *short == Some(letter))
            else {
                self.notes.push(format!(
                    "\"srun -{letter}{}\" was ignored.",
                    letters.as_str()
                ));
                break;
            };
            match (kind, letters.as_str()) {
                (Value::Never, _) => self.set(name, "")?,
                (Value::Required, "") => {
                    let value = rest
                        .next()
                        .with_context(|| format!("-{letter} needs a value"))?;
                    return self.set(name, &value);
                }
                (_, attached) => return self.set(name, attached),
            }
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: &str) -> anyhow::Result<()> {
        // A range such as 2-4 stands for its least number.
        let number = || {
            let least = value
                .split('-')
                .next()
                .and_then(|least| least.parse::<u32>().ok());
            least
                .filter(|&number| number > 0)
                .with_context(|| format!("--{name} needs a number, and \"{value}\" is none"))
        };
        let text = Some(value.to_owned());

        match name {
            "ntasks" => self.tasks = Some(number()?),
            "nodes" => self.nodes = Some(number()?),
            "ntasks-per-node" | "tasks-per-node" => self.tasks_per_node = Some(number()?),
            "cpus-per-task" => self.cpus_per_task = Some(number()?),
            "nodelist" | "nodefile" => {
                self.node_list = Some(list_or_file(value, name == "nodefile")?)
            }
            "exclude" => self.excluded = Some(list_or_file(value, false)?),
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
            "distribution" if value.starts_with("block") || value.starts_with('*') => {}
            "gres" | "gpus" if matches!(value, "0" | "none" | "gpu:0") => {}
            _ if name == "gres" || name.contains("gpu") => {
                bail!("--{name} asks for GPUs, which Skep does not offer")
            }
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

/// Finds the option of this name, or the only one whose name begins with it.
fn find_long(given: &str) -> Option<(&'static str, Value)> {
    let starting: Vec<_> = OPTIONS
        .iter()
        .filter(|(name, ..)| name.starts_with(given))
        .collect();
    let found = match starting[..] {
        [only] => only,
        _ => starting.into_iter().find(|(name, ..)| *name == given)?,
    };
    Some((found.0, found.2))
}

/// Slurm takes a list of nodes that has a slash in it for the name of a file.
fn list_or_file(value: &str, is_file: bool) -> anyhow::Result<String> {
    if !is_file && !value.contains('/') {
        return Ok(value.to_owned());
    }
    let text = std::fs::read_to_string(value).with_context(|| format!("reading {value}"))?;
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
            ("--gpus-per-task=1 a", "GPUs"),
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
