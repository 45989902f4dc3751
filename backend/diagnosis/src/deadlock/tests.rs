//! Checks the rule against a small simulated MPI, at every step of random programs under random
//! timing.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use skep_model::{
    CollectiveLog, LaunchRecords, MessageCount, Operation, OperationKind, PeerTotals, RankRecords,
    RankSnapshot, RankState, WaitMode,
};

use super::rule::stuck_ranks;
use crate::messages::MessageIndex;
use crate::world::worlds;

const RANKS: usize = 3;
/// In one move, either a rank takes a step, or a message arrives over the wire between two ranks.
const MOVES: usize = RANKS + RANKS * RANKS;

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

#[derive(Clone, Copy)]
struct Message {
    sender: u32,
    send: Operation,
}

#[derive(Clone)]
struct Request {
    operation: Operation,
    is_done: bool,
    /// The message that a receive has matched.
    received: Option<Message>,
}

#[derive(Clone, Default)]
struct Rank {
    calls: VecDeque<Call>,
    wait_mode: Option<WaitMode>,
    requests: Vec<Request>,
    tallies: Vec<MessageCount>,
    barriers: u64,
    /// The messages that no receive has matched yet, in the order of their arrival.
    unexpected: Vec<Message>,
}

#[derive(Clone, Default)]
struct Machine {
    ranks: [Rank; RANKS],
    /// The messages that are under way, by sender and then by receiver.
    wires: [[VecDeque<Message>; RANKS]; RANKS],
}

enum Move {
    RankStepped(u32),
    MessageArrived,
}

impl Rank {
    /// Counts one message, and returns its ordinal.
    fn count_message(&mut self, is_sent: bool, peer: u32, tag: u32) -> u64 {
        let known = self
            .tallies
            .iter()
            .position(|tally| tally.is_sent == is_sent && tally.peer == peer && tally.tag == tag);
        let index = known.unwrap_or(self.tallies.len());
        if known.is_none() {
            self.tallies.push(MessageCount {
                is_sent,
                peer,
                tag,
                first: 1,
                ..Default::default()
            });
        }

        let tally = &mut self.tallies[index];
        tally.count += 1;
        tally.last = tally.count;
        tally.count
    }

    /// Returns false if the wait cannot end yet.
    fn finish_wait(&mut self, mode: WaitMode, completed_barriers: u64) -> bool {
        let is_done = |request: &Request| {
            let Operation { kind, ordinal, .. } = request.operation;
            request.is_done || (kind == OperationKind::Collective && ordinal <= completed_barriers)
        };
        let completed = match (mode, self.requests.iter().position(is_done)) {
            (WaitMode::One, Some(first)) => vec![self.requests.remove(first)],
            _ if self.requests.iter().all(is_done) => std::mem::take(&mut self.requests),
            _ => return false,
        };

        for message in completed.into_iter().filter_map(|request| request.received) {
            self.count_message(false, message.sender, message.send.tag.unwrap());
        }
        self.wait_mode = None;
        true
    }

    fn snapshot(&self, rank: u32) -> RankSnapshot {
        let total = |is_sent, peer| {
            self.tallies
                .iter()
                .filter(|tally| tally.is_sent == is_sent && tally.peer == peer)
                .map(|tally| tally.count)
                .sum()
        };
        let totals = (0..RANKS as u32).map(|peer| PeerTotals {
            peer,
            sent: total(true, peer),
            received: total(false, peer),
            ..Default::default()
        });
        let operations = self.requests.iter().map(|request| Operation {
            is_awaited: self.wait_mode.is_some(),
            ..request.operation
        });
        let barriers = CollectiveLog {
            count: self.barriers,
            ..Default::default()
        };

        RankSnapshot {
            rank,
            doing: match self.wait_mode {
                Some(_) => RankState::Waiting,
                None if self.calls.is_empty() => RankState::Finalizing,
                None => RankState::Computing,
            },
            needs: self.wait_mode,
            operations: operations.collect(),
            links: totals.collect(),
            records: Some(RankRecords {
                tallies: Some(self.tallies.clone()),
                collectives: vec![barriers],
            }),
            ..Default::default()
        }
    }
}

impl Machine {
    /// Matches a rank's receives, in order, with the messages that have arrived there.
    fn match_messages(&mut self, receiver: usize) {
        for index in 0..self.ranks[receiver].requests.len() {
            let rank = &mut self.ranks[receiver];
            let request = &mut rank.requests[index];
            let receive = request.operation;
            if receive.kind != OperationKind::Receive || request.is_done {
                continue;
            }

            let matches = |message: &Message| {
                receive.peer.is_none_or(|peer| peer == message.sender)
                    && (receive.tag.is_none() || receive.tag == message.send.tag)
            };
            let Some(position) = rank.unexpected.iter().position(matches) else {
                continue;
            };
            let message = rank.unexpected.remove(position);
            request.is_done = true;
            request.received = Some(message);

            for send in &mut self.ranks[message.sender as usize].requests {
                if send.operation == message.send {
                    send.is_done = true;
                }
            }
        }
    }

