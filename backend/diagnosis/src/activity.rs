//! What ranks are doing, in words. Ranks in the same state share a sentence.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use skep_model::words::{duration, ranks};
use skep_model::{
    CallSite, Finding, FindingKind, Operation, OperationKind, RankActivity, RankState, WaitMode,
};

use crate::world::{Deed, Rank, World, subject, told};

pub(crate) const STALL: Duration = Duration::from_secs(30);
/// Fewer ranks than this that wait for different peers get a sentence each.
const CROWD: usize = 3;

pub(crate) struct State<'a> {
    rank: Rank<'a>,
    /// Empty if it is not known, or if it is any rank.
    peers: BTreeSet<u32>,
    /// What it waits for, if all of that is of one kind.
    kind: Option<OperationKind>,
    tag: Option<u32>,
    is_for_anybody: bool,
    /// The call that made the one request that it waits for.
    origin: Option<&'a CallSite>,
}

impl<'a> State<'a> {
    pub fn of(rank: Rank<'a>) -> Self {
        let is_with_peer = |operation: &&Operation| {
            matches!(
                operation.kind,
                OperationKind::Send | OperationKind::Receive | OperationKind::Probe
            )
        };
        let awaited = rank.awaited().filter(is_with_peer);
        Self::blocked(
            rank,
            &awaited
                .map(|operation| (operation, Vec::from_iter(operation.peer)))
                .collect::<Vec<_>>(),
        )
    }

    pub fn blocked(rank: Rank<'a>, blockers: &[(&Operation, Vec<u32>)]) -> Self {
        let operations = || blockers.iter().map(|(operation, _)| operation);
        let has_tag = |operation: &&&Operation| operation.kind != OperationKind::Collective;
        Self {
            rank,
            peers: blockers
                .iter()
                .flat_map(|(_, peers)| peers)
                .copied()
                .collect(),
            kind: common(operations().map(|operation| operation.kind)),
            tag: common(operations().filter(has_tag).map(|operation| operation.tag)).flatten(),
            is_for_anybody: operations()
                .filter(has_tag)
                .any(|operation| operation.peer.is_none()),
            origin: common(operations().map(|operation| rank.site(operation.site)))
                .filter(|&site| site != rank.current_site()),
        }
    }

    fn whom(&self) -> Option<String> {
        let choice = if self.rank.view.needs == Some(WaitMode::One) && self.peers.len() > 1 {
            "one of "
        } else {
            ""
        };
        match () {
            () if self.is_for_anybody => Some("any rank".into()),
            () => (!self.peers.is_empty())
                .then(|| format!("{choice}{}", ranks(self.peers.iter().copied()))),
        }
    }

    /// How far round the ring of all ranks its one peer is.
    fn offset(&self, size: u32) -> Option<u32> {
        let peer = self
            .peers
            .first()
            .filter(|&&peer| self.peers.len() == 1 && !self.is_for_anybody && peer < size)?;
        Some((peer + size - self.rank.number()) % size)
    }
}

fn common<T: PartialEq>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    items.all(|item| item == first).then_some(first)
}

/// `waits in MPI_Recv for rank 1 (tag 8) at ring.c:23`. The states have one site.
fn predicate(states: &[State], size: u32) -> String {
    let first = &states[0];
    let site = first.rank.current_site();
    let is_one = states.len() == 1;
    let call = &site.call;
    let at = site.location();
    let verb = |one: &'static str, several: &'static str| if is_one { one } else { several };
    match first.rank.view.doing {
        RankState::Computing if call.is_empty() => {
            format!(
                "{} since MPI_Init",
                verb("has been computing", "have been computing")
            )
        }
        RankState::Computing => {
            format!("{} after {call}{at}", verb("is computing", "are computing"))
        }
        RankState::Polling => format!("{} with {call}{at}", verb("polls", "poll")),
        RankState::Finalizing | RankState::Finished => {
            format!("{} reached MPI_Finalize{at}", verb("has", "have"))
        }
        RankState::Waiting => {
            let whom = match (
                common(states.iter().map(State::whom)),
                common(states.iter().map(|state| state.offset(size))),
            ) {
                (Some(whom), _) => whom.map(|whom| format!(" for {whom}")).unwrap_or_default(),
                (None, Some(Some(0))) => ", each for itself".into(),
                (None, Some(Some(1))) => ", each for the next rank".into(),
                (None, Some(Some(offset))) if offset == size - 1 => {
                    ", each for the rank before it".into()
                }
                (None, _) => match first.whom() {
                    Some(whom) => format!(
                        " for others, such as rank {} for {whom}",
                        first.rank.number()
                    ),
                    None => " for others".into(),
                },
            };
            let tag = common(states.iter().map(|state| state.tag))
                .flatten()
                .map(|tag| format!(" (tag {tag})"));
            let origin = first
                .origin
                .map(|origin| format!(", on the {}{}", origin.call, origin.location()));
            format!(
                "{} in {call}{whom}{}{at}{}",
                verb("waits", "wait"),
                tag.unwrap_or_default(),
                origin.unwrap_or_default()
            )
        }
    }
}

