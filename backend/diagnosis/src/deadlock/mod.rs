//! The verdict on ranks that wait, and the likely cause.

pub(crate) mod monitor;
mod rule;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use skep_model::words::{count, ranks};
use skep_model::{Finding, FindingKind, Operation, OperationKind};

use crate::activity::{State, grouped};
use crate::messages::{Envelope, Mail};
use crate::mistakes::first_disagreement;
use crate::world::{Rank, World, subject, told};
use rule::Blocker;

const MAX_ARROWS: usize = 16;

pub(crate) fn deadlock(world: &World, is_unchanged: impl Fn(Rank) -> bool) -> Option<Finding> {
    let mail = Mail::of(world);
    let mut stuck = rule::deadlocked(world, &mail, is_unchanged);
    // In a collective that they disagree on, each waits for those who are not on its side.
    for (&number, blockers) in &mut stuck {
        let rank = world.ranks[&number];
        let is_beside = |other: &u32, of: &Operation| {
            let step = |rank: Rank<'_>| {
                let step = rank
                    .log(of.communicator)?
                    .steps
                    .iter()
                    .find(|step| step.ordinal == of.ordinal)?;
                Some((
                    rank.site(step.site).call.clone(),
                    step.root,
                    step.reduction.clone(),
                    step.sizes.clone(),
                ))
            };
            *other == number || step(world.ranks[other]) == step(rank)
        };
        for (operation, peers) in blockers
            .iter_mut()
            .filter(|(operation, _)| operation.kind == OperationKind::Collective)
        {
            peers.retain(|other| !is_beside(other, operation));
        }
    }
    let awaited = |blockers: &[Blocker]| {
        blockers
            .iter()
            .flat_map(|(_, ranks)| ranks.clone())
            .collect::<BTreeSet<u32>>()
    };
    let finished: BTreeSet<u32> = stuck
        .values()
        .flat_map(|blockers| awaited(blockers))
        .filter(|rank| !stuck.contains_key(rank))
        .collect();
    let waiting = stuck
        .iter()
        .map(|(rank, blockers)| State::blocked(world.ranks[rank], blockers));
    let states: Vec<State> = waiting
        .chain(finished.iter().map(|rank| State::of(world.ranks[rank])))
        .collect();
    if states.is_empty() {
        return None;
    }
    let cause = Causes {
        world,
        mail: &mail,
        stuck: &stuck,
    }
    .likeliest();
    let mut finding = told(
        FindingKind::Deadlock,
        "Deadlock.",
        grouped(states, world.size),
        cause,
    );
    for place in &mut finding.ranks {
        let blockers = stuck.get(&place.rank).map_or(&[][..], Vec::as_slice);
        place.waits_for = awaited(blockers).into_iter().take(MAX_ARROWS).collect();
    }
    Some(finding)
}

struct Causes<'c, 'a> {
    world: &'c World<'a>,
    mail: &'c Mail<'a>,
    stuck: &'c BTreeMap<u32, Vec<Blocker<'a>>>,
}

