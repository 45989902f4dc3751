//! Two accesses to the same bytes must be kept apart unless both only read, or both are alike and
//! atomic. That also holds for what the target itself stores in its window.

use skep_model::FindingKind;
use skep_model::windows::{AccessKind, Epoch, WindowAccess, WindowChange};

use super::epochs::{Epochs, Period};
use super::{Breaches, MAX_COMPARISONS, Party, PlacedAccess, logs};
use crate::world::World;

/// Why two accesses to the same bytes conflict.
enum Conflict<'a> {
    NotAtomic,
    /// Both are atomic, but they differ in these two operations or types.
    Unlike(&'a str, &'a str),
}

pub(super) fn check<'a>(world: &World<'a>, epochs: &Epochs<'a>, breaches: &mut Breaches<'a>) {
    let pairs = epochs.groups.iter().flat_map(|(key, group)| {
        group.iter().enumerate().flat_map(move |(index, later)| {
            group[..index]
                .iter()
                .map(move |earlier| (key.period, earlier, later))
        })
    });
    for (period, earlier, later) in pairs.take(MAX_COMPARISONS) {
        if earlier.touched().iter().any(|bytes| later.touches(bytes))
            && let Some(conflict) = conflict_between(period, earlier, later)
        {
            report_conflict(period, [earlier, later], conflict, breaches);
        }
    }

    check_stores(world, epochs, breaches);
}

fn conflict_between<'a>(
    period: Period,
    earlier: &PlacedAccess<'a>,
    later: &PlacedAccess<'a>,
) -> Option<Conflict<'a>> {
    let first = earlier.access;
    let second = later.access;
    let has_one_origin = earlier.origin.rank.number() == later.origin.rank.number();
    let is_harmless = match period {
        // One origin's accesses are compared in their batch.
        Period::Phase(_) => has_one_origin,
        Period::Batch { .. } => is_repeat(first, second) || (first.has_arrived_before(second)),
        Period::Exposure(_) => has_one_origin && is_repeat(first, second),
    };
    if is_harmless || !(first.kind.writes() || second.kind.writes()) {
        return None;
    }
    if !(first.kind.is_atomic() && second.kind.is_atomic()) {
        return Some(Conflict::NotAtomic);
    }

    // MPI keeps one origin's atomic calls in order. Locks and queues that are built from atomic
    // calls mix operations on purpose.
    if has_one_origin || !matches!(period, Period::Exposure(_)) {
        return None;
    }
    let difference = |one: &'a Option<String>, other: &'a Option<String>| {
        let conflict = Conflict::Unlike(one.as_deref()?, other.as_deref()?);
        (one != other).then_some(conflict)
    };
    difference(&first.reduction, &second.reduction)
        .or_else(|| difference(&first.datatype, &second.datatype))
}

/// A benchmark may put the same buffer in the same place again and again, which does no harm.
fn is_repeat(first: &WindowAccess, second: &WindowAccess) -> bool {
    first.site == second.site
        && first.buffer == second.buffer
        && first.displacement == second.displacement
}

fn report_conflict<'a>(
    period: Period,
    [earlier, later]: [&PlacedAccess<'a>; 2],
    conflict: Conflict,
    breaches: &mut Breaches<'a>,
) {
    let when = match period {
        Period::Exposure(Epoch::Fence(_)) => "between the same two fences",
        Period::Exposure(_) => "in the same epoch",
        Period::Batch { .. } => "with no flush or unlock between them",
        Period::Phase(_) => "under shared locks, and nothing puts them in order",
    };
    let advice = match (&conflict, period) {
        (Conflict::Unlike(..), _) => {
            "Accumulating calls that meet in one epoch must have the same operation and type."
        }
        (Conflict::NotAtomic, Period::Exposure(_)) => {
            "MPI may carry out the calls of one epoch in any order, or at once. Put them in \
             different epochs, or use MPI_Accumulate."
        }
        (Conflict::NotAtomic, Period::Batch { .. }) => {
            "MPI may carry out such calls in any order. Call MPI_Win_flush between them."
        }
        (Conflict::NotAtomic, Period::Phase(_)) => {
            "Use MPI_LOCK_EXCLUSIVE or an atomic call such as MPI_Fetch_and_op, or complete one \
             access before a barrier and begin the other after it."
        }
    };

    breaches.add(FindingKind::WindowRace, &[earlier.origin, later.origin], advice, || {
        let first_rank = earlier.origin.rank.number();
        let second_rank = match later.origin.rank.number() {
            same if same == first_rank => "it".to_owned(),
            other => format!("rank {other}"),
        };
        let verb = if later.access.kind.writes() { "wrote to" } else { "read" };
        let difference = match conflict {
            Conflict::Unlike(one, other) => format!(" One has {one}, and the other {other}."),
            Conflict::NotAtomic => String::new(),
        };
        format!(
            "Rank {first_rank} {}, and {second_rank} {verb} the same memory with {}, {when}.{difference}",
            earlier.deed(),
            later.origin.call()
        )
    });
}

fn check_stores<'a>(world: &World<'a>, epochs: &Epochs<'a>, breaches: &mut Breaches<'a>) {
    let mut comparisons = 0;
    for (target, log) in logs(world) {
        for change in &log.changes {
            let accesses = epochs.during(target, change.window, change.epoch);
            comparisons += accesses.len();
            if comparisons > MAX_COMPARISONS {
                return;
            }

            // If two calls reach these bytes and one writes, then that conflict is the finding.
            let start = i128::from(change.offset);
            let bytes = start..start + i128::from(change.length);
            let reaching: Vec<&PlacedAccess> = accesses
                .iter()
                .filter(|placed| placed.bytes.start < bytes.end && bytes.start < placed.bytes.end)
                .collect();
            if reaching.len() > 1 && reaching.iter().any(|placed| placed.access.kind.writes()) {
                continue;
            }

            let is_race = |placed: &&PlacedAccess| {
                let is_unordered = change.is_isolated || placed.access.is_isolated;
                is_unordered && placed.touches(&bytes) && !may_explain(placed, change)
            };
            if let Some(placed) = reaching.into_iter().find(is_race) {
                report_store(placed, Party::at(target, change.site), breaches);
            }
        }
    }
}

/// Whether the access itself may have made the change.
fn may_explain(placed: &PlacedAccess, change: &WindowChange) -> bool {
    match placed.access.kind {
        AccessKind::Get | AccessKind::AtomicRead => false,
        AccessKind::AtomicUpdate => true,
        AccessKind::Put => {
            (i128::from(change.offset)..)
                .zip(&change.data)
                .all(|(offset, found)| {
                    let index = usize::try_from(offset - placed.bytes.start).ok();
                    let written = index.and_then(|index| placed.access.data.get(index));
                    written.is_none_or(|written| written == found)
                })
        }
    }
}

fn report_store<'a>(placed: &PlacedAccess<'a>, closing: Party<'a>, breaches: &mut Breaches<'a>) {
    let advice = "A rank must leave a part of its window alone during an epoch in which a \
                  one-sided call reaches that part.";
    breaches.add(FindingKind::WindowRace, &[placed.origin, closing], advice, || {
        format!(
            "Rank {} {}, and rank {} changed the same memory before it ended that epoch with {}.",
            placed.origin.rank.number(),
            placed.deed(),
            closing.rank.number(),
            closing.call()
        )
    });
}
