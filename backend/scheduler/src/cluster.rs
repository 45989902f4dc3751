//! The cluster as the scheduler sees it.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Deserializer};
use skep_model::{
    CardSet, FolderSharing, Gpu, GpuRequest, Group, Mpi, Name, NodeAssignment, NodeName,
    NodeRequirements, Queue, Reservation, Resources, Timestamp, UserName,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Node {
    pub name: NodeName,
    pub resources: Resources,
    /// The cards in `resources` are positions in this list. [`Self::set_cards`] sets both.
    pub cards: Vec<Gpu>,
    pub arch: String,
    pub mpis: Vec<Mpi>,
    pub has_nvcc: bool,
    /// This is `None` if the node's worker is too old for software environments.
    pub environments: Option<skep_model::EnvironmentTools>,
    pub labels: Vec<Name>,
    pub sharing: FolderSharing,
    /// The node can run jobs that work in place.
    pub reaches_homes: bool,
    /// The node has no network over which a job could join it to other nodes.
    pub is_isolated: bool,
    /// The node takes new jobs now.
    pub is_up: bool,
    /// The node is out of touch, and is expected back. Bookings keep it, or else each restart would
    /// let small jobs past.
    pub is_away: bool,
}

impl Node {
    /// Gives the node these cards. A card that is listed twice counts once.
    pub fn set_cards(&mut self, cards: &[Gpu]) {
        self.cards.clear();
        for card in cards {
            if self.cards.len() < CardSet::CAPACITY && self.position_of(card).is_none() {
                self.cards.push(card.clone());
            }
        }
        self.resources.cards = (0..self.cards.len()).collect();
    }

    fn position_of(&self, card: &Gpu) -> Option<usize> {
        self.cards.iter().position(|own| own.id == card.id)
    }

    /// Returns the node's cards of the model that a job asks for.
    pub fn cards_for(&self, request: &GpuRequest) -> CardSet {
        (0..self.cards.len())
            .filter(|&position| request.accepts(&self.cards[position]))
            .collect()
    }

    /// Returns what a running job takes of the node. Its cards are found by their ids, since the
    /// node may have come back with other cards, or with the same ones in another order.
    pub(crate) fn taken_by(&self, part: &NodeAssignment) -> Resources {
        Resources {
            cards: part
                .gpus
                .iter()
                .filter_map(|card| self.position_of(card))
                .collect(),
            ..part.resources
        }
    }

    /// This is the reverse of [`Self::taken_by`].
    pub(crate) fn assignment(&self, ranks: u32, taken: Resources) -> NodeAssignment {
        let positions = taken.cards.positions().take(taken.cards.count() as usize);
        NodeAssignment {
            node: self.name.clone(),
            ranks,
            resources: Resources::new(taken.cores, taken.memory_mb),
            gpus: positions
                .map(|position| self.cards[position].clone())
                .collect(),
        }
    }

    pub(crate) fn has_cards_for(&self, needs: &NodeRequirements) -> bool {
        needs
            .gpus
            .as_ref()
            .is_none_or(|request| self.cards_for(request).count() >= request.count)
    }

    /// Whether `names` has this node's name or one of its labels. An empty list means every node.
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
            && needs
                .environment
                .as_ref()
                .is_none_or(|environment| self.suits(environment))
    }

    pub fn suits(&self, environment: &skep_model::EnvironmentNeeds) -> bool {
        environment.are_met_by(&self.arch, self.environments.as_ref())
    }

    /// Returns the ways in which the node can have a job's working folder in common with others.
    pub(crate) fn sharing_for(&self, works_in_place: bool) -> FolderSharing {
        if self.is_isolated {
            FolderSharing::default()
        } else if works_in_place {
            // All nodes that reach the home folders have those in common, however each reaches them.
            FolderSharing::MOUNTING
        } else {
            self.sharing
        }
    }

    /// Whether jobs may be booked on the node for later.
    pub(crate) fn is_bookable(&self) -> bool {
        self.is_up || self.is_away
    }

    /// Whether the node has the name and the labels that a job asks for.
    pub(crate) fn is_chosen_by(&self, needs: &NodeRequirements) -> bool {
        (needs.hosts.is_empty() || needs.hosts.contains(&self.name))
            && needs.labels.iter().all(|label| self.labels.contains(label))
    }
}

/// A reservation, with the times at which it holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScheduledReservation {
    pub terms: Reservation,
    /// The windows are in order, and do not touch each other.
    pub windows: Vec<Range<Timestamp>>,
}

impl ScheduledReservation {
    /// Returns the first window that has not ended by `time`.
    pub fn window_from(&self, time: Timestamp) -> Option<&Range<Timestamp>> {
        let ended = self.windows.partition_point(|window| window.end <= time);
        self.windows.get(ended)
    }
}

