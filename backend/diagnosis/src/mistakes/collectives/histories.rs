//! Compares all the collectives of a run that has ended, of which the logs hold only some.

use skep_model::words::count;
use skep_model::{CollectiveStep, Finding, FindingKind};

use super::{Aspect, Disagreement, MemberCall, MemberLog, compare, logs_by_communicator};
use crate::contexts::{Context, ContextKind};
use crate::findings::{Observation, finding, rank_names, single_finding, subject};
use crate::world::{Rank, UNKNOWN_SITE, World};

const SAME_ORDER_RULE: &str =
    "All ranks of a communicator must call the same collectives in the same order.";
/// At most this many collectives of a communicator are examined for a change.
const MAX_EXAMINED_CHANGES: usize = 256;

/// This is meant for ranks that have all finished, and whose logged steps agree.
pub(crate) fn unequal_histories(world: &World) -> Option<Finding> {
    logs_by_communicator(world).into_iter().find_map(|members| {
        let first = members.first()?;
        let common_count = members.iter().map(|member| member.log.count).min()?;
        if members.iter().any(|member| member.log.count > common_count) {
            return Some(skipped_collective(&members, common_count));
        }

        let collectives = count(common_count, "collective");
        let differing = members
            .iter()
            .find(|member| member.log.digest != first.log.digest);
        let message = if let Some(differing) = differing {
            format!(
                "Somewhere among their {collectives}, ranks {} and {} differ in the call, its root \
                 or its operation. {SAME_ORDER_RULE}",
                first.rank.number(),
                differing.rank.number()
            )
        } else {
            let ranks: Vec<Rank> = members.iter().map(|member| member.rank).collect();
            format!(
                "Somewhere among their {collectives}, {} differ in the data. {}",
                rank_names(&ranks),
                unbalanced_aspect(world, &members)?.rule()
            )
        };

        Some(match lone_change(&members) {
            Some(disagreement) => disagreement.into_finding(),
            None => finding(FindingKind::CollectiveMismatch, message, Vec::new(), None),
        })
    })
}

/// The balances add up only if every member's is there.
fn unbalanced_aspect(world: &World, members: &[MemberLog]) -> Option<Aspect> {
    if world.members(members[0].log.communicator)?.count() != members.len() {
        return None;
    }
    let balances = members.iter().map(|member| member.log.balances);
    let types = balances
        .clone()
        .try_fold(0, |sum: u64, member| Some(sum.wrapping_add(member.types?)));
    let sizes = balances
        .map(|member| member.sizes)
        .fold(0, u64::wrapping_add);

    if sizes != 0 {
        Some(Aspect::Size)
    } else {
        (types? != 0).then_some(Aspect::Type)
    }
}

/// Finds a collective in which some members changed their arguments while others kept theirs. This
/// guesses at the others' lines, so it may only place a disagreement that is certain.
fn lone_change<'a>(members: &[MemberLog<'a>]) -> Option<Disagreement<'a>> {
    let mut logged: Vec<MemberCall> = members
        .iter()
        .flat_map(|&MemberLog { rank, log }| {
            log.steps.iter().map(move |step| MemberCall { rank, step })
        })
        .collect();
    logged.sort_by_key(|call| call.step.ordinal);
    logged.dedup_by_key(|call| call.step.ordinal);

    logged.iter().take(MAX_EXAMINED_CHANGES).find_map(|change| {
        let calls: Vec<MemberCall> = members
            .iter()
            .filter_map(|member| {
                Some(MemberCall {
                    rank: member.rank,
                    step: likely_step(member, change)?,
                })
            })
            .collect();
        compare(&calls, &Aspect::ALL)
    })
}

/// Returns how a member most likely called the collective that another has logged.
fn likely_step<'a>(member: &MemberLog<'a>, other: &MemberCall) -> Option<&'a CollectiveStep> {
    let ordinal = other.step.ordinal;
    if let Some(step) = member.log.steps.iter().find(|step| step.ordinal == ordinal) {
        return Some(step);
    }
    if member
        .log
        .first_lost_change
        .is_some_and(|lost| lost <= ordinal)
    {
        return None;
    }

    let other_site = other.rank.site(other.step.site);
    let site_of = |step: &CollectiveStep| member.rank.site(step.site);
    let alike: Vec<&CollectiveStep> = member
        .log
        .steps
        .iter()
        .filter(|step| step.ordinal < ordinal && site_of(step).call == other_site.call)
        .collect();
    let last = alike.last()?;
    if alike.iter().all(|step| site_of(step) == site_of(last)) {
        return Some(last);
    }
    alike.into_iter().rfind(|step| site_of(step) == other_site)
}

/// All members have called `common_count` collectives, and at least one has called more.
fn skipped_collective(members: &[MemberLog], common_count: u64) -> Finding {
    let (ahead, behind): (Vec<MemberLog>, Vec<MemberLog>) = members
        .iter()
        .partition(|member| member.log.count > common_count);
    let callers: Vec<Rank> = ahead.iter().map(|member| member.rank).collect();
    let absent: Vec<Rank> = behind.iter().map(|member| member.rank).collect();

    let MemberLog { rank, log } = ahead[0];
    let extra_step = log.steps.iter().find(|step| step.ordinal > common_count);
    let site = extra_step.map_or(&UNKNOWN_SITE, |step| rank.site(step.site));
    let call = if site.call.is_empty() {
        "a collective"
    } else {
        &site.call
    };

    let message = format!(
        "{} called {call}{}, which {} skipped.",
        subject(&callers),
        site.location(),
        rank_names(&absent)
    );
    let observation = Observation {
        ranks: callers,
        site,
        message,
    };
    let rule = match Context::of(rank, log.communicator).kind() {
        ContextKind::File => {
            "All ranks that opened a file must make the same collective calls on it."
        }
        _ => SAME_ORDER_RULE,
    };
    single_finding(FindingKind::CollectiveMismatch, observation, rule)
}
