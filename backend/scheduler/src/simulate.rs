//! Replays jobs through [`crate::plan`], with a clock that jumps from event to event.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use skep_model::{JobId, NodeAssignment, Shape, Timestamp};

use crate::{
    Claim, ClusterView, Gate, Ledger, Pending, Request, Running, Schedule, Snapshot, plan,
};

#[derive(Debug, Clone)]
pub struct Arrival<'a> {
    pub at: Timestamp,
    pub claim: &'a Claim,
    pub request: Request,
    pub shape: Shape,
    /// How long it really runs, unless its limit is shorter.
    pub run_s: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Run {
    pub start: Timestamp,
    pub end: Timestamp,
    pub parts: Vec<NodeAssignment>,
}

/// `arrivals` are in order of time, and each one's index is its id. `watch` sees every pass. A job that
/// never starts has no run.
pub fn replay(
    site: &ClusterView,
    arrivals: &[Arrival],
    mut watch: impl FnMut(&Snapshot, &Schedule),
) -> Vec<Option<Run>> {
    let mut runs: Vec<Option<Run>> = vec![None; arrivals.len()];
    let mut ledger = Ledger::default();
    let mut pending = Vec::new();
    let mut running = BTreeMap::new();
    let mut ends: BinaryHeap<Reverse<(Timestamp, usize)>> = BinaryHeap::new();
    let mut coming = arrivals.iter().enumerate().peekable();
    let mut next_change = None;
    while let Some(now) = [
        coming.peek().map(|(_, job)| job.at),
        ends.peek().map(|end| end.0.0),
        next_change,
    ]
    .into_iter()
    .flatten()
    .min()
    {
        while let Some(&Reverse((_, at))) = ends.peek().filter(|end| end.0.0 == now) {
            ends.pop();
            let (run, claim): (Run, _) = (
                running.remove(&at).expect("it has an end"),
                arrivals[at].claim,
            );
            let core_s = run
                .parts
                .iter()
                .map(|part| f64::from(part.resources.cores))
                .sum::<f64>()
                * now.since(run.start).as_secs_f64();
            ledger.charge(&claim.user, claim.group.as_ref(), core_s, now, &site.policy);
            runs[at] = Some(run);
        }
        while let Some((
            at,
            Arrival {
                claim,
                request,
                shape,
                ..
            },
        )) = coming.next_if(|(_, job)| job.at <= now)
        {
            pending.push(Pending {
                followers: 0,
                id: JobId(at as i64),
                claim,
                request: *request,
                shape,
                gate: Gate::Open,
                eligible_at: now,
                array: None,
            });
        }

        let view = |(&at, run): (&usize, _)| {
            let (Run { start, parts, .. }, job): (&Run, _) = (run, &arrivals[at]);
            Running {
                id: JobId(at as i64),
                claim: job.claim,
                parts,
                started_at: *start,
                time_limit_s: job.request.time_limit_s,
                array: None,
            }
        };
        let views: Vec<Running> = running
            .iter()
            .filter(|_| !pending.is_empty())
            .map(view)
            .collect();
        let snapshot = Snapshot {
            site,
            ledger: &ledger,
            running: &views,
            pending: &pending,
            now,
        };
        let schedule = plan(&snapshot);
        watch(&snapshot, &schedule);
        next_change = schedule.next_change;
        if !schedule.starts.is_empty() {
            pending.retain(|job| schedule.wait_of(job.id).is_some());
        }
        for start in schedule.starts {
            let at = start.job.0 as usize;
            let job = &arrivals[start.job.0 as usize];
            if start.in_turn {
                ledger.note_turn(&job.claim.user, &job.claim.needs.queue, now);
            }
            let end = now.plus_seconds(job.run_s.min(job.request.time_limit_s).max(1));
            ends.push(Reverse((end, at)));
            running.insert(
                at,
                Run {
                    start: now,
                    end,
                    parts: start.parts,
                },
            );
        }
    }
    runs
}
