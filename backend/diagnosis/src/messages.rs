//! Works out which messages one rank has sent and another has not received.
//!
//! A *tally* counts the messages of one call site that have the same envelope and type. A message's
//! *ordinal* is its position, from 1, among all messages between two ranks with its envelope.

use std::collections::{BTreeMap, HashMap};

use skep_model::{CommunicatorId, MessageCount, Operation, OperationKind};

use crate::world::{Rank, World};

/// MPI delivers the messages from one rank to another in order only if their envelopes are equal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Envelope {
    pub communicator: CommunicatorId,
    pub tag: u32,
}

impl Envelope {
    pub fn of(send: &Operation) -> Self {
        Self {
            communicator: send.communicator,
            tag: send.tag.unwrap_or(u32::MAX),
        }
    }

    /// Whether `receive` would take a message from `sender` with this envelope.
    pub fn matches(self, sender: u32, receive: &Operation) -> bool {
        receive.communicator == self.communicator
            && receive.peer.is_none_or(|peer| peer == sender)
            && receive.tag.is_none_or(|tag| tag == self.tag)
    }

    /// This must give the same result as `fingerprint` in probe/watch/tallies.c.
    fn fingerprint(self) -> u32 {
        let hash = (self.communicator ^ u64::from(self.tag)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (hash ^ (hash >> 32)) as u32
    }
}

/// The sender's and the receiver's tallies for one envelope.
#[derive(Default)]
pub(crate) struct Channel<'a> {
    pub sent: Vec<&'a MessageCount>,
    pub received: Vec<&'a MessageCount>,
}

/// The messages of one channel that have been sent and not received.
#[derive(Clone, Copy)]
pub(crate) struct Unreceived<'a> {
    pub count: u64,
    /// The site that sent the last of these messages.
    pub last_site: u32,
    /// The tally that holds the first of these messages, if that is known.
    pub first_tally: Option<&'a MessageCount>,
}

pub(crate) type UnreceivedByEnvelope<'a> = BTreeMap<Envelope, Unreceived<'a>>;

#[derive(PartialEq, Eq, Hash)]
struct Route {
    sender: u32,
    receiver: u32,
}

/// The tallies of all of a launch's ranks, arranged by channel.
pub(crate) struct MessageIndex<'a> {
    channels: HashMap<Route, BTreeMap<Envelope, Channel<'a>>>,
}

impl<'a> MessageIndex<'a> {
    pub fn of(world: &World<'a>) -> Self {
        let mut channels: HashMap<Route, BTreeMap<Envelope, Channel>> = HashMap::new();
        for (rank, records) in world.ranks_with_records() {
            for tally in records.tallies.iter().flatten() {
                let route = if tally.is_sent {
                    Route {
                        sender: rank.number(),
                        receiver: tally.peer,
                    }
                } else {
                    Route {
                        sender: tally.peer,
                        receiver: rank.number(),
                    }
                };
                let envelope = Envelope {
                    communicator: tally.communicator,
                    tag: tally.tag,
                };

                let channel = channels
                    .entry(route)
                    .or_default()
                    .entry(envelope)
                    .or_default();
                if tally.is_sent {
                    channel.sent.push(tally);
                } else {
                    channel.received.push(tally);
                }
            }
        }
        Self { channels }
    }

    pub fn channels(
        &self,
        sender: Rank,
        receiver: Rank,
    ) -> Option<&BTreeMap<Envelope, Channel<'a>>> {
        self.channels.get(&Route {
            sender: sender.number(),
            receiver: receiver.number(),
        })
    }

    /// Returns `None` if the two ranks' records do not show which messages are unreceived.
    pub fn unreceived(
        &self,
        sender: Rank<'a>,
        receiver: Rank<'a>,
    ) -> Option<UnreceivedByEnvelope<'a>> {
        if !sender.has_records() || !receiver.has_records() {
            return None;
        }

        let sent = sender.totals_with(receiver.number()).sent;
        let received = receiver.totals_with(sender.number()).received;
        let count = sent.checked_sub(received)?;
        if count == 0 {
            return Some(BTreeMap::new());
        }
        if !sender.has_tallies() || !receiver.has_tallies() {
            return unreceived_from_totals(sender, receiver, count);
        }

        let channels = self.channels(sender, receiver)?.iter();
        let unreceived =
            channels.filter_map(|(envelope, channel)| Some((*envelope, channel.unreceived()?)));
        Some(unreceived.collect())
    }

    /// Returns how many messages with this envelope have been received, if that is known.
    pub fn received_count(&self, sender: Rank, receiver: Rank, envelope: Envelope) -> Option<u64> {
        if !sender.has_tallies() || !receiver.has_tallies() {
            return None;
        }
        let channel = self
            .channels(sender, receiver)
            .and_then(|channels| channels.get(&envelope));
        Some(channel.map_or(0, |channel| total_count(&channel.received)))
    }
}

/// With totals alone, the `count` unreceived messages are known only if they are exactly the sends
/// that are still under way. The fingerprints show whether they are.
fn unreceived_from_totals<'a>(
    sender: Rank<'a>,
    receiver: Rank<'a>,
    count: u64,
) -> Option<UnreceivedByEnvelope<'a>> {
    let mut unreceived = BTreeMap::new();
    let mut sends_under_way = 0;
    let mut fingerprint = receiver.totals_with(sender.number()).received_print;

    for send in &sender.snapshot.operations {
        if send.kind != OperationKind::Send || send.peer != Some(receiver.number()) {
            continue;
        }
        let envelope = Envelope::of(send);
        let messages = unreceived.entry(envelope).or_insert(Unreceived {
            count: 0,
            last_site: send.site,
            first_tally: None,
        });
        messages.count += 1;
        sends_under_way += 1;
        fingerprint = fingerprint.wrapping_add(envelope.fingerprint());
    }

    let sent_fingerprint = sender.totals_with(receiver.number()).sent_print;
    (sends_under_way == count && fingerprint == sent_fingerprint).then_some(unreceived)
}

impl<'a> Channel<'a> {
    fn unreceived(&self) -> Option<Unreceived<'a>> {
        let sent = total_count(&self.sent);
        let received = total_count(&self.received);
        if sent <= received {
            return None;
        }

        Some(Unreceived {
            count: sent - received,
            last_site: self.sent.iter().max_by_key(|tally| tally.last)?.site,
            first_tally: tally_holding(&self.sent, received + 1),
        })
    }
}

pub(crate) fn total_count(tallies: &[&MessageCount]) -> u64 {
    tallies
        .iter()
        .map(|tally| tally.count)
        .fold(0, u64::saturating_add)
}

/// Returns the tally that most likely holds the message with this ordinal. Only the first and the
/// last ordinal of each tally are known.
pub(crate) fn tally_holding<'a>(
    tallies: &[&'a MessageCount],
    ordinal: u64,
) -> Option<&'a MessageCount> {
    let candidates = tallies
        .iter()
        .copied()
        .filter(|tally| (tally.first..=tally.last).contains(&ordinal));
    candidates.max_by_key(|tally| {
        let is_certain = tally.first == ordinal || tally.last == ordinal;
        (is_certain, tally.count)
    })
}
