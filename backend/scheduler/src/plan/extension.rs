//! Finds how much longer a running job could keep its resources without delaying anything.
//!
//! The job gets only what is left after every waiting job has had its turn, as the last job of a
//! backfill would. So a short time limit, extended later, wins nothing that another job wanted.

use skep_model::{JobId, Name, Timestamp};

use super::pass::{Decision, Pass};
use crate::priority::{ClaimTable, Turn, prioritize};
use crate::{Running, Snapshot};

/// What a longer run would delay.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Obstacle {
    /// This job is booked on resources that the running job has.
    Booking(JobId),
    /// This job is too far back to be booked, and may want those resources as soon as they are free.
    Unbooked(JobId),
    Reservation(Name),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ExtensionLimit {
    /// The time limit may grow by this much.
    pub extra_s: u32,
    pub obstacle: Obstacle,
}

/// An obstacle, and the time from which it needs one of the job's nodes.
struct Conflict {
    from: Timestamp,
    obstacle: Obstacle,
}

/// Returns the first thing in the way of a longer run of `job`, which is one of the snapshot's.
pub fn extension_limit(snapshot: &Snapshot, job: &Running) -> Option<ExtensionLimit> {
    let cluster = snapshot.cluster;
    let nodes: Vec<usize> = (0..cluster.nodes.len())
        .filter(|&node| {
            job.parts
                .iter()
                .any(|part| part.node == cluster.nodes[node].name)
        })
        .collect();

    let order = prioritize(snapshot);
    let mut pass = Pass::new(snapshot, &order.claims);
    let mut first_unbooked: Option<Conflict> = None;
    for turn in &order.turns {
        if take_turn(&mut pass, turn) == Fate::Unbooked
            && let Some(conflict) = unbooked_conflict(snapshot, &order.claims, turn, &nodes)
            && first_unbooked
                .as_ref()
                .is_none_or(|first| conflict.from < first.from)
        {
            first_unbooked = Some(conflict);
        }
    }

    let first = nodes
        .iter()
        .filter_map(|&node| booking_conflict(&pass, job, node))
        .chain(reservation_conflicts(snapshot, job, &nodes))
        .chain(first_unbooked)
        .min_by_key(|conflict| conflict.from)?;
    let end = pass.timeline.span(job.started_at, job.time_limit_s).end;
    Some(ExtensionLimit {
        extra_s: first
            .from
            .since(end)
            .as_secs()
            .try_into()
            .unwrap_or(u32::MAX),
        obstacle: first.obstacle,
    })
}

#[derive(PartialEq)]
enum Fate {
    /// The job is on the timeline, or else free cores would not let it start.
    Settled,
    Unbooked,
}

fn take_turn(pass: &mut Pass, turn: &Turn) -> Fate {
    let earlier_bookings = pass.bookings.len();
    let has_only_rough_start = if turn.followers > 0 {
        pass.count_followers(turn);
        true
    } else {
        matches!(pass.take_turn(turn), Decision::Waits(_, Some(_)))
            && pass.bookings.len() == earlier_bookings
    };

    if has_only_rough_start && !pass.is_at_user_limit(turn) {
        Fate::Unbooked
    } else {
        Fate::Settled
    }
}

/// A job without a booking may fill any gap on its nodes, from now on or from the beginning of the
/// reservation that it awaits.
fn unbooked_conflict(
    snapshot: &Snapshot,
    claims: &ClaimTable,
    turn: &Turn,
    nodes: &[usize],
) -> Option<Conflict> {
    let class = &claims.classes[claims.infos[turn.claim as usize].class];
    if !nodes.iter().any(|&node| class.has_node[node]) {
        return None;
    }

    let from = match class.own_reservation {
        Some(index) => {
            snapshot.cluster.reservations[index]
                .window_from(snapshot.now)?
                .start
        }
        None => snapshot.now,
    };
    Some(Conflict {
        from: from.max(snapshot.now),
        obstacle: Obstacle::Unbooked(turn.id),
    })
}

fn booking_conflict(pass: &Pass, job: &Running, node: usize) -> Option<Conflict> {
    let seen = &pass.snapshot.cluster.nodes[node];
    let part = job.parts.iter().find(|part| part.node == seen.name)?;
    let from =
        pass.timeline
            .first_shortage(node, pass.timeline.end_of(job), seen.taken_by(part))?;

    // Less is free only where a booking begins. Without one, the node has come back smaller.
    let booking = pass
        .bookings
        .iter()
        .filter(|booking| {
            booking.start <= from && booking.nodes.iter().any(|&(booked, _)| booked == node)
        })
        .max_by_key(|booking| booking.start)?;
    Some(Conflict {
        from,
        obstacle: Obstacle::Booking(booking.job),
    })
}

/// Returns the next window of each reservation that has one of `nodes` and keeps the job's owner out.
fn reservation_conflicts(
    snapshot: &Snapshot,
    job: &Running,
    nodes: &[usize],
) -> impl Iterator<Item = Conflict> {
    let cluster = snapshot.cluster;
    let end = job
        .started_at
        .plus_seconds(job.time_limit_s)
        .max(snapshot.now);
    cluster.reservations.iter().filter_map(move |reservation| {
        let terms = &reservation.terms;
        let has_a_node = nodes
            .iter()
            .any(|&node| cluster.nodes[node].is_among(&terms.nodes));
        if !has_a_node || terms.admits(&job.claim.user, &cluster.groups) {
            return None;
        }
        Some(Conflict {
            from: reservation.window_from(end)?.start,
            obstacle: Obstacle::Reservation(terms.name.clone()),
        })
    })
}
