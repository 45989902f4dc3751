//! Reports a launch that makes no progress, although no deadlock can be proven.

use std::time::Duration;

use skep_model::words::duration;
use skep_model::{Finding, FindingKind, RankState};

use crate::activity::{Activity, observe_groups};
use crate::findings::summary_finding;
use crate::world::{Rank, World};

/// A running job is reported once it has made no progress for this long.
pub const LONG_STALL: Duration = Duration::from_secs(30);

/// Why a rank may still go on. The most likely reason is listed first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    Computing,
    Polling,
    LostTrack,
    Threads,
    UnfollowedCall,
}

/// Returns for how long no rank has made progress in MPI, provided that one is waiting there.
pub(crate) fn stall_duration(world: &World) -> Option<Duration> {
    let snapshots = || world.ranks.values().map(|rank| rank.snapshot);
    let is_any_waiting = snapshots().any(|snapshot| {
        matches!(
            snapshot.doing,
            RankState::Waiting | RankState::Polling | RankState::Finalizing
        )
    });
    if !is_any_waiting || !world.has_all_ranks() {
        return None;
    }

    let unfinished = snapshots().filter(|snapshot| snapshot.doing != RankState::Finished);
    let still_ms = unfinished.map(|snapshot| snapshot.still_ms).min()?;
    Some(Duration::from_millis(still_ms))
}

pub(crate) fn stall_finding(world: &World, stalled: Duration) -> Finding {
    // A long stall is rounded down, so that the sentence does not change every second.
    let precision_s = if stalled < LONG_STALL {
        1
    } else {
        LONG_STALL.as_secs()
    };
    let rounded = Duration::from_secs(stalled.as_secs() / precision_s * precision_s);
    let opening = format!("The job has made no progress for {}.", duration(rounded));

    let doubts = world.ranks.values().copied().filter_map(doubt_about);
    let advice = doubts
        .min_by_key(|(doubt, _)| *doubt)
        .map(|(_, reason)| format!("This need not be a deadlock: {reason}."));

    let activities = world
        .ranks
        .values()
        .copied()
        .flat_map(Activity::of)
        .collect();
    let observations = observe_groups(activities, world.size);
    summary_finding(FindingKind::NoProgress, &opening, observations, advice)
}

/// Returns why the rank may still go on, and the words for that.
fn doubt_about(rank: Rank) -> Option<(Doubt, String)> {
    let snapshot = rank.snapshot;
    let number = rank.number();
    // A rank with threads lists their calls, unless there were too many to keep.
    let has_unlisted_calls =
        snapshot.may_have_threads && snapshot.needs.is_none() && snapshot.thread_calls.is_empty();
    // The threads of a rank that has been stopped can no longer be counted.
    let had_threads = snapshot.is_gone && snapshot.thread_calls.len() > 1;
    Some(match (snapshot.doing, &snapshot.lost_at) {
        (RankState::Computing, _) => (Doubt::Computing, format!("rank {number} may only be slow")),
        (RankState::Polling, _) => (Doubt::Polling, format!("rank {number} may give up polling")),
        (_, Some(call)) => (
            Doubt::LostTrack,
            format!("Skep has not followed rank {number} since {call}"),
        ),
        (RankState::Waiting, _) if snapshot.has_threads || has_unlisted_calls || had_threads => (
            Doubt::Threads,
            format!("another thread of rank {number} may call MPI"),
        ),
        (RankState::Waiting, _) if snapshot.needs.is_none() => (
            Doubt::UnfollowedCall,
            format!("Skep does not follow {}", rank.current_site().call),
        ),
        _ => return None,
    })
}
