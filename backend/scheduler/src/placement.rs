//! Lays one job over what some nodes have free.

use std::cmp::Reverse;

use skep_model::{FolderSharing, NodeShare, Resources, Shape};

use crate::Request;

/// What one node has free, out of its whole.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Room {
    pub node: usize,
    pub free: Resources,
    pub whole: Resources,
    pub sharing: FolderSharing,
}

/// What one node gives a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slot {
    pub node: usize,
    pub ranks: u32,
    pub amount: Resources,
}

impl Room {
    /// The slot for `share`, if there is room for it.
    pub fn offer(&self, request: &Request, share: NodeShare) -> Option<Slot> {
        if share.cores > self.free.cores || (request.exclusive && self.free != self.whole) {
            return None;
        }
        let memory_mb = match request.memory_mb {
            _ if let Some(each) = request.node_memory_mb => each,
            Some(total) => total
                .saturating_mul(share.ranks.into())
                .div_ceil(request.ranks.into()),
            None => {
                self.whole.memory_mb * u64::from(share.cores) / u64::from(self.whole.cores.max(1))
            }
        };
        let needed = Resources {
            cores: share.cores,
            memory_mb,
        };
        let amount = if request.exclusive {
            self.whole
        } else {
            needed
        };
        needed.fits_in(self.free).then_some(Slot {
            node: self.node,
            ranks: share.ranks,
            amount,
        })
    }

    /// How many ranks of a packed job it could take.
    pub fn ranks(&self, request: &Request) -> u32 {
        if self.free.cores < request.threads || (request.exclusive && self.free != self.whole) {
            return 0;
        }
        // Each inverts the rounding in `offer`.
        let by_memory = match request.memory_mb {
            _ if let Some(each) = request.node_memory_mb => {
                (each > self.free.memory_mb).then_some(0)
            }
            Some(total) => (self.free.memory_mb * u64::from(request.ranks)).checked_div(total),
            None => ((self.free.memory_mb + 1) * u64::from(self.whole.cores) - 1)
                .checked_div(self.whole.memory_mb * u64::from(request.threads)),
        };
        u64::from((self.free.cores / request.threads).min(request.ranks))
            .min(by_memory.unwrap_or(u64::MAX)) as u32
    }
}

pub(crate) fn packed(request: &Request, ranks: u32) -> NodeShare {
    NodeShare {
        ranks,
        cores: ranks.saturating_mul(request.threads),
    }
}

/// The ways of sharing a folder that any of these nodes has.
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
pub(crate) fn place(request: &Request, shape: &Shape, rooms: Vec<Room>) -> Option<Vec<Slot>> {
    if FolderSharing::common(rooms.iter().map(|room| room.sharing)).is_possible() {
        return place_on_any(request, shape, rooms);
    }
    let unrestricted = place_on_any(request, shape, rooms.clone())?;
    if unrestricted.len() == 1 {
        return Some(unrestricted);
    }
    let ways = ways_of_sharing(rooms.iter().map(|room| room.sharing));
    ways.into_iter().find_map(|way| {
        let sharing = rooms.iter().copied().filter(|room| room.sharing.has(way));
        place_on_any(request, shape, sharing.collect())
    })
}

/// Of nodes that do equally well, the first in `rooms` is taken.
pub(crate) fn place_on_any(
    request: &Request,
    shape: &Shape,
    rooms: Vec<Room>,
) -> Option<Vec<Slot>> {
    match shape {
        Shape::Packed => pack(request, rooms),
        Shape::Shares(shares) => spread(request, shares, rooms),
    }
}

/// Whole nodes may be more cores than a job asked for, and must still be no more than `most_cores`.
pub(crate) fn place_within(
    request: &Request,
    shape: &Shape,
    mut rooms: Vec<Room>,
    most_cores: u32,
) -> Option<Vec<Slot>> {
    rooms.retain(|room| !request.exclusive || room.whole.cores <= most_cores);
    place(request, shape, rooms)
        .filter(|slots| slots.iter().map(|slot| slot.amount.cores).sum::<u32>() <= most_cores)
}

/// Each share takes the node that it fits most tightly, which keeps larger gaps for larger jobs.
fn spread(request: &Request, shares: &[NodeShare], mut rooms: Vec<Room>) -> Option<Vec<Slot>> {
    rooms.sort_by_key(|room| room.free.cores);
    let mut slots = Vec::with_capacity(shares.len());
    for alike in shares.chunk_by(|a, b| a == b) {
        let wanted = slots.len() + alike.len();
        rooms.retain(|room| {
            let slot = (slots.len() < wanted)
                .then(|| room.offer(request, alike[0]))
                .flatten();
            slots.extend(slot);
            slot.is_none()
        });
        if slots.len() < wanted {
            return None;
        }
    }
    Some(slots)
}

/// Fills the roomiest nodes first, so that the job spans as few as it can. The rest goes where it is tightest.
fn pack(request: &Request, rooms: Vec<Room>) -> Option<Vec<Slot>> {
    let mut rooms: Vec<(u32, Room)> = rooms
        .into_iter()
        .map(|room| (room.ranks(request), room))
        .filter(|(ranks, _)| *ranks > 0)
        .collect();
    rooms.sort_by_key(|(ranks, _)| Reverse(*ranks));
    let mut slots = Vec::new();
    let mut left = request.ranks;
    for (at, (ranks, room)) in rooms.iter().enumerate() {
        if *ranks >= left {
            let (_, tightest) = rooms[at..]
                .iter()
                .take_while(|(ranks, _)| *ranks >= left)
                .min_by_key(|(_, room)| room.free.cores)?;
            slots.push(tightest.offer(request, packed(request, left))?);
            return Some(slots);
        }
        slots.push(room.offer(request, packed(request, *ranks))?);
        left -= ranks;
    }
    None
}
