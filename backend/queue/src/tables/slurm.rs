//! The nodes of Slurm's allocations. Each is there for one job, and is no member of the cluster.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use skep_model::{Job, JobId, Machine, NodeName, Timestamp};

pub(crate) struct SlurmNode {
    pub job: JobId,
    pub machine: Arc<Machine>,
    pub absent_since: Option<Timestamp>,
}

#[derive(Default)]
pub(crate) struct SlurmTable {
    nodes: BTreeMap<NodeName, SlurmNode>,
    /// This maps each job to the time at which its allocation was first seen running.
    started_at: HashMap<JobId, Timestamp>,
}

impl SlurmTable {
    pub fn get(&self, name: &NodeName) -> Option<&SlurmNode> {
        self.nodes.get(name)
    }

    pub fn get_mut(&mut self, name: &NodeName) -> Option<&mut SlurmNode> {
        self.nodes.get_mut(name)
    }

    /// Returns a job's nodes, in the order in which Slurm numbers them.
    pub fn nodes_of(&self, job: JobId) -> Vec<(NodeName, Arc<Machine>)> {
        let own = self.nodes.iter().filter(|(_, node)| node.job == job);
        let mut nodes: Vec<_> = own
            .map(|(name, node)| (name.clone(), node.machine.clone()))
            .collect();
        nodes.sort_by_key(|(_, machine)| machine.slot.map(|slot| slot.index));
        nodes
    }

    /// Returns the nodes that are within their grace period, each with the time at which that began.
    pub fn absences(&self) -> impl Iterator<Item = (&NodeName, Timestamp)> {
        self.nodes
            .iter()
            .filter_map(|(name, node)| Some((name, node.absent_since?)))
    }

    pub fn connect(&mut self, name: NodeName, job: JobId, machine: Machine) {
        self.nodes.insert(
            name,
            SlurmNode {
                job,
                machine: machine.into(),
                absent_since: None,
            },
        );
    }

    /// Lists the nodes that a restored job had. Each has a fresh grace period in which to connect again.
    pub fn restore(&mut self, job: &Job, now: Timestamp) {
        for allocated in job
            .allocation()
            .iter()
            .flat_map(|allocation| &allocation.nodes)
        {
            let machine = Machine {
                address: allocated.address,
                sharing: allocated.sharing,
                ..Machine::default()
            };
            let node = SlurmNode {
                job: job.id,
                machine: machine.into(),
                absent_since: Some(now),
            };
            self.nodes.insert(allocated.assignment.node.clone(), node);
        }
    }

    /// Notes that Slurm has started the job's allocation. Returns the time at which that was first noted.
    pub fn note_started(&mut self, job: JobId, now: Timestamp) -> Timestamp {
        *self.started_at.entry(job).or_insert(now)
    }

    /// Forgets the job's allocation, and returns the nodes that it had.
    pub fn release(&mut self, job: JobId) -> Vec<NodeName> {
        self.started_at.remove(&job);
        let released = self.nodes.extract_if(.., |_, node| node.job == job);
        released.map(|(name, _)| name).collect()
    }

    pub fn correct_times(&mut self, corrected: impl Fn(Timestamp) -> Timestamp) {
        let absences = self
            .nodes
            .values_mut()
            .flat_map(|node| &mut node.absent_since);
        for time in absences.chain(self.started_at.values_mut()) {
            *time = corrected(*time);
        }
    }
}
