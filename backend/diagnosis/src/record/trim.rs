//! Keeps what a node holds and sends within bounds. Whatever is left out only makes verdicts more
//! cautious.

use skep_model::windows::OneSided;
use skep_model::{LaunchRecords, RankSnapshot, Violation};

use super::windows::trim_windows;

/// The ranks of a launch share this many tallies.
const TALLIES_PER_LAUNCH: usize = 32768;
const MIN_TALLIES_PER_RANK: usize = 16;
/// The ranks of a launch share this many logged collectives.
const STEPS_PER_LAUNCH: usize = 32768;
const MIN_STEPS_PER_RANK: usize = 32;
/// They share this many blocks of collectives with varying counts, and this many datatypes.
const PAIRS_PER_LAUNCH: usize = 16384;
const DATATYPES_PER_LAUNCH: usize = 8192;
const MIN_ROWS_PER_RANK: usize = 8;
/// The ranks of a launch share this many logged sends and receives, as they do in the probe.
const EVENTS_PER_LAUNCH: usize = 8192;
/// They share this many violations. [`trim_to_fit`] keeps those, so they must never fill a report.
const VIOLATIONS_PER_LAUNCH: usize = 2048;
const MIN_VIOLATIONS_PER_RANK: usize = 4;

/// Cuts a snapshot down to its share of a launch with `world_size` ranks.
pub fn trim_rank(snapshot: &mut RankSnapshot, world_size: u32) {
    trim_windows(snapshot, world_size);
    trim_violations(&mut snapshot.violations, world_size);
    if snapshot.rank != 0 {
        snapshot
            .events
            .truncate(EVENTS_PER_LAUNCH / world_size as usize);
    }

    let Some(records) = &mut snapshot.records else {
        return;
    };
    // Rank 0 often talks with all others, while each of those talks with few.
    let sharers = if snapshot.rank == 0 {
        1
    } else {
        world_size as usize
    };

    let max_tallies = (TALLIES_PER_LAUNCH / sharers).max(MIN_TALLIES_PER_RANK);
    if records
        .tallies
        .as_ref()
        .is_some_and(|tallies| tallies.len() > max_tallies)
    {
        records.tallies = None;
    }

    records
        .pairs
        .truncate((PAIRS_PER_LAUNCH / sharers).max(MIN_ROWS_PER_RANK));
    records
        .datatypes
        .truncate((DATATYPES_PER_LAUNCH / sharers).max(MIN_ROWS_PER_RANK));

    let mut steps_left = (STEPS_PER_LAUNCH / sharers).max(MIN_STEPS_PER_RANK);
    for log in &mut records.collectives {
        if let Some(dropped) = log.steps.get(steps_left) {
            let lost = log.first_lost_change.unwrap_or(u64::MAX);
            log.first_lost_change = Some(lost.min(dropped.ordinal));
        }
        log.steps.truncate(steps_left);
        steps_left -= log.steps.len();
    }
}

/// Keeps the first violations, from which others follow, and the last, for which a rank may have failed.
fn trim_violations(violations: &mut Vec<Violation>, world_size: u32) {
    let share = (VIOLATIONS_PER_LAUNCH / world_size as usize).max(MIN_VIOLATIONS_PER_RANK);
    if violations.len() > share {
        violations.drain(share - 1..violations.len() - 1);
    }
}

/// Leaves out details, the least useful first, until `size_of` gives no more than `limit`.
pub fn trim_to_fit(
    launches: &mut Vec<LaunchRecords>,
    limit: usize,
    size_of: impl Fn(&[LaunchRecords]) -> usize,
) {
    for drop_detail in [drop_tallies, drop_spans, drop_records, drop_peer_totals] {
        if size_of(launches) <= limit {
            return;
        }
        for snapshot in launches.iter_mut().flat_map(|launch| &mut launch.ranks) {
            drop_detail(snapshot);
        }
    }

    while size_of(launches) > limit && !launches.is_empty() {
        launches.remove(0);
    }
}

fn drop_tallies(snapshot: &mut RankSnapshot) {
    snapshot.one_sided = snapshot.one_sided.as_ref().map(OneSided::without_log);
    if let Some(records) = &mut snapshot.records {
        records.tallies = None;
        records.pairs.clear();
    }
}

fn drop_spans(snapshot: &mut RankSnapshot) {
    snapshot.spans.clear();
    snapshot.samples.sites.clear();
    snapshot.events.clear();
}

fn drop_records(snapshot: &mut RankSnapshot) {
    snapshot.records = None;
    snapshot.one_sided = None;
    snapshot.operations.clear();
}

fn drop_peer_totals(snapshot: &mut RankSnapshot) {
    snapshot.links.clear();
    snapshot.frames.clear();
}
