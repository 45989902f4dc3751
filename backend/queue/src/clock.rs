//! Keeps the queue's times true when the server's clock is set.
//!
//! Times are stored by the wall clock. Without this, a jump of that clock would count as waiting, as
//! usage, and as a node's silence.

use std::sync::Arc;
use std::time::Duration;

use skep_model::{Grading, JobId, Timestamp};

use crate::Queue;

/// Moving a job's files takes time that its nodes do not count. A longer difference than this is
/// blamed on the clock, or on the server's absence.
const LONGEST_TRANSFER: Duration = Duration::from_secs(600);
/// The server may hear of a start a moment after it happened.
const TOLERANCE: Duration = Duration::from_secs(2);

impl Queue {
    /// The clock was set forward by this much, or back if the number is negative.
    pub fn on_clock_jump(&mut self, jump_ms: i64) {
        self.correct_times(|time| time.plus_millis(jump_ms));
    }

    /// The clock may have been set back while no server was running to notice.
    pub(crate) fn bring_times_out_of_the_future(&mut self) {
        let now = self.now;
        self.correct_times(|time| time.min(now));
    }

    /// An earliest start and a reservation are times that people chose, so they stay.
    fn correct_times(&mut self, corrected: impl Fn(Timestamp) -> Timestamp) {
        for id in self.jobs.ids() {
            let job = self.jobs[id].job();
            let mut times = [job.submitted_at, job.scheduling.ready_at]
                .into_iter()
                .chain(job.started_at);
            if times.any(|time| corrected(time) != time) {
                self.edit_job(id, |job| {
                    job.submitted_at = corrected(job.submitted_at);
                    job.scheduling.ready_at = corrected(job.scheduling.ready_at);
                    job.started_at = job.started_at.map(&corrected);
                });
            }
        }

        self.nodes.correct_times(&corrected);
        self.slurm.correct_times(&corrected);
        Arc::make_mut(&mut self.ledger).correct_times(&corrected);
        self.cluster.invalidate_view();
    }

    /// Has an attempt charged by its nodes' own timers, if the server's clock disagrees with those
    /// or if its time is graded.
    pub(crate) fn check_run_time(&mut self, id: JobId, measured: Duration) {
        let started_at = self.jobs[id].job().started_at.unwrap_or(self.now);
        let by_clock = self.now.since(started_at);
        let is_timed = self.jobs[id].job().plan.grading == Some(Grading::Speed);
        if is_timed || by_clock + TOLERANCE < measured || by_clock > measured + LONGEST_TRANSFER {
            self.edit_job(id, |job| {
                job.scheduling.measured_ms = Some(measured.as_millis() as u64);
            });
        }
    }
}
