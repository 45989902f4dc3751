//! What one simulated rank does by itself, and what its record would show.

use skep_model::{
    CollectiveLog, MessageCount, Operation, OperationKind, PeerTotals, RankRecords, RankSnapshot,
    RankState, ThreadCall, WaitMode,
};

use super::{Call, Meeting, RANKS, Rank, Request, THREADS};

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
    pub fn finish_wait(&mut self, thread: usize, mode: WaitMode, completed_barriers: u64) -> bool {
        let is_own = |request: &Request| request.operation.thread as usize == thread;
        let is_done = |request: &Request| {
            let Operation { kind, ordinal, .. } = request.operation;
            request.is_done
                || (kind == OperationKind::Collective
                    && (1..=completed_barriers).contains(&ordinal))
        };
        let first_done = self
            .requests
            .iter()
            .position(|request| is_own(request) && is_done(request));
        let are_all_done = self
            .requests
            .iter()
            .all(|request| !is_own(request) || is_done(request));
        let completed: Vec<Request> = match (mode, first_done) {
            (WaitMode::One, Some(first)) => vec![self.requests.remove(first)],
            _ if are_all_done => self
                .requests
                .extract_if(.., |request| is_own(request))
                .collect(),
            _ => return false,
        };

        for message in completed.into_iter().filter_map(|request| request.received) {
            self.count_message(false, message.sender, message.send.tag.unwrap());
        }
        self.threads[thread].wait_mode = None;
        true
    }

    pub fn is_waiting(&self) -> bool {
        self.threads.iter().any(|thread| thread.wait_mode.is_some())
    }

    /// Begins the operation of a call that does not wait.
    pub fn begin(&mut self, own_number: u32, call: Call) -> Operation {
        let blank = Operation {
            is_synchronous: true,
            bytes: Some(4),
            ..Default::default()
        };
        match call {
            Call::Irecv { from, tag } => Operation {
                kind: OperationKind::Receive,
                peer: from,
                tag,
                ..blank
            },
            Call::Isend {
                to,
                tag,
                is_synchronous,
            } => Operation {
                kind: OperationKind::Send,
                peer: Some(to),
                tag: Some(tag),
                ordinal: self.count_message(true, to, tag),
                is_synchronous,
                ..blank
            },
            Call::Ibarrier => {
                self.barriers += 1;
                Operation {
                    kind: OperationKind::Collective,
                    ordinal: self.barriers,
                    ..blank
                }
            }
            Call::Meet { partner } => {
                let ranks = [own_number.min(partner), own_number.max(partner)];
                let ordinal = self
                    .meetings
                    .iter()
                    .filter(|met| met.ranks == ranks)
                    .count();
                let meeting = Meeting { ranks, ordinal };
                self.meetings.push(meeting);
                Operation {
                    kind: OperationKind::Collective,
                    communicator: meeting.id(),
                    is_synchronous: false,
                    ..blank
                }
            }
            Call::Wait(_) => unreachable!("a wait begins nothing"),
        }
    }

    pub fn snapshot(&self, rank: u32) -> RankSnapshot {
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
        let waiting: Vec<usize> = (0..THREADS)
            .filter(|&thread| self.threads[thread].wait_mode.is_some())
            .collect();
        let operations = self.requests.iter().map(|request| {
            let waiter = waiting
                .iter()
                .position(|&thread| thread == request.operation.thread as usize);
            Operation {
                is_awaited: waiter.is_some(),
                thread: waiter.unwrap_or(0) as u32,
                ..request.operation
            }
        });
        let mut thread_calls: Vec<ThreadCall> = waiting
            .iter()
            .map(|&thread| ThreadCall {
                site: 0,
                needs: self.threads[thread].wait_mode,
            })
            .collect();
        let needs = thread_calls.first().and_then(|call| call.needs);
        if thread_calls.len() == 1 {
            thread_calls.clear();
        }
        let is_any_computing = self
            .threads
            .iter()
            .any(|thread| thread.wait_mode.is_none() && !thread.calls.is_empty());

        let mut collectives = vec![CollectiveLog {
            count: self.barriers,
            ..Default::default()
        }];
        collectives.extend(self.meetings.iter().map(|meeting| CollectiveLog {
            communicator: meeting.id(),
            ..Default::default()
        }));

        RankSnapshot {
            rank,
            doing: match needs {
                Some(_) => RankState::Waiting,
                None if is_any_computing => RankState::Computing,
                None => RankState::Finalizing,
            },
            needs,
            thread_calls,
            has_threads: is_any_computing,
            operations: operations.collect(),
            links: totals.collect(),
            records: Some(RankRecords {
                tallies: Some(self.tallies.clone()),
                collectives,
                ..Default::default()
            }),
            ..Default::default()
        }
    }
}
