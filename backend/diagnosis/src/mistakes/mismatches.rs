//! A message must be received as the type that it was sent as, and into a buffer with room for it.
//! A ready send must also find its receive posted.

use std::collections::BTreeMap;

use skep_model::{CallSite, Finding, FindingKind, MessageCount, Operation, OperationKind};

use super::{Occurrences, add_occurrences, senders_and_receivers};
use crate::findings::{Observation, finding};
use crate::messages::{Channel, MessageIndex, tally_holding, total_count};
use crate::world::{Rank, World};

/// A search looks at no more than this many receives of a channel or a rank.
const MAX_EXAMINED_RECEIVES: usize = 64;
const READY_SENDS: [&str; 3] = ["MPI_Rsend", "MPI_Irsend", "MPI_Rsend_init"];

/// The sender's and the receiver's tallies of a message whose types differ.
struct TypeMismatch<'a> {
    sent: &'a MessageCount,
    received: &'a MessageCount,
}

/// What the senders or the receiver of a message did.
struct Side<'a> {
    ranks: Vec<Rank<'a>>,
    site: &'a CallSite,
    /// These words follow the number of the first rank.
    action: String,
}

pub(super) fn type_mismatches<'a>(
    world: &World<'a>,
    messages: &MessageIndex<'a>,
) -> impl Iterator<Item = Finding> {
    let mut by_sites = BTreeMap::new();
    for (sender, receiver) in senders_and_receivers(world) {
        if !sender.has_tallies() || !receiver.has_tallies() {
            continue;
        }
        let Some(channels) = messages.channels(sender, receiver) else {
            continue;
        };

        let may_have_threads =
            sender.snapshot.may_have_threads || receiver.snapshot.may_have_threads;
        for channel in channels.values() {
            if let Some(mismatch) = find_type_mismatch(channel, may_have_threads) {
                let sites = (
                    sender.site(mismatch.sent.site),
                    receiver.site(mismatch.received.site),
                );
                add_occurrences(&mut by_sites, sites, sender, 1, (receiver, mismatch));
            }
        }
    }
    by_sites.into_values().map(type_mismatch_finding)
}

fn find_type_mismatch<'a>(
    channel: &Channel<'a>,
    may_have_threads: bool,
) -> Option<TypeMismatch<'a>> {
    let typed_receives: Vec<&MessageCount> = channel
        .received
        .iter()
        .copied()
        .filter(|tally| tally.datatype.is_some())
        .take(MAX_EXAMINED_RECEIVES)
        .collect();
    let split_sends = |received: &MessageCount| -> (Vec<&MessageCount>, Vec<&MessageCount>) {
        channel
            .sent
            .iter()
            .partition(|sent| sent.datatype.is_none() || sent.datatype == received.datatype)
    };

    // Ordinals show which send a receive has matched, but only if both sides kept one order.
    let is_ordered = !may_have_threads && channel.received.iter().all(|tally| !tally.is_disordered);
    if is_ordered {
        for &received in &typed_receives {
            let (compatible, incompatible) = split_sends(received);
            let unexplained = [received.first, received.last]
                .into_iter()
                .find(|&ordinal| tally_holding(&compatible, ordinal).is_none());
            if let Some(sent) =
                unexplained.and_then(|ordinal| tally_holding(&incompatible, ordinal))
            {
                return Some(TypeMismatch { sent, received });
            }
        }
    }

    // In any order, no more messages can be received as a type than were sent as that type.
    for &received in &typed_receives {
        let (compatible, incompatible) = split_sends(received);
        let mut of_same_type = typed_receives.clone();
        of_same_type.retain(|other| other.datatype == received.datatype);
        if total_count(&of_same_type) > total_count(&compatible)
            && let Some(&sent) = incompatible.first()
        {
            return Some(TypeMismatch { sent, received });
        }
    }
    None
}

fn type_mismatch_finding(occurrences: Occurrences<(Rank, TypeMismatch)>) -> Finding {
    let (receiver, TypeMismatch { sent, received }) = occurrences.example;
    let send_site = occurrences.ranks[0].site(sent.site);
    let receive_site = receiver.site(received.site);
    let sent_type = sent.datatype.as_deref().unwrap_or_default();
    let received_type = received.datatype.as_deref().unwrap_or_default();

    let sending = Side {
        ranks: occurrences.ranks,
        site: send_site,
        action: format!(
            "sent {sent_type} (tag {}){}",
            sent.tag,
            send_site.location()
        ),
    };
    let receiving = Side {
        ranks: vec![receiver],
        site: receive_site,
        action: format!("received it as {received_type}{}", receive_site.location()),
    };
    let advice = "MPI does not convert between types.";
    two_sided_finding(FindingKind::TypeMismatch, sending, receiving, advice)
}

