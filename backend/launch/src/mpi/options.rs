//! Rewrites an `mpirun` or `srun` line from any site for the MPI that is selected here.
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
        "wdir" | "wd" | "path" | "output-filename" | "output" | "outfile-pattern" | "errfile-pattern"
        | "prepend-pattern" | "stdin" | "timeout" | "rank-by" | "display" | "app" | "configfile" | "genvlist"
        | "envlist" => 1,
        _ => 0,
    }
}

/// Word processors turn a leading hyphen into a dash.
fn undash(word: &str) -> String {
    let rest = word.trim_start_matches(['–', '—', '−', '‐', '‑']);
    if rest.len() == word.len() { word.to_owned() } else { format!("-{rest}") }
}

fn names_only_our_nodes(list: &str, hosts: &[Host]) -> bool {
    let entries = list.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(|line| line.split(','));
    let mut names =
        entries.filter_map(|entry| entry.split([':', ' ', '\t', '\r']).find(|word| !word.is_empty())).peekable();
    names.peek().is_some() && names.all(|name| hosts.iter().any(|host| host.node.as_str() == name))
}

pub(crate) fn mpirun(words: &[String], kind: Kind, hosts: &[Host]) -> Rewritten {
    let mut out = Rewritten::default();
    let is_mpich = kind == Kind::Mpich;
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
            out.notes.push(format!("The dash in \"mpirun {word}\" was read as a hyphen."));
        }
        let (name, mut attached) =
            option.split_once('=').map_or((&*option, None), |(name, value)| (name, Some(value.to_owned())));
        let mut value = || attached.take().or_else(|| words.next()).unwrap_or_default();
        let for_each_mpi = |open_mpi: &str, mpich: &str| if is_mpich { mpich } else { open_mpi }.to_owned();
        match name.trim_start_matches('-') {
            "n" | "np" | "c" => out.args.extend(["-n".into(), value()]),
            "N" | "ppn" | "perhost" | "npernode" if is_mpich => out.args.extend(["-ppn".into(), value()]),
            "N" | "ppn" | "perhost" | "npernode" => {
                out.args.extend(["--map-by".into(), format!("ppr:{}:node", value())])
            }
            key @ ("f" | "hostfile" | "machinefile" | "H" | "host" | "hosts") => {
                let (given, is_file) = (value(), key.ends_with("file") || key == "f");
                let list = if is_file { std::fs::read_to_string(&given).unwrap_or_default() } else { given.clone() };
                if names_only_our_nodes(&list, hosts) && !(is_mpich && list.contains("slots")) {
                    out.args.extend([
                        if is_file { for_each_mpi("--hostfile", "-f") } else { for_each_mpi("--host", "-hosts") },
                        given,
                    ]);
                } else {
                    out.notes.push(format!(
                        "\"mpirun {name} {given}\" does not name this job's nodes, so all of those were used."
                    ));
                }
            }
            // Every variable reaches the ranks anyway.
            "x" => out.env.extend(value().split_once('=').map(|(name, value)| (name.into(), value.into()))),
            "genv" | "env" => {
                let first = value();
                out.env.push(
                    first
                        .split_once('=')
                        .map_or_else(|| (first.clone(), value()), |(name, value)| (name.into(), value.into())),
                );
            }
            "mca" | "gmca" => {
                let (key, setting) = (value(), value());
                if is_mpich
                    || ["btl", "pml", "mtl", "oob", "osc", "plm", "ras"].iter().any(|part| key.starts_with(part))
                {
                    out.notes.push(format!(
                        "\"mpirun {name} {key} {setting}\" was left out, since Skep sets up MPI's network."
                    ));
                } else {
                    out.args.extend(["--mca".into(), key, setting]);
                }
            }
            "map-by" => {
                let policy = value();
                if !is_mpich
                    && !policy.to_lowercase().contains("pe=")
                    && (policy.starts_with("node") || policy.ends_with(":node"))
                {
                    out.args.extend(["--map-by".into(), policy]);
                }
            }
            "bind-to" | "binding" | "cpus-per-proc" | "cpus-per-rank" | "cpu-set" | "iface" | "launcher"
            | "bootstrap" | "prefix" => drop(value()),
            "oversubscribe" | "allow-run-as-root" | "use-hwthread-cpus" | "report-bindings" | "bind-to-core"
            | "genvall" | "envall" => {}
            "l" | "prepend-rank" | "tag-output" => out.args.push(for_each_mpi("--tag-output", "-prepend-rank")),
            other => {
                let count = if option.contains('=') { 0 } else { values_of(other) };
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

/// The `mpirun` line that does what this `srun` line would.
pub(crate) fn srun(words: &[String]) -> Result<Rewritten, String> {
    let mut out = Rewritten::default();
    let (mut tasks, mut nodes, mut per_node) = (None, None, None);
    let mut words = words.iter().cloned().peekable();
    while let Some(option) = words.next_if(|word| undash(word).starts_with('-')).map(|word| undash(&word)) {
        let (name, mut attached) = match option.split_once('=') {
            Some((name, value)) if name.starts_with("--") => (name, Some(value.to_owned())),
            _ if option.starts_with("--") => (&*option, None),
            _ => option
                .split_at_checked(2)
                .map_or((&*option, None), |(name, rest)| (name, (!rest.is_empty()).then(|| rest.to_owned()))),
        };
        let mut value = || attached.take().or_else(|| words.next()).unwrap_or_default();
        let mut number =
            || value().parse::<u32>().ok().filter(|&n| n > 0).ok_or_else(|| format!("{name} needs a number"));
        match name {
            "-n" | "--ntasks" => tasks = Some(number()?),
            "-N" | "--nodes" => nodes = Some(number()?),
            "--ntasks-per-node" => per_node = Some(number()?),
            "-l" | "--label" => out.args.push("-l".into()),
            "-u" | "--unbuffered" | "--exclusive" | "--exact" | "--overlap" | "-K" | "--kill-on-bad-exit" | "-v"
            | "--verbose" | "--" => {}
            "-c" | "--cpus-per-task" | "--mpi" | "--cpu-bind" | "--cpu_bind" | "--hint" | "-m" | "--distribution"
            | "--export" | "-t" | "--time" | "--mem" | "--mem-per-cpu" | "-J" | "--job-name" | "-p" | "--partition"
            | "-A" | "--account" => drop(value()),
            "-G" | "--gpus" | "--gres" | "--gpus-per-task" | "--gpus-per-node" => {
                return Err(format!("{name} asks for GPUs, which Skep does not offer"));
            }
            "--multi-prog" | "-i" | "--input" | "-D" | "--chdir" => return Err(format!("{name} is not supported")),
            "-o" | "--output" | "-e" | "--error" | "-w" | "--nodelist" => {
                out.notes.push(format!("\"srun {name} {}\" was ignored.", value()))
            }
            _ => out.notes.push(format!("\"srun {option}\" was ignored.")),
        }
    }
    let tasks = tasks.or(nodes.map(|nodes| nodes.saturating_mul(per_node.unwrap_or(1))));
    let per_node = per_node.or(tasks.zip(nodes).map(|(tasks, nodes)| tasks.div_ceil(nodes)));
    for (option, number) in [("-n", tasks), ("-ppn", per_node)] {
        out.args.extend(number.into_iter().flat_map(|number| [option.into(), number.to_string()]));
    }
    out.args.extend(words);
    Ok(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(String::from).collect()
    }

    fn rewritten(line: &str, kind: Kind) -> (String, usize) {
        let hosts = [Host { node: "bee1".parse().unwrap(), address: [127, 0, 0, 1].into(), ranks: 2 }];
        let out = mpirun(&words(line), kind, &hosts);
        (out.args.join(" ").replace(BIN, ""), out.notes.len())
    }

    #[test]
    fn each_launcher_gets_the_line_in_its_own_words() {
        let line = "–np 4 -ppn 2 --bind-to core --mca btl openib,self -hostfile /absent -host bee1 ./a -n 9 : -n 1 ./b";
        assert_eq!(
            rewritten(line, Kind::OpenMpi4),
            ("-n 4 --map-by ppr:2:node --host bee1 ./a -n 9 : -n 1 ./b".into(), 3)
        );
        assert_eq!(
            rewritten(line, Kind::Mpich),
            ("-n 4 -ppn 2 -hosts bee1 /skep-rank ./a -n 9 : -n 1 /skep-rank ./b".into(), 3)
        );
    }

    #[test]
    fn variables_are_taken_in_every_spelling() {
        let out = mpirun(&words("-x A=1=1 -x HOME -genv B 2 -env C=3 ./a"), Kind::OpenMpi4, &[]);
        assert_eq!(out.args, ["./a"]);
        assert_eq!(out.env, [("A", "1=1"), ("B", "2"), ("C", "3")].map(|(name, value)| (name.into(), value.into())));
    }

    #[test]
    fn srun_becomes_mpirun() {
        let line = |line| srun(&words(line)).map(|out| out.args.join(" "));
        assert_eq!(line("--mpi=pmix -c 2 ./a -n 1"), Ok("./a -n 1".into()));
        assert_eq!(line("-N2 --ntasks=6 ./a"), Ok("-n 6 -ppn 3 ./a".into()));
        assert_eq!(line("--nodes 2 hostname"), Ok("-n 2 -ppn 1 hostname".into()));
        assert!(line("--gres=gpu:1 ./a").unwrap_err().contains("GPUs"));
    }
}
