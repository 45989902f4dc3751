//! Says in words what ranks are doing. Ranks in the same state share a sentence.

use std::collections::{BTreeMap, BTreeSet};

use skep_model::words::ranks;
use skep_model::{
    CallSite, Operation, OperationKind, RankActivity, RankState, ThreadCall, WaitMode,
};

use crate::findings::{Observation, rank_names, subject};
use crate::world::Rank;

/// Ranks that wait for different peers share a sentence only if there are at least this many.
const MIN_RANKS_TO_SUMMARIZE: usize = 3;
/// Only this many of a rank's threads are described, since each may add a part to a stored finding.
const MAX_CALLS_PER_RANK: usize = 8;

/// An operation that keeps a rank waiting.
#[derive(Clone)]
pub(crate) struct Blocker<'a> {
    pub operation: &'a Operation,
    /// The ranks that the operation waits for.
    pub peers: Vec<u32>,
}

/// One call of a rank, and what it waits for. A rank with threads may be in several calls.
pub(crate) struct Activity<'a> {
    rank: Rank<'a>,
    site: &'a CallSite,
    needs: Option<WaitMode>,
    /// This is empty if the peers are not known, or if any rank will do.
    peers: BTreeSet<u32>,
    /// The kind of the operations that the rank waits for, if they are all of one kind.
    kind: Option<OperationKind>,
    tag: Option<u32>,
    waits_for_any_rank: bool,
    /// The call that made the requests that the rank waits for, if they all come from one.
    request_site: Option<&'a CallSite>,
}

impl<'a> Activity<'a> {
    /// Describes a rank by the sends, receives and probes that it awaits.
    pub fn of(rank: Rank<'a>) -> Vec<Self> {
        let has_peer = |operation: &&Operation| {
            matches!(
                operation.kind,
                OperationKind::Send | OperationKind::Receive | OperationKind::Probe
            )
        };
        let blockers: Vec<Blocker> = rank
            .awaited_operations()
            .filter(has_peer)
            .map(|operation| Blocker {
                operation,
                peers: Vec::from_iter(operation.peer),
            })
            .collect();
        Self::blocked_by(rank, &blockers)
    }

    /// Returns an activity for each of the rank's calls. There is at least one. Of very many calls,
    /// it prefers the first at each site.
    pub fn blocked_by(rank: Rank<'a>, blockers: &[Blocker]) -> Vec<Self> {
        let of_call = |(thread, call)| {
            let own = blockers
                .iter()
                .filter(|blocker| blocker.operation.thread == thread);
            Self::of_call(rank, call, &Vec::from_iter(own.cloned()))
        };

        let mut calls = rank.calls();
        if calls.len() > MAX_CALLS_PER_RANK {
            let mut seen_sites = BTreeSet::new();
            calls.sort_by_cached_key(|(_, call)| !seen_sites.insert(call.site));
            calls.truncate(MAX_CALLS_PER_RANK);
        }
        calls.into_iter().map(of_call).collect()
    }

    fn of_call(rank: Rank<'a>, call: ThreadCall, blockers: &[Blocker]) -> Self {
        let site = rank.site(call.site);
        let operations = || blockers.iter().map(|blocker| blocker.operation);
        let messages =
            || operations().filter(|operation| operation.kind != OperationKind::Collective);
        let common_site = common_value(operations().map(|operation| rank.site(operation.site)));

        Self {
            rank,
            site,
            needs: call.needs,
            peers: awaited_peers(blockers),
            kind: common_value(operations().map(|operation| operation.kind)),
            tag: common_value(messages().map(|operation| operation.tag)).flatten(),
            waits_for_any_rank: messages().any(|operation| operation.peer.is_none()),
            request_site: common_site.filter(|&common| common != site),
        }
    }

    fn is_one_of_several(&self) -> bool {
        self.rank.snapshot.doing == RankState::Waiting && self.rank.snapshot.thread_calls.len() > 1
    }

    /// Names the peers, as in `rank 1`, `one of ranks 1-3` or `any rank`.
    fn peer_names(&self) -> Option<String> {
        if self.waits_for_any_rank {
            return Some("any rank".into());
        }
        if self.peers.is_empty() {
            return None;
        }

        let names = ranks(self.peers.iter().copied());
        if self.needs == Some(WaitMode::One) && self.peers.len() > 1 {
            Some(format!("one of {names}"))
        } else {
            Some(names)
        }
    }

    /// Returns how far ahead the rank's only peer is, in a ring of all ranks.
    fn ring_offset(&self, world_size: u32) -> Option<u32> {
        let peer = *self.peers.first()?;
        if self.peers.len() > 1 || self.waits_for_any_rank || peer >= world_size {
            return None;
        }
        Some((peer + world_size - self.rank.number()) % world_size)
    }
}

pub(crate) fn awaited_peers(blockers: &[Blocker]) -> BTreeSet<u32> {
    blockers
        .iter()
        .flat_map(|blocker| &blocker.peers)
        .copied()
        .collect()
}