/// Those that wait come first, and then by rank.
pub(crate) fn grouped(states: Vec<State>, size: u32) -> Vec<Deed> {
    let mut alike: BTreeMap<_, Vec<State>> = BTreeMap::new();
    for state in states {
        let doing = if state.rank.has_finalized() {
            RankState::Finalizing
        } else {
            state.rank.view.doing
        };
        alike
            .entry((doing, state.rank.current_site(), state.kind, state.origin))
            .or_default()
            .push(state);
    }
    let mut deeds = Vec::new();
    for states in alike.into_values() {
        let is_uniform = common(states.iter().map(|state| (state.whom(), state.tag))).is_some();
        for states in states.chunks(if is_uniform || states.len() >= CROWD {
            states.len()
        } else {
            1
        }) {
            let ranks: Vec<Rank> = states.iter().map(|state| state.rank).collect();
            let message = format!("{} {}.", subject(&ranks), predicate(states, size));
            deeds.push(Deed {
                site: ranks[0].current_site(),
                ranks,
                message,
            });
        }
    }
    deeds.sort_by_key(|deed| {
        (
            deed.ranks[0].view.doing != RankState::Waiting,
            deed.ranks[0].number(),
        )
    });
    deeds
}

pub(crate) fn activity(rank: Rank, size: u32) -> RankActivity {
    let view = rank.view;
    let site = rank.current_site();
    let place = rank.place(site);
    RankActivity {
        rank: view.rank,
        node: place.node,
        doing: view.doing,
        call: Some(site.call.clone()).filter(|call| !call.is_empty()),
        file: place.file,
        line: place.line,
        unchanged_ms: view.still_ms,
        mpi_share: (view.mpi_ns as f64 / view.elapsed_ns.max(1) as f64).min(1.0),
        message: predicate(&[State::of(rank)], size),
    }
}

/// For how long no rank has got anywhere in MPI, if one is waiting there.
pub(crate) fn stalled_for(world: &World) -> Option<Duration> {
    let views = || world.ranks.values().map(|rank| rank.view);
    let is_any_waiting = views().any(|view| {
        matches!(
            view.doing,
            RankState::Waiting | RankState::Polling | RankState::Finalizing
        )
    });
    let still_ms = views()
        .filter(|view| view.doing != RankState::Finished)
        .map(|view| view.still_ms)
        .min()?;
    (is_any_waiting && world.is_whole()).then(|| Duration::from_millis(still_ms))
}

pub(crate) fn no_progress(world: &World, stalled: Duration) -> Finding {
    // So that the sentence does not change every second.
    let step = if stalled < STALL { 1 } else { STALL.as_secs() };
    let opening = format!(
        "The job has made no progress for {}.",
        duration(Duration::from_secs(stalled.as_secs() / step * step))
    );
    let doubt = |rank: &Rank| {
        let view = rank.view;
        let number = rank.number();
        Some(match (view.doing, &view.lost_at) {
            (RankState::Computing, _) => (0, format!("rank {number} may only be slow")),
            (RankState::Polling, _) => (1, format!("rank {number} may give up polling")),
            (_, Some(call)) => (
                2,
                format!("Skep has not followed rank {number} since {call}"),
            ),
            (RankState::Waiting, _) if view.has_threads => {
                (3, format!("another thread of rank {number} may call MPI"))
            }
            (RankState::Waiting, _) if view.needs.is_none() => (
                4,
                format!("Skep does not follow {}", rank.current_site().call),
            ),
            _ => return None,
        })
    };
    let doubt = world
        .ranks
        .values()
        .filter_map(doubt)
        .min_by_key(|(order, _)| *order);
    let advice = doubt.map(|(_, doubt)| format!("This need not be a deadlock: {doubt}."));
    told(
        FindingKind::NoProgress,
        &opening,
        grouped(
            world.ranks.values().copied().map(State::of).collect(),
            world.size,
        ),
        advice,
    )
}
