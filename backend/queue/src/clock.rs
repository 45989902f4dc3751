//! Keeps the queue's times true when the server's clock is set.
//!
//! Times are stored by the wall clock, so without this a jump would count as waiting, as usage, and
//! as a node's silence.

use std::sync::Arc;
use std::time::Duration;

use skep_model::{JobId, Timestamp};

use super::Queue;
use super::membership::Link;

/// Moving a job's files takes time that its nodes do not count. A longer difference than this is
/// taken to be the clock's doing, or the server's absence.
const LONGEST_TRANSFER: Duration = Duration::from_secs(600);
/// The server may hear of a start a moment after it happened.
const TOLERANCE: Duration = Duration::from_secs(2);

impl Queue {
    /// The clock was set forward by this much, or back if it is negative.
    pub fn on_clock_jump(&mut self, jump_ms: i64) {
        self.correct_times(|time| Timestamp::from_millis(time.millis() + jump_ms));
    }

    /// The clock may have been set back while no server was running to notice.
    pub(super) fn bring_times_out_of_the_future(&mut self) {
        let now = self.now;
        self.correct_times(|time| time.min(now));
    }

    /// An earliest start and a reservation are times that people chose, so they stay.
    fn correct_times(&mut self, corrected: impl Fn(Timestamp) -> Timestamp) {
        for (id, active) in &mut self.jobs {
            active.allocated_at = active.allocated_at.map(&corrected);
            let job = &active.job;
            let times = [job.submitted_at, job.scheduling.ready_at]
                .into_iter()
                .chain(job.started_at);
            if times.into_iter().all(|time| corrected(time) == time) {
                continue;
            }
            let job = Arc::make_mut(&mut active.job);
            job.submitted_at = corrected(job.submitted_at);
            job.scheduling.ready_at = corrected(job.scheduling.ready_at);
            job.started_at = job.started_at.map(&corrected);
            self.effects.batch.jobs.insert(*id, active.job.clone());
        }

        for member in self.members.values_mut() {
            if let Link::Unknown { since } = &mut member.link {
                *since = corrected(*since);
            }
        }
        for visit in self.guests.values_mut() {
            visit.away_since = visit.away_since.map(&corrected);
        }
        Arc::make_mut(&mut self.ledger).correct_times(&corrected);
        self.outdate_site();
    }

    /// Has an attempt charged by its nodes' own timers, if the server's clock disagrees with those.
    pub(super) fn check_run_time(&mut self, id: JobId, measured: Duration) {
        let now = self.now;
        let job = &mut self.active(id).job;
        let by_clock = now.since(job.started_at.unwrap_or(now));
        if by_clock + TOLERANCE < measured || by_clock > measured + LONGEST_TRANSFER {
            Arc::make_mut(job).scheduling.measured_ms = Some(measured.as_millis() as u64);
        }
    }
}
