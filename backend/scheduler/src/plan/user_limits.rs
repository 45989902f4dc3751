//! A queue may limit the cores and the cards that each user has at a time.

use skep_model::{Queue, Timestamp};

use super::forecast::roughly_after;
use crate::Running;
use crate::priority::Turn;
use crate::timeline::Timeline;
use crate::wait::WaitCause;

/// One user's use of one queue.
#[derive(Clone, Copy, Default)]
pub(super) struct LineUsage {
    cores: Tally,
    gpus: Tally,
}

/// One user's use of one resource in one queue.
#[derive(Clone, Copy, Default)]
struct Tally {
    /// The amount that running and booked jobs have. If bookings did not count, the user's own
    /// smaller jobs could use up the limit first.
    held: u32,
    /// The start of the first booking, if the user held nothing before it.
    first_booking: Option<Timestamp>,
    /// The seconds of the resource that are still to come, for those jobs and for any that the limit
    /// holds back.
    work: f64,
    /// A job has reached the limit. The user's later jobs that need the resource then wait too, or
    /// else small ones could keep a large one out for ever.
    is_full: bool,
}

impl Tally {
    fn hold(&mut self, amount: u32, work: f64, start: Timestamp) {
        if self.first_booking.is_none() && self.held == 0 {
            self.first_booking = Some(start);
        }
        self.held += amount;
        self.work += work;
    }

    /// Returns a rough start if the limit holds back a job with this amount and this work.
    fn hold_back(
        &mut self,
        amount: u32,
        work: f64,
        limit: u32,
        now: Timestamp,
    ) -> Option<Timestamp> {
        if self.held > 0 && self.held.saturating_add(amount) > limit {
            self.is_full = true;
        }
        if !self.is_full {
            return None;
        }

        let start = self.end_of_work(limit, self.first_booking.unwrap_or(now));
        self.work += work;
        Some(start)
    }

    fn end_of_work(&self, limit: u32, from: Timestamp) -> Timestamp {
        roughly_after(from, self.work / f64::from(limit.max(1)))
    }
}

impl LineUsage {
    pub fn add_running(&mut self, job: &Running, timeline: &Timeline) {
        self.cores.held += job.cores();
        self.cores.work += timeline.remaining_work(job);
        if job.gpus() > 0 {
            self.gpus.held += job.gpus();
            self.gpus.work += timeline.remaining_gpu_work(job);
        }
    }

    /// Adds a job that starts, or is booked, with this many cores.
    pub fn add_placed(&mut self, turn: &Turn, cores: u32, start: Timestamp) {
        self.cores.hold(cores, turn.work(), start);
        if turn.request.gpus > 0 {
            self.gpus.hold(turn.gpus(), turn.gpu_work(), start);
        }
    }

    /// Adds a job's followers. If a limit holds them back, this returns about when the last starts.
    pub fn add_followers(
        &mut self,
        turn: &Turn,
        queue: &Queue,
        now: Timestamp,
    ) -> Option<Timestamp> {
        self.cores.work += turn.work();
        self.gpus.work += turn.gpu_work();

        if self.cores.is_full {
            Some(
                self.cores
                    .end_of_work(queue.max_running_cores_per_user?, now),
            )
        } else if self.is_full_for(turn) {
            Some(self.gpus.end_of_work(queue.max_running_gpus_per_user?, now))
        } else {
            None
        }
    }

    pub fn is_full_for(&self, turn: &Turn) -> bool {
        self.cores.is_full || (self.gpus.is_full && turn.request.gpus > 0)
    }

    /// Returns a cause and a rough start if the job, with this many cores, would take its owner past
    /// a limit of the queue.
    pub fn hold_back(
        &mut self,
        turn: &Turn,
        cores: u32,
        queue: &Queue,
        now: Timestamp,
    ) -> Option<(WaitCause, Timestamp)> {
        // Cards come first, so that a job that waits for them does not hold up its owner's jobs
        // without cards.
        if turn.request.gpus > 0
            && let Some(limit) = queue.max_running_gpus_per_user
            && let Some(start) = self
                .gpus
                .hold_back(turn.gpus(), turn.gpu_work(), limit, now)
        {
            return Some((WaitCause::UserGpuLimit { gpus: limit }, start));
        }

        let limit = queue.max_running_cores_per_user?;
        let start = self.cores.hold_back(cores, turn.work(), limit, now)?;
        Some((WaitCause::UserLimit { cores: limit }, start))
    }
}
