//! What the queue tells others about a node.

use std::collections::HashMap;
use std::sync::Arc;

use skep_model::{Machine, Name, NodeName, NodeState, Resources};

use crate::Queue;
use crate::tables::nodes::{ClusterNode, Contact};

#[derive(Clone, PartialEq)]
pub struct NodeStatus {
    pub name: NodeName,
    pub state: NodeState,
    pub revoked: bool,
    /// Why the node takes no jobs.
    pub reason: Option<String>,
    /// The node stays drained until an admin resumes it.
    pub needs_resuming: bool,
    pub machine: Option<Arc<Machine>>,
    pub in_use: Resources,
    pub labels: Vec<Name>,
}

impl Queue {
    /// Returns the status of each of the cluster's nodes, sorted by name.
    pub fn node_statuses(&self) -> Vec<NodeStatus> {
        let mut in_use: HashMap<&NodeName, Resources> = HashMap::new();
        for assignment in self
            .jobs
            .placed()
            .iter()
            .flat_map(|&id| &self.jobs[id].job().placement)
        {
            let total = in_use.entry(&assignment.node).or_default();
            *total = *total + assignment.resources;
        }
        let status = |(name, node)| {
            self.node_status(name, node, in_use.get(name).copied().unwrap_or_default())
        };
        self.nodes.iter().map(status).collect()
    }

    fn node_status(&self, name: &NodeName, node: &ClusterNode, in_use: Resources) -> NodeStatus {
        let state = match node.contact {
            Contact::Connected if node.takes_work() => NodeState::Up,
            Contact::Connected if in_use.cores > 0 => NodeState::Draining,
            Contact::Connected => NodeState::Drained,
            Contact::Absent { .. } => NodeState::Unknown,
            Contact::Down | Contact::Revoked => NodeState::Down,
        };
        let reasons = node
            .drain_reason
            .iter()
            .chain(node.faults())
            .chain(&node.protocol_mismatch);
        NodeStatus {
            name: name.clone(),
            state,
            revoked: node.contact == Contact::Revoked,
            reason: reasons
                .cloned()
                .reduce(|first, next| format!("{first} {next}")),
            needs_resuming: node.drain_reason.is_some(),
            machine: node.machine.clone(),
            in_use,
            labels: self
                .cluster
                .setup
                .labels
                .get(name)
                .cloned()
                .unwrap_or_default(),
        }
    }

    /// Returns the machine of one of the cluster's nodes, or of one of Slurm's.
    pub(crate) fn machine(&self, name: &NodeName) -> Option<&Machine> {
        match self.nodes.get(name) {
            Some(node) => node.machine.as_deref(),
            None => Some(&self.slurm.get(name)?.machine),
        }
    }

    pub(crate) fn is_connected(&self, name: &NodeName) -> bool {
        match self.nodes.get(name) {
            Some(node) => node.contact == Contact::Connected,
            None => self
                .slurm
                .get(name)
                .is_some_and(|node| node.absent_since.is_none()),
        }
    }
}
