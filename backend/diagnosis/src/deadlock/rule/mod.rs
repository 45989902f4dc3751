//! Proves which ranks can never go on.
//!
//! Every rank that might act is *live*, and the others are *still*. A still rank is released, and
//! is live in turn, if live ranks could give it what it waits for. The ranks that are left when
//! nothing changes any more are deadlocked. Whatever is not known counts towards release.
//!
//! A rank with threads is still only if each of them is inside MPI, or sleeps until another wakes
//! it. The rank is released as soon as one of its calls is.

mod collectives;
mod windows;

use std::collections::{BTreeMap, HashMap};

use skep_model::{CommunicatorId, Operation, OperationKind, RankState, WaitMode};

use crate::activity::Blocker;
use crate::contexts::{Context, ContextKind};
use crate::messages::{Envelope, MessageIndex};
use crate::world::{Rank, World};

/// A rank that has spun for this long in a send or a collective has had its chance to finish that
/// by buffering.
const BUFFERING_CPU_MS: u64 = 200;
/// Messages that have found their receives are assumed to move at least this fast.
const MIN_BYTES_PER_MS: u64 = 5_000;
/// The rule gives up after this many steps. Forged records could otherwise keep it busy for hours.
const MAX_STEPS: u64 = 30_000_000;

/// The deadlocked ranks by number, each with the operations that it cannot complete.
pub(super) type StuckRanks<'a> = BTreeMap<u32, Vec<Blocker<'a>>>;

/// Whether an operation can complete.
#[derive(Clone, PartialEq)]
enum Status {
    /// The operation needs nothing more of any rank, though it may be slow.
    Matched,
    /// A live rank may yet do its part, or nobody knows.
    Open,
    /// The operation waits for these ranks, which are not live.
    Stuck(Vec<u32>),
    /// The operation waits for these ranks, which are not live, and also for a live rank. MPI may
    /// not need the former.
    PartlyStuck(Vec<u32>),
}

/// `is_unchanged` picks the ranks that were all in their present states at one and the same moment.
pub(super) fn stuck_ranks<'a>(
    world: &World<'a>,
    messages: &MessageIndex<'a>,
    is_unchanged: impl Fn(Rank) -> bool,
) -> StuckRanks<'a> {
    let is_still = |rank: &Rank| {
        rank.has_records() && is_unchanged(*rank) && (is_blocked(*rank) || rank.has_finalized())
    };
    let still: Vec<Rank> = world.ranks.values().copied().filter(is_still).collect();
    let mut rule = Rule {
        world,
        messages,
        still: still.iter().map(|&rank| (rank.number(), rank)).collect(),
        collectives: HashMap::new(),
        disputed_bytes: HashMap::new(),
        steps_per_window_call: windows::steps_per_call(world),
        steps: 0,
    };

    let mut suspects = still;
    suspects.retain(|rank| !rank.has_finalized());
    loop {
        rule.collectives.clear();
        let mut stuck = StuckRanks::new();
        for &rank in &suspects {
            let blockers = rule.blockers(rank);
            if rule.steps > MAX_STEPS {
                return StuckRanks::new();
            }
            if let Some(blockers) = blockers {
                stuck.insert(rank.number(), blockers);
            } else {
                rule.still.remove(&rank.number());
            }
        }
        if stuck.len() == suspects.len() {
            return stuck;
        }

        suspects.retain(|rank| stuck.contains_key(&rank.number()));
        // Changing direction releases a chain of ranks in one pass, whichever way the chain runs.
        suspects.reverse();
    }
}

/// Whether nothing but the completion of its awaited operations can make the rank go on.
fn is_blocked(rank: Rank) -> bool {
    let snapshot = rank.snapshot;
    snapshot.doing == RankState::Waiting
        && snapshot.needs.is_some()
        && !snapshot.has_threads
        && !snapshot.is_gone
}

/// One collective call, which all members of a communicator make.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CollectiveId {
    communicator: CommunicatorId,
    ordinal: u64,
}

impl CollectiveId {
    fn of(operation: &Operation) -> Self {
        Self {
            communicator: operation.communicator,
            ordinal: operation.ordinal,
        }
    }
}

struct Rule<'r, 'a> {
    world: &'r World<'a>,
    messages: &'r MessageIndex<'a>,
    still: HashMap<u32, Rank<'a>>,
    /// The status of each collective is worked out once in each pass, for all of its members.
    collectives: HashMap<CollectiveId, Status>,
    /// How much each collective whose members disagree may have to move. Until it has had the time
    /// for that, it may only be slow.
    disputed_bytes: HashMap<CollectiveId, u64>,
    steps_per_window_call: u64,
    steps: u64,
}

