//! Lays one job over what some nodes have free.

use std::cmp::Reverse;

use skep_model::{CardSet, FolderSharing, NodeShare, Resources, Shape};

use crate::Request;

/// What one node has free.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Vacancy {
    pub node: usize,
    pub free: Resources,
    pub total: Resources,
    pub sharing: FolderSharing,
}

/// What one node gives to a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Allocation {
    pub node: usize,
    pub ranks: u32,
    pub resources: Resources,
}

impl Vacancy {
    pub fn is_idle(&self) -> bool {
        self.free == self.total
    }

    /// Returns what the node would give to one share of a job, if it has room for that.
    pub fn allocate(&self, request: &Request, share: NodeShare) -> Option<Allocation> {
        // Most nodes fail here, before the division that the memory takes.
        if share.cores > self.free.cores || (request.exclusive && !self.is_idle()) {
            return None;
        }

        if !self.has_cards_for(request) {
            return None;
        }

        let cards = self.free.cards.first(request.gpus.into());
        let needed = Resources {
            cores: share.cores,
            memory_mb: self.memory_for(request, share),
            cards,
        };
        // A job on whole nodes gets only the cards that it asks for, and is charged only for those.
        let whole = Resources {
            cards,
            ..self.total
        };
        needed.fits_in(self.free).then_some(Allocation {
            node: self.node,
            ranks: share.ranks,
            resources: if request.exclusive { whole } else { needed },
        })
    }

    pub fn has_cards_for(&self, request: &Request) -> bool {
        request.gpus == 0 || self.free.cards.count() >= request.gpus.into()
    }

    /// Hides the cards that are not among `usable`.
    pub fn with_only(mut self, usable: CardSet) -> Self {
        self.free.cards = self.free.cards & usable;
        self.total.cards = self.total.cards & usable;
        self
    }

    /// A job that names no memory gets the node's memory in proportion to its cores there.
    fn memory_for(&self, request: &Request, share: NodeShare) -> u64 {
        match (request.node_memory_mb, request.memory_mb) {
            (Some(node_mb), _) => node_mb,
            (None, Some(job_mb)) => job_mb
                .saturating_mul(share.ranks.into())
                .div_ceil(request.ranks.into()),
            (None, None) => {
                self.total.memory_mb * u64::from(share.cores) / u64::from(self.total.cores.max(1))
            }
        }
    }

    /// Returns how many ranks of a packed job the node could take.
    pub fn max_ranks(&self, request: &Request) -> u32 {
        if self.free.cores < request.threads || (request.exclusive && !self.is_idle()) {
            return 0;
        }

        let by_cores = (self.free.cores / request.threads).min(request.ranks);
        match self.max_ranks_by_memory(request) {
            Some(by_memory) => by_memory.min(by_cores.into()) as u32,
            None => by_cores,
        }
    }

    /// This inverts [`Self::memory_for`], with its rounding. Returns `None` if memory sets no limit.
    fn max_ranks_by_memory(&self, request: &Request) -> Option<u64> {
        let free_mb = self.free.memory_mb;
        match (request.node_memory_mb, request.memory_mb) {
            (Some(node_mb), _) => (node_mb > free_mb).then_some(0),
            (None, Some(job_mb)) => (free_mb * u64::from(request.ranks)).checked_div(job_mb),
            (None, None) => ((free_mb + 1) * u64::from(self.total.cores) - 1)
                .checked_div(self.total.memory_mb * u64::from(request.threads)),
        }
    }
}

pub(crate) fn allocated_cores(allocations: &[Allocation]) -> u32 {
    allocations
        .iter()
        .map(|allocation| allocation.resources.cores)
        .sum()
}

/// Returns the share of this many ranks, with a core for each of their threads.
pub(crate) fn packed_share(request: &Request, ranks: u32) -> NodeShare {
    NodeShare {
        ranks,
        cores: ranks.saturating_mul(request.threads),
    }
}

/// Returns each way of sharing a folder that any of these nodes has.
pub(crate) fn ways_of_sharing(
    nodes: impl IntoIterator<Item = FolderSharing>,
) -> Vec<FolderSharing> {
    let mut ways = Vec::new();
    for way in nodes.into_iter().flat_map(FolderSharing::ways) {
        if !ways.contains(&way) {
            ways.push(way);
        }
    }
    ways
}

