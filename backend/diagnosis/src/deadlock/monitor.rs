//! Follows one running job through its nodes' reports, and decides when to look for a deadlock.
//!
//! Nodes have no common clock. But a rank that shows the same progress in a report from before a
//! request, and in the answer to that request, was in that state when the request was made. So all
//! such ranks were in their states at once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use skep_model::{
    Finding, LaunchRecords, NodeName, RankActivity, RankSnapshot, RankState, WatchReport,
};

use super::find_deadlock;
use crate::activity::rank_activity;
use crate::stall::{LONG_STALL, stall_duration, stall_finding};
use crate::world::{Rank, World, worlds};

/// A rank that has not moved for this long is worth a closer look.
pub const STILL_MS: u64 = 450;

/// The shortest time between two requests for the ranks' records.
const MIN_PAUSE: Duration = Duration::from_millis(400);
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// Records are large. So the more ranks a job has, the less often it is asked while it still moves.
const PAUSE_PER_RANK: Duration = Duration::from_millis(10);
/// The pause grows by this factor with each request about the same ranks in the same states, since
/// nothing but time on a processor can change the verdict on those.
const BACKOFF: f64 = 1.4;
/// No new request is made for this long, while a node has yet to answer the last one.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

type LaunchesByNode = BTreeMap<NodeName, Vec<LaunchRecords>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RankId {
    launch: u64,
    rank: u32,
}

/// The progress counter of each rank that stands still.
type StillRanks = BTreeMap<RankId, u64>;

#[derive(Default)]
pub struct DeadlockMonitor {
    latest_reports: LaunchesByNode,
    last_request: Option<Request>,
    /// The inquiry that some nodes have yet to answer.
    open_inquiry: Option<Inquiry>,
    /// The last inquiry that was judged has found a deadlock.
    was_found: Arc<AtomicBool>,
}

struct Request {
    made_at: Instant,
    still_ranks: StillRanks,
    /// How many requests just before this one were about the same ranks in the same states.
    repeats: u32,
}

/// One request for the ranks' full records, and the nodes' answers to it.
pub struct Inquiry {
    round: u64,
    /// The ranks that stood still before the request was made.
    still_ranks: StillRanks,
    awaited_nodes: BTreeSet<NodeName>,
    answers: LaunchesByNode,
    /// This flag is shared with the monitor, because an inquiry is judged on another thread.
    was_found: Arc<AtomicBool>,
}

/// A launch that can never end, and the finding that says why.
pub struct DeadlockedLaunch {
    pub launch: u64,
    pub finding: Finding,
}

/// What the monitor's owner must do next.
pub enum Step {
    /// Each of these nodes must read its ranks' records, and answer with this round.
    Ask(u64, BTreeSet<NodeName>),
    /// All nodes have answered. Judging their answers may take a while.
    Judge(Inquiry),
}

fn is_still(snapshot: &RankSnapshot) -> bool {
    match snapshot.doing {
        RankState::Finished => true,
        RankState::Waiting | RankState::Finalizing => snapshot.still_ms >= STILL_MS,
        RankState::Polling | RankState::Reading | RankState::Computing => false,
    }
}

fn worlds_of(nodes: &LaunchesByNode) -> Vec<World<'_>> {
    worlds(nodes.iter().map(|(node, launches)| (node, &launches[..])))
}

/// A count of the ranks in the nodes' latest reports.
#[derive(Default)]
struct Census {
    still_ranks: StillRanks,
    nodes_with_still_ranks: BTreeSet<NodeName>,
    rank_count: u32,
    is_any_moving: bool,
    /// A still rank waits in a call that the probe follows, so a deadlock could be proven.
    is_any_blocked: bool,
}

impl Census {
    fn of(reports: &LaunchesByNode) -> Self {
        let mut census = Self::default();
        for (node, launches) in reports {
            for launch in launches {
                for snapshot in &launch.ranks {
                    census.add(node, launch.launch, snapshot);
                }
            }
        }
        census
    }

    fn add(&mut self, node: &NodeName, launch: u64, snapshot: &RankSnapshot) {
        self.rank_count += 1;
        if !is_still(snapshot) {
            self.is_any_moving = true;
            return;
        }

        let id = RankId {
            launch,
            rank: snapshot.rank,
        };
        self.still_ranks.insert(id, snapshot.progress);
        self.is_any_blocked |= snapshot.doing == RankState::Waiting && snapshot.needs.is_some();
        if !self.nodes_with_still_ranks.contains(node) {
            self.nodes_with_still_ranks.insert(node.clone());
        }
    }

