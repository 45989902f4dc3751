//! The cluster as the scheduler sees it.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Deserializer};
use skep_model::{
    FolderSharing, Group, Mpi, Name, NodeName, NodeRequirements, Queue, Reservation, Resources,
    Timestamp, UserName,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Node {
    pub name: NodeName,
    pub resources: Resources,
    pub arch: String,
    pub mpis: Vec<Mpi>,
    pub labels: Vec<Name>,
    pub sharing: FolderSharing,
    /// It takes new jobs now.
    pub is_up: bool,
    /// It is out of touch, and expected back. Bookings keep it, or each restart would let small jobs past.
    pub is_away: bool,
}

impl Node {
    /// `names` are of nodes and labels, and none means every node.
    pub fn is_among(&self, names: &[Name]) -> bool {
        names.is_empty()
            || names
                .iter()
                .any(|name| name.as_str() == self.name.as_str() || self.labels.contains(name))
    }

    pub fn has_software(&self, needs: &NodeRequirements) -> bool {
        needs.arch.as_ref().is_none_or(|arch| *arch == self.arch)
            && self
                .mpis
                .iter()
                .any(|mpi| mpi.serves(&needs.mpi, needs.mpi4py))
    }

    pub(crate) fn is_chosen_by(&self, needs: &NodeRequirements) -> bool {
        (needs.hosts.is_empty() || needs.hosts.contains(&self.name))
            && needs.labels.iter().all(|label| self.labels.contains(label))
    }
}

/// A reservation, with the times at which it holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScheduledReservation {
    pub terms: Reservation,
    /// In order, and apart from each other.
    pub windows: Vec<Range<Timestamp>>,
}

impl ScheduledReservation {
    /// The first window that has not ended by `time`.
    pub fn window_from(&self, time: Timestamp) -> Option<&Range<Timestamp>> {
        self.windows
            .get(self.windows.partition_point(|window| window.end <= time))
    }
}

/// docs/scheduling.md explains each setting.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Policy {
    /// The order of submission, in place of priorities.
    pub first_come_first_served: bool,
    pub backfill: bool,
    pub fair_share_weight: u32,
    /// In seconds.
    #[serde(deserialize_with = "duration")]
    pub half_life: u32,
    /// How many waiting jobs get a booking. A pass takes time in proportion.
    pub depth: std::num::NonZeroU16,
}

fn duration<'de, D: Deserializer<'de>>(text: D) -> Result<u32, D::Error> {
    skep_model::parse_duration(&String::deserialize(text)?)
        .map(|seconds| seconds.max(1))
        .map_err(serde::de::Error::custom)
}

impl Default for Policy {
    fn default() -> Self {
        let depth = 16.try_into().expect("it is not zero");
        Self {
            first_come_first_served: false,
            backfill: true,
            fair_share_weight: 24,
            half_life: 7 * 24 * 3600,
            depth,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ClusterView {
    /// Every registered node, up or not.
    pub nodes: Vec<Node>,
    pub queues: Vec<Queue>,
    pub groups: Vec<Group>,
    pub reservations: Vec<ScheduledReservation>,
    /// Of the users who have more than one.
    pub shares: BTreeMap<UserName, u32>,
    pub policy: Policy,
    /// How long past its time limit a job may take to go.
    pub slack_s: u32,
}

impl ClusterView {
    pub fn queue(&self, name: &Name) -> Option<&Queue> {
        self.queues.iter().find(|queue| queue.name == *name)
    }

    pub fn is_slurms(&self, queue: &Name) -> bool {
        self.queue(queue).is_some_and(Queue::is_slurms)
    }

    /// For one job.
    pub fn most_cores(&self, queue: &Name) -> u32 {
        self.queue(queue)
            .and_then(Queue::most_cores)
            .unwrap_or(u32::MAX)
    }

    pub fn reservation(&self, name: &Name) -> Option<&ScheduledReservation> {
        self.reservations
            .iter()
            .find(|reserved| reserved.terms.name == *name)
    }

    /// Says whether a node is one that the job's queue, reservation, labels and hosts allow.
    pub fn allowed_for<'a>(&'a self, needs: &'a NodeRequirements) -> impl Fn(&Node) -> bool {
        let is_own = !self.is_slurms(&needs.queue);
        let queue = self
            .queue(&needs.queue)
            .map_or(&[][..], |queue| &queue.nodes);
        let reserved = needs
            .reservation
            .as_ref()
            .and_then(|name| self.reservation(name))
            .map_or(&[][..], |reserved| &reserved.terms.nodes);
        move |node| {
            is_own && node.is_among(queue) && node.is_among(reserved) && node.is_chosen_by(needs)
        }
    }

    /// The indices of the nodes that could ever take a job with these needs.
    pub fn nodes_for<'a>(
        &'a self,
        needs: &'a NodeRequirements,
    ) -> impl Iterator<Item = usize> + 'a {
        let is_allowed = self.allowed_for(needs);
        (0..self.nodes.len())
            .filter(move |&at| is_allowed(&self.nodes[at]) && self.nodes[at].has_software(needs))
    }
}
