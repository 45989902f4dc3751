//! Which ranks can never go on.
//!
//! Every rank that might act is *live*. A rank is released, and is live in turn, if live ranks could give it what it
//! waits for. Those left when nothing changes are deadlocked. Whatever is not known counts towards release.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use skep_model::{CommunicatorId, Operation, OperationKind, RankState, WaitMode};

use crate::messages::{Envelope, Mail};
use crate::mistakes::blocking_disagreement_at;
use crate::world::{Rank, World};

/// A rank that has spun this long in a send or a collective has had its chance to finish it by buffering.
const RIPE_CPU_MS: u64 = 200;
/// The slowest that messages which have found their receives are taken to move.
const SLOWEST_BYTES_PER_MS: u64 = 5_000;
/// Looks at a rank, after which the rule gives up. Forged books could otherwise keep it busy for hours.
const PATIENCE: u64 = 30_000_000;

#[derive(Clone, PartialEq)]
enum Prospect {
    /// It needs nothing more of any rank, though it may be slow.
    Matched,
    /// A live rank may yet do its part, or nobody knows.
    Open,
    /// It waits for these ranks, which are not live.
    Stuck(Vec<u32>),
    /// As `Stuck`, while it also waits for a live rank. MPI may not need those that are stuck.
    PartlyStuck(Vec<u32>),
}

/// An operation that cannot complete, and the ranks that it waits for.
pub(super) type Blocker<'a> = (&'a Operation, Vec<u32>);

/// `is_unchanged` tells the ranks that were as they are now at one and the same moment.
pub(super) fn deadlocked<'a>(
    world: &World<'a>,
    mail: &Mail<'a>,
    is_unchanged: impl Fn(Rank) -> bool,
) -> BTreeMap<u32, Vec<Blocker<'a>>> {
    let is_still = |rank: &Rank| {
        let view = rank.view;
        let is_blocked = view.doing == RankState::Waiting
            && view.needs.is_some()
            && !view.has_threads
            && !view.is_gone;
        view.records.is_some() && is_unchanged(*rank) && (is_blocked || rank.has_finalized())
    };
    let still = world
        .ranks
        .values()
        .copied()
        .filter(is_still)
        .map(|rank| (rank.number(), rank))
        .collect();
    let mut rule = Rule {
        world,
        mail,
        still,
        collectives: HashMap::new(),
        disputed_bytes: HashMap::new(),
        looks: 0,
    };
    let mut order: Vec<Rank> = rule
        .still
        .values()
        .copied()
        .filter(|rank| !rank.has_finalized())
        .collect();
    order.sort_by_key(|rank| rank.number());
    loop {
        rule.collectives.clear();
        let mut stuck = BTreeMap::new();
        for &rank in &order {
            match rule.blockers(rank) {
                _ if rule.looks > PATIENCE => return BTreeMap::new(),
                Some(blockers) => drop(stuck.insert(rank.number(), blockers)),
                None => drop(rule.still.remove(&rank.number())),
            }
        }
        if stuck.len() == order.len() {
            return stuck;
        }
        order.retain(|rank| stuck.contains_key(&rank.number()));
        // So that a chain is released in one pass, whichever way it runs.
        order.reverse();
    }
}

struct Rule<'r, 'a> {
    world: &'r World<'a>,
    mail: &'r Mail<'a>,
    still: HashMap<u32, Rank<'a>>,
    collectives: HashMap<(CommunicatorId, u64), Prospect>,
    /// How much a collective whose members disagree may have to move. Until it has had time for that, it may only be slow.
    disputed_bytes: HashMap<(CommunicatorId, u64), u64>,
    looks: u64,
}

/// What a rank's earlier receives have taken of the messages that are on their way to it.
#[derive(Default)]
struct Taken {
    /// By sender, where it is sure which message that was.
    surely: HashMap<u32, BTreeMap<Envelope, u64>>,
    /// The others, by what they asked for.
    by_pattern: HashMap<(CommunicatorId, Option<u32>, Option<u32>), u64>,
}

