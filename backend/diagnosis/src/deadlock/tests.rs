//! Checks the rule against a small MPI, at every step of random programs under random timing.

use std::collections::{BTreeSet, VecDeque};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use skep_model::{
    CollectiveLog, LaunchRecords, MessageCount, Operation, OperationKind, PeerTotals, RankRecords,
    RankSnapshot, RankState, WaitMode,
};

use crate::messages::Mail;
use crate::world::worlds;

const RANKS: usize = 3;

#[derive(Debug, Clone, Copy)]
enum Call {
    Isend {
        to: u32,
        tag: u32,
        is_synchronous: bool,
    },
    Irecv {
        from: Option<u32>,
        tag: Option<u32>,
    },
    Ibarrier,
    Wait(WaitMode),
}

#[derive(Clone)]
struct Request {
    shown: Operation,
    is_done: bool,
    /// The sender and the tag of what a receive has matched.
    got: Option<(u32, u32)>,
}

#[derive(Clone, Default)]
struct Rank {
    calls: VecDeque<Call>,
    waits: Option<WaitMode>,
    requests: Vec<Request>,
    tallies: Vec<MessageCount>,
    barriers: u64,
    /// Senders and their operations, as they have arrived.
    unexpected: Vec<(u32, Operation)>,
}

#[derive(Clone, Default)]
struct Machine {
    ranks: [Rank; RANKS],
    wires: [[VecDeque<Operation>; RANKS]; RANKS],
}

impl Rank {
    fn count(&mut self, is_sent: bool, peer: u32, tag: u32) -> u64 {
        let is_it =
            |tally: &MessageCount| (tally.is_sent, tally.peer, tally.tag) == (is_sent, peer, tag);
        if !self.tallies.iter().any(is_it) {
            self.tallies.push(MessageCount {
                is_sent,
                peer,
                tag,
                first: 1,
                ..Default::default()
            });
        }
        let tally = self.tallies.iter_mut().find(|tally| is_it(tally)).unwrap();
        (tally.count, tally.last) = (tally.count + 1, tally.count + 1);
        tally.count
    }

    fn view(&self, rank: u32) -> RankSnapshot {
        let total = |is_sent, peer| {
            self.tallies
                .iter()
                .filter(|it| (it.is_sent, it.peer) == (is_sent, peer))
                .map(|it| it.count)
                .sum()
        };
        let collectives = vec![CollectiveLog {
            count: self.barriers,
            ..Default::default()
        }];
        RankSnapshot {
            rank,
            doing: match self.waits {
                Some(_) => RankState::Waiting,
                None if self.calls.is_empty() => RankState::Finalizing,
                None => RankState::Computing,
            },
            needs: self.waits,
            operations: self
                .requests
                .iter()
                .map(|it| Operation {
                    is_awaited: self.waits.is_some(),
                    ..it.shown
                })
                .collect(),
            links: (0..RANKS as u32)
                .map(|peer| PeerTotals {
                    peer,
                    sent: total(true, peer),
                    received: total(false, peer),
                    ..Default::default()
                })
                .collect(),
            records: Some(RankRecords {
                tallies: Some(self.tallies.clone()),
                collectives,
            }),
            ..Default::default()
        }
    }
}

impl Machine {
    fn match_messages(&mut self, at: usize) {
        for request in 0..self.ranks[at].requests.len() {
            let Rank {
                requests,
                unexpected,
                ..
            } = &mut self.ranks[at];
            let Request {
                shown: asked,
                is_done,
                got,
            } = &mut requests[request];
            let suits = |(from, send): &(u32, Operation)| {
                asked.peer.is_none_or(|peer| peer == *from)
                    && (asked.tag.is_none() || asked.tag == send.tag)
            };
            let Some(found) = unexpected
                .iter()
                .position(suits)
                .filter(|_| asked.kind == OperationKind::Receive && !*is_done)
            else {
                continue;
            };
            let (from, send) = unexpected.remove(found);
            *is_done = true;
            *got = Some((from, send.tag.unwrap()));
            self.ranks[from as usize]
                .requests
                .iter_mut()
                .filter(|it| it.shown == send)
                .for_each(|it| it.is_done = true);
        }
    }

