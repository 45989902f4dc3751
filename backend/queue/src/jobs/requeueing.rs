//! Stops a running job on request, so that it waits for another attempt under the same id.
//!
//! A job may ask for that itself, any number of times. One that keeps asking as soon as it starts is
//! made to pause for longer each time, so that it cannot keep the queue and its nodes busy.

use std::time::Duration;

use skep_model::{Event, JobId, Timestamp, UserName};
use skep_protocol::worker::ToWorker;

use crate::jobs::losses::runs_again;
use crate::{Error, Queue, Result};

/// An attempt that is shorter than this may be one round of a loop.
const QUICK_ATTEMPT: Duration = Duration::from_secs(60);
/// This many quick attempts in a row are followed by no pause.
const FREE_QUICK_ATTEMPTS: u32 = 2;
const LONGEST_PAUSE_S: u32 = 3600;

impl Queue {
    /// Requeues the job, or each running member if the job is a group.
    pub fn on_requeue(&mut self, id: JobId, by: &UserName) -> Result<()> {
        let mut running = vec![id];
        if self.jobs.contains(id) {
            running.extend(self.jobs.member_ids(id));
        }
        running.retain(|id| self.jobs.placed().contains(id));
        if running.is_empty() {
            return Err(Error::WrongState(format!(
                "Job {id} is not running, so it cannot be requeued. A job that has ended can be rerun."
            )));
        }
        if !self.jobs[id].job().plan.interaction.is_none() {
            return Err(Error::WrongState(format!(
                "Job {id} is interactive, and only batch jobs can be requeued."
            )));
        }

        running.retain(|&id| {
            let job = self.jobs[id].job();
            job.stopping
                .as_ref()
                .is_none_or(|outcome| runs_again(job, outcome))
        });
        if running.is_empty() {
            return Err(Error::WrongState(format!(
                "Job {id} is already stopping for good."
            )));
        }

        for id in running {
            if self.jobs[id].job().stopping.is_none() {
                self.record(id, Event::RequeueRequested { by: by.clone() });
                self.tell_busy_nodes(id, |task| ToWorker::Stop { task });
            }
        }
        Ok(())
    }

    /// Counts an attempt that has just ended on request. Returns the end of the pause that the job
    /// must make, if there is one.
    pub(crate) fn pause_after_requeue(&mut self, id: JobId) -> Option<Timestamp> {
        let job = self.jobs[id].job();
        if !job.scheduling.is_requeue_requested {
            return None;
        }

        let was_quick = self.now.since(job.started_at?) < QUICK_ATTEMPT;
        let in_a_row = if was_quick {
            job.scheduling.quick_requeues + 1
        } else {
            0
        };
        self.edit_job(id, |job| job.scheduling.quick_requeues = in_a_row);

        let doublings = in_a_row.checked_sub(FREE_QUICK_ATTEMPTS + 1)?;
        let pause_s = 2_u32.saturating_pow(doublings).min(LONGEST_PAUSE_S);
        Some(self.now.plus_seconds(pause_s))
    }
}
