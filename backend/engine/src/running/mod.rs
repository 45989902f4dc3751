//! What is known about running jobs only in memory. Nodes say it all again when they connect.

pub(crate) mod build_warnings;
pub(crate) mod images;
pub(crate) mod input_waits;
pub(crate) mod ranks;
pub(crate) mod watchers;

use std::collections::HashMap;
use std::sync::Mutex;

use skep_model::JobId;
use skep_protocol::transfer::Transfer;

use crate::running::images::LiveImages;
use crate::running::input_waits::InputWaits;
use crate::running::ranks::RankMonitors;
use crate::running::watchers::JobWatchers;
use crate::support::lock;

#[derive(Default)]
pub(crate) struct RunningJobs {
    pub watchers: JobWatchers,
    pub ranks: RankMonitors,
    pub images: LiveImages,
    pub input_waits: InputWaits,
    transfers: Mutex<HashMap<JobId, Transfer>>,
}

impl RunningJobs {
    /// Returns how far the job's files have come on their way to or from its nodes.
    pub fn transfer(&self, job: JobId) -> Option<Transfer> {
        lock(&self.transfers).get(&job).copied()
    }

    pub fn set_transfer(&self, job: JobId, transfer: Option<Transfer>) {
        let earlier = match transfer {
            Some(transfer) => lock(&self.transfers).insert(job, transfer),
            None => lock(&self.transfers).remove(&job),
        };
        if earlier != transfer {
            self.watchers.job_progressed(job);
        }
    }

    /// Drops what is known about a run. The ranks of a later attempt are kept.
    pub fn forget_run(&self, job: JobId, attempt: u32) {
        self.ranks.forget(job, attempt);
        self.images.forget(job);
        self.input_waits.forget(job);
    }
}