/// Returns the value that all the items have, if there is one.
fn common_value<T: PartialEq>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    items.all(|item| item == first).then_some(first)
}

/// Says what a group of ranks at one site does, as in `waits in MPI_Recv for rank 1 at ring.c:23`.
fn describe(group: &[Activity], world_size: u32) -> String {
    let first = &group[0];
    let site = first.site;
    let call = &site.call;
    let location = site.location();
    let verb = |singular, plural| if group.len() == 1 { singular } else { plural };

    match first.rank.snapshot.doing {
        RankState::Computing if call.is_empty() => {
            format!("{} been computing since MPI_Init", verb("has", "have"))
        }
        RankState::Computing => format!("{} computing after {call}{location}", verb("is", "are")),
        RankState::Reading => format!("{} for input", verb("waits", "wait")),
        RankState::Polling => format!("{} with {call}{location}", verb("polls", "poll")),
        RankState::Finalizing | RankState::Finished => {
            format!("{} reached MPI_Finalize{location}", verb("has", "have"))
        }
        RankState::Waiting => {
            let peers = describe_peers(group, world_size);
            let tag = match common_value(group.iter().map(|activity| activity.tag)) {
                Some(Some(tag)) => format!(" (tag {tag})"),
                _ => String::new(),
            };
            let request = match first.request_site {
                Some(site) => format!(", on the {}{}", site.call, site.location()),
                None => String::new(),
            };
            format!(
                "{} in {call}{peers}{tag}{location}{request}",
                verb("waits", "wait")
            )
        }
    }
}

/// Says whom a group of ranks waits for, in words that follow the name of their call.
fn describe_peers(group: &[Activity], world_size: u32) -> String {
    if let Some(common_peers) = common_value(group.iter().map(Activity::peer_names)) {
        return common_peers
            .map(|peers| format!(" for {peers}"))
            .unwrap_or_default();
    }

    let offsets = group
        .iter()
        .map(|activity| activity.ring_offset(world_size));
    match common_value(offsets).flatten() {
        Some(0) => ", each for itself".into(),
        Some(1) => ", each for the next rank".into(),
        Some(offset) if offset == world_size - 1 => ", each for the rank before it".into(),
        _ => {
            let example = group[0].rank.number();
            match group[0].peer_names() {
                Some(peers) => format!(" for others, such as rank {example} for {peers}"),
                None => " for others".into(),
            }
        }
    }
}

/// Returns one observation for each group of ranks that do the same. The groups that wait come
/// first, and otherwise they are in the order of their ranks.
pub(crate) fn observe_groups(activities: Vec<Activity>, world_size: u32) -> Vec<Observation> {
    let mut groups: BTreeMap<_, Vec<Activity>> = BTreeMap::new();
    for activity in activities {
        let rank = activity.rank;
        let state = if rank.has_finalized() {
            RankState::Finalizing
        } else {
            rank.snapshot.doing
        };
        let key = (
            state,
            activity.site,
            activity.is_one_of_several(),
            activity.kind,
            activity.request_site,
        );
        groups.entry(key).or_default().push(activity);
    }

    let mut observations = Vec::new();
    for group in groups.into_values() {
        let peers_and_tags = group
            .iter()
            .map(|activity| (activity.peer_names(), activity.tag));
        if group.len() >= MIN_RANKS_TO_SUMMARIZE || common_value(peers_and_tags).is_some() {
            observations.push(observe(&group, world_size));
        } else {
            observations.extend(group.chunks(1).map(|alone| observe(alone, world_size)));
        }
    }

    observations.sort_by_key(|observation| {
        let first = observation.ranks[0];
        (first.snapshot.doing != RankState::Waiting, first.number())
    });
    observations
}

fn observe<'a>(group: &[Activity<'a>], world_size: u32) -> Observation<'a> {
    let mut ranks: Vec<Rank> = group.iter().map(|activity| activity.rank).collect();
    ranks.dedup_by_key(|rank| rank.number());
    let subject = match group {
        [only] if only.is_one_of_several() => format!("A thread of {}", rank_names(&ranks)),
        [first, ..] if first.is_one_of_several() => format!("Threads of {}", rank_names(&ranks)),
        _ => subject(&ranks),
    };
    Observation {
        site: group[0].site,
        message: format!("{subject} {}.", describe(group, world_size)),
        ranks,
    }
}

/// Describes one rank for the table of a running job's ranks.
pub(crate) fn rank_activity(rank: Rank, world_size: u32) -> RankActivity {
    let snapshot = rank.snapshot;
    let activities = Activity::of(rank);
    let site = activities[0].site;
    let place = rank.place(site);
    RankActivity {
        rank: snapshot.rank,
        node: place.node,
        doing: snapshot.doing,
        call: (!site.call.is_empty()).then(|| site.call.clone()),
        file: place.file,
        line: place.line,
        unchanged_ms: snapshot.still_ms,
        mpi_share: (snapshot.mpi_ns as f64 / snapshot.elapsed_ns.max(1) as f64).min(1.0),
        message: describe(&activities[..1], world_size),
    }
}
