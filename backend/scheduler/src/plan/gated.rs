//! Estimates the starts of the jobs that had no turn, because they wait for a time or for other jobs.

use foldhash::HashMap;
use skep_model::{Condition, Dependency, JobId, Timestamp};

use super::Schedule;
use super::forecast::roughly_after;
use crate::priority::PriorityOrder;
use crate::timeline::{Demand, NodeClass, Timeline};
use crate::wait::WaitCause;
use crate::{Gate, Pending, Snapshot};

/// Gated jobs are looked for on the timeline until this many nodes have been examined in all.
const MAX_NODES_EXAMINED: usize = 4000;
/// A search of a smaller cluster counts as examining this many nodes.
const MIN_NODES_PER_SEARCH: usize = 16;

/// When a job is expected to run. For an array, it spans all of the members.
#[derive(Clone, Copy)]
struct ExpectedRun {
    start: Timestamp,
    end: Timestamp,
}

struct Estimator<'a> {
    timeline: &'a Timeline<'a>,
    now: Timestamp,
    runs: HashMap<JobId, ExpectedRun>,
    /// Without dependencies, only the runs of arrays are ever looked up.
    has_dependencies: bool,
    searches_left: usize,
}

/// Fills in the starts of the gated jobs in `schedule`. `last_follower_starts` says for each job
/// with followers when the work ahead would let the last of those start.
pub(super) fn estimate_starts(
    snapshot: &Snapshot,
    timeline: &Timeline,
    order: &PriorityOrder,
    last_follower_starts: &HashMap<JobId, Timestamp>,
    schedule: &mut Schedule,
) {
    if order.gated.is_empty() {
        return;
    }

    let pending = snapshot.pending;
    let mut estimator = Estimator {
        timeline,
        now: snapshot.now,
        runs: HashMap::default(),
        has_dependencies: order
            .gated
            .iter()
            .any(|gated| matches!(pending[gated.pending_index].gate, Gate::After(_))),
        searches_left: MAX_NODES_EXAMINED / snapshot.cluster.nodes.len().max(MIN_NODES_PER_SEARCH),
    };
    for job in snapshot.running {
        estimator.note_run(job.id, job.array, job.started_at, job.time_limit_s);
    }

    // A job depends only on earlier ones, whose starts are known by the time it is reached.
    let mut gated_jobs = order.gated.iter().peekable();
    for (index, job) in pending.iter().enumerate() {
        let start = match schedule.entries[index].wait_index {
            None => Some(snapshot.now),
            Some(wait_index) => {
                let wait = &mut schedule.waits[wait_index as usize];
                if let Some(gated) = gated_jobs.next_if(|gated| gated.pending_index == index) {
                    let class = &order.claims.classes[gated.class];
                    let is_newest = index + 1 == pending.len();
                    wait.start = estimator.estimate(job, &gated.cause, class, is_newest);
                }
                wait.start
            }
        };

        if let Some(start) = start {
            let array = job.array.map(|(array, _)| array);
            estimator.note_run(job.id, array, start, job.request.time_limit_s);
            estimator.note_followers(job, start, last_follower_starts);
        }
    }
}

impl Estimator<'_> {
    fn estimate(
        &mut self,
        job: &Pending,
        cause: &WaitCause,
        class: &NodeClass,
        is_newest: bool,
    ) -> Option<Timestamp> {
        let eligible_at = job.eligible_at.max(self.now);
        let gate_opens = match (cause, job.gate) {
            (WaitCause::EarliestStart, _) => eligible_at,
            (WaitCause::Dependencies { .. }, Gate::After(dependencies)) => {
                self.when_all_are_met(dependencies, eligible_at)?
            }
            (
                &WaitCause::ArrayLimit {
                    limit,
                    members_ahead,
                },
                _,
            ) => return Some(self.start_in_array(job, members_ahead / limit)),
            (WaitCause::Unfit(_), Gate::Unfit(waiting)) => return waiting.estimated_start,
            _ => return None,
        };

        // The newest job always gets a search, since its owner is the likeliest to be looking.
        if self.searches_left == 0 && !is_newest {
            return Some(gate_opens);
        }
        self.searches_left = self.searches_left.saturating_sub(1);
        let demand = Demand {
            request: &job.request,
            shape: job.shape,
            class,
        };
        Some(self.timeline.earliest(&demand, gate_opens)?.start)
    }

    fn when_all_are_met(
        &self,
        dependencies: &[Dependency],
        not_before: Timestamp,
    ) -> Option<Timestamp> {
        let mut all_met = not_before;
        for dependency in dependencies {
            let run = self.runs.get(&dependency.job)?;
            let met = if dependency.condition == Condition::After {
                run.start
            } else {
                run.end
            };
            all_met = all_met.max(met);
        }
        Some(all_met)
    }

    /// An array with a limit is taken to run in rounds, each of which uses its whole time limit.
    fn start_in_array(&self, job: &Pending, rounds_ahead: u32) -> Timestamp {
        let array_run = job.array.and_then(|(array, _)| self.runs.get(&array));
        let array_start = array_run.map_or(self.now, |run| run.start);
        let delay_s = f64::from(rounds_ahead) * f64::from(job.request.time_limit_s);
        roughly_after(array_start, delay_s).max(self.now)
    }

    fn note_run(&mut self, id: JobId, array: Option<JobId>, start: Timestamp, time_limit_s: u32) {
        if self.has_dependencies {
            self.extend_run(id, start, time_limit_s);
        }
        if let Some(array) = array {
            self.extend_run(array, start, time_limit_s);
        }
    }

    /// Extends the run of a job's array to the last of the job's followers.
    fn note_followers(
        &mut self,
        job: &Pending,
        start: Timestamp,
        last_follower_starts: &HashMap<JobId, Timestamp>,
    ) {
        let Some((array, limit)) = job.array else {
            return;
        };
        if job.followers == 0 {
            return;
        }

        let time_limit_s = job.request.time_limit_s;
        let rounds = limit.map_or(0, |limit| job.followers.div_ceil(limit));
        let mut last_start = roughly_after(start, f64::from(rounds) * f64::from(time_limit_s));
        if let Some(&by_work_ahead) = last_follower_starts.get(&job.id) {
            last_start = last_start.max(by_work_ahead);
        }
        self.extend_run(array, last_start, time_limit_s);
    }

    fn extend_run(&mut self, id: JobId, start: Timestamp, time_limit_s: u32) {
        let end = start.plus_seconds(time_limit_s);
        let run = self.runs.entry(id).or_insert(ExpectedRun { start, end });
        run.start = run.start.min(start);
        run.end = run.end.max(end);
    }
}