    fn pause_between_requests(&self, repeats: u32) -> Duration {
        let mut pause = MIN_PAUSE.mul_f64(BACKOFF.powi(repeats.min(20) as i32));
        if self.is_any_moving {
            pause += PAUSE_PER_RANK * self.rank_count;
        }
        pause.min(MAX_PAUSE)
    }
}

impl DeadlockMonitor {
    /// Takes in a node's report. `new_round` must never give a number twice, even after a restart.
    pub fn on_watch_report(
        &mut self,
        node: &NodeName,
        report: WatchReport,
        now: Instant,
        new_round: impl FnOnce() -> u64,
    ) -> Option<Step> {
        if let Some(round) = report.round {
            return self.on_answer(node, round, report.launches);
        }
        self.latest_reports.insert(node.clone(), report.launches);
        self.ask_if_due(now, new_round)
    }

    fn on_answer(
        &mut self,
        node: &NodeName,
        round: u64,
        launches: Vec<LaunchRecords>,
    ) -> Option<Step> {
        let inquiry = self.open_inquiry.as_mut()?;
        if inquiry.round != round {
            return None;
        }

        inquiry.awaited_nodes.remove(node);
        inquiry.answers.insert(node.clone(), launches);
        if !inquiry.awaited_nodes.is_empty() {
            return None;
        }
        self.open_inquiry.take().map(Step::Judge)
    }

    fn ask_if_due(&mut self, now: Instant, new_round: impl FnOnce() -> u64) -> Option<Step> {
        let since_request = match &self.last_request {
            Some(request) => now.saturating_duration_since(request.made_at),
            None => Duration::MAX,
        };
        let is_awaiting_answers = self.open_inquiry.is_some() && since_request < ANSWER_TIMEOUT;
        if since_request < MIN_PAUSE || is_awaiting_answers {
            return None;
        }

        let census = Census::of(&self.latest_reports);
        if !census.is_any_blocked {
            return None;
        }

        let repeats = match &self.last_request {
            Some(request) if request.still_ranks == census.still_ranks => request.repeats + 1,
            _ => 0,
        };
        let needs_confirmation = self.was_found.load(Ordering::Relaxed);
        if since_request < census.pause_between_requests(repeats) && !needs_confirmation {
            return None;
        }

        let round = new_round();
        self.last_request = Some(Request {
            made_at: now,
            still_ranks: census.still_ranks.clone(),
            repeats,
        });
        self.open_inquiry = Some(Inquiry {
            round,
            still_ranks: census.still_ranks,
            awaited_nodes: census.nodes_with_still_ranks.clone(),
            answers: BTreeMap::new(),
            was_found: self.was_found.clone(),
        });
        Some(Step::Ask(round, census.nodes_with_still_ranks))
    }

    /// Returns what each rank was doing in the latest reports.
    pub fn activities(&self) -> Vec<RankActivity> {
        let mut activities = Vec::new();
        for world in worlds_of(&self.latest_reports) {
            activities.extend(
                world
                    .ranks
                    .values()
                    .map(|&rank| rank_activity(rank, world.size)),
            );
        }
        activities
    }

    /// Returns a finding for as long as a launch makes no progress.
    pub fn stall(&self) -> Option<Finding> {
        worlds_of(&self.latest_reports).iter().find_map(|world| {
            let stalled = stall_duration(world)?;
            (stalled >= LONG_STALL).then(|| stall_finding(world, stalled))
        })
    }
}

impl Inquiry {
    /// Judges the answers. A deadlock that leaves some ranks out is returned only when it is found
    /// a second time, since those ranks may be about to join it.
    pub fn deadlock(&self) -> Option<DeadlockedLaunch> {
        let was_found_before = self.was_found.swap(false, Ordering::Relaxed);

        for world in worlds_of(&self.answers) {
            let is_unchanged = |rank: Rank| {
                let id = RankId {
                    launch: world.launch,
                    rank: rank.number(),
                };
                self.still_ranks.get(&id) == Some(&rank.snapshot.progress)
            };
            let Some(deadlock) = find_deadlock(&world, is_unchanged) else {
                continue;
            };

            self.was_found.store(true, Ordering::Relaxed);
            if was_found_before || covers_all_ranks(&deadlock, &world) {
                return Some(DeadlockedLaunch {
                    launch: world.launch,
                    finding: deadlock,
                });
            }
        }
        None
    }
}

/// Whether every rank is either part of the deadlock or has finished.
fn covers_all_ranks(deadlock: &Finding, world: &World) -> bool {
    let mut covered: BTreeSet<u32> = deadlock.ranks.iter().map(|place| place.rank).collect();
    let finished = world.ranks.values().filter(|rank| rank.has_finalized());
    covered.extend(finished.map(|rank| rank.number()));
    covered.len() == world.size as usize
}
