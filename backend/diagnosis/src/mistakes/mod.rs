//! Finds breaches of MPI's rules that a run may survive, in the last records of its ranks.

mod build_warnings;
mod collectives;
mod leftovers;
mod mismatches;
mod negative_peers;
mod violations;
mod windows;

use std::collections::BTreeMap;

use skep_model::Finding;

pub(crate) use build_warnings::build_mistake;
pub(crate) use collectives::{blocking_disagreement_at, first_disagreement};
pub(crate) use mismatches::truncation;
pub(crate) use negative_peers::NegativePeer;
pub(crate) use violations::{LocalMistake, excused_mistakes, local_mistakes};
pub(crate) use windows::window_mistakes;

use crate::messages::MessageIndex;
use crate::world::{Rank, World};

/// One launch gets at most this many findings of each kind.
pub(crate) const MAX_FINDINGS_PER_KIND: usize = 3;

pub(crate) fn find_mistakes<'a>(world: &World<'a>, messages: &MessageIndex<'a>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(disagreement) = first_disagreement(world) {
        findings.push(disagreement.into_finding());
    }
    findings.extend(mismatches::type_mismatches(world, messages).take(MAX_FINDINGS_PER_KIND));

    // Until all ranks have finalized, whatever is missing may just not have happened yet.
    if !world.has_finalized() {
        return findings;
    }

    if findings.is_empty() {
        findings.extend(collectives::unequal_histories(world));
    }
    findings.extend(negative_peers::negative_peers(world));
    findings.extend(mismatches::early_ready_send(world, messages));
    findings.extend(leftovers::unreceived_messages(world, messages).take(MAX_FINDINGS_PER_KIND));
    findings.extend(leftovers::unfinished_requests(world).take(MAX_FINDINGS_PER_KIND));
    findings
}

/// Occurrences of one mistake at the same lines. They make one finding, for all of their ranks.
struct Occurrences<'a, Example> {
    ranks: Vec<Rank<'a>>,
    count: u64,
    /// The details of the first occurrence.
    example: Example,
}

/// Adds `count` occurrences on one rank. The ranks must be added in order.
fn add_occurrences<'a, Lines: Ord, Example>(
    by_lines: &mut BTreeMap<Lines, Occurrences<'a, Example>>,
    lines: Lines,
    rank: Rank<'a>,
    count: u64,
    example: Example,
) {
    let occurrences = by_lines.entry(lines).or_insert(Occurrences {
        ranks: Vec::new(),
        count: 0,
        example,
    });
    occurrences.count = occurrences.count.saturating_add(count);
    if occurrences.ranks.last().map(|last| last.number()) != Some(rank.number()) {
        occurrences.ranks.push(rank);
    }
}

/// Returns each sender with each rank that it has sent to, in order. Both have their records.
fn senders_and_receivers<'a>(world: &World<'a>) -> impl Iterator<Item = (Rank<'a>, Rank<'a>)> {
    world.ranks_with_records().flat_map(move |(sender, _)| {
        sender
            .snapshot
            .links
            .iter()
            .filter(|totals| totals.sent > 0)
            .filter_map(|totals| world.ranks.get(&totals.peer))
            .filter(|receiver| receiver.has_records())
            .map(move |&receiver| (sender, receiver))
    })
}
