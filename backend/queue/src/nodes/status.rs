//! What the queue tells others about a node.

use std::collections::HashMap;
use std::sync::Arc;

use skep_model::{Machine, Name, NodeAssignment, NodeName, NodeState, Resources};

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
    /// The ids of the cards that jobs have.
    pub booked_cards: Vec<String>,
    pub labels: Vec<Name>,
}

impl Queue {
    /// Returns the status of each of the cluster's nodes, sorted by name.
    pub fn node_statuses(&self) -> Vec<NodeStatus> {
        let mut parts_by_node: HashMap<&NodeName, Vec<&NodeAssignment>> = HashMap::new();
        for assignment in self
            .jobs
            .placed()
            .iter()
            .flat_map(|&id| &self.jobs[id].job().placement)
        {
            parts_by_node
                .entry(&assignment.node)
                .or_default()
                .push(assignment);
        }
        let status = |(name, node)| {
            self.node_status(
                name,
                node,
                parts_by_node.get(name).map_or(&[], Vec::as_slice),
            )
        };
        self.nodes.iter().map(status).collect()
    }

    fn node_status(
        &self,
        name: &NodeName,
        node: &ClusterNode,
        parts: &[&NodeAssignment],
    ) -> NodeStatus {
        let in_use: Resources = parts.iter().map(|part| part.resources).sum();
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
            booked_cards: parts
                .iter()
                .flat_map(|part| &part.gpus)
                .map(|card| card.id.clone())
                .collect(),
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
