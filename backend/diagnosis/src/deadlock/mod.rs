//! Finds deadlocks. `monitor` decides when to look, `rule` proves which ranks can never go on, and
//! `causes` guesses the mistake behind that.

mod causes;
mod collective_causes;
pub(crate) mod monitor;
mod rule;
#[cfg(test)]
mod tests;
mod windows;

use std::collections::BTreeSet;

use skep_model::{Finding, FindingKind, OperationKind};

use crate::activity::{Activity, Blocker, awaited_peers, observe_groups};
use crate::findings::summary_finding;
use crate::messages::MessageIndex;
use crate::variables::LaunchVariables;
use crate::world::{Rank, World};
use rule::StuckRanks;

/// A finding lists at most this many of the ranks that one rank waits for.
const MAX_LISTED_PEERS: usize = 16;

/// `is_unchanged` picks the ranks that were all in their present states at one and the same moment.
fn find_deadlock(world: &World, is_unchanged: impl Fn(Rank) -> bool) -> Option<Finding> {
    let messages = MessageIndex::of(world);
    let mut stuck = rule::stuck_ranks(world, &messages, is_unchanged);
    if stuck.is_empty() {
        return None;
    }
    remove_agreeing_peers(world, &mut stuck);

    // A rank that is awaited without being stuck itself has finished.
    let finished: BTreeSet<u32> = stuck
        .values()
        .flat_map(|blockers| awaited_peers(blockers))
        .filter(|peer| !stuck.contains_key(peer))
        .collect();
    let mut activities: Vec<Activity> = stuck
        .iter()
        .flat_map(|(rank, blockers)| Activity::blocked_by(world.ranks[rank], blockers))
        .collect();
    activities.extend(
        finished
            .iter()
            .flat_map(|rank| Activity::of(world.ranks[rank])),
    );

    let observations = observe_groups(activities, world.size);
    let cause = causes::likeliest_cause(world, &messages, &stuck);
    let advice = cause.as_ref().map(|cause| cause.advice.clone());
    let mut finding = summary_finding(FindingKind::Deadlock, "Deadlock.", observations, advice);
    finding.parts.extend(cause.and_then(|cause| cause.line));
    for place in &mut finding.ranks {
        if let Some(blockers) = stuck.get(&place.rank) {
            place.waits_for = awaited_peers(blockers)
                .into_iter()
                .take(MAX_LISTED_PEERS)
                .collect();
        }
    }
    finding.variables = LaunchVariables::of(world).at_deadlock(&finding);
    Some(finding)
}

/// In a collective whose members disagree, each waits only for those that called it differently.
fn remove_agreeing_peers(world: &World, stuck: &mut StuckRanks) {
    for (&number, blockers) in stuck {
        for Blocker { operation, peers } in blockers {
            if operation.kind != OperationKind::Collective || operation.ordinal == 0 {
                continue;
            }
            let arguments_of = |number: u32| {
                let rank = world.ranks[&number];
                let step = rank.collective_step(operation.communicator, operation.ordinal)?;
                let call = &rank.site(step.site).call;
                Some((call, step.root, &step.reduction, &step.sizes))
            };
            let own_arguments = arguments_of(number);
            peers.retain(|&peer| arguments_of(peer) != own_arguments);
        }
    }
}
