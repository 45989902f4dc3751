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

/// How many words follow each option that is passed on as it is.
fn values_of(name: &str) -> usize {
    match name {
        "mca" | "gmca" | "prtemca" | "pmixmca" | "genv" | "env" => 2,
        "wdir" | "wd" | "path" | "output-filename" | "output" | "outfile-pattern"
        | "errfile-pattern" | "prepend-pattern" | "stdin" | "timeout" | "rank-by" | "display"
        | "app" | "configfile" | "genvlist" | "envlist" => 1,
        _ => 0,
    }
}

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
    let mut out = Rewritten::default();
    let is_mpich = kind == Kind::Mpich;
    let is_given = |names: &[&str]| {
        words
            .iter()
            .any(|word| names.contains(&undash(word).trim_start_matches('-')))
    };
    let (has_count, has_several_programs) = (is_given(&["n", "np"]), is_given(&[":"]));
    let on_each_node = |ranks: &str| match (is_mpich, ranks.parse::<usize>()) {
        // Hydra would still start as many as its host file has room for.
        (true, Ok(each)) if !has_count => {
            vec![
                "-ppn".into(),
                ranks.into(),
                "-n".into(),
                each.saturating_mul(hosts.len()).to_string(),
            ]
        }
        (true, _) => vec!["-ppn".into(), ranks.into()],
        (false, _) => vec!["--map-by".into(), format!("ppr:{ranks}:node")],
    };
    let mut words = words.iter().cloned();
    while let Some(word) = words.next() {
        let option = undash(&word);
        if !option.starts_with('-') {
            // Hydra has no setting for a wrapper. A colon starts the options of a further program.
            out.args.extend(is_mpich.then(|| format!("{BIN}/{RANK}")));
            out.program.get_or_insert_with(|| word.clone());
            out.args.push(word);
            for word in words.by_ref() {
                out.args.push(word.clone());
                if word == ":" {
                    break;
                }
            }
            continue;
        }
        if option != word {
            out.notes.push(format!(
                "The dash in \"mpirun {word}\" was read as a hyphen."
            ));
        }
        let (name, mut attached) = option
            .split_once('=')
            .map_or((&*option, None), |(name, value)| {
                (name, Some(value.to_owned()))
            });
        let mut value = || attached.take().or_else(|| words.next()).unwrap_or_default();
        let for_each_mpi =
            |open_mpi: &str, mpich: &str| if is_mpich { mpich } else { open_mpi }.to_owned();
        match name.trim_start_matches('-') {
            "n" | "np" | "c" => out.args.extend(["-n".into(), value()]),
            "N" | "ppn" | "perhost" | "npernode" => out.args.extend(on_each_node(&value())),
            key @ ("f" | "hostfile" | "machinefile" | "H" | "host" | "hosts") => {
                let (given, is_file) = (value(), key.ends_with("file") || key == "f");
                let list = if is_file {
                    std::fs::read_to_string(&given).unwrap_or_default()
                } else {
                    given.clone()
                };
                if names_only_our_nodes(&list, hosts) && !(is_mpich && list.contains("slots")) {
                    out.args.extend([
                        if is_file {
                            for_each_mpi("--hostfile", "-f")
                        } else {
                            for_each_mpi("--host", "-hosts")
                        },
                        given,
                    ]);
                } else {
                    out.notes.push(format!(
                        "\"mpirun {name} {given}\" does not name this job's nodes, so all of those were used."
                    ));
                }
            }
            key @ ("x" | "genv" | "env") => {
                let first = value();
                let (name, setting) = match first.split_once('=') {
                    Some((name, setting)) => (name.to_owned(), setting.to_owned()),
                    // Every variable reaches the ranks anyway.
                    None if key == "x" => continue,
                    None => (first, value()),
                };
                match (has_several_programs && key != "genv", is_mpich) {
                    (false, _) => out.env.push((name, setting)),
                    (true, true) => out.args.extend(["-env".into(), name, setting]),
                    (true, false) => out.args.extend(["-x".into(), format!("{name}={setting}")]),
                }
            }
            "mca" | "gmca" => {
                let (key, setting) = (value(), value());
                if is_mpich
                    || ["btl", "pml", "mtl", "oob", "osc", "plm", "ras"]
                        .iter()
                        .any(|part| key.starts_with(part))
                {
                    out.notes.push(format!(
                        "\"mpirun {name} {key} {setting}\" was left out, since Skep sets up MPI's network."
                    ));
                } else {
                    out.args.extend(["--mca".into(), key, setting]);
                }
            }
            "map-by" => {
                let policy = value().to_lowercase();
                match policy.split(':').collect::<Vec<_>>()[..] {
                    // A node's share is taken for one socket.
                    ["ppr", ranks, "node" | "socket" | "package", ..] => {
                        out.args.extend(on_each_node(ranks))
                    }
                    ["node", ..] if is_mpich && has_count => {
                        out.args.extend(["-ppn".into(), "1".into()])
                    }
                    ["node", ..] if !is_mpich => {
                        out.args.extend(["--map-by".into(), "node".into()])
                    }
                    _ => {}
                }
            }
            binding if binding.starts_with("bind-to-") => {}
            "bind-to" | "binding" | "cpus-per-proc" | "cpus-per-rank" | "cpu-set" | "iface"
            | "launcher" | "bootstrap" | "prefix" | "rmk" | "r" | "rsh" => drop(value()),
            "oversubscribe" | "allow-run-as-root" | "use-hwthread-cpus" | "report-bindings"
            | "rr" | "bysocket" | "bycore" | "byslot" | "kill" | "verbose" | "genvall"
            | "envall" => {}
            "l" | "prepend-rank" | "tag-output" => {
                out.args.push(for_each_mpi("--tag-output", "-prepend-rank"))
            }
            other => {
                let count = if option.contains('=') {
                    0
                } else {
                    values_of(other)
                };
                out.args.push(option.clone());
                out.args.extend(words.by_ref().take(count));
            }
        }
    }
    if kind == Kind::OpenMpi5 && out.args.iter().any(|word| word == "--map-by") {
        out.args.insert(0, "--oversubscribe".into());
    }
    out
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
                "-n 4 --map-by ppr:2:node --host bee1 ./a -n 9 : -n 1 ./b".into(),
                3
            )
        );
        assert_eq!(
            rewritten(line, Kind::Mpich),
            (
                "-n 4 -ppn 2 -hosts bee1 /skep-rank ./a -n 9 : -n 1 /skep-rank ./b".into(),
                3
            )
        );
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
