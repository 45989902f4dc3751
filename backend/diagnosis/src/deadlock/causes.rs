//! Guesses which mistake led to a deadlock that has been proven.

use skep_model::words::{count, ranks};
use skep_model::{CallSite, FindingPart, Operation, OperationKind, SpecialPeer};

use super::rule::StuckRanks;
use crate::contexts::Context;
use crate::findings::subject;
use crate::messages::{Envelope, MessageIndex};
use crate::mistakes::{NegativePeer, first_disagreement};
use crate::world::{Rank, World};

/// Each guess looks at no more than this many operations.
const MAX_EXAMINED_WAITS: usize = 256;

/// Looking for a negative peer reads the tallies of all ranks, so it is done for only this many.
const MAX_EXAMINED_PEERS: usize = 16;

pub(super) struct Cause {
    pub advice: String,
    /// The line that the advice names, which the editor then marks.
    pub line: Option<FindingPart>,
}

impl Cause {
    /// `action` says what the rank did at the site, in words that follow its name.
    pub fn at(rank: Rank, action: &str, site: &CallSite, advice: String) -> Self {
        let line = FindingPart {
            ranks: vec![rank.number()],
            message: format!("{} {action}{}.", subject(&[rank]), site.location()),
            frame: site.frame.clone(),
        };
        Self {
            advice,
            line: Some(line),
        }
    }
}

impl From<String> for Cause {
    fn from(advice: String) -> Self {
        Self { advice, line: None }
    }
}

/// Tries the causes from the most specific to the least, and returns the first that applies.
pub(super) fn likeliest_cause<'a>(
    world: &World<'a>,
    messages: &MessageIndex<'a>,
    stuck: &StuckRanks<'a>,
) -> Option<Cause> {
    let deadlock = Deadlock {
        world,
        messages,
        stuck,
    };
    deadlock
        .wrong_tag_or_communicator()
        .or_else(|| super::windows::cause(world, stuck).map(Cause::from))
        .or_else(|| Some(first_disagreement(world)?.message().into()))
        .or_else(|| deadlock.request_not_started())
        .or_else(|| deadlock.negative_peer())
        .or_else(|| deadlock.skipped_collective())
        .or_else(|| deadlock.wrong_sender())
        .or_else(|| deadlock.finished_peer().map(Cause::from))
        .or_else(|| Some(deadlock.wrong_order()?.to_owned().into()))
}

pub(super) struct Deadlock<'d, 'a> {
    world: &'d World<'a>,
    messages: &'d MessageIndex<'a>,
    stuck: &'d StuckRanks<'a>,
}

/// One operation of a stuck rank, and the peers that it waits for.
pub(super) struct Wait<'a> {
    pub rank: Rank<'a>,
    pub operation: &'a Operation,
    pub peers: Vec<Rank<'a>>,
}

/// A message that none of its receiver's posted receives would take.
struct StrayMessage<'a> {
    sender: Rank<'a>,
    envelope: Envelope,
    site: &'a CallSite,
}

impl StrayMessage<'_> {
    fn cause(&self, advice: String) -> Cause {
        Cause::at(
            self.sender,
            "sent the message that is waiting",
            self.site,
            advice,
        )
    }
}

