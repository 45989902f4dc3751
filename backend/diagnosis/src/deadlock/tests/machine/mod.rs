//! A small simulated MPI, whose ranks have up to two threads.

mod rank;

use std::collections::{BTreeSet, VecDeque};

use skep_model::{LaunchRecords, MessageCount, Operation, OperationKind, RankSnapshot, WaitMode};

use crate::deadlock::rule::stuck_ranks;
use crate::messages::MessageIndex;
use crate::world::worlds;

pub const RANKS: usize = 3;
const THREADS: usize = 2;
/// In one move, either a thread takes a step, or a message arrives over the wire between two ranks.
pub const MOVES: usize = RANKS * THREADS + RANKS * RANKS;

/// The calls of each of a rank's threads.
pub type Program = [Vec<Call>; THREADS];

#[derive(Debug, Clone, Copy)]
pub enum Call {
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
    /// The rank begins to make a communicator with one other, as in `MPI_Comm_create_group`.
    Meet {
        partner: u32,
    },
    /// The thread waits for the requests that it has made itself.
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
struct Thread {
    calls: VecDeque<Call>,
    wait_mode: Option<WaitMode>,
}

#[derive(Clone, Default)]
struct Rank {
    threads: [Thread; THREADS],
    requests: Vec<Request>,
    tallies: Vec<MessageCount>,
    barriers: u64,
    /// The meetings that the rank has come to.
    meetings: Vec<Meeting>,
    /// The messages that no receive has matched yet, in the order of their arrival.
    unexpected: Vec<Message>,
}

#[derive(Clone, Copy, PartialEq)]
struct Meeting {
    /// The lower rank comes first.
    ranks: [u32; 2],
    /// This says which meeting of these ranks it is.
    ordinal: usize,
}

impl Meeting {
    fn id(self) -> u64 {
        1 + u64::from(self.ranks[0] + 10 * self.ranks[1]) + 100 * self.ordinal as u64
    }
}

#[derive(Clone, Default)]
pub struct Machine {
    ranks: [Rank; RANKS],
    /// The messages that are under way, by sender and then by receiver.
    wires: [[VecDeque<Message>; RANKS]; RANKS],
}

pub enum Move {
    RankStepped(u32),
    MessageArrived,
}

impl Machine {
    pub fn running(programs: [Program; RANKS]) -> Self {
        let rank_of = |program: Program| Rank {
            threads: program.map(|calls| Thread {
                calls: calls.into(),
                wait_mode: None,
            }),
            ..Default::default()
        };
        Self {
            ranks: programs.map(rank_of),
            ..Default::default()
        }
    }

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

    /// Completes the requests of the meetings to which both ranks have come.
    fn match_meetings(&mut self) {
        let have_both_come = |meeting: &Meeting| {
            meeting
                .ranks
                .iter()
                .all(|&rank| self.ranks[rank as usize].meetings.contains(meeting))
        };
        let meetings = self.ranks.iter().flat_map(|rank| &rank.meetings);
        let complete: Vec<u64> = meetings
            .copied()
            .filter(have_both_come)
            .map(Meeting::id)
            .collect();
        for request in self.ranks.iter_mut().flat_map(|rank| &mut rank.requests) {
            request.is_done |= complete.contains(&request.operation.communicator);
        }
    }

    /// Lets one thread end its wait or make its next call. Returns false if it can do neither.
    fn step(&mut self, number: usize, thread: usize) -> bool {
        let completed_barriers = self.ranks.iter().map(|rank| rank.barriers).min().unwrap();
        let rank = &mut self.ranks[number];
        if let Some(mode) = rank.threads[thread].wait_mode {
            return rank.finish_wait(thread, mode, completed_barriers);
        }

        let operation = match rank.threads[thread].calls.pop_front() {
            None => return false,
            Some(Call::Wait(mode)) => {
                rank.threads[thread].wait_mode = Some(mode);
                return true;
            }
            Some(call) => Operation {
                thread: thread as u32,
                ..rank.begin(number as u32, call)
            },
        };

        let is_send = operation.kind == OperationKind::Send;
        rank.requests.push(Request {
            operation,
            is_done: is_send && !operation.is_synchronous,
            received: None,
        });
        if is_send {
            let message = Message {
                sender: number as u32,
                send: operation,
            };
            self.wires[number][operation.peer.unwrap() as usize].push_back(message);
        }
        self.match_messages(number);
        self.match_meetings();
        true
    }

    fn try_move(&mut self, choice: usize) -> Option<Move> {
        let Some(wire) = choice.checked_sub(RANKS * THREADS) else {
            let number = choice / THREADS;
            return self
                .step(number, choice % THREADS)
                .then_some(Move::RankStepped(number as u32));
        };

        let sender = wire / RANKS;
        let receiver = wire % RANKS;
        let message = self.wires[sender][receiver].pop_front()?;
        self.ranks[receiver].unexpected.push(message);
        self.match_messages(receiver);
        Some(Move::MessageArrived)
    }

    /// Makes the first move that is possible, counting from `choice`.
    pub fn advance(&mut self, choice: usize) -> Option<Move> {
        (choice..choice + MOVES).find_map(|choice| self.try_move(choice % MOVES))
    }

    /// Returns the ranks that the rule finds deadlocked.
    pub fn accused(&self) -> BTreeSet<u32> {
        // Time on a processor lets messages arrive, and lets a rank finish what it can.
        let have_all_arrived = self.wires.iter().flatten().all(VecDeque::is_empty);
        let snapshot = |number: usize| {
            let has_spun =
                have_all_arrived && (0..THREADS).all(|thread| !self.clone().step(number, thread));
            RankSnapshot {
                still_cpu_ms: if has_spun { 1000 } else { 0 },
                ..self.ranks[number].snapshot(number as u32)
            }
        };
        let mut members = vec![(0, vec![(0, RANKS as u32 - 1)])];
        for meeting in self.ranks.iter().flat_map(|rank| &rank.meetings) {
            let runs = BTreeSet::from(meeting.ranks)
                .into_iter()
                .map(|rank| (rank, rank));
            members.push((meeting.id(), runs.collect()));
        }
        let launches = [LaunchRecords {
            size: RANKS as u32,
            members,
            ranks: (0..RANKS).map(snapshot).collect(),
            ..Default::default()
        }];

        let node = "bee".parse().unwrap();
        let world = &worlds([(&node, &launches[..])])[0];
        stuck_ranks(world, &MessageIndex::of(world), |_| true)
            .into_keys()
            .collect()
    }

    pub fn waiting_ranks(&self) -> BTreeSet<u32> {
        (0..RANKS as u32)
            .filter(|&number| self.ranks[number as usize].is_waiting())
            .collect()
    }
}