/// Places the job on one node, or on several that can share its folder.
pub(crate) fn place(
    request: &Request,
    shape: &Shape,
    vacancies: Vec<Vacancy>,
) -> Option<Vec<Allocation>> {
    if FolderSharing::common(vacancies.iter().map(|vacancy| vacancy.sharing)).is_possible() {
        return place_ignoring_folders(request, shape, vacancies);
    }

    let unrestricted = place_ignoring_folders(request, shape, vacancies.clone())?;
    if unrestricted.len() == 1 {
        return Some(unrestricted);
    }

    let ways = ways_of_sharing(vacancies.iter().map(|vacancy| vacancy.sharing));
    ways.into_iter().find_map(|way| {
        let sharing = vacancies
            .iter()
            .copied()
            .filter(|vacancy| vacancy.sharing.has(way));
        place_ignoring_folders(request, shape, sharing.collect())
    })
}

/// Places the job on no more than `max_cores`. That matters for a job that takes whole nodes, which
/// may have more cores than it asked for.
pub(crate) fn place_within(
    request: &Request,
    shape: &Shape,
    mut vacancies: Vec<Vacancy>,
    max_cores: u32,
) -> Option<Vec<Allocation>> {
    if request.exclusive {
        vacancies.retain(|vacancy| vacancy.total.cores <= max_cores);
    }
    let allocations = place(request, shape, vacancies)?;
    (allocated_cores(&allocations) <= max_cores).then_some(allocations)
}

/// If several nodes do equally well, this takes the first in `vacancies`.
pub(crate) fn place_ignoring_folders(
    request: &Request,
    shape: &Shape,
    vacancies: Vec<Vacancy>,
) -> Option<Vec<Allocation>> {
    match shape {
        Shape::Packed => place_packed(request, vacancies),
        Shape::Shares(shares) => place_shares(request, shares, vacancies),
    }
}

/// Each share takes the node that it fits most tightly, which keeps larger gaps for larger jobs.
fn place_shares(
    request: &Request,
    shares: &[NodeShare],
    mut vacancies: Vec<Vacancy>,
) -> Option<Vec<Allocation>> {
    vacancies.sort_by_key(|vacancy| vacancy.free.cores);
    if request.gpus > 0 {
        vacancies.sort_by_key(|vacancy| vacancy.free.cards.count());
    }

    let mut allocations = Vec::with_capacity(shares.len());
    for equal_shares in shares.chunk_by(|share, next| share == next) {
        let wanted = allocations.len() + equal_shares.len();
        // One walk over the nodes places all equal shares, and removes the nodes that they take.
        vacancies.retain(|vacancy| {
            if allocations.len() < wanted
                && let Some(allocation) = vacancy.allocate(request, equal_shares[0])
            {
                allocations.push(allocation);
                return false;
            }
            true
        });
        if allocations.len() < wanted {
            return None;
        }
    }
    Some(allocations)
}

/// Fills the nodes with the most room first, so that the job spans as few as it can. The last ranks
/// go where they fit most tightly.
fn place_packed(request: &Request, vacancies: Vec<Vacancy>) -> Option<Vec<Allocation>> {
    let mut by_room: Vec<(u32, Vacancy)> = vacancies
        .into_iter()
        .map(|vacancy| (vacancy.max_ranks(request), vacancy))
        .filter(|(max_ranks, _)| *max_ranks > 0)
        .collect();
    by_room.sort_by_key(|(max_ranks, _)| Reverse(*max_ranks));

    let mut allocations = Vec::new();
    let mut ranks_left = request.ranks;
    for (index, (max_ranks, vacancy)) in by_room.iter().enumerate() {
        if *max_ranks >= ranks_left {
            let (_, tightest) = by_room[index..]
                .iter()
                .take_while(|(max_ranks, _)| *max_ranks >= ranks_left)
                .min_by_key(|(_, vacancy)| vacancy.free.cores)?;
            allocations.push(tightest.allocate(request, packed_share(request, ranks_left))?);
            return Some(allocations);
        }
        allocations.push(vacancy.allocate(request, packed_share(request, *max_ranks))?);
        ranks_left -= max_ranks;
    }
    None
}
