//! Rewrites an `mpirun` line from any site for the MPI that is selected here.
//!
//! Options about another cluster's hosts, network and processor layout are dropped, since Skep has
//! decided those. An option that is not known here is passed on for the real launcher to judge.

use skep_model::Host;

use super::Kind;
use super::mapping::Mapping;
use crate::helpers::RANK;
use crate::image::BIN;

/// Options that only Hydra knows, each with one value.
const HYDRA_ONLY: [&str; 12] = [
    "outfile",
    "errfile",
    "outfile-pattern",
    "errfile-pattern",
    "prepend-pattern",
    "configfile",
    "usize",
    "order-nodes",
    "nameserver",
    "ckpoint-interval",
    "ckpoint-prefix",
    "ckpointlib",
];
/// Options that only Open MPI knows, each with one value.
const OPEN_MPI_ONLY: [&str; 12] = [
    "path",
    "output-filename",
    "output",
    "stdin",
    "timeout",
    "rank-by",
    "rankfile",
    "rf",
    "display",
    "app",
    "tune",
    "report-pid",
];
/// Options with one value that are about another cluster's processors or its way of starting ranks.
const DROPPED_WITH_VALUE: [&str; 21] = [
    "bind-to",
    "binding",
    "membind",
    "topolib",
    "cpu-set",
    "cpu-list",
    "iface",
    "localhost",
    "launcher",
    "launcher-exec",
    "bootstrap",
    "bootstrap-exec",
    "launch-agent",
    "demux",
    "prefix",
    "rmk",
    "r",
    "rsh",
    "tmpdir",
    // Every variable reaches the ranks anyway.
    "genvlist",
    "envlist",
];
/// Options without a value that are about the same matters, or that change nothing here.
const DROPPED: [&str; 16] = [
    "oversubscribe",
    "allow-run-as-root",
    "use-hwthread-cpus",
    "report-bindings",
    "print-rank-map",
    "bysocket",
    "bycore",
    "byslot",
    "kill",
    "verbose",
    "v",
    "genvall",
    "envall",
    "pmi-port",
    "disable-x",
    "enable-x",
];

/// The beginnings of the names of Open MPI's parameters that set up its network or start its ranks.
const NETWORK_FRAMEWORKS: [&str; 7] = ["btl", "pml", "mtl", "oob", "osc", "plm", "ras"];

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Rewritten {
    pub args: Vec<String>,
    /// The variables that the line sets for all ranks.
    pub env: Vec<(String, String)>,
    /// The sentences that tell the user what was changed.
    pub notes: Vec<String>,
    /// The first program that the line names.
    pub program: Option<String>,
}

pub(crate) fn rewrite(words: &[String], kind: Kind, hosts: &[Host]) -> Rewritten {
    let mut rewriter = Rewriter {
        line: Rewritten::default(),
        is_mpich: kind == Kind::Mpich,
        hosts,
        has_several_programs: words.iter().any(|word| word == ":"),
        mapping: Mapping::default(),
    };
    let mut words = words.iter().cloned();
    while let Some(word) = words.next() {
        if with_hyphen(&word).starts_with('-') {
            rewriter.read_option(&word, &mut words);
        } else {
            rewriter.read_program(word, &mut words);
        }
    }

    let mut line = rewriter.line;
    line.args
        .splice(0..0, rewriter.mapping.options(kind, hosts));
    line
}

/// Replaces the dashes that a word begins with by one hyphen. Word processors turn a leading hyphen
/// into a dash.
pub(crate) fn with_hyphen(word: &str) -> String {
    let rest = word.trim_start_matches(['–', '—', '−', '‐', '‑']);
    if rest.len() == word.len() {
        word.to_owned()
    } else {
        format!("-{rest}")
    }
}

struct Rewriter<'a> {
    line: Rewritten,
    is_mpich: bool,
    hosts: &'a [Host],
    has_several_programs: bool,
    mapping: Mapping,
}

