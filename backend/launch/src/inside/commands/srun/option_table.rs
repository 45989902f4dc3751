//! The options that Slurm's `srun` has, and which of them take a value.

use TakesValue::{Never, Optional, Required};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TakesValue {
    Never,
    Required,
    /// A value counts only if it is attached, as in `-K1` or `--exclusive=user`.
    Optional,
}

#[derive(Clone, Copy)]
pub(super) struct OptionSpec {
    pub name: &'static str,
    letter: Option<char>,
    pub takes_value: TakesValue,
}

impl OptionSpec {
    const fn new(name: &'static str, takes_value: TakesValue) -> Self {
        Self {
            name,
            letter: None,
            takes_value,
        }
    }

    const fn short(mut self, letter: char) -> Self {
        self.letter = Some(letter);
        self
    }
}

/// Finds the option of this name, or the only one whose name begins with it.
pub(super) fn find_long(given: &str) -> Option<OptionSpec> {
    let candidates: Vec<OptionSpec> = OPTIONS
        .iter()
        .copied()
        .filter(|option| option.name.starts_with(given))
        .collect();
    match candidates[..] {
        [only] => Some(only),
        _ => candidates.into_iter().find(|option| option.name == given),
    }
}

pub(super) fn find_short(letter: char) -> Option<OptionSpec> {
    OPTIONS
        .iter()
        .copied()
        .find(|option| option.letter == Some(letter))
}

/// Every option that has a short form or that a step obeys, and the others that take a value.
const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new("account", Required).short('A'),
    OptionSpec::new("acctg-freq", Required),
    OptionSpec::new("begin", Required).short('b'),
    OptionSpec::new("bb", Required),
    OptionSpec::new("bbf", Required),
    OptionSpec::new("chdir", Required).short('D'),
    OptionSpec::new("clusters", Required).short('M'),
    OptionSpec::new("comment", Required),
    OptionSpec::new("constraint", Required).short('C'),
    OptionSpec::new("container", Required),
    OptionSpec::new("core-spec", Required).short('S'),
    OptionSpec::new("cores-per-socket", Required),
    OptionSpec::new("cpu-bind", Required),
    OptionSpec::new("cpu_bind", Required),
    OptionSpec::new("cpu-freq", Required),
    OptionSpec::new("cpus-per-task", Required).short('c'),
    OptionSpec::new("deadline", Required),
    OptionSpec::new("dependency", Required).short('d'),
    OptionSpec::new("distribution", Required).short('m'),
    OptionSpec::new("epilog", Required),
    OptionSpec::new("error", Required).short('e'),
    OptionSpec::new("exclude", Required).short('x'),
    OptionSpec::new("export", Required),
    OptionSpec::new("extra-node-info", Required).short('B'),
    OptionSpec::new("gpus", Required).short('G'),
    OptionSpec::new("gres", Required),
    OptionSpec::new("gres-flags", Required),
    OptionSpec::new("het-group", Required),
    OptionSpec::new("hint", Required),
    OptionSpec::new("input", Required).short('i'),
    OptionSpec::new("job-name", Required).short('J'),
    OptionSpec::new("jobid", Required),
    OptionSpec::new("licenses", Required).short('L'),
    OptionSpec::new("mail-type", Required),
    OptionSpec::new("mail-user", Required),
    OptionSpec::new("mem", Required),
    OptionSpec::new("mem-bind", Required),
    OptionSpec::new("mem_bind", Required),
    OptionSpec::new("mem-per-cpu", Required),
    OptionSpec::new("mincpus", Required),
    OptionSpec::new("mpi", Required),
    OptionSpec::new("msg-timeout", Required),
    OptionSpec::new("network", Required),
    OptionSpec::new("nodefile", Required).short('F'),
    OptionSpec::new("nodelist", Required).short('w'),
    OptionSpec::new("nodes", Required).short('N'),
    OptionSpec::new("ntasks", Required).short('n'),
    OptionSpec::new("ntasks-per-core", Required),
    OptionSpec::new("ntasks-per-node", Required),
    OptionSpec::new("ntasks-per-socket", Required),
    OptionSpec::new("open-mode", Required),
    OptionSpec::new("output", Required).short('o'),
    OptionSpec::new("partition", Required).short('p'),
    OptionSpec::new("profile", Required),
    OptionSpec::new("prolog", Required),
    OptionSpec::new("qos", Required).short('q'),
    OptionSpec::new("relative", Required).short('r'),
    OptionSpec::new("reservation", Required),
    OptionSpec::new("signal", Required),
    OptionSpec::new("slurmd-debug", Required),
    OptionSpec::new("sockets-per-node", Required),
    OptionSpec::new("switches", Required),
    OptionSpec::new("task-epilog", Required),
    OptionSpec::new("task-prolog", Required),
    OptionSpec::new("tasks-per-node", Required),
    OptionSpec::new("threads", Required).short('T'),
    OptionSpec::new("threads-per-core", Required),
    OptionSpec::new("time", Required).short('t'),
    OptionSpec::new("time-min", Required),
    OptionSpec::new("tmp", Required),
    OptionSpec::new("wait", Required).short('W'),
    OptionSpec::new("wckey", Required),
    OptionSpec::new("bcast", Optional),
    OptionSpec::new("exclusive", Optional),
    OptionSpec::new("immediate", Optional).short('I'),
    OptionSpec::new("kill-on-bad-exit", Optional).short('K'),
    OptionSpec::new("no-kill", Optional).short('k'),
    OptionSpec::new("propagate", Optional),
    OptionSpec::new("resv-ports", Optional),
    OptionSpec::new("disable-status", Never).short('X'),
    OptionSpec::new("exact", Never),
    OptionSpec::new("label", Never).short('l'),
    OptionSpec::new("multi-prog", Never),
    OptionSpec::new("overcommit", Never).short('O'),
    OptionSpec::new("overlap", Never),
    OptionSpec::new("oversubscribe", Never).short('s'),
    OptionSpec::new("preserve-env", Never).short('E'),
    OptionSpec::new("quiet", Never).short('Q'),
    OptionSpec::new("unbuffered", Never).short('u'),
    OptionSpec::new("verbose", Never).short('v'),
    OptionSpec::new("whole", Never),
];

/// These options tune how a step runs, or describe the job that it is in. Leaving them out changes
/// no result.
pub(super) const HARMLESS: &[&str] = &[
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
pub(super) const VARIABLES: [(&str, &str); 8] = [
    ("SLURM_NTASKS", "ntasks"),
    ("SLURM_JOB_NUM_NODES", "nodes"),
    ("SLURM_NTASKS_PER_NODE", "ntasks-per-node"),
    ("SRUN_CPUS_PER_TASK", "cpus-per-task"),
    ("SRUN_EXPORT_ENV", "export"),
    ("SLURM_OPEN_MODE", "open-mode"),
    ("SLURM_KILL_BAD_EXIT", "kill-on-bad-exit"),
    ("SLURM_OVERLAP", "overlap"),
];