/// What a receive asks for. `None` is a wildcard.
#[derive(PartialEq, Eq, Hash)]
struct ReceivePattern {
    communicator: CommunicatorId,
    sender: Option<u32>,
    tag: Option<u32>,
}

/// The messages that a rank's earlier receives have claimed, of those that are on their way to it.
#[derive(Default)]
struct Claims {
    /// The claims that are certain to be on one sender's messages with one envelope.
    certain: BTreeMap<(u32, Envelope), u64>,
    /// The other claims are counted by what their receives asked for.
    by_pattern: HashMap<ReceivePattern, u64>,
}

/// Messages that a receive could take.
struct Candidate {
    sender: u32,
    envelope: Envelope,
    unclaimed: u64,
}

impl<'a> Rule<'_, 'a> {
    /// Returns what keeps the rank from going on, or `None` if it may go on.
    fn blockers(&mut self, rank: Rank<'a>) -> Option<Vec<Blocker<'a>>> {
        // Overlapping calls may have reached MPI in another order than the record shows. What has
        // really matched must have had the time to finish.
        if !rank.snapshot.thread_calls.is_empty() {
            let sizes = rank
                .snapshot
                .operations
                .iter()
                .filter_map(|operation| operation.bytes);
            if !self.has_spun_enough(rank, &[], sizes.fold(0, u64::saturating_add)) {
                return None;
            }
        }

        let mut blockers = Vec::new();
        for (thread, call) in rank.calls() {
            self.steps += rank.snapshot.operations.len() as u64 / 8;
            blockers.extend(self.blockers_of_call(rank, thread, call.needs?)?);
        }
        Some(blockers)
    }

    /// Returns `None` if the call of this thread may return.
    fn blockers_of_call(
        &mut self,
        rank: Rank<'a>,
        thread: u32,
        wait_mode: WaitMode,
    ) -> Option<Vec<Blocker<'a>>> {
        let mut claims = Claims::default();
        let mut blockers = Vec::new();
        let mut is_any_open = false;
        let mut moving_bytes = 0u64;

        for operation in &rank.snapshot.operations {
            if self.steps > MAX_STEPS {
                return None;
            }
            let is_awaited = operation.is_awaited && operation.thread == thread;
            let status = match operation.kind {
                // A receive claims a message even if it is not awaited.
                OperationKind::Receive | OperationKind::Probe => {
                    self.receive_status(rank, operation, &mut claims)
                }
                _ if !is_awaited => continue,
                OperationKind::Send => self.send_status(rank, operation),
                OperationKind::Collective => {
                    match self.cached_collective_status(CollectiveId::of(operation)) {
                        Status::Matched => self.fence_status(rank, operation),
                        status => status,
                    }
                }
                OperationKind::Window => self.window_status(rank),
                OperationKind::Local => Status::Matched,
                OperationKind::Unknown => Status::Open,
            };
            if !is_awaited {
                continue;
            }

            match status {
                Status::Stuck(peers) => blockers.push(Blocker { operation, peers }),
                Status::PartlyStuck(peers) if operation.is_synchronous => {
                    blockers.push(Blocker { operation, peers });
                }
                _ if wait_mode == WaitMode::One => return None,
                Status::Matched => {
                    moving_bytes = moving_bytes.saturating_add(operation.bytes.unwrap_or(0));
                }
                Status::Open | Status::PartlyStuck(_) => is_any_open = true,
            }
        }

        let is_certain = |blocker: &Blocker| is_certain_to_block(rank, blocker);
        let is_stuck = match wait_mode {
            WaitMode::One => {
                blockers.iter().all(is_certain) || self.has_spun_enough(rank, &blockers, 0)
            }
            WaitMode::All if blockers.iter().any(is_certain) => {
                blockers.retain(is_certain);
                true
            }
            // A send that nobody receives may have been buffered long ago, while the rank waits for
            // something else.
            WaitMode::All => !is_any_open && self.has_spun_enough(rank, &blockers, moving_bytes),
        };
        (is_stuck && !blockers.is_empty()).then_some(blockers)
    }

    /// Whether the rank has used enough processor time to finish all that MPI could finish for it.
    fn has_spun_enough(&self, rank: Rank, blockers: &[Blocker], moving_bytes: u64) -> bool {
        let bytes = blockers
            .iter()
            .filter(|blocker| blocker.operation.kind == OperationKind::Collective)
            .filter_map(|Blocker { operation, .. }| {
                // A rank may read or write all of its own data without the others.
                if Context::of(rank, operation.communicator).kind() == ContextKind::File {
                    return operation.bytes;
                }
                self.disputed_bytes
                    .get(&CollectiveId::of(operation))
                    .copied()
            })
            .fold(moving_bytes, u64::saturating_add);
        rank.snapshot.still_cpu_ms >= BUFFERING_CPU_MS + bytes / MIN_BYTES_PER_MS
    }

    /// MPI matches receives in the order in which they were posted, so this must be called for each
    /// of a rank's receives in that order.
    fn receive_status(
        &mut self,
        rank: Rank<'a>,
        receive: &Operation,
        claims: &mut Claims,
    ) -> Status {
        if receive.is_cancelled {
            return Status::Matched;
        }
        let mut senders: Vec<u32> = match (receive.peer, self.world.members(receive.communicator)) {
            (Some(peer), _) => vec![peer],
            (None, Some(members)) => members.collect(),
            (None, None) => return Status::Open,
        };
        let Some(candidates) = self.candidates(rank, receive, &senders, claims) else {
            return Status::Open;
        };

        let pattern = ReceivePattern {
            communicator: receive.communicator,
            sender: receive.peer,
            tag: receive.tag,
        };
        let earlier_claims = claims.by_pattern.entry(pattern).or_default();
        let available = candidates
            .iter()
            .map(|candidate| candidate.unclaimed)
            .fold(0, u64::saturating_add);
        if available <= *earlier_claims {
            // A rank is said to wait for itself only if no other rank could send.
            if senders.len() > 1 {
                senders.retain(|&sender| sender != rank.number());
            }
            return Status::Stuck(senders);
        }

        match &candidates[..] {
            [only] if *earlier_claims == 0 => {
                *claims
                    .certain
                    .entry((only.sender, only.envelope))
                    .or_default() += 1;
            }
            _ => *earlier_claims += 1,
        }
        Status::Matched
    }

    /// Returns the unreceived messages that match a receive. Returns `None` if one of the senders is
    /// live, or if its messages are not known.
    fn candidates(
        &mut self,
        rank: Rank<'a>,
        receive: &Operation,
        senders: &[u32],
        claims: &Claims,
    ) -> Option<Vec<Candidate>> {
        self.steps += senders.len() as u64;

        let mut candidates = Vec::new();
        for &sender in senders {
            let sending_rank = *self.still.get(&sender)?;
            let unreceived = self.messages.unreceived(sending_rank, rank)?;
            let channels = self.messages.channels(sending_rank, rank);
            self.steps += channels.map_or(0, BTreeMap::len) as u64;

            for (envelope, messages) in unreceived {
                if !envelope.matches(sender, receive) {
                    continue;
                }
                let claimed = claims.certain.get(&(sender, envelope)).unwrap_or(&0);
                let unclaimed = messages.count.saturating_sub(*claimed);
                if unclaimed > 0 {
                    candidates.push(Candidate {
                        sender,
                        envelope,
                        unclaimed,
                    });
                }
            }
        }
        Some(candidates)
    }

    fn send_status(&mut self, rank: Rank<'a>, send: &Operation) -> Status {
        let Some(&receiver) = send.peer.and_then(|peer| self.still.get(&peer)) else {
            return Status::Open;
        };
        let envelope = Envelope::of(send);
        let matching_receives = receiver
            .posted_receives()
            .filter(|receive| envelope.matches(rank.number(), receive))
            .count() as u64;
        self.steps += (receiver.snapshot.operations.len() / 8) as u64 + 1;

        let is_matched = match self.messages.received_count(rank, receiver, envelope) {
            Some(received) => received.saturating_add(matching_receives) >= send.ordinal,
            None => match self.messages.unreceived(rank, receiver) {
                Some(unreceived) => matching_receives > 0 || !unreceived.contains_key(&envelope),
                None => return Status::Open,
            },
        };
        if is_matched {
            Status::Matched
        } else {
            Status::Stuck(vec![receiver.number()])
        }
    }
}

/// Whether no buffering or luck can complete the operation. A collective that all members have
/// entered, but disagree on, may end by luck. The rank is then among its own peers.
fn is_certain_to_block(rank: Rank, blocker: &Blocker) -> bool {
    let is_disputed = blocker.operation.kind == OperationKind::Collective
        && blocker.peers.contains(&rank.number());
    blocker.operation.is_synchronous && !is_disputed
}
