//! Rewrites an `mpirun` line from any site for the MPI that is selected here.
//!
//! Options about another cluster's hosts, network and processor layout are dropped, since Skep has
//! settled those. What is not known here is passed on for the real launcher to judge.

use skep_model::Host;

use super::Kind;
use crate::RANK;
use crate::image::BIN;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Rewritten {
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub notes: Vec<String>,
    pub program: Option<String>,
}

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

/// Word processors turn a leading hyphen into a dash.
pub(crate) fn undash(word: &str) -> String {
    let rest = word.trim_start_matches(['–', '—', '−', '‐', '‑']);
    if rest.len() == word.len() {
        word.to_owned()
    } else {
        format!("-{rest}")
    }
}

fn names_only_our_nodes(list: &str, hosts: &[Host]) -> bool {
    let entries = list
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .flat_map(|line| line.split(','));
    let mut names = entries
        .filter_map(|entry| {
            entry
                .split([':', ' ', '\t', '\r'])
                .find(|word| !word.is_empty())
        })
        .peekable();
    names.peek().is_some() && names.all(|name| hosts.iter().any(|host| host.node.as_str() == name))
}

pub(crate) fn mpirun(words: &[String], kind: Kind, hosts: &[Host]) -> Rewritten {
    let mut rewriter = Rewriter {
        out: Rewritten::default(),
        is_mpich: kind == Kind::Mpich,
        hosts,
        has_several_programs: words.iter().any(|word| word == ":"),
        has_count: false,
        mapping: Mapping::default(),
    };

    let mut words = words.iter().cloned();
    while let Some(word) = words.next() {
        if undash(&word).starts_with('-') {
            rewriter.read_option(&word, &mut words);
        } else {
            rewriter.read_program(word, &mut words);
        }
    }

    let placement = rewriter.placement();
    let mut out = rewriter.out;
    if kind == Kind::OpenMpi5 && placement.iter().any(|word| word == "--map-by") {
        out.args.insert(0, "--oversubscribe".into());
    }
    out.args.splice(0..0, placement);
    out
}

/// What the options say of how many ranks go where.
#[derive(Default)]
struct Mapping {
    ranks_per_node: Option<u32>,
    ranks_per_core: Option<u32>,
    cores_per_rank: Option<u32>,
    /// Ranks are dealt out to the nodes in turn.
    is_by_node: bool,
}

impl Mapping {
    /// Reads a policy such as `ppr:2:socket:PE=4`.
    fn read(&mut self, policy: &str) {
        let policy = policy.to_lowercase();
        let parts: Vec<&str> = policy.split([':', ',']).collect();
        match parts[..] {
            ["ppr", ranks, "core" | "hwthread", ..] => self.ranks_per_core = ranks.parse().ok(),
            // The job's share of a node is taken for one socket, one NUMA domain and one cache.
            ["ppr", ranks, ..] => self.ranks_per_node = ranks.parse().ok(),
            ["node", ..] => self.is_by_node = true,
            _ => {}
        }
        let cores = parts
            .iter()
            .find_map(|part| part.strip_prefix("pe=")?.parse().ok());
        self.cores_per_rank = cores.or(self.cores_per_rank);
    }
}

struct Rewriter<'a> {
    out: Rewritten,
    is_mpich: bool,
    hosts: &'a [Host],
    has_several_programs: bool,
    has_count: bool,
    mapping: Mapping,
}

