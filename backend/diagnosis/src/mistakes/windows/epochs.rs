//! Sorts the logged accesses into groups whose members nothing can have put in order.

use std::collections::{BTreeMap, HashMap};

use skep_model::CommunicatorId;
use skep_model::windows::{Epoch, EpochOpening};

use super::{PlacedAccess, logs, one_sided};
use crate::world::{Rank, World};

/// What the accesses of one group have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Period {
    /// One epoch of the target's, which a fence or a post has opened.
    Exposure(Epoch),
    /// One origin made them all under a lock, with no flush between them.
    Batch { origin: u32, batch: u64 },
    /// They were under way after one collective, under shared locks, before their origins could
    /// hear from each other.
    Phase(u64),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct GroupKey {
    pub window: CommunicatorId,
    pub target: u32,
    pub period: Period,
}

/// An origin's n-th start that names a target matches that target's n-th post that names it.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Pairing {
    pub window: CommunicatorId,
    pub origin: u32,
    pub target: u32,
    pub ordinal: u64,
}

pub(super) struct Epochs<'a> {
    /// The accesses of one origin are in the order in which it made them.
    pub groups: BTreeMap<GroupKey, Vec<PlacedAccess<'a>>>,
    pub posts: HashMap<Pairing, &'a EpochOpening>,
    /// The ways in which others write to each rank's windows. It is `None` if some are not known.
    writes: Option<HashMap<u32, Writes>>,
}

#[derive(Default)]
struct Writes {
    is_any_under_a_lock: bool,
}

impl<'a> Epochs<'a> {
    pub fn of(world: &World<'a>) -> Self {
        let mut epochs = Self {
            groups: BTreeMap::new(),
            posts: posts(world),
            writes: writes(world),
        };
        let has_phases = logs(world).all(|(_, log)| !log.may_order_unseen);

        for (origin, log) in logs(world) {
            for access in &log.accesses {
                let mut periods = Vec::new();
                match access.epoch {
                    Epoch::Fence(_) => periods.push(Period::Exposure(access.epoch)),
                    Epoch::Start(ordinal) => {
                        let pairing = Pairing {
                            window: access.window,
                            origin: origin.number(),
                            target: access.target,
                            ordinal,
                        };
                        let post = epochs.posts.get(&pairing);
                        periods.extend(post.map(|post| Period::Exposure(post.epoch)));
                    }
                    Epoch::Lock => periods.push(Period::Batch {
                        origin: origin.number(),
                        batch: access.batch,
                    }),
                    Epoch::Post(_) => {}
                }
                if has_phases && !epochs.may_poll_own_window(origin) {
                    periods.extend(access.phases.iter().copied().map(Period::Phase));
                }

                for period in periods {
                    let key = GroupKey {
                        window: access.window,
                        target: access.target,
                        period,
                    };
                    let placed = PlacedAccess::new(world, origin, access);
                    epochs.groups.entry(key).or_default().extend(placed);
                }
            }
        }
        epochs
    }

    /// Returns the accesses to a rank during one of its epochs.
    pub fn during(
        &self,
        target: Rank,
        window: CommunicatorId,
        epoch: Epoch,
    ) -> &[PlacedAccess<'a>] {
        let key = GroupKey {
            window,
            target: target.number(),
            period: Period::Exposure(epoch),
        };
        self.groups.get(&key).map_or(&[], Vec::as_slice)
    }

    /// Whether any one-sided call may ever have written to one of the rank's windows.
    pub fn may_be_written(&self, rank: Rank) -> bool {
        self.writes
            .as_ref()
            .is_none_or(|writes| writes.contains_key(&rank.number()))
    }

    /// A rank whose window is written under a lock can wait for a flag there without calling MPI.
    fn may_poll_own_window(&self, rank: Rank) -> bool {
        self.writes.as_ref().is_none_or(|writes| {
            writes
                .get(&rank.number())
                .is_some_and(|writes| writes.is_any_under_a_lock)
        })
    }
}

fn posts<'a>(world: &World<'a>) -> HashMap<Pairing, &'a EpochOpening> {
    let mut posts = HashMap::new();
    for (target, log) in logs(world) {
        for opening in &log.openings {
            if let (Epoch::Post(_), Some(origin)) = (opening.epoch, opening.peer) {
                let pairing = Pairing {
                    window: opening.window,
                    origin,
                    target: target.number(),
                    ordinal: opening.ordinal,
                };
                posts.insert(pairing, opening);
            }
        }
    }
    posts
}

fn writes(world: &World) -> Option<HashMap<u32, Writes>> {
    if !world.has_all_ranks() || !world.ranks.values().all(|rank| rank.has_records()) {
        return None;
    }

    let mut by_target: HashMap<u32, Writes> = HashMap::new();
    for tables in world.ranks.values().copied().filter_map(one_sided) {
        if !tables.log.has_all_targets {
            return None;
        }
        for access in tables
            .log
            .farthest
            .iter()
            .filter(|access| access.kind.writes())
        {
            let writes = by_target.entry(access.target).or_default();
            writes.is_any_under_a_lock |= access.epoch == Epoch::Lock;
        }
    }
    Some(by_target)
}
