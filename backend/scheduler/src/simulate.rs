//! Replays jobs through [`crate::plan`], with a clock that jumps from event to event.

use std::collections::{BTreeMap, BTreeSet};

use skep_model::{JobId, NodeAssignment, Shape, Timestamp};

use crate::{
    Claim, ClusterView, Gate, Ledger, Pending, Request, Running, Schedule, Snapshot, Start, plan,
};

/// A job that is submitted during a replay.
#[derive(Debug, Clone)]
pub struct Arrival<'a> {
    pub at: Timestamp,
    pub claim: &'a Claim,
    pub request: Request,
    pub shape: Shape,
    /// The job really runs for this long, unless its time limit is shorter.
    pub run_s: u32,
}

/// When and where a job has run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Run {
    pub start: Timestamp,
    pub end: Timestamp,
    pub parts: Vec<NodeAssignment>,
}

/// Returns the run of each job, or `None` for one that never starts. `arrivals` must be in order of
/// time, and each one's index is its id. `observe` sees every pass.
pub fn replay(
    cluster: &ClusterView,
    arrivals: &[Arrival],
    mut observe: impl FnMut(&Snapshot, &Schedule),
) -> Vec<Option<Run>> {
    let mut replay = Replay {
        cluster,
        arrivals,
        arrived: 0,
        ledger: Ledger::default(),
        pending: Vec::new(),
        running: BTreeMap::new(),
        ends: BTreeSet::new(),
        finished: vec![None; arrivals.len()],
        next_change: None,
    };
    while let Some(now) = replay.next_event() {
        replay.end_jobs(now);
        replay.admit_arrivals(now);
        replay.run_pass(now, &mut observe);
    }
    replay.finished
}

/// Jobs are known here by their indices in `arrivals`.
struct Replay<'a> {
    cluster: &'a ClusterView,
    arrivals: &'a [Arrival<'a>],
    /// The number of jobs that have arrived so far.
    arrived: usize,
    ledger: Ledger,
    pending: Vec<Pending<'a>>,
    running: BTreeMap<usize, Run>,
    /// The running jobs, in the order in which they end.
    ends: BTreeSet<(Timestamp, usize)>,
    finished: Vec<Option<Run>>,
    /// The time at which the last pass asked for the next.
    next_change: Option<Timestamp>,
}

impl Replay<'_> {
    fn next_event(&self) -> Option<Timestamp> {
        let next_arrival = self.arrivals.get(self.arrived).map(|job| job.at);
        let next_end = self.ends.first().map(|(end, _)| *end);
        [next_arrival, next_end, self.next_change]
            .into_iter()
            .flatten()
            .min()
    }

    fn end_jobs(&mut self, now: Timestamp) {
        while let Some(&(end, index)) = self.ends.first()
            && end == now
        {
            self.ends.pop_first();
            let run = self
                .running
                .remove(&index)
                .expect("only running jobs have an end");

            let cores: u32 = run.parts.iter().map(|part| part.resources.cores).sum();
            let gpus = self.arrivals[index]
                .request
                .total_gpus(&self.arrivals[index].shape);
            let core_s = self.cluster.policy.cost(cores, gpus) * now.since(run.start).as_secs_f64();
            let Claim { user, group, .. } = self.arrivals[index].claim;
            self.ledger
                .charge(user, group.as_ref(), core_s, now, &self.cluster.policy);
            self.finished[index] = Some(run);
        }
    }

    fn admit_arrivals(&mut self, now: Timestamp) {
        while let Some(job) = self.arrivals.get(self.arrived)
            && job.at <= now
        {
            self.pending.push(Pending {
                id: JobId(self.arrived as i64),
                claim: job.claim,
                request: job.request,
                shape: &job.shape,
                gate: Gate::Open,
                eligible_at: now,
                array: None,
                followers: 0,
            });
            self.arrived += 1;
        }
    }

    fn run_pass(&mut self, now: Timestamp, observe: impl FnOnce(&Snapshot, &Schedule)) {
        // A pass with no job to place does not look at the running ones.
        let running = if self.pending.is_empty() {
            Vec::new()
        } else {
            self.running_jobs()
        };
        let snapshot = Snapshot {
            cluster: self.cluster,
            ledger: &self.ledger,
            running: &running,
            pending: &self.pending,
            now,
        };
        let schedule = plan(&snapshot);
        observe(&snapshot, &schedule);

        self.next_change = schedule.next_change;
        if !schedule.starts.is_empty() {
            self.pending
                .retain(|job| schedule.wait_of(job.id).is_some());
        }
        for start in schedule.starts {
            self.start_job(start, now);
        }
    }

    fn running_jobs(&self) -> Vec<Running<'_>> {
        let jobs = self.running.iter().map(|(&index, run)| Running {
            id: JobId(index as i64),
            claim: self.arrivals[index].claim,
            parts: &run.parts,
            started_at: run.start,
            time_limit_s: self.arrivals[index].request.time_limit_s,
            array: None,
        });
        jobs.collect()
    }

    fn start_job(&mut self, start: Start, now: Timestamp) {
        let index = start.job.0 as usize;
        let job = &self.arrivals[index];
        if start.in_turn {
            self.ledger
                .note_turn(&job.claim.user, &job.claim.needs.queue, now);
        }

        let end = now.plus_seconds(job.run_s.min(job.request.time_limit_s).max(1));
        let run = Run {
            start: now,
            end,
            parts: start.parts,
        };
        self.ends.insert((end, index));
        self.running.insert(index, run);
    }
}
