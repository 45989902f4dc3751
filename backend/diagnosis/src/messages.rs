//! The messages that one rank has sent and another has not received.

use std::collections::{BTreeMap, HashMap};

use skep_model::{CommunicatorId, MessageCount, Operation, OperationKind};

use crate::world::{Rank, World};

/// MPI delivers the messages from one rank to another in order only if these are equal.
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

    pub fn suits(self, from: u32, receive: &Operation) -> bool {
        receive.communicator == self.communicator
            && receive.peer.is_none_or(|peer| peer == from)
            && receive.tag.is_none_or(|tag| tag == self.tag)
    }

    /// probe/watch/tallies.c works out the same.
    fn print(self) -> u32 {
        let hash = (self.communicator ^ u64::from(self.tag)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (hash ^ (hash >> 32)) as u32
    }
}

/// Both sides' tallies for one envelope.
#[derive(Default)]
pub(crate) struct Channel<'a> {
    pub sent: Vec<&'a MessageCount>,
    pub received: Vec<&'a MessageCount>,
}

pub(crate) fn total(tallies: &[&MessageCount]) -> u64 {
    tallies
        .iter()
        .fold(0, |sum, tally| sum.saturating_add(tally.count))
}

#[derive(Clone, Copy)]
pub(crate) struct Unreceived<'a> {
    pub count: u64,
    /// The site of the last of them.
    pub site: u32,
    /// The tally of the first.
    pub first: Option<&'a MessageCount>,
}

pub(crate) struct Mail<'a> {
    /// By sender and receiver.
    pub channels: HashMap<(u32, u32), BTreeMap<Envelope, Channel<'a>>>,
}

pub(crate) fn has_tallies(rank: Rank) -> bool {
    rank.view
        .records
        .as_ref()
        .is_some_and(|books| books.tallies.is_some())
}

impl<'a> Mail<'a> {
    pub fn of(world: &World<'a>) -> Self {
        let mut channels: HashMap<_, BTreeMap<_, Channel>> = HashMap::new();
        for (rank, books) in world.with_books() {
            for tally in books.tallies.iter().flatten() {
                let pair = if tally.is_sent {
                    (rank.number(), tally.peer)
                } else {
                    (tally.peer, rank.number())
                };
                let envelope = Envelope {
                    communicator: tally.communicator,
                    tag: tally.tag,
                };
                let channel = channels
                    .entry(pair)
                    .or_default()
                    .entry(envelope)
                    .or_default();
                if tally.is_sent {
                    &mut channel.sent
                } else {
                    &mut channel.received
                }
                .push(tally);
            }
        }
        Self { channels }
    }

    /// `None` if it cannot be known.
    pub fn unreceived(
        &self,
        from: Rank<'a>,
        to: Rank<'a>,
    ) -> Option<BTreeMap<Envelope, Unreceived<'a>>> {
        from.view.records.as_ref().and(to.view.records.as_ref())?;
        let out = from.link(to.number());
        let back = to.link(from.number());
        let count = out.sent.checked_sub(back.received)?;
        if count == 0 {
            return Some(BTreeMap::new());
        }
        if has_tallies(from) && has_tallies(to) {
            let channels = self.channels.get(&(from.number(), to.number()))?.iter();
            return Some(
                channels
                    .filter_map(|(envelope, channel)| Some((*envelope, channel.unreceived()?)))
                    .collect(),
            );
        }
        // With totals alone, they are known if they are just the sends that are still under way.
        let is_under_way =
            |send: &&Operation| send.kind == OperationKind::Send && send.peer == Some(to.number());
        let sends = from.view.operations.iter().filter(is_under_way);
        let print = sends.clone().fold(back.received_print, |sum, send| {
            sum.wrapping_add(Envelope::of(send).print())
        });
        let mut known = BTreeMap::new();
        for send in sends.clone() {
            known
                .entry(Envelope::of(send))
                .or_insert(Unreceived {
                    count: 0,
                    site: send.site,
                    first: None,
                })
                .count += 1;
        }
        (sends.count() as u64 == count && print == out.sent_print).then_some(known)
    }

    /// How many messages with this envelope have been received, if that is known.
    pub fn received(&self, from: Rank, to: Rank, envelope: Envelope) -> Option<u64> {
        let channel = self
            .channels
            .get(&(from.number(), to.number()))
            .and_then(|channels| channels.get(&envelope));
        (has_tallies(from) && has_tallies(to))
            .then(|| channel.map_or(0, |channel| total(&channel.received)))
    }
}

impl<'a> Channel<'a> {
    fn unreceived(&self) -> Option<Unreceived<'a>> {
        let received = total(&self.received);
        let count = total(&self.sent)
            .checked_sub(received)
            .filter(|&count| count > 0)?;
        let site = self.sent.iter().max_by_key(|tally| tally.last)?.site;
        Some(Unreceived {
            count,
            site,
            first: likeliest(&self.sent, received + 1),
        })
    }
}

/// The tally that holds the message with this ordinal, as far as first and last ordinals can tell.
pub(crate) fn likeliest<'a>(
    tallies: &[&'a MessageCount],
    ordinal: u64,
) -> Option<&'a MessageCount> {
    let around = tallies
        .iter()
        .filter(|tally| (tally.first..=tally.last).contains(&ordinal));
    around
        .max_by_key(|tally| (tally.first == ordinal || tally.last == ordinal, tally.count))
        .copied()
}
