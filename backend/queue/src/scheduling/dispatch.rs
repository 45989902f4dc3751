//! Starts what the scheduler says.
//!
//! A pass over a long queue costs more than a short job does. So after a whole pass the next is put off in
//! proportion to the queue's length, and until then cores that come free go to the front of the order that it gave.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use skep_model::{Event, JobId, Timestamp};
use skep_scheduler::{ClusterView, Schedule, Start};

use super::outlook::{Entry, Outlook, pass};
use super::{Active, Queue};

/// Priorities change with time alone, so waiting jobs are looked at this often in any case.
const PASS_EVERY_S: u32 = 60;
/// Up to this many jobs, every pass is whole.
const SHORT_QUEUE: usize = 200;
/// Whole passes then take about a twentieth of a core.
const JOBS_PER_MS_OF_REST: usize = 40;
/// How many more jobs a quick pass sees than there are freed cores, so that it too can fill gaps.
const QUICK_DEPTH: usize = 32;

#[derive(Default)]
pub(super) struct Passes {
    /// When to schedule again even if nothing happens.
    pub next: Option<Timestamp>,
    /// Since the last pass.
    pub freed_cores: usize,
    last_whole: Option<(Timestamp, Arc<ClusterView>)>,
    /// The waiting jobs, in the order of the last whole pass.
    order: VecDeque<JobId>,
}

fn entry(active: &Active) -> Entry {
    Entry {
        job: active.job.clone(),
        claim: active.claim.clone(),
        unfit: active.obstacle(),
    }
}

impl Queue {
    /// Starts what can start. After a whole pass, says why the rest waits.
    pub fn dispatch(&mut self) -> Option<Outlook> {
        self.follow_up();
        self.refresh();
        let freed_cores = std::mem::take(&mut self.passes.freed_cores);
        let rest_ms = (self.jobs.len() / JOBS_PER_MS_OF_REST) as i64;
        let resting = self
            .passes
            .last_whole
            .as_ref()
            .filter(|(_, site)| self.jobs.len() > SHORT_QUEUE && Arc::ptr_eq(site, &self.site));
        let rest = resting.map(|(last, _)| *last..Timestamp::from_millis(last.millis() + rest_ms));
        let Some(rest) = rest.filter(|rest| rest.contains(&self.now)) else {
            return Some(self.whole_pass());
        };
        if freed_cores > 0 {
            self.quick_pass(freed_cores + QUICK_DEPTH);
        }
        self.passes.next = Some(rest.end);
        None
    }

    fn whole_pass(&mut self) -> Outlook {
        self.keep_members_ready();
        let mut builds = self.hand_over();
        // A job that has just started in Slurm may be what another waits for.
        while self.follow_up() || self.keep_members_ready() {
            builds = self.hand_over();
        }
        builds.extend(self.dispatch_builds());
        let (entries, schedule) = loop {
            let entries: Vec<_> = self.jobs.values().map(entry).collect();
            let mut schedule = pass(&self.site, &self.ledger, entries.iter(), self.now);
            if schedule.starts.is_empty() {
                break (entries, schedule);
            }
            drop(entries);
            if self.make_members_for(&schedule).is_empty() && !self.start(&mut schedule) {
                break (self.jobs.values().map(entry).collect(), schedule);
            }
        };
        let is_any_waiting = !schedule.waits.is_empty() || !builds.is_empty();
        self.passes = Passes {
            next: is_any_waiting
                .then(|| self.now.plus_seconds(PASS_EVERY_S))
                .into_iter()
                .chain(schedule.next_change)
                .min(),
            freed_cores: 0,
            last_whole: Some((self.now, self.site.clone())),
            order: schedule.waits.iter().map(|wait| wait.job).collect(),
        };
        let site = self.site.clone();
        let setup = self.setup.clone();
        let ledger = self.ledger.clone();
        Outlook {
            site,
            setup,
            ledger,
            entries,
            schedule,
            builds,
            running: Default::default(),
        }
    }

    fn quick_pass(&mut self, depth: usize) {
        let order = &mut self.passes.order;
        let jobs = &self.jobs;
        let still_waits = |id: &JobId| jobs.get(id).is_some_and(|active| active.job.is_waiting());
        let front: Vec<JobId> = std::iter::from_fn(|| order.pop_front())
            .filter(still_waits)
            .take(depth)
            .collect();
        front.iter().rev().for_each(|&id| order.push_front(id));
        let with_array = |id: &JobId| [Some(*id), jobs[id].job.member.map(|member| member.array)];
        let mut ids: BTreeSet<JobId> = front
            .iter()
            .chain(&self.placed)
            .flat_map(with_array)
            .flatten()
            .collect();

        loop {
            let entries: Vec<_> = ids.iter().map(|id| entry(&self.jobs[id])).collect();
            let mut schedule = pass(&self.site, &self.ledger, entries.iter(), self.now);
            drop(entries);
            let made = self.make_members_for(&schedule);
            if made.is_empty() {
                self.start(&mut schedule);
                return;
            }
            for &id in made.iter().rev() {
                self.passes.order.push_front(id);
            }
            ids.extend(made);
        }
    }

    /// True if that let another job go on.
    fn start(&mut self, schedule: &mut Schedule) -> bool {
        for Start {
            job: id,
            parts,
            in_turn,
        } in std::mem::take(&mut schedule.starts)
        {
            if in_turn {
                let claim = &self.jobs[&id].claim;
                Arc::make_mut(&mut self.ledger).note_turn(
                    &claim.user,
                    &claim.needs.queue,
                    self.now,
                );
            }
            self.record(
                id,
                Event::Started {
                    placement: parts,
                    in_turn,
                },
            );
            self.start_everywhere(id);
        }
        self.follow_up()
    }
}
