//! Rough starts for jobs that have no booking: the work before them, over the cores that do it.

use foldhash::HashMap;
use skep_model::{Condition, JobId, Timestamp};

use crate::timeline::{Class, Demand, Timeline};
use crate::wait::{Wait, Why};
use crate::{Gate, Snapshot};

/// Jobs that wait for a time or another job are looked for on the timeline until this many nodes have been.
const NODES_SEARCHED: usize = 4000;

/// To the next whole minute, so that it does not look different at every pass.
pub(crate) fn in_about(now: Timestamp, seconds: f64) -> Timestamp {
    const MINUTE: i64 = 60_000;
    // A century is as good as for ever, and still has a date.
    let millis = now.millis() + (seconds.min(3.2e9) * 1000.0) as i64;
    Timestamp::from_millis((millis + MINUTE - 1) / MINUTE * MINUTE)
}

pub(crate) struct Forecast {
    now: Timestamp,
    /// For each queue, the seconds that a core-second of each queue's work keeps its nodes busy for.
    costs: Vec<Vec<f64>>,
    busy_s: Vec<f64>,
    /// The latest booking in each queue.
    not_before: Vec<Timestamp>,
}

impl Forecast {
    pub fn new(snapshot: &Snapshot, timeline: &Timeline) -> Self {
        let site = snapshot.site;
        let now = snapshot.now;
        let queues = 0..site.queues.len();
        let mut common = vec![vec![0.0; queues.len()]; queues.len()];
        let mut within = Vec::new();
        for node in site.nodes.iter().filter(|node| node.is_up || node.is_away) {
            within.clear();
            within.extend(
                queues
                    .clone()
                    .filter(|&at| node.is_among(&site.queues[at].nodes)),
            );
            within.iter().for_each(|&a| {
                within
                    .iter()
                    .for_each(|&b| common[a][b] += f64::from(node.resources.cores))
            });
        }
        let costs = queues
            .clone()
            .map(|a| {
                queues
                    .clone()
                    .map(|b| common[a][b] / (common[a][a] * common[b][b]).max(1.0))
                    .collect()
            })
            .collect();
        let mut forecast = Self {
            now,
            costs,
            busy_s: vec![0.0; queues.len()],
            not_before: vec![now; queues.len()],
        };
        for job in snapshot.running {
            let queue = site
                .queues
                .iter()
                .position(|queue| queue.name == job.claim.needs.queue)
                .unwrap_or(0);
            forecast.add(
                queue,
                f64::from(job.cores()) * timeline.end_of(job).since(now).as_secs_f64(),
            );
        }
        forecast
    }

    pub fn add(&mut self, queue: usize, core_s: f64) {
        self.busy_s
            .iter_mut()
            .zip(&self.costs[queue])
            .for_each(|(busy, cost)| *busy += core_s * cost);
    }

    pub fn note_booking(&mut self, queue: usize, start: Timestamp) {
        self.not_before[queue] = self.not_before[queue].max(start);
    }

    pub fn next_start(&self, queue: usize) -> Timestamp {
        in_about(self.now, self.busy_s[queue]).max(self.not_before[queue])
    }
}

/// Gives starts to the jobs that wait for a time or for other jobs. `positions` has one for each of
/// `pending`, which is 0 if that starts now. `last_starts` says when the last follower of a job starts.
pub(crate) fn estimate_gated(
    snapshot: &Snapshot,
    timeline: &Timeline,
    gated: &[(usize, &Class)],
    positions: &[u32],
    last_starts: &HashMap<JobId, Timestamp>,
    waits: &mut [Wait],
) {
    let Snapshot {
        site,
        running,
        pending,
        now,
        ..
    } = *snapshot;
    // For each job and each array: when it starts, and when it ends.
    let mut times: HashMap<JobId, (Timestamp, Timestamp)> = HashMap::default();
    let has_dependents = gated
        .iter()
        .any(|&(at, _)| matches!(pending[at].gate, Gate::After(_)));
    let note = |times: &mut HashMap<_, _>,
                id: JobId,
                array: Option<JobId>,
                start: Timestamp,
                limit_s: u32| {
        for id in has_dependents.then_some(id).into_iter().chain(array) {
            let (first, last) = times.entry(id).or_insert((start, start));
            *first = start.min(*first);
            *last = start.plus_seconds(limit_s).max(*last);
        }
    };
    if gated.is_empty() {
        return;
    }
    running.iter().for_each(|job| {
        note(
            &mut times,
            job.id,
            job.array,
            job.started_at,
            job.time_limit_s,
        )
    });
    // A job depends only on earlier ones, whose starts are known by then.
    let mut gated = gated.iter().peekable();
    let mut searches_left = NODES_SEARCHED / site.nodes.len().max(16);
    for (at, (job, position)) in pending.iter().zip(positions).enumerate() {
        let mut wait = position.checked_sub(1).map(|at| &mut waits[at as usize]);
        let limit_s = job.request.time_limit_s;
        if let Some((wait, (_, class))) = wait.as_mut().zip(gated.next_if(|(next, _)| *next == at))
        {
            let earliest = job.eligible_at.max(now);
            wait.start = match (&wait.why, job.gate) {
                (Why::EarliestStart, _) => Some(earliest),
                (&Why::ArrayLimit { limit, before }, _) => {
                    let begun = job
                        .array
                        .and_then(|(array, _)| times.get(&array))
                        .map_or(now, |(first, _)| *first);
                    Some(in_about(begun, f64::from(before / limit) * f64::from(limit_s)).max(now))
                }
                (Why::Dependency(..), Gate::After(all)) => {
                    all.iter().try_fold(earliest, |latest, dependency| {
                        let (start, end) = *times.get(&dependency.job)?;
                        Some(latest.max(if dependency.condition == Condition::After {
                            start
                        } else {
                            end
                        }))
                    })
                }
                (Why::Unfit(_), Gate::Unfit(waiting)) => waiting.estimated_start,
                _ => None,
            };
            // The newest job's owner is the likeliest to be looking.
            if let Some(from) = wait.start.filter(|_| {
                !matches!(wait.why, Why::ArrayLimit { .. } | Why::Unfit(_))
                    && (searches_left > 0 || at + 1 == pending.len())
            }) {
                searches_left = searches_left.saturating_sub(1);
                wait.start = timeline
                    .earliest(
                        &Demand {
                            request: &job.request,
                            shape: job.shape,
                            class,
                        },
                        from,
                    )
                    .map(|(start, _)| start);
            }
        }
        if let Some(start) = wait.as_ref().map_or(Some(now), |wait| wait.start) {
            note(
                &mut times,
                job.id,
                job.array.map(|(array, _)| array),
                start,
                limit_s,
            );
            if let Some((array, limit)) = job.array
                && job.followers > 0
            {
                let rounds = limit.map_or(0, |limit| job.followers.div_ceil(limit));
                let by_limit = in_about(start, f64::from(rounds) * f64::from(limit_s));
                let last = last_starts
                    .get(&job.id)
                    .map_or(by_limit, |&by_work| by_work.max(by_limit));
                note(&mut times, array, Some(array), last, limit_s);
            }
        }
    }
}