impl Rewriter<'_> {
    fn spelt(&self, open_mpi: &str, mpich: &str) -> String {
        if self.is_mpich { mpich } else { open_mpi }.to_owned()
    }

    /// Takes a program with its arguments, up to the colon that starts the options of a further one.
    fn read_program(&mut self, program: String, words: &mut impl Iterator<Item = String>) {
        if self.is_mpich {
            // Hydra has no setting for a wrapper.
            self.out.args.push(format!("{BIN}/{RANK}"));
        }
        self.out.program.get_or_insert_with(|| program.clone());
        self.out.args.push(program);
        for word in words {
            let is_last = word == ":";
            self.out.args.push(word);
            if is_last {
                break;
            }
        }
    }

    fn read_option(&mut self, typed: &str, words: &mut impl Iterator<Item = String>) {
        let option = undash(typed);
        if option != typed {
            self.out.notes.push(format!(
                "The dash in \"mpirun {typed}\" was read as a hyphen."
            ));
        }
        let (name, mut attached) = match option.split_once('=') {
            Some((name, value)) => (name, Some(value.to_owned())),
            None => (option.as_str(), None),
        };
        let mut value = || attached.take().or_else(|| words.next()).unwrap_or_default();

        match name.trim_start_matches('-') {
            "n" | "np" | "c" => {
                self.has_count = true;
                self.out.args.extend(["-n".into(), value()]);
            }
            "N" | "ppn" | "perhost" | "grr" | "npernode" | "npersocket" => {
                self.mapping.ranks_per_node = value().parse().ok()
            }
            "pernode" => self.mapping.ranks_per_node = Some(1),
            "cpus-per-proc" | "cpus-per-rank" => self.mapping.cores_per_rank = value().parse().ok(),
            "bynode" | "rr" => self.mapping.is_by_node = true,
            "map-by" => self.mapping.read(&value()),
            "f" | "hostfile" | "machinefile" | "machine" => {
                let path = value();
                let list = std::fs::read_to_string(&path).unwrap_or_default();
                self.pass_hosts(name, path, &list, self.spelt("--hostfile", "-f"));
            }
            "H" | "host" | "hosts" | "hostlist" => {
                let list = value();
                self.pass_hosts(name, list.clone(), &list, self.spelt("--host", "-hosts"));
            }
            key @ ("x" | "genv" | "env") => {
                let first = value();
                match first.split_once('=') {
                    Some((variable, setting)) => self.set_variable(key, variable, setting),
                    // Every variable reaches the ranks anyway.
                    None if key == "x" => {}
                    None => self.set_variable(key, &first, &value()),
                }
            }
            "mca" | "gmca" | "prtemca" | "pmixmca" => {
                let key = value();
                let setting = value();
                let is_network = ["btl", "pml", "mtl", "oob", "osc", "plm", "ras"]
                    .iter()
                    .any(|part| key.starts_with(part));
                if self.is_mpich || is_network {
                    self.out.notes.push(format!("\"mpirun {name} {key} {setting}\" was left out, since Skep sets up MPI's network."));
                } else {
                    self.out.args.extend([
                        format!("--{}", name.trim_start_matches('-')),
                        key,
                        setting,
                    ]);
                }
            }
            "wdir" | "wd" => self
                .out
                .args
                .extend([self.spelt("--wdir", "-wdir"), value()]),
            "l" | "prepend-rank" | "tag-output" => self
                .out
                .args
                .push(self.spelt("--tag-output", "-prepend-rank")),
            "genvnone" | "envnone" => self.out.notes.push(format!(
                "\"mpirun {name}\" was left out, so the ranks got every variable."
            )),
            key if HYDRA_ONLY.contains(&key) => self.pass_if(self.is_mpich, name, value(), "mpich"),
            key if OPEN_MPI_ONLY.contains(&key) => {
                self.pass_if(!self.is_mpich, name, value(), "openmpi")
            }
            key if DROPPED_WITH_VALUE.contains(&key) => drop(value()),
            key if DROPPED.contains(&key) || key.starts_with("bind-to-") => {}
            _ => self.out.args.push(option.clone()),
        }
    }

    fn pass_if(&mut self, is_known: bool, name: &str, value: String, family: &str) {
        if is_known {
            self.out.args.extend([name.to_owned(), value]);
        } else {
            self.out.notes.push(format!("\"mpirun {name} {value}\" was left out, since only {family} has that option. Ask for that MPI if you need it."));
        }
    }

    /// `given` is the option's value, and `list` the hosts that it stands for.
    fn pass_hosts(&mut self, name: &str, given: String, list: &str, option: String) {
        if names_only_our_nodes(list, self.hosts) && !(self.is_mpich && list.contains("slots")) {
            self.out.args.extend([option, given]);
        } else {
            self.out.notes.push(format!("\"mpirun {name} {given}\" does not name this job's nodes, so all of those were used."));
        }
    }

    fn set_variable(&mut self, option: &str, name: &str, value: &str) {
        if !self.has_several_programs || option == "genv" {
            self.out.env.push((name.into(), value.into()));
        } else if self.is_mpich {
            self.out
                .args
                .extend(["-env", name, value].map(String::from));
        } else {
            self.out
                .args
                .extend(["-x".into(), format!("{name}={value}")]);
        }
    }

    /// The options that give the number and the places of the ranks, as the mapping implies them.
    fn placement(&self) -> Vec<String> {
        let mapping = &self.mapping;
        let cores = self.hosts.iter().map(|host| host.cores).min().unwrap_or(1);
        let by_cores = mapping
            .cores_per_rank
            .filter(|&each| each > 0 && !self.has_count)
            .map(|each| (cores / each).max(1));
        let per_node = mapping
            .ranks_per_node
            .or(mapping
                .ranks_per_core
                .map(|ranks| ranks.saturating_mul(cores)))
            .or(by_cores);

        let (ranks_in_turn, total) = match per_node {
            Some(ranks) if !self.is_mpich => {
                return vec!["--map-by".into(), format!("ppr:{ranks}:node")];
            }
            Some(ranks) => (ranks, ranks.saturating_mul(self.hosts.len() as u32)),
            None if !mapping.is_by_node => return Vec::new(),
            None if !self.is_mpich => return vec!["--map-by".into(), "node".into()],
            None => (1, self.hosts.iter().map(|host| host.ranks).sum()),
        };
        let mut options = vec!["-ppn".to_owned(), ranks_in_turn.to_string()];
        if !self.has_count {
            // Hydra would start as many as its host file has room for.
            options.extend(["-n".into(), total.to_string()]);
        }
        options
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(String::from).collect()
    }

    fn rewritten(line: &str, kind: Kind) -> (String, usize) {
        let hosts = [Host {
            node: "bee1".parse().unwrap(),
            address: [127, 0, 0, 1].into(),
            ranks: 2,
            cores: 4,
        }];
        let out = mpirun(&words(line), kind, &hosts);
        (out.args.join(" ").replace(BIN, ""), out.notes.len())
    }

    #[test]
    fn each_launcher_gets_the_line_in_its_own_words() {
        let line = "–np 4 -ppn 2 --bind-to core --mca btl openib,self -hostfile /absent -host bee1 ./a -n 9 : -n 1 ./b";
        assert_eq!(
            rewritten(line, Kind::OpenMpi4),
            (
                "--map-by ppr:2:node -n 4 --host bee1 ./a -n 9 : -n 1 ./b".into(),
                3
            )
        );
        assert_eq!(
            rewritten(line, Kind::Mpich),
            (
                "-ppn 2 -n 4 -hosts bee1 /skep-rank ./a -n 9 : -n 1 /skep-rank ./b".into(),
                3
            )
        );
    }

    #[test]
    fn a_mapping_keeps_the_number_of_ranks_that_it_implies() {
        for (line, ranks) in [
            ("--map-by socket:PE=4", 1),
            ("--map-by ppr:2:core", 8),
            ("--map-by ppr:3:numa", 3),
            ("--cpus-per-proc 2", 2),
            ("--pernode", 1),
        ] {
            let line = format!("{line} ./a -n 9");
            assert_eq!(
                rewritten(&line, Kind::OpenMpi4).0,
                format!("--map-by ppr:{ranks}:node ./a -n 9")
            );
            assert_eq!(
                rewritten(&line, Kind::Mpich).0,
                format!("-ppn {ranks} -n {ranks} /skep-rank ./a -n 9")
            );
        }
    }

    #[test]
    fn the_value_of_an_option_of_hydra_is_not_taken_for_the_program() {
        let line = "-launcher-exec /bin/ssh -genvlist A,B -outfile-pattern out.%r ./a";
        assert_eq!(
            rewritten(line, Kind::Mpich),
            ("-outfile-pattern out.%r /skep-rank ./a".into(), 0)
        );
        assert_eq!(rewritten(line, Kind::OpenMpi4), ("./a".into(), 1));
    }

    #[test]
    fn variables_are_taken_in_every_spelling() {
        let out = mpirun(
            &words("-x A=1=1 -x HOME -genv B 2 -env C=3 ./a"),
            Kind::OpenMpi4,
            &[],
        );
        assert_eq!(out.args, ["./a"]);
        assert_eq!(
            out.env,
            [("A", "1=1"), ("B", "2"), ("C", "3")].map(|(name, value)| (name.into(), value.into()))
        );
    }

    #[test]
    fn counts_on_a_node_and_variables_of_one_program_are_kept() {
        let line =
            "-rmk pbs -rr --bind-to-socket --map-by ppr:1:node:pe=2 -env A 1 ./a : -x A=2 ./b";
        assert_eq!(
            rewritten(line, Kind::OpenMpi4).0,
            "--map-by ppr:1:node -x A=1 ./a : -x A=2 ./b"
        );
        assert_eq!(
            rewritten(line, Kind::Mpich).0,
            "-ppn 1 -n 1 -env A 1 /skep-rank ./a : -env A 2 /skep-rank ./b"
        );
    }
}