impl<'a> Rule<'_, 'a> {
    /// `None` if it may go on.
    fn blockers(&mut self, rank: Rank<'a>) -> Option<Vec<Blocker<'a>>> {
        let mut taken = Taken::default();
        let mut blockers = Vec::new();
        let mut is_any_open = false;
        let mut moving_bytes = 0u64;
        for operation in &rank.view.operations {
            let prospect = match operation.kind {
                _ if self.looks > PATIENCE => return None,
                OperationKind::Receive | OperationKind::Probe => {
                    self.receive(rank, operation, &mut taken)
                }
                _ if !operation.is_awaited => continue,
                OperationKind::Send => self.send(rank, operation),
                OperationKind::Collective => self.collective(operation),
                OperationKind::Local => Prospect::Matched,
                OperationKind::Unknown => Prospect::Open,
            };
            match prospect {
                _ if !operation.is_awaited => {}
                Prospect::Stuck(ranks) => blockers.push((operation, ranks)),
                Prospect::PartlyStuck(ranks) if operation.is_synchronous => {
                    blockers.push((operation, ranks))
                }
                _ if rank.view.needs == Some(WaitMode::One) => return None,
                Prospect::Matched => {
                    moving_bytes = moving_bytes.saturating_add(operation.bytes.unwrap_or(0))
                }
                Prospect::Open | Prospect::PartlyStuck(_) => is_any_open = true,
            }
        }
        // A collective that all have entered, but disagree on, may end by luck.
        let is_certain = |(operation, ranks): &Blocker| {
            operation.is_synchronous
                && !(operation.kind == OperationKind::Collective && ranks.contains(&rank.number()))
        };
        let collectives = blockers
            .iter()
            .filter(|(operation, _)| operation.kind == OperationKind::Collective);
        let disputed_bytes = collectives
            .filter_map(|(operation, _)| {
                self.disputed_bytes
                    .get(&(operation.communicator, operation.ordinal))
            })
            .fold(0u64, |sum, &bytes| sum.saturating_add(bytes));
        let is_ripe = |bytes: u64| {
            rank.view.still_cpu_ms
                >= RIPE_CPU_MS + bytes.saturating_add(disputed_bytes) / SLOWEST_BYTES_PER_MS
        };
        let is_stuck = match rank.view.needs? {
            WaitMode::One => blockers.iter().all(is_certain) || is_ripe(0),
            WaitMode::All if blockers.iter().any(is_certain) => {
                blockers.retain(is_certain);
                true
            }
            // A send that nobody receives may have been buffered long ago, while the rank waits for something else.
            WaitMode::All => !is_any_open && is_ripe(moving_bytes),
        };
        (is_stuck && !blockers.is_empty()).then_some(blockers)
    }

    /// Receives are matched in the order posted, so this is called for each in that order.
    fn receive(&mut self, rank: Rank<'a>, receive: &Operation, taken: &mut Taken) -> Prospect {
        let senders: Vec<u32> = match (receive.peer, self.world.members(receive.communicator)) {
            _ if receive.is_cancelled => return Prospect::Matched,
            (Some(peer), _) => vec![peer],
            (None, Some(members)) => members.collect(),
            (None, None) => return Prospect::Open,
        };
        self.looks += senders.len() as u64;
        let mut choices = Vec::new();
        for &from in &senders {
            let Some(unreceived) = self
                .still
                .get(&from)
                .and_then(|&sender| self.mail.unreceived(sender, rank))
            else {
                return Prospect::Open;
            };
            self.looks += self
                .mail
                .channels
                .get(&(from, rank.number()))
                .map_or(0, |channels| channels.len() as u64);
            for (envelope, messages) in unreceived
                .into_iter()
                .filter(|(envelope, _)| envelope.suits(from, receive))
            {
                let gone = taken
                    .surely
                    .get(&from)
                    .and_then(|taken| taken.get(&envelope))
                    .copied()
                    .unwrap_or(0);
                choices.extend(
                    (messages.count > gone).then(|| (from, envelope, messages.count - gone)),
                );
            }
        }
        let ahead = taken
            .by_pattern
            .entry((receive.communicator, receive.peer, receive.tag))
            .or_default();
        match choices[..] {
            _ if choices
                .iter()
                .fold(0u64, |sum, choice| sum.saturating_add(choice.2))
                <= *ahead =>
            {
                let is_other = |&from: &u32| from != rank.number() || senders.len() == 1;
                return Prospect::Stuck(senders.iter().copied().filter(is_other).collect());
            }
            [(from, envelope, _)] if *ahead == 0 => {
                *taken
                    .surely
                    .entry(from)
                    .or_default()
                    .entry(envelope)
                    .or_default() += 1
            }
            _ => *ahead += 1,
        }
        Prospect::Matched
    }

    fn send(&mut self, rank: Rank<'a>, send: &Operation) -> Prospect {
        let Some(&peer) = send.peer.and_then(|peer| self.still.get(&peer)) else {
            return Prospect::Open;
        };
        let envelope = Envelope::of(send);
        let is_for_it = |receive: &&Operation| {
            receive.kind == OperationKind::Receive && envelope.suits(rank.number(), receive)
        };
        let posted = peer.view.operations.iter().filter(is_for_it).count() as u64;
        self.looks += (peer.view.operations.len() / 8) as u64 + 1;
        let is_matched = match self.mail.received(rank, peer, envelope) {
            Some(received) => received.saturating_add(posted) >= send.ordinal,
            None => match self.mail.unreceived(rank, peer) {
                Some(unreceived) => posted > 0 || !unreceived.contains_key(&envelope),
                None => return Prospect::Open,
            },
        };
        if is_matched {
            Prospect::Matched
        } else {
            Prospect::Stuck(vec![peer.number()])
        }
    }

    fn collective(&mut self, operation: &Operation) -> Prospect {
        let key = (operation.communicator, operation.ordinal);
        if !self.collectives.contains_key(&key) {
            let prospect = self.gathering(key.0, key.1);
            self.collectives.insert(key, prospect);
        }
        self.collectives[&key].clone()
    }

    fn gathering(&mut self, communicator: CommunicatorId, ordinal: u64) -> Prospect {
        let Some(members) = self.world.members(communicator) else {
            return Prospect::Open;
        };
        let mut absent = BTreeSet::new();
        let mut present = Vec::new();
        let mut is_any_live = false;
        for member in members {
            self.looks += 1;
            let count = self
                .world
                .ranks
                .get(&member)
                .and_then(|rank| Some((*rank, rank.log(communicator)?.count)));
            match count {
                Some((rank, count)) if count >= ordinal && self.still.contains_key(&member) => {
                    present.push(rank)
                }
                Some(_) if self.still.contains_key(&member) => drop(absent.insert(member)),
                _ => is_any_live = true,
            }
        }
        // Members that are in it with other arguments, or in another, will not do their part either.
        if absent.is_empty()
            && !is_any_live
            && let Some(sides) = blocking_disagreement_at(&present, communicator, ordinal)
        {
            absent.extend(sides.ranks());
            self.disputed_bytes
                .insert((communicator, ordinal), sides.most_bytes);
        }
        match (absent.is_empty(), is_any_live) {
            (true, true) => Prospect::Open,
            (true, false) => Prospect::Matched,
            (false, true) => Prospect::PartlyStuck(absent.into_iter().collect()),
            (false, false) => Prospect::Stuck(absent.into_iter().collect()),
        }
    }
}
