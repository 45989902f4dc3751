//! The nodes that have joined the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use skep_model::records::NodeRecord;
use skep_model::{Machine, NodeName, Timestamp, UserId};

/// Whether the server is in touch with a node's worker.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contact {
    Connected,
    /// The node is out of touch, and within its grace period.
    Absent {
        since: Timestamp,
    },
    Down,
    Revoked,
}

pub(crate) struct ClusterNode {
    /// This is `None` until the node's worker has connected.
    pub machine: Option<Arc<Machine>>,
    pub contact: Contact,
    /// Why the node takes no jobs until an admin resumes it.
    pub drain_reason: Option<String>,
    /// What the node's samples show to be wrong with it.
    pub health_alert: Option<String>,
    /// This is set while the worker keeps calling in another version of the protocol.
    pub protocol_mismatch: Option<String>,
    /// The owners of the last few tasks, if the node has failed to start all of those.
    pub failed_starts: Vec<UserId>,
}

impl ClusterNode {
    fn new(contact: Contact) -> Self {
        Self {
            machine: None,
            contact,
            drain_reason: None,
            health_alert: None,
            protocol_mismatch: None,
            failed_starts: Vec::new(),
        }
    }

    /// Returns what the node's own checks and the server's have found.
    pub fn faults(&self) -> impl Iterator<Item = &String> {
        let own = self.machine.iter().flat_map(|machine| &machine.fault);
        own.chain(&self.health_alert)
    }

    pub fn takes_work(&self) -> bool {
        self.contact == Contact::Connected && self.is_healthy()
    }

    /// Whether the node would take work if it were in touch.
    pub fn is_healthy(&self) -> bool {
        self.machine.is_some() && self.drain_reason.is_none() && self.faults().next().is_none()
    }
}

pub(crate) struct NodeTable {
    nodes: BTreeMap<NodeName, ClusterNode>,
}

impl NodeTable {
    pub fn restore(records: Vec<NodeRecord>, now: Timestamp) -> Self {
        let mut nodes = BTreeMap::new();
        for record in records {
            let contact = if record.revoked {
                Contact::Revoked
            } else {
                Contact::Absent { since: now }
            };
            let node = ClusterNode {
                machine: record.machine.map(Arc::new),
                drain_reason: record.drain_reason,
                ..ClusterNode::new(contact)
            };
            nodes.insert(record.name, node);
        }
        Self { nodes }
    }

    pub fn get(&self, name: &NodeName) -> Option<&ClusterNode> {
        self.nodes.get(name)
    }

    pub fn get_mut(&mut self, name: &NodeName) -> Option<&mut ClusterNode> {
        self.nodes.get_mut(name)
    }

    /// Returns all nodes, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&NodeName, &ClusterNode)> {
        self.nodes.iter()
    }

    pub fn revoked(&self) -> Vec<NodeName> {
        let revoked = self
            .iter()
            .filter(|(_, node)| node.contact == Contact::Revoked);
        revoked.map(|(name, _)| name.clone()).collect()
    }

    /// Returns the nodes that are within their grace period, each with the time at which that began.
    pub fn absences(&self) -> impl Iterator<Item = (&NodeName, Timestamp)> {
        self.iter().filter_map(|(name, node)| match node.contact {
            Contact::Absent { since } => Some((name, since)),
            _ => None,
        })
    }

    /// Adds a node that has just joined. If it replaces a drained node of the same name, it stays drained.
    pub fn add(&mut self, name: NodeName, now: Timestamp) {
        let mut node = ClusterNode::new(Contact::Absent { since: now });
        node.drain_reason = self
            .nodes
            .remove(&name)
            .and_then(|earlier| earlier.drain_reason);
        self.nodes.insert(name, node);
    }

    pub fn remove(&mut self, name: &NodeName) {
        self.nodes.remove(name);
    }

    pub fn correct_times(&mut self, corrected: impl Fn(Timestamp) -> Timestamp) {
        for node in self.nodes.values_mut() {
            if let Contact::Absent { since } = &mut node.contact {
                *since = corrected(*since);
            }
        }
    }

    /// Whether no other worker that may be running shares a processor with this machine.
    pub fn has_own_processors(&self, name: &NodeName, machine: &Machine) -> bool {
        if machine.resources.cores as usize > machine.cpus.len() {
            return false;
        }
        let others = self.iter().filter(|(other, node)| {
            *other != name && !matches!(node.contact, Contact::Down | Contact::Revoked)
        });
        let mut machines = others.filter_map(|(_, node)| node.machine.as_deref());
        !machines.any(|other| machine.shares_processors_with(other))
    }
}
