//! Guesses which mistake led to a deadlock that has been proven.

use skep_model::words::{count, ranks};
use skep_model::{Operation, OperationKind};

use super::rule::StuckRanks;
use crate::findings::subject;
use crate::messages::{Envelope, MessageIndex};
use crate::mistakes::first_disagreement;
use crate::world::{Rank, World};

/// Each guess looks at no more than this many operations.
const MAX_EXAMINED_WAITS: usize = 256;

/// Tries the causes from the most specific to the least, and returns the first that applies.
pub(super) fn likeliest_cause<'a>(
    world: &World<'a>,
    messages: &MessageIndex<'a>,
    stuck: &StuckRanks<'a>,
) -> Option<String> {
    let deadlock = Deadlock {
        world,
        messages,
        stuck,
    };
    deadlock
        .wrong_tag_or_communicator()
        .or_else(|| Some(first_disagreement(world)?.message()))
        .or_else(|| deadlock.skipped_collective())
        .or_else(|| deadlock.wrong_sender())
        .or_else(|| deadlock.finished_peer())
        .or_else(|| deadlock.wrong_order().map(String::from))
}

struct Deadlock<'d, 'a> {
    world: &'d World<'a>,
    messages: &'d MessageIndex<'a>,
    stuck: &'d StuckRanks<'a>,
}

/// One operation of a stuck rank, and the peers that it waits for.
struct Wait<'a> {
    rank: Rank<'a>,
    operation: &'a Operation,
    peers: Vec<Rank<'a>>,
}

/// A message that none of its receiver's posted receives would take.
struct StrayMessage {
    sender: u32,
    envelope: Envelope,
    /// The place from which the message was sent, as words that end a sentence.
    location: String,
}

