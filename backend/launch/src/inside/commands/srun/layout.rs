//! Decides on which nodes a step's tasks run, and holds their cores against the job's other steps.

use std::fs::File;
use std::io::{self, Read, Write};
use std::time::Duration;

use anyhow::{Context, ensure};
use skep_model::{Host, parse_host_list};

use super::options::Options;

/// Steps lock this file while they choose cores. Its length is the number of steps so far.
const STEPS_FILE: &str = "/run/skep/steps";
const RETRY: Duration = Duration::from_millis(50);

/// The nodes of a step, in the order of its tasks. Each one's `ranks` are the step's tasks there.
pub(super) struct Layout {
    pub hosts: Vec<Host>,
    pub cpus_per_task: u32,
    /// A locked file for each of the step's cores.
    _cores: Vec<File>,
}

/// Where one task runs.
pub(super) struct Place<'a> {
    pub host: &'a Host,
    /// The node's number within the step.
    pub node: usize,
    /// The first task on that node.
    pub first_task: u32,
}

/// What the job gives a step that does not say otherwise.
pub(super) struct Defaults {
    pub cpus_per_task: u32,
    /// The job named no number of tasks, so Slurm would start one on each node.
    pub is_one_per_node: bool,
}

impl Layout {
    /// As under Slurm, a step with a count waits for the cores that other such steps are using.
    pub fn choose(
        options: &mut Options,
        job: &[Host],
        defaults: &Defaults,
    ) -> anyhow::Result<Self> {
        let hosts = candidates(options, job)?;
        let cpus_per_task = options.cpus_per_task.unwrap_or(defaults.cpus_per_task);
        let has_count = options
            .tasks
            .or(options.nodes)
            .or(options.tasks_per_node)
            .is_some();
        let request = Request::new(options, &hosts, defaults);

        let room = |cores: u32| cores / cpus_per_task;
        let whole: Vec<u32> = hosts.iter().map(|host| room(host.cores)).collect();
        let (shares, cores) = match request.spread(&whole) {
            _ if !has_count && !defaults.is_one_per_node && hosts.len() == job.len() => {
                (hosts.iter().map(|host| host.ranks).collect(), Vec::new())
            }
            Some(shares) if options.overlaps => (shares, Vec::new()),
            Some(_) => wait_for_cores(&request, &hosts, cpus_per_task)?,
            // It is larger than the job, so its tasks share cores.
            None => (request.overcommit(), Vec::new()),
        };

        let used = hosts
            .into_iter()
            .zip(shares)
            .filter(|(_, share)| *share > 0);
        Ok(Self {
            hosts: used.map(|(host, ranks)| Host { ranks, ..host }).collect(),
            cpus_per_task,
            _cores: cores,
        })
    }

    pub fn tasks(&self) -> u32 {
        self.hosts.iter().map(|host| host.ranks).sum()
    }

    /// The place of each task, in order.
    pub fn places(&self) -> Vec<Place<'_>> {
        let mut places = Vec::new();
        for (node, host) in self.hosts.iter().enumerate() {
            let first_task = places.len() as u32;
            places.extend((0..host.ranks).map(|_| Place {
                host,
                node,
                first_task,
            }));
        }
        places
    }

    pub fn mpirun_options(&self) -> [String; 4] {
        let shares: Vec<String> = self
            .hosts
            .iter()
            .map(|host| format!("{}:{}", host.node, host.ranks))
            .collect();
        [
            "-n".into(),
            self.tasks().to_string(),
            "-host".into(),
            shares.join(","),
        ]
    }
}

/// Numbers the job's steps from 0.
pub(super) fn next_step_number() -> io::Result<u32> {
    let mut steps = lock_steps()?;
    let earlier = steps.read_to_end(&mut Vec::new())?;
    steps.write_all(b".")?;
    Ok(earlier as u32)
}

fn lock_steps() -> io::Result<File> {
    let steps = File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(STEPS_FILE)?;
    steps.lock()?;
    Ok(steps)
}

/// The job's nodes that the step may use.
fn candidates(options: &mut Options, job: &[Host]) -> anyhow::Result<Vec<Host>> {
    let names = |list: &str| {
        parse_host_list(list).with_context(|| format!("\"{list}\" is not a list of nodes"))
    };
    let is_among =
        |host: &Host, names: &[String]| names.iter().any(|name| name == host.node.as_str());

    let mut hosts: Vec<Host> = job.iter().skip(options.first_node).cloned().collect();
    if let Some(list) = &options.excluded {
        let excluded = names(list)?;
        hosts.retain(|host| !is_among(host, &excluded));
    }
    if let Some(list) = &options.node_list {
        let named = names(list)?;
        if hosts.iter().any(|host| is_among(host, &named)) {
            hosts.retain(|host| is_among(host, &named));
            options.nodes = Some(hosts.len() as u32);
        } else {
            options.notes.push(format!(
                "\"srun -w {list}\" names none of this job's nodes, and was ignored."
            ));
        }
    }

    ensure!(
        !hosts.is_empty(),
        "its options leave none of the job's nodes"
    );
    if let Some(nodes) = options.nodes.filter(|&nodes| nodes as usize > hosts.len()) {
        options.notes.push(format!(
            "\"srun -N {nodes}\" asks for more nodes than it can have, so it got {}.",
            hosts.len()
        ));
    }
    Ok(hosts)
}