impl<'a> Causes<'_, 'a> {
    fn likeliest(&self) -> Option<String> {
        let mismatch = || first_disagreement(self.world).map(|sides| sides.sentence());
        let causes: [&dyn Fn() -> Option<String>; 6] = [
            &|| self.other_envelope(),
            &mismatch,
            &|| self.skipped_collective(),
            &|| self.other_sender(),
            &|| self.finished_peer(),
            &|| self.order(),
        ];
        causes.into_iter().find_map(|cause| cause())
    }

    fn blockers(
        &self,
        kinds: &'static [OperationKind],
    ) -> impl Iterator<Item = (Rank<'a>, &'a Operation, Vec<Rank<'a>>)> {
        const ENOUGH: usize = 256;
        let all = self
            .stuck
            .iter()
            .flat_map(|(rank, blockers)| blockers.iter().map(move |blocker| (rank, blocker)));
        all.filter(|(_, (operation, _))| kinds.contains(&operation.kind))
            .take(ENOUGH)
            .map(|(rank, (operation, peers))| {
                (
                    self.world.ranks[rank],
                    *operation,
                    peers.iter().map(|peer| self.world.ranks[peer]).collect(),
                )
            })
    }

    fn receives(&self) -> impl Iterator<Item = (Rank<'a>, &'a Operation, Vec<Rank<'a>>)> {
        self.blockers(&[OperationKind::Receive, OperationKind::Probe])
    }

    /// A message from `from` that none of `to`'s receives would take, and where it was sent.
    fn stray(
        &self,
        from: Rank<'a>,
        to: Rank<'a>,
        is_near: impl Fn(Envelope) -> bool,
    ) -> Option<(Envelope, String)> {
        let is_wanted = |envelope: Envelope| {
            let mut receives = to
                .view
                .operations
                .iter()
                .filter(|posted| posted.kind == OperationKind::Receive);
            receives.any(|receive| envelope.suits(from.number(), receive))
        };
        let mut unreceived = self.mail.unreceived(from, to)?.into_iter();
        let (envelope, messages) =
            unreceived.find(|&(envelope, _)| is_near(envelope) && !is_wanted(envelope))?;
        Some((envelope, from.site(messages.site).location()))
    }

    fn other_envelope(&self) -> Option<String> {
        self.receives().find_map(|(rank, receive, senders)| {
            let is_near = |sent: Envelope| sent.communicator == receive.communicator || receive.tag.is_none_or(|tag| tag == sent.tag);
            let (sender, (sent, place)) = senders.iter().find_map(|&sender| Some((sender, self.stray(sender, rank, is_near)?)))?;
            let from = sender.number();
            let to = rank.number();
            Some(match receive.tag.filter(|_| sent.communicator == receive.communicator) {
                Some(tag) => format!(
                    "A message with tag {} is waiting, which rank {from} sent{place}, but rank {to} asks for tag {tag}.",
                    sent.tag
                ),
                None => format!("A message that rank {from} sent{place} is waiting for rank {to}, but on another communicator."),
            })
        })
    }

    fn other_sender(&self) -> Option<String> {
        self.receives().find_map(|(rank, receive, _)| {
            let is_near = |sent: Envelope| sent.suits(receive.peer.unwrap_or(0), receive);
            let (from, (_, place)) =
                self.world.ranks.iter().find_map(|(from, &sender)| Some((from, self.stray(sender, rank, is_near)?)))?;
            Some(format!(
                "A message is waiting that rank {from} sent{place}, but rank {} asks for one from rank {}.",
                rank.number(),
                receive.peer?
            ))
        })
    }

    fn skipped_collective(&self) -> Option<String> {
        let skip = |(rank, operation, absent): (Rank, &Operation, Vec<Rank>)| {
            let (finished, elsewhere): (Vec<_>, Vec<_>) =
                absent.into_iter().partition(|rank| rank.has_finalized());
            let (who, deed) = match (&finished[..], &elsewhere[..]) {
                ([], []) => return None,
                ([], [_]) => (&elsewhere, "has not reached"),
                ([], _) => (&elsewhere, "have not reached"),
                _ => (&finished, "skipped"),
            };
            let call = &rank.site(operation.site).call;
            Some((
                finished.is_empty(),
                format!(
                    "{} {deed} {call}, which every rank of the communicator must call.",
                    subject(who)
                ),
            ))
        };
        self.blockers(&[OperationKind::Collective])
            .filter_map(skip)
            .min_by_key(|(is_vague, _)| *is_vague)
            .map(|(_, said)| said)
    }

    fn finished_peer(&self) -> Option<String> {
        let mut blockers = self.blockers(&[
            OperationKind::Receive,
            OperationKind::Probe,
            OperationKind::Send,
        ]);
        let (rank, operation, peers) = blockers.find(|(.., peers)| {
            !peers.is_empty() && peers.iter().all(|peer| peer.has_finalized())
        })?;
        let who = subject(&peers);
        let own = ranks([rank.number()]);
        if operation.kind == OperationKind::Send {
            return Some(format!(
                "{who} finished without receiving that message from {own}."
            ));
        }
        Some(
            match peers.iter().fold(0u64, |sum, peer| {
                sum.saturating_add(peer.link(rank.number()).sent)
            }) {
                0 => format!("{who} finished without sending anything to {own}."),
                sent => format!(
                    "{who} finished after sending {} to {own}, which expects more.",
                    count(sent, "message")
                ),
            },
        )
    }

    fn order(&self) -> Option<String> {
        let all = |kind: OperationKind| {
            self.stuck
                .values()
                .flatten()
                .all(|(operation, _)| operation.kind == kind)
        };
        let is_alone = |(rank, blockers): (&u32, &Vec<Blocker>)| {
            blockers.iter().all(|(_, peers)| *peers == [*rank])
        };
        let advice = if self.stuck.iter().all(is_alone) {
            "A blocking call cannot exchange a message with its own rank. Check the peer's number, or use MPI_Sendrecv."
        } else if all(OperationKind::Send) {
            "Each sends before it receives, and a send may wait until its receive begins. Use MPI_Sendrecv, or have some ranks receive first."
        } else if all(OperationKind::Receive) && self.stuck.len() > 1 {
            "Each receives before it sends. Use MPI_Sendrecv, or have some ranks send first."
        } else {
            return None;
        };
        Some(advice.to_owned())
    }
}
