//! Decides on which nodes a step's tasks run, and which cards they get.

use std::cmp::Reverse;
use std::fs::File;

use anyhow::{Context, ensure};
use skep_model::{Host, parse_host_list};

use super::cards::StepCards;
use super::locks::{NodeShare, wait_for_room};
use super::options::Options;

pub(super) struct Layout {
    /// The nodes of the step, in the order of its tasks. Each one's `ranks` are the step's tasks
    /// there.
    pub hosts: Vec<Host>,
    pub cpus_per_task: u32,
    cards: Option<StepCards>,
    /// The step's cards on each of `hosts`.
    cards_by_node: Vec<Vec<u32>>,
    /// A locked file for each of the step's cores and cards.
    _locks: Vec<File>,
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
    /// The job has asked for this many cards for each of its tasks.
    pub cards_per_task: Option<u32>,
}

impl Layout {
    /// Places the step's tasks. As under Slurm, a step with a count waits for the cores and the
    /// cards that other such steps are using.
    pub fn choose(
        options: &mut Options,
        job_hosts: &[Host],
        defaults: &StepDefaults,
    ) -> anyhow::Result<Self> {
        let hosts = candidates(options, job_hosts)?;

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
            .map(|host| request.room_in(host.cores, host.gpus))
            .collect();

        let (tasks_per_node, needs_locks) = if is_whole_job {
            (hosts.iter().map(|host| host.ranks).collect(), false)
        } else {
            match request.spread(&capacity) {
                Some(tasks_per_node) => (tasks_per_node, !options.overlaps),
                // The step is larger than the job, so its tasks share cores.
                None => (request.overcommit(), false),
            }
        };
        if let Some(cards) = request.cards {
            for (host, &tasks) in hosts.iter().zip(&tasks_per_node) {
                cards.check(host, tasks)?;
            }
        }
        let shares = if needs_locks {
            wait_for_room(&request, &hosts)?
        } else {
            NodeShare::without_locks(&request, tasks_per_node)
        };

        let mut used_hosts = Vec::new();
        let mut cards_by_node = Vec::new();
        let mut locks = Vec::new();
        for (host, share) in hosts
            .into_iter()
            .zip(shares)
            .filter(|(_, share)| share.tasks > 0)
        {
            used_hosts.push(Host {
                ranks: share.tasks,
                ..host
            });
            cards_by_node.push(share.cards);
            locks.extend(share.locks);
        }
        Ok(Self {
            hosts: used_hosts,
            cpus_per_task: request.cpus_per_task,
            cards: request.cards,
            cards_by_node,
            _locks: locks,
        })
    }

    /// Returns the positions of a task's cards, unless it has all of the job's.
    pub fn cards_of(&self, place: &TaskPlace) -> Option<Vec<u32>> {
        Some(self.cards?.of_task(
            &self.cards_by_node[place.node],
            place.task - place.first_task,
        ))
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
pub(super) struct Request {
    pub cpus_per_task: u32,
    cards: Option<StepCards>,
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

        let nodes = nodes.min(tasks as usize);

        // A step with more tasks than the job has cards for shares those.
        let job_cards: u32 = hosts.iter().map(|host| host.gpus).sum();
        let inherited = defaults
            .cards_per_task
            .filter(|each| each.saturating_mul(tasks) <= job_cards);
        let cards = options.cards.or(inherited.map(StepCards::PerTask));

        Self {
            cpus_per_task: options.cpus_per_task.unwrap_or(defaults.cpus_per_task),
            cards: cards.map(|cards| cards.on_nodes(nodes)),
            tasks,
            nodes,
            is_flexible: named_nodes.is_none() && !matches!(cards, Some(StepCards::Total(1..))),
            max_per_node: options.tasks_per_node.unwrap_or(u32::MAX),
        }
    }

    /// Returns how many tasks fit on a node with this many cores and cards.
    pub fn room_in(&self, cores: u32, cards: u32) -> u32 {
        (cores / self.cpus_per_task).min(
            self.cards
                .map_or(u32::MAX, |wanted| wanted.max_tasks(cards)),
        )
    }

    /// Returns the cards that this many tasks have on one node.
    pub fn cards_for(&self, tasks: u32) -> u32 {
        self.cards.map_or(0, |cards| cards.for_tasks(tasks))
    }

    /// Deals the tasks out in turn to nodes that have `room` for so many each. Returns each node's
    /// share, or `None` if the tasks do not fit.
    pub fn spread(&self, room: &[u32]) -> Option<Vec<u32>> {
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
            gpus: 0,
        });
        let defaults = StepDefaults {
            cpus_per_task: 1,
            is_one_per_node: false,
            cards_per_task: None,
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
