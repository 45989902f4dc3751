//! By `MPI_Finalize`, every message must have been received and every request completed.

use std::collections::BTreeMap;

use skep_model::words::count;
use skep_model::{CallSite, Finding, FindingKind};

use super::{Occurrences, add_occurrences, senders_and_receivers};
use crate::findings::{Observation, single_finding, subject};
use crate::messages::MessageIndex;
use crate::world::{Rank, UNKNOWN_SITE, World};

/// Messages from one site to one rank that no receive has taken.
struct LeftoverMessages<'a> {
    site: &'a CallSite,
    count: u64,
    receiver: u32,
    tag: Option<u32>,
}

pub(super) fn unreceived_messages<'a>(
    world: &World<'a>,
    messages: &MessageIndex<'a>,
) -> impl Iterator<Item = Finding> {
    let mut by_site = BTreeMap::new();
    for (sender, receiver) in senders_and_receivers(world) {
        for leftover in leftover_messages(messages, sender, receiver) {
            if leftover.count > 0 {
                add_occurrences(
                    &mut by_site,
                    leftover.site,
                    sender,
                    leftover.count,
                    leftover,
                );
            }
        }
    }
    by_site.into_values().map(unreceived_finding)
}

/// Messages that an unfinished receive has taken are left out, since that receive gets a finding.
fn leftover_messages<'a>(
    messages: &MessageIndex<'a>,
    sender: Rank<'a>,
    receiver: Rank<'a>,
) -> Vec<LeftoverMessages<'a>> {
    let Some(unreceived) = messages.unreceived(sender, receiver) else {
        // Only the totals are known.
        let sent = sender.totals_with(receiver.number()).sent;
        let received = receiver.totals_with(sender.number()).received;
        let taken = receiver.posted_receives().count() as u64;
        return vec![LeftoverMessages {
            site: &UNKNOWN_SITE,
            count: sent.saturating_sub(received).saturating_sub(taken),
            receiver: receiver.number(),
            tag: None,
        }];
    };

    let mut leftovers = Vec::new();
    for (envelope, unreceived) in unreceived {
        let taken = receiver
            .posted_receives()
            .filter(|receive| envelope.matches(sender.number(), receive))
            .count() as u64;
        leftovers.push(LeftoverMessages {
            site: sender.site(unreceived.last_site),
            count: unreceived.count.saturating_sub(taken),
            receiver: receiver.number(),
            tag: Some(envelope.tag),
        });
    }
    leftovers
}

fn unreceived_finding(occurrences: Occurrences<LeftoverMessages>) -> Finding {
    let LeftoverMessages {
        site,
        receiver,
        tag,
        ..
    } = occurrences.example;
    let senders = subject(&occurrences.ranks);
    let location = site.location();
    let destination = match tag {
        Some(tag) => format!("rank {receiver} (tag {tag})"),
        None => format!("rank {receiver}"),
    };

    let message = match occurrences.count {
        1 => {
            format!("{senders} sent a message to {destination}{location} that was never received.")
        }
        count => format!(
            "{senders} sent {count} messages{location} that were never received, \
             such as one to {destination}."
        ),
    };
    let observation = Observation {
        ranks: occurrences.ranks,
        site,
        message,
    };
    let advice = "With a larger message the send would hang.";
    single_finding(FindingKind::UnreceivedMessage, observation, advice)
}

pub(super) fn unfinished_requests(world: &World) -> impl Iterator<Item = Finding> {
    let mut by_site = BTreeMap::new();
    for (rank, _) in world.ranks_with_records() {
        // An awaited operation belongs to a thread that was still in a call at MPI_Finalize.
        let operations = rank.snapshot.operations.iter();
        for operation in operations.filter(|operation| !operation.is_awaited) {
            add_occurrences(&mut by_site, rank.site(operation.site), rank, 1, ());
        }
    }

    by_site.into_iter().map(|(site, occurrences)| {
        let requests = match occurrences.count {
            1 => "the request".into(),
            several => count(several, "request"),
        };
        let message = format!(
            "{} never completed {requests} from {}{}.",
            subject(&occurrences.ranks),
            site.call,
            site.location()
        );
        let observation = Observation {
            ranks: occurrences.ranks,
            site,
            message,
        };
        let advice =
            "Until MPI_Wait or MPI_Test completes a request, its buffer is not safe to use.";
        single_finding(FindingKind::UnfinishedRequest, observation, advice)
    })
}
