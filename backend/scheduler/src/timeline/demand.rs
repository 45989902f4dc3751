//! A job as the search sees it: what it needs, and which nodes it may use.

use std::ops::{AddAssign, SubAssign};

use skep_model::{CardSet, FolderSharing, NodeRequirements, NodeShare, Shape, UserName};

use crate::placement::{Allocation, Vacancy, packed_share, place_within};
use crate::{ClusterView, Node, Request};

/// The nodes and the reservations that some jobs may use. Most jobs share one of a few classes.
pub(crate) struct NodeClass {
    pub nodes: Vec<usize>,
    /// This says whether each node of the cluster is among `nodes`.
    pub has_node: Vec<bool>,
    pub total_cores: u64,
    pub(super) smallest_node_cores: u32,
    /// Any of the nodes can share a folder with any other.
    pub(super) all_share_folders: bool,
    pub(super) works_in_place: bool,
    max_cores_per_job: u32,
    /// This has each node's cards of the model that these jobs ask for. It is empty if they ask for
    /// none.
    pub(super) usable_cards: Vec<CardSet>,
    /// These jobs need no cards, and may choose between nodes that have some and nodes that do not.
    pub(super) can_spare_cards: bool,
    /// This says whether each reservation keeps these jobs out.
    pub excluded_by: Vec<bool>,
    /// The reservation within which these jobs must start.
    pub own_reservation: Option<usize>,
}

/// Says for each reservation whether it keeps the user's jobs out.
pub(crate) fn reservations_excluding(cluster: &ClusterView, user: &UserName) -> Vec<bool> {
    cluster
        .reservations
        .iter()
        .map(|reservation| !reservation.terms.admits(user, &cluster.groups))
        .collect()
}

impl NodeClass {
    /// The class has the nodes that meet `needs`, and that pass `is_usable`.
    pub fn new(
        cluster: &ClusterView,
        needs: &NodeRequirements,
        excluded_by: Vec<bool>,
        is_usable: impl Fn(&Node) -> bool,
    ) -> Self {
        let nodes: Vec<usize> = cluster
            .nodes_for(needs)
            .filter(|&node| is_usable(&cluster.nodes[node]))
            .collect();
        let mut has_node = vec![false; cluster.nodes.len()];
        for &node in &nodes {
            has_node[node] = true;
        }

        let members = || nodes.iter().map(|&node| &cluster.nodes[node]);
        let cores = || members().map(|node| node.resources.cores);
        let own_reservation = cluster
            .reservations
            .iter()
            .position(|reservation| Some(&reservation.terms.name) == needs.reservation.as_ref());
        let with_cards = members().filter(|node| !node.cards.is_empty()).count();
        let usable_cards = match &needs.gpus {
            Some(request) => cluster
                .nodes
                .iter()
                .map(|node| node.cards_for(request))
                .collect(),
            None => Vec::new(),
        };

        Self {
            usable_cards,
            can_spare_cards: needs.gpus.is_none() && (1..nodes.len()).contains(&with_cards),
            total_cores: cores().map(u64::from).sum(),
            smallest_node_cores: cores().min().unwrap_or(0),
            all_share_folders: FolderSharing::common(
                members().map(|node| node.sharing_for(needs.homes)),
            )
            .is_possible(),
            works_in_place: needs.homes,
            max_cores_per_job: cluster.max_job_cores(&needs.queue),
            nodes,
            has_node,
            excluded_by,
            own_reservation,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Demand<'a> {
    pub request: &'a Request,
    pub shape: &'a Shape,
    pub class: &'a NodeClass,
}

/// How much of one job some nodes can hold. It is cheap to add up, so a search tries to place a job
/// only once the capacity is enough.
///
/// A job can then still fail to fit only if it has more than two sizes of share, or if the nodes
/// cannot all share a folder.
#[derive(Clone, Copy, Default)]
pub(super) struct Capacity {
    /// The number of the job's smallest pieces: single ranks, or else its smallest shares.
    pub pieces: u64,
    /// The number of the job's largest shares. This is 0 for a packed job.
    pub largest_shares: u64,
}

impl Capacity {
    pub fn covers(self, needed: Self) -> bool {
        self.pieces >= needed.pieces && self.largest_shares >= needed.largest_shares
    }
}

impl AddAssign for Capacity {
    fn add_assign(&mut self, other: Self) {
        self.pieces += other.pieces;
        self.largest_shares += other.largest_shares;
    }
}

impl SubAssign for Capacity {
    fn sub_assign(&mut self, other: Self) {
        self.pieces -= other.pieces;
        self.largest_shares -= other.largest_shares;
    }
}

impl Demand<'_> {
    pub(super) fn needed_capacity(&self) -> Capacity {
        match self.shape {
            Shape::Packed => Capacity {
                pieces: self.request.ranks.into(),
                largest_shares: 0,
            },
            Shape::Shares(shares) => Capacity {
                pieces: shares.len() as u64,
                largest_shares: shares.iter().filter(|share| **share == shares[0]).count() as u64,
            },
        }
    }

    pub(super) fn capacity_of(&self, vacancy: &Vacancy) -> Capacity {
        if self.request.exclusive && vacancy.total.cores > self.class.max_cores_per_job {
            return Capacity::default();
        }

        let fits = |share| vacancy.allocate(self.request, share).is_some();
        match self.shape {
            Shape::Packed => Capacity {
                pieces: vacancy.max_ranks(self.request).into(),
                largest_shares: 0,
            },
            Shape::Shares(shares) => Capacity {
                pieces: fits(self.smallest_piece()).into(),
                largest_shares: fits(shares[0]).into(),
            },
        }
    }

    /// A shape lists its shares from the largest to the smallest.
    pub(super) fn smallest_piece(&self) -> NodeShare {
        match self.shape {
            Shape::Packed => packed_share(self.request, 1),
            Shape::Shares(shares) => shares[shares.len() - 1],
        }
    }

    /// Whether the job is sure to fit on any nodes whose [`Capacity`] is enough.
    pub(super) fn is_capacity_exact(&self) -> bool {
        let may_have_three_sizes = match self.shape {
            Shape::Packed => false,
            Shape::Shares(shares) => shares[0].ranks > self.smallest_piece().ranks + 1,
        };
        self.class.all_share_folders && !may_have_three_sizes
    }

    /// A job without cards goes to nodes without cards if it can. Cards are of no use to anybody
    /// while all the cores beside them are taken.
    pub(super) fn place(&self, vacancies: Vec<Vacancy>) -> Option<Vec<Allocation>> {
        let place_on = |vacancies| {
            place_within(
                self.request,
                self.shape,
                vacancies,
                self.class.max_cores_per_job,
            )
        };
        if self.class.can_spare_cards {
            let without_cards = vacancies
                .iter()
                .copied()
                .filter(|vacancy| vacancy.total.cards.is_empty());
            if let Some(allocations) = place_on(without_cards.collect()) {
                return Some(allocations);
            }
        }
        place_on(vacancies)
    }
}
