//! `srun`: turns its line into an `mpirun` line, on the part of the job that no other step is using.

use std::fs::File;
use std::time::Duration;

use anyhow::{Context, bail};
use skep_model::Host;

use crate::mpi::options::undash;

const WITH_A_VALUE: [&str; 30] = [
    "-c",
    "--cpus-per-task",
    "--mpi",
    "--cpu-bind",
    "--cpu_bind",
    "--mem-bind",
    "--hint",
    "-m",
    "--distribution",
    "-t",
    "--time",
    "--mem",
    "--mem-per-cpu",
    "-J",
    "--job-name",
    "-p",
    "--partition",
    "-A",
    "--account",
    "--ntasks-per-core",
    "--ntasks-per-socket",
    "--threads-per-core",
    "--cores-per-socket",
    "--sockets-per-node",
    "--cpu-freq",
    "--qos",
    "-q",
    "--open-mode",
    "-W",
    "--wait",
];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Step {
    /// For `mpirun`: its options, and then the program with its own.
    pub options: Vec<String>,
    pub program: Vec<String>,
    pub env: Vec<(String, String)>,
    pub folder: Option<String>,
    /// For stdin, stdout and stderr.
    pub files: [Option<String>; 3],
    pub notes: Vec<String>,
    tasks: Option<u32>,
    nodes: Option<u32>,
    per_node: Option<u32>,
    named: Option<String>,
    /// It may share cores with other steps.
    overlaps: bool,
}

impl Step {
    pub fn read(words: &[String]) -> anyhow::Result<Self> {
        let mut step = Self::default();
        let mut words = words.iter().cloned().peekable();
        while let Some(option) = words
            .next_if(|word| undash(word).starts_with('-'))
            .map(|word| undash(&word))
        {
            let (name, mut attached) = match option.split_once('=') {
                Some((name, value)) if name.starts_with("--") => (name, Some(value.to_owned())),
                _ if option.starts_with("--") => (&*option, None),
                _ => option
                    .split_at_checked(2)
                    .map_or((&*option, None), |(name, rest)| {
                        (name, (!rest.is_empty()).then(|| rest.to_owned()))
                    }),
            };
            let mut value = || attached.take().or_else(|| words.next()).unwrap_or_default();
            // Of a range such as 2-4, the least.
            let mut number = || {
                value()
                    .split('-')
                    .next()
                    .and_then(|least| least.parse().ok())
                    .filter(|&n| n > 0)
                    .with_context(|| format!("{name} needs a number"))
            };
            match name {
                "-n" | "--ntasks" => step.tasks = Some(number()?),
                "-N" | "--nodes" => step.nodes = Some(number()?),
                "--ntasks-per-node" => step.per_node = Some(number()?),
                "-l" | "--label" => step.options.push("-l".into()),
                "--overlap" | "-O" | "--overcommit" | "-s" | "--oversubscribe" => {
                    step.overlaps = true
                }
                "-i" | "--input" => step.files[0] = Some(value()),
                "-o" | "--output" => step.files[1] = Some(value()),
                "-e" | "--error" => step.files[2] = Some(value()),
                "-D" | "--chdir" => step.folder = Some(value()),
                "--export" => step.env.extend(
                    value()
                        .split(',')
                        .filter_map(|pair| pair.split_once('='))
                        .map(|(name, value)| (name.into(), value.into())),
                ),
                "-u" | "--unbuffered" | "--exclusive" | "--exact" | "-K" | "--kill-on-bad-exit"
                | "-v" | "--verbose" | "--" => {}
                _ if WITH_A_VALUE.contains(&name) => drop(value()),
                _ if name == "-G" || name == "--gres" || name.contains("gpu") => {
                    bail!("{name} asks for GPUs, which Skep does not offer")
                }
                "--multi-prog" => bail!("{name} is not supported"),
                "-w" | "--nodelist" => step.named = Some(value()),
                "-x" | "--exclude" | "-r" | "--relative" => step
                    .notes
                    .push(format!("\"srun {name} {}\" was ignored.", value())),
                _ => step.notes.push(format!("\"srun {option}\" was ignored.")),
            }
        }
        step.program = words.collect();
        Ok(step)
    }

    /// How many ranks go on each of the nodes that it uses, in falling order. `None` for the whole job.
    fn shares(&self, hosts: &[Host]) -> Option<Vec<u32>> {
        let (room, all) = (hosts[0].ranks, hosts.len() as u32);
        let on_first = |nodes: u32| {
            self.per_node.map_or(
                hosts
                    .iter()
                    .take(nodes as usize)
                    .map(|host| host.ranks)
                    .sum(),
                |each| each.saturating_mul(nodes),
            )
        };
        let tasks = self
            .tasks
            .or(self.nodes.map(on_first))
            .or(self.per_node.map(|_| on_first(all)))?;
        let nodes = self
            .nodes
            .unwrap_or(tasks.div_ceil(self.per_node.unwrap_or(room)))
            .min(all)
            .min(tasks);
        Some(
            (0..nodes)
                .map(|at| tasks / nodes + u32::from(at < tasks % nodes))
                .collect(),
        )
    }