    /// Lets one rank end its wait or make its next call. Returns false if it can do neither.
    fn step(&mut self, number: usize) -> bool {
        let completed_barriers = self.ranks.iter().map(|rank| rank.barriers).min().unwrap();
        let rank = &mut self.ranks[number];
        if let Some(mode) = rank.wait_mode {
            return rank.finish_wait(mode, completed_barriers);
        }

        let blank = Operation {
            is_synchronous: true,
            bytes: Some(4),
            ..Default::default()
        };
        let operation = match rank.calls.pop_front() {
            None => return false,
            Some(Call::Wait(mode)) => {
                rank.wait_mode = Some(mode);
                return true;
            }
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
                let ordinal = rank.count_message(true, to, tag);
                let send = Operation {
                    kind: OperationKind::Send,
                    peer: Some(to),
                    tag: Some(tag),
                    ordinal,
                    is_synchronous,
                    ..blank
                };
                let sender = number as u32;
                self.wires[number][to as usize].push_back(Message { sender, send });
                send
            }
        };

        rank.requests.push(Request {
            operation,
            is_done: !operation.is_synchronous,
            received: None,
        });
        self.match_messages(number);
        true
    }

    fn try_move(&mut self, choice: usize) -> Option<Move> {
        let Some(wire) = choice.checked_sub(RANKS) else {
            return self
                .step(choice)
                .then_some(Move::RankStepped(choice as u32));
        };

        let sender = wire / RANKS;
        let receiver = wire % RANKS;
        let message = self.wires[sender][receiver].pop_front()?;
        self.ranks[receiver].unexpected.push(message);
        self.match_messages(receiver);
        Some(Move::MessageArrived)
    }

    /// Makes the first move that is possible, counting from `choice`.
    fn advance(&mut self, choice: usize) -> Option<Move> {
        (choice..choice + MOVES).find_map(|choice| self.try_move(choice % MOVES))
    }

    /// Returns the ranks that the rule finds deadlocked.
    fn accused(&self) -> BTreeSet<u32> {
        // Time on a processor lets messages arrive, and lets a rank finish what it can.
        let have_all_arrived = self.wires.iter().flatten().all(VecDeque::is_empty);
        let snapshot = |number: usize| {
            let has_spun = have_all_arrived && !self.clone().step(number);
            RankSnapshot {
                still_cpu_ms: if has_spun { 1000 } else { 0 },
                ..self.ranks[number].snapshot(number as u32)
            }
        };
        let launches = [LaunchRecords {
            size: RANKS as u32,
            members: vec![(0, vec![(0, RANKS as u32 - 1)])],
            ranks: (0..RANKS).map(snapshot).collect(),
            ..Default::default()
        }];

        let node = "bee".parse().unwrap();
        let world = &worlds([(&node, &launches[..])])[0];
        stuck_ranks(world, &MessageIndex::of(world), |_| true)
            .into_keys()
            .collect()
    }

    fn waiting_ranks(&self) -> BTreeSet<u32> {
        (0..RANKS as u32)
            .filter(|&number| self.ranks[number as usize].wait_mode.is_some())
            .collect()
    }
}

fn any_call(has_wildcards: bool) -> impl Strategy<Value = Call> {
    let value_or_wildcard = move |values: Range<u32>| {
        (values, 0..4).prop_map(move |(value, die)| (die > 0 || !has_wildcards).then_some(value))
    };
    let send = (0..RANKS as u32, 0..2u32, any::<bool>()).prop_map(|(to, tag, is_synchronous)| {
        Call::Isend {
            to,
            tag,
            is_synchronous,
        }
    });
    let receive = (value_or_wildcard(0..RANKS as u32), value_or_wildcard(0..2))
        .prop_map(|(from, tag)| Call::Irecv { from, tag });
    let wait = prop_oneof![Just(WaitMode::All), Just(WaitMode::One)].prop_map(Call::Wait);
    prop_oneof![4 => send, 3 => receive, 1 => Just(Call::Ibarrier), 2 => wait]
}

fn any_programs(has_wildcards: bool) -> impl Strategy<Value = [Vec<Call>; RANKS]> {
    std::array::from_fn(|_| prop::collection::vec(any_call(has_wildcards), 0..9))
}

fn any_timing() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(0..MOVES, 1..40)
}

/// Runs the programs until nothing can move, and asserts that no rank moves after it was accused.
fn run_and_check_accusations(programs: [Vec<Call>; RANKS], timing: Vec<usize>) -> Machine {
    let mut machine = Machine {
        ranks: programs.map(|calls| Rank {
            calls: calls.into(),
            ..Default::default()
        }),
        ..Default::default()
    };

    let mut accused = BTreeSet::new();
    for choice in timing.into_iter().cycle() {
        match machine.advance(choice) {
            None => break,
            Some(Move::MessageArrived) => {}
            Some(Move::RankStepped(rank)) => {
                assert!(
                    !accused.contains(&rank),
                    "rank {rank} was accused, and moved"
                );
            }
        }
        accused.extend(machine.accused());
    }
    machine
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        cases: 3000,
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_rank_that_can_go_on_is_accused(programs in any_programs(true), timing in any_timing()) {
        run_and_check_accusations(programs, timing);
    }

    #[test]
    fn without_wildcards_every_deadlock_is_found(
        programs in any_programs(false),
        timing in any_timing(),
    ) {
        let machine = run_and_check_accusations(programs, timing);
        prop_assert_eq!(machine.accused(), machine.waiting_ranks());
    }
}
