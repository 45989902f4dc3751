//! Which jobs are waiting for their owners to type.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use skep_model::JobId;

use crate::support::lock;

#[derive(Clone, Copy)]
enum Wait {
    GoingOn,
    EndedAt(Instant),
}

#[derive(Default)]
pub(crate) struct InputWaits(Mutex<HashMap<JobId, Wait>>);

impl InputWaits {
    pub fn record(&self, job: JobId, is_waiting: bool) {
        let wait = if is_waiting {
            Wait::GoingOn
        } else {
            Wait::EndedAt(Instant::now())
        };
        lock(&self.0).insert(job, wait);
    }

    pub fn is_waiting(&self, job: JobId) -> bool {
        matches!(lock(&self.0).get(&job), Some(Wait::GoingOn))
    }

    /// Returns whether the job has waited at any time within the last `period`.
    pub fn has_waited_within(&self, job: JobId, period: Duration) -> bool {
        match lock(&self.0).get(&job) {
            Some(Wait::GoingOn) => true,
            Some(Wait::EndedAt(time)) => time.elapsed() < period,
            None => false,
        }
    }

    pub fn forget(&self, job: JobId) {
        lock(&self.0).remove(&job);
    }
}