    /// Adds the options that place it. As under Slurm, it waits for cores that other steps are using,
    /// and has its own for as long as the returned files are open.
    pub fn place(&mut self, hosts: &[Host]) -> std::io::Result<Vec<File>> {
        let is_named = |host: &&Host| {
            self.named
                .iter()
                .flat_map(|list| list.split(','))
                .any(|name| name == host.node.as_str())
        };
        let named: Vec<Host> = hosts.iter().filter(is_named).cloned().collect();
        match &self.named {
            Some(list) if named.is_empty() => self.notes.push(format!(
                "\"srun -w {list}\" names none of this job's nodes, and was ignored."
            )),
            Some(_) => self.nodes = Some(named.len() as u32),
            None => {}
        }
        let hosts = if named.is_empty() { hosts } else { &named };
        let shares = self.shares(hosts);
        let tasks: u32 = shares
            .as_ref()
            .map_or(hosts.iter().map(|host| host.ranks).sum(), |shares| {
                shares.iter().sum()
            });
        self.env.push((TASKS_VARIABLE.into(), tasks.to_string()));
        let Some(shares) = shares else {
            return Ok(Vec::new());
        };
        let fits = shares
            .iter()
            .zip(hosts)
            .all(|(&share, host)| share <= host.ranks);
        let (nodes, held) = loop {
            if self.overlaps || !fits {
                break (hosts.iter().collect(), Vec::new());
            } else if let Some(taken) = take_slots(hosts, &shares)? {
                break taken;
            }
            std::thread::sleep(Duration::from_millis(50));
        };
        let list: Vec<String> = nodes
            .iter()
            .zip(&shares)
            .map(|(host, share)| format!("{}:{share}", host.node))
            .collect();
        self.options.extend([
            "-n".into(),
            tasks.to_string(),
            "-host".into(),
            list.join(","),
        ]);
        Ok(held)
    }
}

/// What each rank's `SLURM_NTASKS` is to be.
pub(super) const TASKS_VARIABLE: &str = "SKEP_STEP_TASKS";

/// Locks a file for each rank, or none if there is no room now.
fn take_slots<'a>(
    hosts: &'a [Host],
    shares: &[u32],
) -> std::io::Result<Option<(Vec<&'a Host>, Vec<File>)>> {
    // One step at a time, or two could each take half of what both need.
    let turn = File::create("/run/skep/steps")?;
    turn.lock()?;
    let (mut nodes, mut held) = (Vec::new(), Vec::new());
    for host in hosts {
        let Some(&share) = shares.get(nodes.len()) else {
            break;
        };
        let slots = (0..host.ranks)
            .filter_map(|slot| File::create(format!("/run/skep/slot-{}-{slot}", host.node)).ok());
        let free: Vec<File> = slots
            .filter(|slot| slot.try_lock().is_ok())
            .take(share as usize)
            .collect();
        if free.len() == share as usize {
            nodes.push(host);
            held.extend(free);
        }
    }
    Ok((nodes.len() == shares.len()).then_some((nodes, held)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_gets_the_ranks_that_slurm_would_give_it() {
        let hosts = ["a", "b"].map(|name| Host {
            node: name.parse().unwrap(),
            address: [127, 0, 0, 1].into(),
            ranks: 2,
        });
        let step = |line: &str| Step::read(&line.split(' ').map(String::from).collect::<Vec<_>>());
        for (line, shares) in [
            ("-N 2-2", &[2, 2][..]),
            ("-n2", &[2]),
            ("-n 2 -N2", &[1, 1]),
            ("--ntasks=3", &[2, 1]),
            ("--ntasks-per-node=1", &[1, 1]),
            ("-n 6", &[3, 3]),
        ] {
            assert_eq!(
                step(line).unwrap().shares(&hosts).unwrap(),
                shares,
                "{line}"
            );
        }
        let whole = step("--mpi=pmix --ntasks-per-core 1 ./a -n 1").unwrap();
        assert_eq!(
            (whole.shares(&hosts), whole.program.join(" ")),
            (None, "./a -n 1".into())
        );
        assert!(
            step("--gres=gpu:1 ./a")
                .unwrap_err()
                .to_string()
                .contains("GPUs")
        );
    }
}
