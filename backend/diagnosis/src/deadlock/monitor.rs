//! Follows one running job from its nodes' sweeps, and decides when to look for a deadlock.
//!
//! Nodes have no common clock. But a rank that shows the same progress in a sweep that came before a request, and in
//! the answer to that request, was in that state when the request was made. So all such ranks were, at once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use skep_model::{
    Finding, LaunchRecords, NodeName, RankActivity, RankSnapshot, RankState, WatchReport,
};

use crate::activity::{STALL, activity, no_progress, stalled_for};
use crate::deadlock::deadlock;
use crate::world::{World, worlds};

/// A rank that has not moved for this long is worth a closer look.
pub const STILL_MS: u64 = 450;
const LEAST_PAUSE: Duration = Duration::from_millis(400);
/// Books are large, so a job that is still moving is asked for them the less often the more ranks it has.
const PAUSE_PER_RANK: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const ANSWER_PATIENCE: Duration = Duration::from_secs(10);

/// By launch and rank.
type Progress = BTreeMap<(u64, u32), u64>;

#[derive(Default)]
pub struct DeadlockMonitor {
    latest: BTreeMap<NodeName, Vec<LaunchRecords>>,
    /// The last request, and which ranks were still then.
    asked: Option<(Instant, Progress)>,
    /// How many requests in a row were about the same ranks in the same states.
    repeats: u32,
    open: Option<Inquiry>,
    is_proven: Arc<AtomicBool>,
}

pub struct Inquiry {
    round: u64,
    before: Progress,
    silent: BTreeSet<NodeName>,
    answers: BTreeMap<NodeName, Vec<LaunchRecords>>,
    /// An earlier one has found a deadlock.
    is_proven: Arc<AtomicBool>,
}

pub enum Step {
    /// Have each of these nodes sweep, and answer with this round.
    Ask(u64, BTreeSet<NodeName>),
    /// All have answered. Judging may take a while.
    Judge(Inquiry),
}

pub fn is_still(view: &RankSnapshot) -> bool {
    view.doing == RankState::Finished
        || (view.still_ms >= STILL_MS
            && matches!(view.doing, RankState::Waiting | RankState::Finalizing))
}

fn worlds_of(nodes: &BTreeMap<NodeName, Vec<LaunchRecords>>) -> Vec<World<'_>> {
    worlds(nodes.iter().map(|(node, launches)| (node, &launches[..])))
}

impl DeadlockMonitor {
    /// `new_round` must never give a number twice, even after a restart.
    pub fn on_sweep(
        &mut self,
        node: &NodeName,
        sweep: WatchReport,
        now: Instant,
        new_round: impl FnOnce() -> u64,
    ) -> Option<Step> {
        if let Some(round) = sweep.round {
            let inquiry = self
                .open
                .as_mut()
                .filter(|inquiry| inquiry.round == round)?;
            inquiry.silent.remove(node);
            inquiry.answers.insert(node.clone(), sweep.launches);
            return self
                .open
                .take_if(|inquiry| inquiry.silent.is_empty())
                .map(Step::Judge);
        }
        self.latest.insert(node.clone(), sweep.launches);
        let since = self
            .asked
            .as_ref()
            .map_or(Duration::MAX, |(at, _)| now.saturating_duration_since(*at));
        if since < LEAST_PAUSE || (self.open.is_some() && since < ANSWER_PATIENCE) {
            return None;
        }
        let launches = self.latest.values().flatten();
        let views =
            launches.flat_map(|launch| launch.ranks.iter().map(|view| (launch.launch, view)));
        let (still, moving): (Vec<_>, Vec<_>) = views.partition(|(_, view)| is_still(view));
        still
            .iter()
            .find(|(_, view)| view.needs.is_some() && view.doing == RankState::Waiting)?;
        let before: Progress = still
            .iter()
            .map(|(launch, view)| ((*launch, view.rank), view.progress))
            .collect();
        // Nothing but time on a processor can change the verdict on the same states.
        let repeats = if self.asked.as_ref().is_some_and(|(_, last)| *last == before) {
            self.repeats + 1
        } else {
            0
        };
        let for_size = if moving.is_empty() {
            Duration::ZERO
        } else {
            PAUSE_PER_RANK * (still.len() + moving.len()) as u32
        };
        let pause = (LEAST_PAUSE.mul_f64(1.4f64.powi(repeats.min(20) as i32)) + for_size)
            .min(LONGEST_PAUSE);
        if since < pause && !self.is_proven.load(Ordering::Relaxed) {
            return None;
        }
        let has_still_ranks = |launches: &[LaunchRecords]| {
            launches
                .iter()
                .flat_map(|launch| &launch.ranks)
                .any(is_still)
        };
        let silent: BTreeSet<_> = self
            .latest
            .iter()
            .filter(|(_, launches)| has_still_ranks(launches))
            .map(|(node, _)| node.clone())
            .collect();
        let round = new_round();
        self.asked = Some((now, before.clone()));
        self.repeats = repeats;
        self.open = Some(Inquiry {
            round,
            before,
            silent: silent.clone(),
            answers: BTreeMap::new(),
            is_proven: self.is_proven.clone(),
        });
        Some(Step::Ask(round, silent))
    }

    pub fn activities(&self) -> Vec<RankActivity> {
        let each = |world: &World| {
            world
                .ranks
                .values()
                .map(|&rank| activity(rank, world.size))
                .collect::<Vec<_>>()
        };
        worlds_of(&self.latest).iter().flat_map(each).collect()
    }

    /// It lasts only for as long as it is true.
    pub fn stall(&self) -> Option<Finding> {
        let stalled = |world: &World| {
            Some(no_progress(
                world,
                stalled_for(world).filter(|&stalled| stalled >= STALL)?,
            ))
        };
        worlds_of(&self.latest).iter().find_map(stalled)
    }
}

impl Inquiry {
    /// One that leaves some ranks out is told only when it is found again, since those may be about to join it.
    pub fn deadlock(&self) -> Option<Finding> {
        let was_proven = self.is_proven.swap(false, Ordering::Relaxed);
        worlds_of(&self.answers).iter().find_map(|world| {
            let found = deadlock(world, |rank| {
                self.before.get(&(world.launch, rank.number())) == Some(&rank.view.progress)
            })?;
            let finished = world
                .ranks
                .values()
                .filter(|rank| rank.has_finalized())
                .map(|rank| rank.number());
            let settled: BTreeSet<u32> = found
                .ranks
                .iter()
                .map(|place| place.rank)
                .chain(finished)
                .collect();
            self.is_proven.store(true, Ordering::Relaxed);
            (was_proven || settled.len() == world.size as usize).then_some(found)
        })
    }
}
