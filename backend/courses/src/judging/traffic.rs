//! Checks how much a run's ranks sent, and whether all of them took part.

use std::collections::{BTreeSet, HashMap};

use skep_model::words::{self, count};
use skep_model::{Profile, Traffic};

use crate::assignment::Rules;
use crate::calls::{self, Transfer};

/// Returns the traffic without what a rank sent to itself. A cell of several ranks may hold both.
pub(super) fn between_ranks(profile: &Profile) -> impl Iterator<Item = &Traffic> {
    profile
        .traffic
        .iter()
        .filter(|traffic| traffic.from != traffic.to || profile.ranks_per_cell > 1)
}

/// A job can forge its counts, so a sum must not wrap round to a small one.
fn total(numbers: impl Iterator<Item = u64>) -> u64 {
    numbers.fold(0, u64::saturating_add)
}

pub(super) fn over_budget(rules: &Rules, profile: &Profile) -> Option<String> {
    let messages = total(between_ranks(profile).map(|traffic| traffic.messages));
    if let Some(most) = rules.max_messages
        && messages > most
    {
        return Some(format!(
            "the program sent {}, and this check allows {most}.",
            count(messages, "point-to-point message")
        ));
    }

    let routed =
        between_ranks(profile).flat_map(|traffic| [traffic.bytes, traffic.collective_bytes]);
    let unrouted = profile
        .calls
        .iter()
        .filter(|cost| calls::transfer(&cost.call) == Transfer::UnroutedCollective);
    let bytes = total(routed.chain(unrouted.map(|cost| cost.bytes)));
    let most = rules.max_bytes.filter(|most| bytes > *most)?;
    Some(format!(
        "the program sent {}, and this check allows {most}.",
        count(bytes, "byte")
    ))
}

/// Names the ranks that neither sent nor received any data, if there are any.
pub(super) fn idle_ranks(profile: &Profile) -> Option<String> {
    let size = profile.ranks.len() as u32;
    if size == 1 || all_take_part_outside_traffic(profile) {
        return None;
    }

    let busy_cells: BTreeSet<u32> = between_ranks(profile)
        .filter(|traffic| traffic.bytes > 0 || traffic.collective_bytes > 0)
        .flat_map(|traffic| [traffic.from, traffic.to])
        .collect();
    let cell_of = |rank: u32| rank - rank % profile.ranks_per_cell.max(1);
    let idle: Vec<u32> = (0..size)
        .filter(|rank| !busy_cells.contains(&cell_of(*rank)))
        .collect();
    if idle.is_empty() {
        return None;
    }
    Some(format!(
        "{} sent no data to another rank and received none. Every rank must take part in the work.",
        words::ranks(idle)
    ))
}

/// Whether every rank moved data with a call that the traffic does not show, such as `MPI_Allreduce`.
fn all_take_part_outside_traffic(profile: &Profile) -> bool {
    let has_one_sided = profile
        .calls
        .iter()
        .any(|cost| calls::transfer(&cost.call) == Transfer::OneSided);

    // Ranks may make the same call from different lines, so its lines are added up.
    let mut callers: HashMap<&str, usize> = HashMap::new();
    for cost in &profile.calls {
        let takes_part = match calls::transfer(&cost.call) {
            Transfer::UnroutedCollective => cost.bytes > 0,
            Transfer::Uncounted | Transfer::File => true,
            // The target of a one-sided call does nothing but offer its window.
            _ => {
                has_one_sided
                    && ["MPI_Win_create", "MPI_Win_allocate"]
                        .iter()
                        .any(|start| cost.call.starts_with(start))
            }
        };
        if takes_part {
            *callers.entry(&cost.call).or_default() += cost.ranks as usize;
        }
    }
    callers
        .into_values()
        .any(|ranks| ranks >= profile.ranks.len())
}