/// The scheduler's settings, each of which the manual explains.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Policy {
    /// Jobs are taken in the order of their submission, in place of priorities.
    pub first_come_first_served: bool,
    pub backfill: bool,
    pub fair_share_weight: u32,
    /// In fair share, a card counts as this many cores.
    pub cores_per_gpu: u32,
    /// The number of seconds after which past usage counts only half.
    #[serde(deserialize_with = "deserialize_duration")]
    pub half_life: u32,
    /// The number of waiting jobs that get a booking. A pass takes time in proportion to it.
    pub depth: std::num::NonZeroU16,
}

fn deserialize_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    let text = String::deserialize(deserializer)?;
    let seconds = skep_model::parse_duration(&text).map_err(serde::de::Error::custom)?;
    Ok(seconds.max(1))
}

impl Policy {
    /// Returns the amount of cores that fair share charges for these amounts of cores and of cards.
    pub fn cost(&self, cores: impl Into<f64>, gpus: impl Into<f64>) -> f64 {
        cores.into() + f64::from(self.cores_per_gpu) * gpus.into()
    }
}

impl Default for Policy {
    fn default() -> Self {
        let depth = 16.try_into().expect("it is not zero");
        Self {
            first_come_first_served: false,
            backfill: true,
            fair_share_weight: 24,
            cores_per_gpu: 8,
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
    /// The shares of those users who have more than one.
    pub shares: BTreeMap<UserName, u32>,
    pub policy: Policy,
    /// The time past its limit that a job may take to end.
    pub slack_s: u32,
}

impl ClusterView {
    pub fn queue(&self, name: &Name) -> Option<&Queue> {
        self.queues.iter().find(|queue| queue.name == *name)
    }

    pub fn is_slurms(&self, queue: &Name) -> bool {
        self.queue(queue).is_some_and(Queue::is_slurms)
    }

    /// Returns the most cores that a queue gives to one job.
    pub fn max_job_cores(&self, queue: &Name) -> u32 {
        self.queue(queue)
            .and_then(Queue::max_job_cores)
            .unwrap_or(u32::MAX)
    }

    pub fn reservation(&self, name: &Name) -> Option<&ScheduledReservation> {
        self.reservations
            .iter()
            .find(|reservation| reservation.terms.name == *name)
    }

    /// Returns the reservation that a job asks to run in.
    pub(crate) fn reservation_for(
        &self,
        needs: &NodeRequirements,
    ) -> Option<&ScheduledReservation> {
        self.reservation(needs.reservation.as_ref()?)
    }

    /// A job whose queue is gone counts towards the first queue.
    pub(crate) fn queue_index(&self, name: &Name) -> usize {
        self.queues
            .iter()
            .position(|queue| queue.name == *name)
            .unwrap_or(0)
    }

    /// Returns a test of whether the job's queue, reservation, labels, hosts, cards and folder allow
    /// a node.
    pub fn allowed_for<'a>(&'a self, needs: &'a NodeRequirements) -> impl Fn(&Node) -> bool {
        let is_slurms = self.is_slurms(&needs.queue);
        let queue = self.queue(&needs.queue);
        let reservation = self.reservation_for(needs);
        move |node| {
            !is_slurms
                && queue.is_none_or(|queue| node.is_among(&queue.nodes))
                && reservation.is_none_or(|reservation| node.is_among(&reservation.terms.nodes))
                && node.is_chosen_by(needs)
                && node.has_cards_for(needs)
                && (node.reaches_homes || !needs.homes)
        }
    }

    /// Returns the nodes that could build a job. Those are nodes that it may run on, in case the
    /// compiler tunes for the processor. If it needs nvcc and none of them has that, a node without
    /// its cards will do.
    pub fn builders_for(&self, needs: &NodeRequirements) -> Vec<&Node> {
        let with_compiler = |needs: &NodeRequirements| -> Vec<&Node> {
            let nodes = self.nodes_for(needs).map(|index| &self.nodes[index]);
            nodes.filter(|node| node.has_nvcc || !needs.nvcc).collect()
        };
        let builders = with_compiler(needs);
        if builders.is_empty() && needs.nvcc {
            return with_compiler(&NodeRequirements {
                gpus: None,
                ..needs.clone()
            });
        }
        builders
    }

    /// Returns the indices of the nodes that could ever take a job with these needs.
    pub fn nodes_for<'a>(
        &'a self,
        needs: &'a NodeRequirements,
    ) -> impl Iterator<Item = usize> + 'a {
        let is_allowed = self.allowed_for(needs);
        (0..self.nodes.len()).filter(move |&index| {
            is_allowed(&self.nodes[index]) && self.nodes[index].has_software(needs)
        })
    }
}
