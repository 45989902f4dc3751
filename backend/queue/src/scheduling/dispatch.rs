//! Starts the jobs that the scheduler picks.
//!
//! A pass over a long queue costs more than a short job does. So after a full pass, the next one is put
//! off in proportion to the queue's length. Until then, cores that come free go to the front of the order
//! that the full pass gave.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, OnceLock};

use skep_model::{Event, JobId, NodeName, Timestamp};
use skep_scheduler::{ClusterView, Schedule, Start};

use crate::Queue;
use crate::scheduling::pass::{PassEntry, run_pass};
use crate::scheduling::snapshot::QueueSnapshot;

/// Priorities change with time alone, so waiting jobs are looked at this often in any case.
const PASS_EVERY_S: u32 = 60;
/// With up to this many jobs, every pass is a full one.
const SHORT_QUEUE: usize = 200;
/// With this much rest between them, full passes take about a twentieth of a core.
const JOBS_PER_MS_OF_REST: usize = 40;
/// A quick pass sees this many more jobs than there are freed cores, so that it too can fill gaps.
const QUICK_DEPTH: usize = 32;

#[derive(Default)]
pub(crate) struct Passes {
    /// The time at which to schedule again, even if nothing happens.
    pub next: Option<Timestamp>,
    /// The cores that have come free since the last pass.
    pub freed_cores: usize,
    /// The timed runs that the last full pass would have started, but for builds on these nodes.
    pub awaiting_builds: Vec<(JobId, Vec<NodeName>)>,
    /// The time of the last full pass, and the view that it had.
    last_full: Option<(Timestamp, Arc<ClusterView>)>,
    /// The waiting jobs, in the order of the last full pass.
    order: VecDeque<JobId>,
}

impl Queue {
    /// Starts what can start. After a full pass, it returns a snapshot that says why the other jobs wait.
    pub fn dispatch(&mut self) -> Option<QueueSnapshot> {
        self.announce_starts_and_ends();
        self.refresh_view();
        let freed_cores = std::mem::take(&mut self.passes.freed_cores);

        let Some(rest_end) = self.end_of_rest() else {
            return Some(self.full_pass());
        };
        if freed_cores > 0 {
            self.quick_pass(freed_cores + QUICK_DEPTH);
        }
        self.passes.next = Some(rest_end);
        None
    }

    /// Returns the time until which the next full pass is put off, unless it is due now.
    fn end_of_rest(&self) -> Option<Timestamp> {
        let (last_at, last_view) = self.passes.last_full.as_ref()?;
        if self.jobs.count() <= SHORT_QUEUE || !Arc::ptr_eq(last_view, &self.cluster.view) {
            return None;
        }
        let end = last_at.plus_millis((self.jobs.count() / JOBS_PER_MS_OF_REST) as i64);
        (*last_at..end).contains(&self.now).then_some(end)
    }

    fn full_pass(&mut self) -> QueueSnapshot {
        self.keep_members_ready();
        let mut build_waits = self.hand_over_to_slurm();
        // A job that has just started in Slurm may be what another one waits for.
        while self.announce_starts_and_ends() || self.keep_members_ready() {
            build_waits = self.hand_over_to_slurm();
        }
        build_waits.extend(self.dispatch_builds());
        let (entries, schedule) = self.start_all_that_can();

        let mut next = schedule.next_change;
        if !schedule.waits.is_empty() || !build_waits.is_empty() {
            let regular = self.now.plus_seconds(PASS_EVERY_S);
            next = Some(next.map_or(regular, |change| change.min(regular)));
        }
        self.passes = Passes {
            next,
            freed_cores: 0,
            awaiting_builds: std::mem::take(&mut self.passes.awaiting_builds),
            last_full: Some((self.now, self.cluster.view.clone())),
            order: schedule.waits.iter().map(|wait| wait.job).collect(),
        };

        QueueSnapshot {
            view: self.cluster.view.clone(),
            setup: self.cluster.setup.clone(),
            schedule,
            ledger: self.ledger.clone(),
            entries,
            build_waits,
            running_by_owner: OnceLock::new(),
        }
    }

    /// Runs passes until one changes nothing that the next would see. Returns the jobs and the last schedule.
    fn start_all_that_can(&mut self) -> (Vec<PassEntry>, Schedule) {
        loop {
            let entries: Vec<PassEntry> = self.jobs.iter().map(PassEntry::from).collect();
            let mut schedule = run_pass(&self.cluster.view, &self.ledger, entries.iter(), self.now);
            self.passes.awaiting_builds = self.put_off_timed_runs(&mut schedule.starts);
            if schedule.starts.is_empty() {
                return (entries, schedule);
            }
            // While the entries share the jobs, each job that starts would have to be copied.
            drop(entries);

            if !self.make_members_for(&schedule).is_empty() {
                continue;
            }
            let has_met_dependency = self.start_jobs(std::mem::take(&mut schedule.starts));
            if !has_met_dependency {
                return (self.jobs.iter().map(PassEntry::from).collect(), schedule);
            }
        }
    }

    /// Schedules only the running jobs and the first `depth` waiting ones.
    fn quick_pass(&mut self, depth: usize) {
        let front = self.front_of_order(depth);
        let mut ids = BTreeSet::new();
        for &id in front.iter().chain(self.jobs.placed()) {
            ids.insert(id);
            ids.insert(self.jobs[id].job().submitted_id());
        }

        loop {
            let entries: Vec<PassEntry> = ids
                .iter()
                .map(|&id| PassEntry::from(&self.jobs[id]))
                .collect();
            let mut schedule = run_pass(&self.cluster.view, &self.ledger, entries.iter(), self.now);
            drop(entries);
            self.put_off_timed_runs(&mut schedule.starts);

            let made = self.make_members_for(&schedule);
            if made.is_empty() {
                self.start_jobs(schedule.starts);
                return;
            }
            for &id in made.iter().rev() {
                self.passes.order.push_front(id);
            }
            ids.extend(made);
        }
    }

    /// Returns the first jobs of the last full pass's order that still wait, and drops the others among them.
    fn front_of_order(&mut self, depth: usize) -> Vec<JobId> {
        let mut front = Vec::new();
        while front.len() < depth
            && let Some(id) = self.passes.order.pop_front()
        {
            if self
                .jobs
                .get(id)
                .is_some_and(|active| active.job().is_waiting())
            {
                front.push(id);
            }
        }
        for &id in front.iter().rev() {
            self.passes.order.push_front(id);
        }
        front
    }

    /// Returns whether starting these jobs met a dependency of another.
    fn start_jobs(&mut self, starts: Vec<Start>) -> bool {
        for Start {
            job: id,
            parts,
            in_turn,
        } in starts
        {
            if in_turn {
                let claim = self.jobs[id].claim();
                Arc::make_mut(&mut self.ledger).note_turn(
                    &claim.user,
                    &claim.needs.queue,
                    self.now,
                );
            }
            self.note_if_extendable(id, &parts);
            self.record(
                id,
                Event::Started {
                    placement: parts,
                    in_turn,
                },
            );
            self.start_task(id);
        }
        self.announce_starts_and_ends()
    }
}