/// Finds a ready send that began before its receive was posted. Only the clocks of one node can be
/// compared, and only the first message of each tally has a time.
pub(super) fn early_ready_send<'a>(
    world: &World<'a>,
    messages: &MessageIndex<'a>,
) -> Option<Finding> {
    // Otherwise ordinals do not show which receive a message has matched.
    let is_ordered = |rank: Rank| {
        rank.has_tallies()
            && !rank.snapshot.may_have_threads
            && rank.posted_receives().next().is_none()
    };

    senders_and_receivers(world)
        .filter(|&(sender, receiver)| {
            sender.node == receiver.node && is_ordered(sender) && is_ordered(receiver)
        })
        .find_map(|(sender, receiver)| {
            let mut channels = messages.channels(sender, receiver)?.values();
            channels.find_map(|channel| early_ready_send_in(channel, sender, receiver))
        })
}

fn early_ready_send_in(channel: &Channel, sender: Rank, receiver: Rank) -> Option<Finding> {
    if channel.received.iter().any(|tally| tally.is_disordered) {
        return None;
    }
    let (sent, received) = channel
        .sent
        .iter()
        .filter(|sent| READY_SENDS.contains(&sender.site(sent.site).call.as_str()))
        .find_map(|sent| {
            let mut receives = channel.received.iter();
            let received = receives.find(|received| {
                received.first == sent.first && received.first_posted_ns > sent.first_posted_ns
            })?;
            Some((sent, received))
        })?;

    let send_site = sender.site(sent.site);
    let receive_site = receiver.site(received.site);
    let sending = Side {
        ranks: vec![sender],
        site: send_site,
        action: format!(
            "began a ready send in {}{}",
            send_site.call,
            send_site.location()
        ),
    };
    let receiving = Side {
        ranks: vec![receiver],
        site: receive_site,
        action: format!(
            "posted the receive only later, in {}{}",
            receive_site.call,
            receive_site.location()
        ),
    };
    let advice =
        "A ready send may begin only once its receive is posted. If in doubt, use MPI_Send.";
    Some(two_sided_finding(
        FindingKind::RequestMisuse,
        sending,
        receiving,
        advice,
    ))
}

/// Finds the message that was too long for a rank that ended inside a receive.
pub(crate) fn truncation<'a>(
    world: &World<'a>,
    messages: &MessageIndex<'a>,
    receiver: Rank<'a>,
) -> Option<Finding> {
    let receives = receiver
        .awaited_operations()
        .filter(|operation| operation.kind == OperationKind::Receive && operation.bytes.is_some());

    for receive in receives.take(MAX_EXAMINED_RECEIVES) {
        let possible_senders = receive.peer.map_or(0..=u32::MAX, |peer| peer..=peer);
        for (_, &sender) in world.ranks.range(possible_senders) {
            let unreceived = messages.unreceived(sender, receiver).unwrap_or_default();
            let too_long = unreceived
                .into_iter()
                .filter(|(envelope, _)| envelope.matches(sender.number(), receive))
                .filter_map(|(_, unreceived)| unreceived.first_tally)
                .find(|sent| Some(sent.last_bytes) > receive.bytes);
            if let Some(sent) = too_long {
                return Some(truncation_finding(sender, sent, receiver, receive));
            }
        }
    }
    None
}

fn truncation_finding(
    sender: Rank,
    sent: &MessageCount,
    receiver: Rank,
    receive: &Operation,
) -> Finding {
    let send_site = sender.site(sent.site);
    let receive_site = receiver.site(receive.site);
    let size = sender.amount(sent.last_bytes, sent.last_datatype);
    let room = receiver.amount(receive.bytes.unwrap_or(0), receive.datatype);

    let sending = Side {
        ranks: vec![sender],
        site: send_site,
        action: format!("sent {size} (tag {}){}", sent.tag, send_site.location()),
    };
    let receiving = Side {
        ranks: vec![receiver],
        site: receive_site,
        action: format!(
            "had room for only {room} in {}{}",
            receive_site.call,
            receive_site.location()
        ),
    };
    let advice = "MPI ends the job when a message would be truncated.";
    two_sided_finding(FindingKind::Truncation, sending, receiving, advice)
}

fn two_sided_finding(kind: FindingKind, sending: Side, receiving: Side, advice: &str) -> Finding {
    let clause = |side: &Side| format!("{} {}", side.ranks[0].number(), side.action);
    let message = format!(
        "Rank {}, but rank {}. {advice}",
        clause(&sending),
        clause(&receiving)
    );
    let observations = [sending, receiving].map(|side| Observation {
        message: format!("Rank {}.", clause(&side)),
        ranks: side.ranks,
        site: side.site,
    });
    finding(kind, message, observations.into(), Some(advice.into()))
}