struct Request {
    tasks: u32,
    nodes: usize,
    /// Whether it may take fewer nodes when only those have room.
    is_flexible: bool,
    most_per_node: u32,
}

impl Request {
    fn new(options: &Options, hosts: &[Host], defaults: &Defaults) -> Self {
        let named_nodes = options.nodes.map(|nodes| hosts.len().min(nodes as usize));
        let nodes = named_nodes.unwrap_or(hosts.len());
        let tasks = match (options.tasks, options.tasks_per_node) {
            (Some(tasks), _) => tasks,
            (None, Some(each)) => each.saturating_mul(nodes as u32),
            (None, None) if defaults.is_one_per_node => nodes as u32,
            (None, None) => hosts.iter().take(nodes).map(|host| host.ranks).sum(),
        };
        Self {
            tasks,
            nodes: nodes.min(tasks as usize),
            is_flexible: named_nodes.is_none(),
            most_per_node: options.tasks_per_node.unwrap_or(u32::MAX),
        }
    }

    /// Deals the tasks out in turn to nodes that have `room` for so many each. `None` if they do not fit.
    fn spread(&self, room: &[u32]) -> Option<Vec<u32>> {
        let room: Vec<u32> = room
            .iter()
            .map(|&tasks| tasks.min(self.most_per_node))
            .collect();
        let mut chosen: Vec<usize> = (0..room.len()).filter(|&node| room[node] > 0).collect();
        if chosen.len() < self.nodes && !self.is_flexible {
            return None;
        }

        let has_room = |chosen: &[usize]| {
            chosen
                .iter()
                .take(self.nodes)
                .map(|&node| room[node])
                .sum::<u32>()
                >= self.tasks
        };
        if !has_room(&chosen) {
            chosen.sort_by_key(|&node| std::cmp::Reverse(room[node]));
        }
        if !has_room(&chosen) {
            return None;
        }
        chosen.truncate(self.nodes);

        let mut shares = vec![0; room.len()];
        let mut left = self.tasks;
        for &node in chosen.iter().cycle() {
            if left == 0 {
                break;
            } else if shares[node] < room[node] {
                shares[node] += 1;
                left -= 1;
            }
        }
        Some(shares)
    }

    fn overcommit(&self) -> Vec<u32> {
        let nodes = self.nodes as u32;
        (0..nodes)
            .map(|node| self.tasks / nodes + u32::from(node < self.tasks % nodes))
            .collect()
    }
}

/// Returns the number of tasks on each of `hosts`, and the locks on their cores.
fn wait_for_cores(
    request: &Request,
    hosts: &[Host],
    cpus_per_task: u32,
) -> io::Result<(Vec<u32>, Vec<File>)> {
    loop {
        // Steps choose one at a time, or two could each take half of what both need.
        let turn = lock_steps()?;
        let free: Vec<Vec<File>> = hosts
            .iter()
            .map(lock_free_cores)
            .collect::<io::Result<_>>()?;
        let room: Vec<u32> = free
            .iter()
            .map(|cores| cores.len() as u32 / cpus_per_task)
            .collect();
        if let Some(shares) = request.spread(&room) {
            let kept = free.into_iter().zip(&shares).flat_map(|(cores, share)| {
                cores.into_iter().take((share * cpus_per_task) as usize)
            });
            let kept = kept.collect();
            return Ok((shares, kept));
        }
        drop(free);
        drop(turn);
        std::thread::sleep(RETRY);
    }
}

fn lock_free_cores(host: &Host) -> io::Result<Vec<File>> {
    let mut free = Vec::new();
    for core in 0..host.cores {
        let file = File::create(format!("/run/skep/core-{}-{core}", host.node))?;
        if file.try_lock().is_ok() {
            free.push(file);
        }
    }
    Ok(free)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inside::commands::srun::options::read_line;

    fn request(line: &str) -> Request {
        let hosts = ["a", "b"].map(|name| Host {
            node: name.parse().unwrap(),
            address: [127, 0, 0, 1].into(),
            ranks: 2,
            cores: 2,
        });
        let defaults = Defaults {
            cpus_per_task: 1,
            is_one_per_node: false,
        };
        Request::new(&read_line(&format!("{line} a")).unwrap(), &hosts, &defaults)
    }

    #[test]
    fn tasks_are_spread_as_slurm_spreads_them() {
        for (line, shares) in [
            ("-N 2-2", [2, 2]),
            ("-n2", [1, 1]),
            ("-n2 -N1", [2, 0]),
            ("-n3", [2, 1]),
            ("--tasks-per-node=1", [1, 1]),
        ] {
            assert_eq!(request(line).spread(&[2, 2]).unwrap(), shares, "{line}");
        }
    }

    #[test]
    fn a_step_takes_the_room_that_others_leave() {
        assert_eq!(request("-n2").spread(&[0, 2]).unwrap(), [0, 2]);
        assert_eq!(request("-n2 -N1").spread(&[1, 2]).unwrap(), [0, 2]);
        assert_eq!(request("-n2 -N2").spread(&[0, 2]), None);
    }

    #[test]
    fn a_step_that_is_larger_than_its_job_shares_cores() {
        assert_eq!(request("-n 7").spread(&[2, 2]), None);
        assert_eq!(request("-n 7").overcommit(), [4, 3]);
    }
}