    /// False if the rank cannot move.
    fn step(&mut self, at: usize) -> bool {
        let barriers = self.ranks.iter().map(|rank| rank.barriers).min().unwrap();
        let rank = &mut self.ranks[at];
        if let Some(needs) = rank.waits {
            let is_done = |it: &Request| {
                it.is_done
                    || (it.shown.kind == OperationKind::Collective && it.shown.ordinal <= barriers)
            };
            let done: Vec<_> = match (needs, rank.requests.iter().position(is_done)) {
                (WaitMode::One, Some(first)) => vec![rank.requests.remove(first)],
                _ if rank.requests.iter().all(is_done) => std::mem::take(&mut rank.requests),
                _ => return false,
            };
            done.into_iter()
                .filter_map(|it| it.got)
                .for_each(|(from, tag)| _ = rank.count(false, from, tag));
            rank.waits = None;
            return true;
        }
        let blank = Operation {
            is_synchronous: true,
            bytes: Some(4),
            ..Default::default()
        };
        let shown = match rank.calls.pop_front() {
            None => return false,
            Some(Call::Wait(needs)) => return rank.waits.replace(needs).is_none(),
            Some(Call::Irecv { from, tag }) => Operation {
                kind: OperationKind::Receive,
                peer: from,
                tag,
                ..blank
            },
            Some(Call::Ibarrier) => {
                rank.barriers += 1;
                Operation {
                    kind: OperationKind::Collective,
                    ordinal: rank.barriers,
                    ..blank
                }
            }
            Some(Call::Isend {
                to,
                tag,
                is_synchronous,
            }) => {
                let ordinal = rank.count(true, to, tag);
                let send = Operation {
                    kind: OperationKind::Send,
                    peer: Some(to),
                    tag: Some(tag),
                    ordinal,
                    is_synchronous,
                    ..blank
                };
                self.wires[at][to as usize].push_back(send);
                send
            }
        };
        rank.requests.push(Request {
            shown,
            is_done: !shown.is_synchronous,
            got: None,
        });
        self.match_messages(at);
        true
    }

    /// Makes the first move that it can, counting from `choice`. Returns the rank that moved, if it was not a message.
    fn advance(&mut self, choice: usize) -> Option<Option<u32>> {
        const MOVES: usize = RANKS + RANKS * RANKS;
        (choice..choice + MOVES)
            .map(|turn| turn % MOVES)
            .find_map(|turn| match turn.checked_sub(RANKS) {
                None => self.step(turn).then_some(Some(turn as u32)),
                Some(wire) => {
                    let send = self.wires[wire / RANKS][wire % RANKS].pop_front()?;
                    self.ranks[wire % RANKS]
                        .unexpected
                        .push(((wire / RANKS) as u32, send));
                    self.match_messages(wire % RANKS);
                    Some(None)
                }
            })
    }

    fn accused(&self) -> BTreeSet<u32> {
        // Time on a processor lets a rank finish what it can, and messages arrive.
        let has_spun = |at: usize| {
            self.wires.iter().flatten().all(VecDeque::is_empty) && !self.clone().step(at)
        };
        let view = |at: usize| RankSnapshot {
            still_cpu_ms: if has_spun(at) { 1000 } else { 0 },
            ..self.ranks[at].view(at as u32)
        };
        let ranks = (0..RANKS).map(view).collect();
        let watched = [LaunchRecords {
            size: RANKS as u32,
            members: vec![(0, vec![(0, RANKS as u32 - 1)])],
            ranks,
            ..Default::default()
        }];
        let node = "bee".parse().unwrap();
        let world = &worlds([(&node, &watched[..])])[0];
        super::rule::deadlocked(world, &Mail::of(world), |_| true)
            .into_keys()
            .collect()
    }
}

fn any_programs(has_wildcards: bool) -> impl Strategy<Value = [Vec<Call>; RANKS]> {
    let maybe = move |values: std::ops::Range<u32>| {
        (values, 0..4).prop_map(move |(value, die)| (die > 0 || !has_wildcards).then_some(value))
    };
    let call = move || {
        prop_oneof![
            4 => (0..RANKS as u32, 0..2u32, any::<bool>()).prop_map(|(to, tag, is_synchronous)| Call::Isend { to, tag, is_synchronous }),
            3 => (maybe(0..RANKS as u32), maybe(0..2)).prop_map(|(from, tag)| Call::Irecv { from, tag }),
            1 => Just(Call::Ibarrier),
            2 => prop_oneof![Just(Call::Wait(WaitMode::All)), Just(Call::Wait(WaitMode::One))],
        ]
    };
    std::array::from_fn(|_| prop::collection::vec(call(), 0..9))
}

/// Fails if a rank moves after it was accused.
fn run(programs: [Vec<Call>; RANKS], timing: Vec<usize>) -> Machine {
    let mut machine = Machine {
        ranks: programs.map(|calls| Rank {
            calls: calls.into(),
            ..Default::default()
        }),
        ..Default::default()
    };
    let mut accused = BTreeSet::new();
    let mut timing = timing.into_iter().cycle();
    while let Some(mover) = machine.advance(timing.next().unwrap()) {
        assert!(
            mover.is_none_or(|rank| !accused.contains(&rank)),
            "rank {mover:?} was accused, and moved"
        );
        accused.extend(machine.accused());
    }
    machine
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 3000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_rank_that_can_go_on_is_accused(programs in any_programs(true), timing in prop::collection::vec(0..12usize, 1..40)) {
        run(programs, timing);
    }

    #[test]
    fn without_wildcards_every_deadlock_is_found(programs in any_programs(false), timing in prop::collection::vec(0..12usize, 1..40)) {
        let machine = run(programs, timing);
        let waiting: BTreeSet<u32> = (0..).zip(&machine.ranks).filter(|(_, rank)| rank.waits.is_some()).map(|(number, _)| number).collect();
        prop_assert_eq!(machine.accused(), waiting);
    }
}