impl<'a> Deadlock<'_, 'a> {
    fn waits(&self, kinds: &'static [OperationKind]) -> impl Iterator<Item = Wait<'a>> {
        let ranks = &self.world.ranks;
        self.stuck
            .iter()
            .flat_map(|(rank, blockers)| blockers.iter().map(move |blocker| (rank, blocker)))
            .filter(|(_, blocker)| kinds.contains(&blocker.operation.kind))
            .take(MAX_EXAMINED_WAITS)
            .map(|(rank, blocker)| Wait {
                rank: ranks[rank],
                operation: blocker.operation,
                peers: blocker.peers.iter().map(|peer| ranks[peer]).collect(),
            })
    }

    fn receives(&self) -> impl Iterator<Item = Wait<'a>> {
        self.waits(&[OperationKind::Receive, OperationKind::Probe])
    }

    /// Finds a stray message whose envelope `is_similar` to what the receiver asks for.
    fn stray_message(
        &self,
        sender: Rank<'a>,
        receiver: Rank<'a>,
        is_similar: impl Fn(Envelope) -> bool,
    ) -> Option<StrayMessage> {
        let is_wanted = |envelope: Envelope| {
            receiver
                .posted_receives()
                .any(|receive| envelope.matches(sender.number(), receive))
        };
        let mut unreceived = self.messages.unreceived(sender, receiver)?.into_iter();
        let (envelope, messages) =
            unreceived.find(|&(envelope, _)| is_similar(envelope) && !is_wanted(envelope))?;
        Some(StrayMessage {
            sender: sender.number(),
            envelope,
            location: sender.site(messages.last_site).location(),
        })
    }

    fn wrong_tag_or_communicator(&self) -> Option<String> {
        self.receives().find_map(|wait| {
            let receive = wait.operation;
            let is_similar = |sent: Envelope| {
                sent.communicator == receive.communicator
                    || receive.tag.is_none_or(|tag| tag == sent.tag)
            };
            let StrayMessage {
                sender,
                envelope,
                location,
            } = wait
                .peers
                .iter()
                .find_map(|&peer| self.stray_message(peer, wait.rank, is_similar))?;

            let receiver = wait.rank.number();
            let sent_tag = envelope.tag;
            Some(match receive.tag {
                Some(tag) if envelope.communicator == receive.communicator => format!(
                    "A message with tag {sent_tag} is waiting, which rank {sender} sent{location}, \
                     but rank {receiver} asks for tag {tag}."
                ),
                _ => format!(
                    "A message that rank {sender} sent{location} is waiting for rank {receiver}, \
                     but on another communicator."
                ),
            })
        })
    }

    fn wrong_sender(&self) -> Option<String> {
        self.receives().find_map(|wait| {
            let expected_sender = wait.operation.peer?;
            let is_similar = |sent: Envelope| sent.matches(expected_sender, wait.operation);
            let StrayMessage {
                sender, location, ..
            } = self
                .world
                .ranks
                .values()
                .find_map(|&rank| self.stray_message(rank, wait.rank, is_similar))?;

            let receiver = wait.rank.number();
            Some(format!(
                "A message is waiting that rank {sender} sent{location}, \
                 but rank {receiver} asks for one from rank {expected_sender}."
            ))
        })
    }

    /// A member that has finished without the collective is surer evidence than one that is only
    /// elsewhere, so it is preferred.
    fn skipped_collective(&self) -> Option<String> {
        let mut unreached = None;
        for wait in self.waits(&[OperationKind::Collective]) {
            let call = &wait.rank.site(wait.operation.site).call;
            let sentence = |absent: &[Rank], verb: &str| {
                let absent = subject(absent);
                format!("{absent} {verb} {call}, which every rank of the communicator must call.")
            };

            let (finished, elsewhere): (Vec<Rank>, Vec<Rank>) =
                wait.peers.iter().partition(|peer| peer.has_finalized());
            if !finished.is_empty() {
                return Some(sentence(&finished, "skipped"));
            }
            if unreached.is_none() && !elsewhere.is_empty() {
                let verb = if elsewhere.len() == 1 {
                    "has not reached"
                } else {
                    "have not reached"
                };
                unreached = Some(sentence(&elsewhere, verb));
            }
        }
        unreached
    }

    fn finished_peer(&self) -> Option<String> {
        let mut waits = self.waits(&[
            OperationKind::Receive,
            OperationKind::Probe,
            OperationKind::Send,
        ]);
        let wait = waits.find(|wait| {
            !wait.peers.is_empty() && wait.peers.iter().all(|peer| peer.has_finalized())
        })?;

        let peers = subject(&wait.peers);
        let waiter = ranks([wait.rank.number()]);
        let sent = wait
            .peers
            .iter()
            .map(|peer| peer.totals_with(wait.rank.number()).sent)
            .fold(0, u64::saturating_add);
        Some(if wait.operation.kind == OperationKind::Send {
            format!("{peers} finished without receiving that message from {waiter}.")
        } else if sent == 0 {
            format!("{peers} finished without sending anything to {waiter}.")
        } else {
            let messages = count(sent, "message");
            format!("{peers} finished after sending {messages} to {waiter}, which expects more.")
        })
    }

    fn wrong_order(&self) -> Option<&'static str> {
        let all_wait_in = |kind: OperationKind| {
            self.stuck
                .values()
                .flatten()
                .all(|blocker| blocker.operation.kind == kind)
        };
        let each_waits_for_itself = self
            .stuck
            .iter()
            .all(|(&rank, blockers)| blockers.iter().all(|blocker| blocker.peers == [rank]));

        if each_waits_for_itself {
            Some(
                "A blocking call cannot exchange a message with its own rank. \
                 Check the peer's number, or use MPI_Sendrecv.",
            )
        } else if all_wait_in(OperationKind::Send) {
            Some(
                "Each sends before it receives, and a send may wait until its receive begins. \
                 Use MPI_Sendrecv, or have some ranks receive first.",
            )
        } else if all_wait_in(OperationKind::Receive) && self.stuck.len() > 1 {
            Some("Each receives before it sends. Use MPI_Sendrecv, or have some ranks send first.")
        } else {
            None
        }
    }
}