impl<'a> Deadlock<'_, 'a> {
    pub fn waits(&self, kinds: &'static [OperationKind]) -> impl Iterator<Item = Wait<'a>> {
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
    ) -> Option<StrayMessage<'a>> {
        let is_wanted = |envelope: Envelope| {
            receiver
                .posted_receives()
                .any(|receive| envelope.matches(sender.number(), receive))
        };
        let mut unreceived = self.messages.unreceived(sender, receiver)?.into_iter();
        let (envelope, messages) =
            unreceived.find(|&(envelope, _)| is_similar(envelope) && !is_wanted(envelope))?;
        Some(StrayMessage {
            sender,
            envelope,
            site: sender.site(messages.last_site),
        })
    }

    fn wrong_tag_or_communicator(&self) -> Option<Cause> {
        self.receives().find_map(|wait| {
            let receive = wait.operation;
            let is_similar = |sent: Envelope| {
                sent.communicator == receive.communicator
                    || receive.tag.is_none_or(|tag| tag == sent.tag)
            };
            let stray = wait
                .peers
                .iter()
                .find_map(|&peer| self.stray_message(peer, wait.rank, is_similar))?;

            let receiver = wait.rank.number();
            let sender = stray.sender.number();
            let location = stray.site.location();
            let Envelope {
                communicator,
                tag: sent_tag,
            } = stray.envelope;
            let advice = match receive.tag {
                Some(tag) if communicator == receive.communicator => format!(
                    "A message with tag {sent_tag} is waiting, which rank {sender} sent{location}, \
                     but rank {receiver} asks for tag {tag}."
                ),
                _ => format!(
                    "A message that rank {sender} sent{location} is waiting for rank {receiver}, \
                     but on another communicator: {}.",
                    Context::of(stray.sender, communicator).name()
                ),
            };
            Some(stray.cause(advice))
        })
    }

    fn request_not_started(&self) -> Option<Cause> {
        use OperationKind::{Collective, Probe, Receive, Send};

        self.waits(&[Send, Receive, Probe, Collective])
            .find_map(|wait| {
                let own = wait.operation;
                let waiter = wait.rank.number();
                let would_match = |peer: Rank, request: &Operation| match (own.kind, request.kind) {
                    (Receive | Probe, Send) => {
                        request.peer == Some(waiter)
                            && Envelope::of(request).matches(peer.number(), own)
                    }
                    (Send, Receive) => Envelope::of(own).matches(waiter, request),
                    (Collective, Collective) => request.communicator == own.communicator,
                    _ => false,
                };
                let (peer, request) = wait.peers.iter().find_map(|&peer| {
                    let requests = &peer.snapshot.records.as_ref()?.inactive_requests;
                    Some((
                        peer,
                        requests.iter().find(|request| would_match(peer, request))?,
                    ))
                })?;

                let site = peer.site(request.site);
                let advice = format!(
                    "Rank {} has not started its request from the {}{}. A persistent request does \
                 nothing until it is passed to MPI_Start.",
                    peer.number(),
                    site.call,
                    site.location()
                );
                Some(Cause::at(peer, "made a persistent request", site, advice))
            })
    }

    /// Finds a rank at the edge whose neighbour is -1 or -2. Either it waits for any rank itself, or
    /// it has left out the message that the rank at the other edge waits for.
    fn negative_peer(&self) -> Option<Cause> {
        let mut suspects = Vec::new();
        for wait in self.waits(&[
            OperationKind::Send,
            OperationKind::Receive,
            OperationKind::Probe,
        ]) {
            if wait.operation.peer.is_none() {
                suspects.push((wait.rank, wait.operation.site, SpecialPeer::AnySource, None));
                continue;
            }
            let left_out = match wait.operation.kind {
                OperationKind::Send => SpecialPeer::NullSource,
                _ => SpecialPeer::NullDestination,
            };
            for &peer in &wait.peers {
                let named = peer
                    .snapshot
                    .records
                    .iter()
                    .flat_map(|records| &records.special_peers);
                for &(site, _) in named.filter(|(_, special)| *special == left_out) {
                    suspects.push((peer, site, left_out, Some(wait.rank.number())));
                }
            }
        }

        suspects
            .into_iter()
            .take(MAX_EXAMINED_PEERS)
            .find_map(|(rank, site, special, waiter)| {
                let negative = NegativePeer::suspect(self.world, rank, rank.site(site), special)?;
                if waiter.is_some_and(|waiter| waiter != negative.wrapped(self.world.size)) {
                    return None;
                }
                let cause = negative.as_cause();
                Some(match waiter {
                    Some(_) => Cause::at(rank, "exchanged nothing", rank.site(site), cause),
                    None => cause.into(),
                })
            })
    }

    fn wrong_sender(&self) -> Option<Cause> {
        self.receives().find_map(|wait| {
            let expected_sender = wait.operation.peer?;
            let is_similar = |sent: Envelope| sent.matches(expected_sender, wait.operation);
            let stray = self
                .world
                .ranks
                .values()
                .find_map(|&rank| self.stray_message(rank, wait.rank, is_similar))?;

            let receiver = wait.rank.number();
            let sender = stray.sender.number();
            let location = stray.site.location();
            Some(stray.cause(format!(
                "A message is waiting that rank {sender} sent{location}, \
                 but rank {receiver} asks for one from rank {expected_sender}."
            )))
        })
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
        // Advice on the order of calls holds only within one thread.
        let has_threads = |rank: &u32| self.world.ranks[rank].snapshot.thread_calls.len() > 1;
        let is_detaching =
            |rank: &u32| self.world.ranks[rank].current_site().call == "MPI_Buffer_detach";
        let each_waits_for_itself = self
            .stuck
            .iter()
            .all(|(&rank, blockers)| blockers.iter().all(|blocker| blocker.peers == [rank]));

        if self.stuck.keys().any(is_detaching) {
            Some(
                "MPI_Buffer_detach waits until the buffered messages have been delivered. \
                 Receive them first.",
            )
        } else if self.stuck.keys().any(has_threads) {
            None
        } else if each_waits_for_itself {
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
