//! Decides on which nodes a step's tasks run, and holds their cores against the job's other steps.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, Read, Write};
use std::time::Duration;

use anyhow::{Context, ensure};
use skep_model::{Host, parse_host_list};

use super::options::Options;

/// Steps lock this file while they choose cores. Its length is the number of steps so far.
const STEPS_FILE: &str = "/run/skep/steps";
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct Layout {
    /// The nodes of the step, in the order of its tasks. Each one's `ranks` are the step's tasks
    /// there.
    pub hosts: Vec<Host>,
    pub cpus_per_task: u32,
    /// A locked file for each of the step's cores.
    _core_locks: Vec<File>,
}

/// Where one task runs.
pub(super) struct TaskPlace<'a> {
    pub task: u32,
    pub host: &'a Host,
    /// The node's number within the step.
    pub node: usize,
    /// The first task on that node.
    pub first_task: u32,
}

/// What the job gives a step that does not say otherwise.
pub(super) struct StepDefaults {
    pub cpus_per_task: u32,
    /// The job named no number of tasks, so Slurm would start one on each node.
    pub is_one_per_node: bool,
}

/// The number of tasks on each candidate node, and the locks on the cores that they have to
/// themselves.
struct Allocation {
    tasks_per_node: Vec<u32>,
    core_locks: Vec<File>,
}

impl Allocation {
    fn without_locks(tasks_per_node: Vec<u32>) -> Self {
        Self {
            tasks_per_node,
            core_locks: Vec::new(),
        }
    }
}

impl Layout {
    /// Places the step's tasks. As under Slurm, a step with a count waits for the cores that other
    /// such steps are using.
    pub fn choose(
        options: &mut Options,
        job_hosts: &[Host],
        defaults: &StepDefaults,
    ) -> anyhow::Result<Self> {
        let hosts = candidates(options, job_hosts)?;
        let cpus_per_task = options.cpus_per_task.unwrap_or(defaults.cpus_per_task);
        let request = Request::new(options, &hosts, defaults);

        let has_count = options
            .tasks
            .or(options.nodes)
            .or(options.tasks_per_node)
            .is_some();
        let is_whole_job =
            !has_count && !defaults.is_one_per_node && hosts.len() == job_hosts.len();
        let capacity: Vec<u32> = hosts
            .iter()
            .map(|host| host.cores / cpus_per_task)
            .collect();
        let allocation = if is_whole_job {
            Allocation::without_locks(hosts.iter().map(|host| host.ranks).collect())
        } else {
            match request.spread(&capacity) {
                Some(shares) if options.overlaps => Allocation::without_locks(shares),
                Some(_) => wait_for_cores(&request, &hosts, cpus_per_task)?,
                // The step is larger than the job, so its tasks share cores.
                None => Allocation::without_locks(request.overcommit()),
            }
        };

        let used_hosts = hosts
            .into_iter()
            .zip(allocation.tasks_per_node)
            .map(|(host, ranks)| Host { ranks, ..host })
            .filter(|host| host.ranks > 0)
            .collect();
        Ok(Self {
            hosts: used_hosts,
            cpus_per_task,
            _core_locks: allocation.core_locks,
        })
    }

    pub fn tasks(&self) -> u32 {
        self.hosts.iter().map(|host| host.ranks).sum()
    }

