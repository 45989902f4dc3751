//! One pass over the waiting jobs, in order of priority.
//!
//! A job starts if it fits now without touching a booking. The first few that do not fit, and the
//! first of each queue with and without cards, are booked at their earliest time. The rest get only
//! a rough start, and may still fill a gap.

mod explain;
pub(crate) mod extension;
mod failed_sizes;
mod forecast;
mod gated;
mod pass;
mod user_limits;

use foldhash::HashMap;
use skep_model::{JobId, NodeAssignment, Timestamp};

use crate::Snapshot;
use crate::priority::{PriorityOrder, prioritize};
use crate::wait::{Wait, WaitCause};
use pass::{Decision, Pass};

/// A job that is to start now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Start {
    pub job: JobId,
    pub parts: Vec<NodeAssignment>,
    /// The job was the first of its owner's in its queue. The caller must then tell the
    /// [`crate::Ledger`].
    pub in_turn: bool,
}

/// Where and when a waiting job is to run, if nothing changes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Booking {
    pub job: JobId,
    pub start: Timestamp,
    /// Each entry is an index into the cluster's nodes, and the number of cores on that node.
    pub nodes: Vec<(usize, u32)>,
}

/// The result of a pass.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    pub starts: Vec<Start>,
    pub bookings: Vec<Booking>,
    /// Every job that does not start is here, in the order of the queue.
    pub waits: Vec<Wait>,
    /// There is one entry for each of the snapshot's pending jobs, so these are sorted by id.
    entries: Vec<JobEntry>,
    /// The next time at which something may start, even though no job has come or gone.
    pub next_change: Option<Timestamp>,
}

#[derive(Debug, PartialEq, Eq)]
struct JobEntry {
    job: JobId,
    /// The job's index in `waits`, unless it starts.
    wait_index: Option<u32>,
}

impl Schedule {
    pub fn wait_of(&self, job: JobId) -> Option<&Wait> {
        let index = self
            .entries
            .binary_search_by_key(&job, |entry| entry.job)
            .ok()?;
        self.waits.get(self.entries[index].wait_index? as usize)
    }
}

/// Collects the waits in the order of the queue, and gives each its position.
struct WaitList {
    waits: Vec<Wait>,
    /// This holds each pending job's index in `waits`.
    indices: Vec<Option<u32>>,
    /// Followers take up positions, although they have no waits of their own.
    followers_ahead: u32,
}

impl WaitList {
    fn new(pending_count: usize) -> Self {
        Self {
            waits: Vec::with_capacity(pending_count),
            indices: vec![None; pending_count],
            followers_ahead: 0,
        }
    }

    fn push(
        &mut self,
        pending_index: usize,
        job: JobId,
        cause: WaitCause,
        start: Option<Timestamp>,
    ) {
        let index = self.waits.len() as u32;
        self.indices[pending_index] = Some(index);
        self.waits.push(Wait {
            job,
            cause,
            position: (index + 1).saturating_add(self.followers_ahead),
            start,
        });
    }

    fn skip_followers(&mut self, followers: u32) {
        self.followers_ahead = self.followers_ahead.saturating_add(followers);
    }
}

/// Decides for every pending job whether it starts now, and if not, why and until when it waits.
pub fn plan(snapshot: &Snapshot) -> Schedule {
    let pending = snapshot.pending;
    if pending.is_empty() {
        return Schedule::default();
    }

    let order = prioritize(snapshot);
    let mut pass = Pass::new(snapshot, &order.claims);
    let mut wait_list = WaitList::new(pending.len());
    let mut last_follower_starts = HashMap::default();
    for turn in &order.turns {
        if turn.followers > 0 {
            wait_list.skip_followers(turn.followers);
            last_follower_starts.insert(turn.id, pass.count_followers(turn));
        } else if let Decision::Waits(cause, start) = pass.take_turn(turn) {
            wait_list.push(turn.pending_index as usize, turn.id, cause, start);
        }
    }

    for gated in &order.gated {
        let job = &pending[gated.pending_index];
        wait_list.push(gated.pending_index, job.id, gated.cause.clone(), None);
        wait_list.skip_followers(job.followers);
    }

    let entries = pending
        .iter()
        .zip(wait_list.indices)
        .map(|(job, wait_index)| JobEntry {
            job: job.id,
            wait_index,
        });
    let mut schedule = Schedule {
        next_change: next_change(snapshot, &order, &pass.bookings),
        starts: pass.starts,
        bookings: pass.bookings,
        waits: wait_list.waits,
        entries: entries.collect(),
    };
    gated::estimate_starts(
        snapshot,
        &pass.timeline,
        &order,
        &last_follower_starts,
        &mut schedule,
    );
    schedule
}

fn next_change(
    snapshot: &Snapshot,
    order: &PriorityOrder,
    bookings: &[Booking],
) -> Option<Timestamp> {
    let earliest_starts = order
        .gated
        .iter()
        .map(|gated| snapshot.pending[gated.pending_index].eligible_at);
    let reservation_edges = snapshot
        .cluster
        .reservations
        .iter()
        .filter_map(|reservation| reservation.window_from(snapshot.now))
        .flat_map(|window| [window.start, window.end]);
    let booked_starts = bookings.iter().map(|booking| booking.start);

    earliest_starts
        .chain(reservation_edges)
        .chain(booked_starts)
        .filter(|&time| time > snapshot.now)
        .min()
}
