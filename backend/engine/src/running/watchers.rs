//! Wakes those who are looking at jobs.
//!
//! A signal carries no data. Whoever wakes reads the present state, so a slow viewer holds up nobody
//! and misses nothing.

use std::collections::HashMap;
use std::sync::Mutex;

use skep_model::JobId;
use tokio::sync::watch;

use crate::support::lock;

#[derive(Default)]
pub(crate) struct JobWatchers {
    any_job: watch::Sender<()>,
    /// The number counts changes to the job itself. New output wakes viewers and leaves it alone.
    by_job: Mutex<HashMap<JobId, watch::Sender<u64>>>,
}

impl JobWatchers {
    pub fn watch_all(&self) -> watch::Receiver<()> {
        self.any_job.subscribe()
    }

    pub fn watch(&self, job: JobId) -> watch::Receiver<u64> {
        lock(&self.by_job).entry(job).or_default().subscribe()
    }

    pub fn watched_jobs(&self) -> Vec<JobId> {
        let mut by_job = lock(&self.by_job);
        by_job.retain(|_, viewers| !viewers.is_closed());
        by_job.keys().copied().collect()
    }

    /// Wakes only the viewers of lists.
    pub fn lists_changed(&self) {
        self.any_job.send_replace(());
    }

    /// Wakes the viewers of these jobs, and the viewers of lists if there are any such jobs.
    pub fn jobs_changed(&self, jobs: impl IntoIterator<Item = JobId>) {
        let mut has_any = false;
        for job in jobs {
            self.job_progressed(job);
            has_any = true;
        }
        if has_any {
            self.lists_changed();
        }
    }

    /// Wakes the viewers of one job, for a change that lists do not show.
    pub fn job_progressed(&self, job: JobId) {
        if let Some(viewers) = lock(&self.by_job).get(&job) {
            viewers.send_modify(|changes| *changes += 1);
        }
    }

    pub fn output_grew(&self, job: JobId) {
        if let Some(viewers) = lock(&self.by_job).get(&job) {
            viewers.send_modify(|_| ());
        }
    }
}