    /// Returns the place of each task, in order.
    pub fn places(&self) -> Vec<TaskPlace<'_>> {
        let mut places = Vec::new();
        for (node, host) in self.hosts.iter().enumerate() {
            let first_task = places.len() as u32;
            for task in first_task..first_task + host.ranks {
                places.push(TaskPlace {
                    task,
                    host,
                    node,
                    first_task,
                });
            }
        }
        places
    }

    pub fn mpirun_options(&self) -> Vec<String> {
        let shares: Vec<String> = self
            .hosts
            .iter()
            .map(|host| format!("{}:{}", host.node, host.ranks))
            .collect();
        vec![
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

/// Returns the job's nodes that the step may use. A list of nodes also sets the number of nodes in
/// `options`.
fn candidates(options: &mut Options, job_hosts: &[Host]) -> anyhow::Result<Vec<Host>> {
    let parse = |list: &str| {
        parse_host_list(list).with_context(|| format!("\"{list}\" is not a list of nodes"))
    };
    let is_among =
        |host: &Host, names: &[String]| names.iter().any(|name| name == host.node.as_str());

    let mut hosts: Vec<Host> = job_hosts.iter().skip(options.first_node).cloned().collect();
    if let Some(list) = &options.excluded {
        let excluded = parse(list)?;
        hosts.retain(|host| !is_among(host, &excluded));
    }
    if let Some(list) = &options.node_list {
        let named = parse(list)?;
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
    if let Some(nodes) = options.nodes
        && nodes as usize > hosts.len()
    {
        options.notes.push(format!(
            "\"srun -N {nodes}\" asks for more nodes than it can have, so it got {}.",
            hosts.len()
        ));
    }
    Ok(hosts)
}

/// The size of a step, with the defaults filled in.
struct Request {
    tasks: u32,
    nodes: usize,
    /// Whether the step may take fewer nodes when only those have room.
    is_flexible: bool,
    max_per_node: u32,
}

impl Request {
    fn new(options: &Options, hosts: &[Host], defaults: &StepDefaults) -> Self {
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
            max_per_node: options.tasks_per_node.unwrap_or(u32::MAX),
        }
    }

    /// Deals the tasks out in turn to nodes that have `room` for so many each. Returns each node's
    /// share, or `None` if the tasks do not fit.
    fn spread(&self, room: &[u32]) -> Option<Vec<u32>> {
        let room: Vec<u32> = room
            .iter()
            .map(|&tasks| tasks.min(self.max_per_node))
            .collect();
        let chosen = self.choose_nodes(&room)?;

        let mut shares = vec![0; room.len()];
        let mut tasks_left = self.tasks;
        for &node in chosen.iter().cycle() {
            if tasks_left == 0 {
                break;
            }
            if shares[node] < room[node] {
                shares[node] += 1;
                tasks_left -= 1;
            }
        }
        Some(shares)
    }

    /// Chooses the first nodes that have any room or, if the tasks do not fit there, those that
    /// have the most.
    fn choose_nodes(&self, room: &[u32]) -> Option<Vec<usize>> {
        let mut nodes: Vec<usize> = (0..room.len()).filter(|&node| room[node] > 0).collect();
        if nodes.len() < self.nodes && !self.is_flexible {
            return None;
        }

        let fits_on = |nodes: &[usize]| {
            let total: u32 = nodes.iter().take(self.nodes).map(|&node| room[node]).sum();
            total >= self.tasks
        };
        if !fits_on(&nodes) {
            nodes.sort_by_key(|&node| Reverse(room[node]));
        }
        nodes.truncate(self.nodes);
        fits_on(&nodes).then_some(nodes)
    }

    /// Shares the tasks out evenly, whatever room the nodes have.
    fn overcommit(&self) -> Vec<u32> {
        let nodes = self.nodes as u32;
        (0..nodes)
            .map(|node| self.tasks / nodes + u32::from(node < self.tasks % nodes))
            .collect()
    }
}

fn wait_for_cores(request: &Request, hosts: &[Host], cpus_per_task: u32) -> io::Result<Allocation> {
    loop {
        if let Some(allocation) = try_lock_cores(request, hosts, cpus_per_task)? {
            return Ok(allocation);
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
}

/// Locks every free core, and then lets go of those that the step does not need.
fn try_lock_cores(
    request: &Request,
    hosts: &[Host],
    cpus_per_task: u32,
) -> io::Result<Option<Allocation>> {
    // Steps choose one at a time, or two could each take half of what both need. This lock is
    // released last.
    let _turn = lock_steps()?;
    let mut free_cores = Vec::new();
    for host in hosts {
        free_cores.push(lock_free_cores(host)?);
    }

    let room: Vec<u32> = free_cores
        .iter()
        .map(|cores| cores.len() as u32 / cpus_per_task)
        .collect();
    let Some(tasks_per_node) = request.spread(&room) else {
        return Ok(None);
    };

    let mut core_locks = Vec::new();
    for (mut cores, tasks) in free_cores.into_iter().zip(&tasks_per_node) {
        cores.truncate((tasks * cpus_per_task) as usize);
        core_locks.extend(cores);
    }
    Ok(Some(Allocation {
        tasks_per_node,
        core_locks,
    }))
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
        let defaults = StepDefaults {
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