impl Rewriter<'_> {
    /// Takes a program with its arguments, up to the colon that starts the options of a further
    /// one.
    fn read_program(&mut self, program: String, words: &mut impl Iterator<Item = String>) {
        if self.is_mpich {
            // Hydra has no setting for a wrapper.
            self.line.args.push(format!("{BIN}/{RANK}"));
        }
        self.line.program.get_or_insert_with(|| program.clone());
        self.line.args.push(program);

        for word in words {
            let is_last = word == ":";
            self.line.args.push(word);
            if is_last {
                break;
            }
        }
    }

    /// Takes one option, and as many of `words` as it has values.
    fn read_option(&mut self, typed: &str, words: &mut impl Iterator<Item = String>) {
        let option = with_hyphen(typed);
        if option != typed {
            self.note(format!(
                "The dash in \"mpirun {typed}\" was read as a hyphen."
            ));
        }

        let (name, mut attached) = match option.split_once('=') {
            Some((name, value)) => (name, Some(value.to_owned())),
            None => (option.as_str(), None),
        };
        let mut next_value = || attached.take().or_else(|| words.next()).unwrap_or_default();

        match name.trim_start_matches('-') {
            "n" | "np" | "c" => {
                self.mapping.has_count = true;
                self.pass("-n", next_value());
            }
            "N" | "ppn" | "perhost" | "grr" | "npernode" | "npersocket" => {
                self.mapping.ranks_per_node = next_value().parse().ok();
            }
            "pernode" => self.mapping.ranks_per_node = Some(1),
            "cpus-per-proc" | "cpus-per-rank" => {
                self.mapping.cores_per_rank = next_value().parse().ok();
            }
            "bynode" | "rr" => self.mapping.is_by_node = true,
            "map-by" => self.mapping.read_policy(&next_value()),
            "f" | "hostfile" | "machinefile" | "machine" => {
                let path = next_value();
                let list = std::fs::read_to_string(&path).unwrap_or_default();
                self.pass_hosts(name, path, &list, self.spelling("--hostfile", "-f"));
            }
            "H" | "host" | "hosts" | "hostlist" => {
                let list = next_value();
                self.pass_hosts(name, list.clone(), &list, self.spelling("--host", "-hosts"));
            }
            key @ ("x" | "genv" | "env") => self.read_variable(key, next_value),
            "mca" | "gmca" | "prtemca" | "pmixmca" => self.read_mca_parameter(name, next_value),
            "wdir" | "wd" => self.pass(self.spelling("--wdir", "-wdir"), next_value()),
            "l" | "prepend-rank" | "tag-output" => {
                let option = self.spelling("--tag-output", "-prepend-rank");
                self.line.args.push(option.into());
            }
            "genvnone" | "envnone" => self.note(format!(
                "\"mpirun {name}\" was left out, so the ranks got every variable."
            )),
            key if HYDRA_ONLY.contains(&key) => {
                self.pass_if(self.is_mpich, name, next_value(), "mpich");
            }
            key if OPEN_MPI_ONLY.contains(&key) => {
                self.pass_if(!self.is_mpich, name, next_value(), "openmpi");
            }
            key if DROPPED_WITH_VALUE.contains(&key) => drop(next_value()),
            key if DROPPED.contains(&key) || key.starts_with("bind-to-") => {}
            _ => self.line.args.push(option.clone()),
        }
    }

    /// Takes `NAME=VALUE`, Hydra's `NAME VALUE`, or the lone `NAME` of Open MPI's `-x`.
    fn read_variable(&mut self, option: &str, mut next_value: impl FnMut() -> String) {
        let first = next_value();
        match first.split_once('=') {
            Some((name, value)) => self.set_variable(option, name, value),
            // Every variable reaches the ranks anyway.
            None if option == "x" => {}
            None => self.set_variable(option, &first, &next_value()),
        }
    }

    fn set_variable(&mut self, option: &str, name: &str, value: &str) {
        let is_for_all_ranks = !self.has_several_programs || option == "genv";
        if is_for_all_ranks {
            self.line.env.push((name.into(), value.into()));
        } else if self.is_mpich {
            self.line
                .args
                .extend(["-env", name, value].map(String::from));
        } else {
            self.pass("-x", format!("{name}={value}"));
        }
    }

    fn read_mca_parameter(&mut self, option: &str, mut next_value: impl FnMut() -> String) {
        let key = next_value();
        let value = next_value();
        let is_network = NETWORK_FRAMEWORKS
            .iter()
            .any(|framework| key.starts_with(framework));
        if self.is_mpich || is_network {
            self.note(format!(
                "\"mpirun {option} {key} {value}\" was left out, since Skep sets up MPI's \
                 network."
            ));
        } else {
            let option = format!("--{}", option.trim_start_matches('-'));
            self.line.args.extend([option, key, value]);
        }
    }

    /// Passes on a choice of hosts if they are all the job's own. `name` and `value` are what the
    /// user typed, `list` has the hosts that they stand for, and `option` is this MPI's name for
    /// it.
    fn pass_hosts(&mut self, name: &str, value: String, list: &str, option: &str) {
        let is_readable = !(self.is_mpich && list.contains("slots"));
        if is_readable && names_only_our_nodes(list, self.hosts) {
            self.pass(option, value);
        } else {
            self.note(format!(
                "\"mpirun {name} {value}\" does not name this job's nodes, so all of \
                 those were used."
            ));
        }
    }

    /// Passes on an option that only one `family` of MPIs knows.
    fn pass_if(&mut self, is_known: bool, name: &str, value: String, family: &str) {
        if is_known {
            self.pass(name, value);
        } else {
            self.note(format!(
                "\"mpirun {name} {value}\" was left out, since only {family} has that \
                 option. Ask for that MPI if you need it."
            ));
        }
    }

    fn pass(&mut self, option: &str, value: String) {
        self.line.args.extend([option.to_owned(), value]);
    }

    fn note(&mut self, note: String) {
        self.line.notes.push(note);
    }

    fn spelling(&self, open_mpi: &'static str, mpich: &'static str) -> &'static str {
        if self.is_mpich { mpich } else { open_mpi }
    }
}

/// Returns whether a list of hosts, or the text of a host file, names some of `hosts` and no
/// others.
fn names_only_our_nodes(list: &str, hosts: &[Host]) -> bool {
    let names: Vec<&str> = list
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .flat_map(|line| line.split(','))
        .filter_map(|entry| {
            entry
                .split([':', ' ', '\t', '\r'])
                .find(|word| !word.is_empty())
        })
        .collect();

    let is_ours = |name: &&str| hosts.iter().any(|host| host.node.as_str() == *name);
    !names.is_empty() && names.iter().all(is_ours)
}

#[cfg(test)]
mod tests;
