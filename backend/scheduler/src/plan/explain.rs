//! Finds what keeps a booked job from starting now.

use skep_model::words::count;
use skep_model::{Shape, Timestamp, WaitReason};

use super::Pass;
use crate::placement::{Slot, place, place_on_any};
use crate::priority::Kind;
use crate::timeline::Demand;
use crate::wait::{Shortage, Why};
use crate::{Request, Snapshot};

impl Pass<'_> {
    /// The job is about to be booked in `slots` at `start`.
    pub(super) fn explain(
        &mut self,
        demand: &Demand,
        kind: Kind,
        start: Timestamp,
        slots: &[Slot],
    ) -> Why {
        let Demand {
            request,
            shape,
            class,
        } = *demand;
        let Snapshot { site, now, .. } = self.snapshot;
        let reserved = |at: usize| {
            let terms = &site.reservations[at].terms;
            Why::Reserved {
                name: terms.name.clone().into(),
                is_maintenance: terms.is_maintenance(),
            }
        };
        let is_head = !std::mem::replace(&mut self.has_head[kind.queue], true);
        if let Some(at) = (0..class.barred.len()).find(|&at| {
            class.barred[at]
                && site.reservations[at]
                    .windows
                    .iter()
                    .any(|window| window.end == start)
        }) {
            return reserved(at);
        } else if let Some(away) = slots
            .iter()
            .map(|slot| &site.nodes[slot.node])
            .find(|node| node.is_away && start <= now.plus_seconds(1))
        {
            return Why::Away(away.name.clone().into());
        } else if !is_head {
            return Why::Behind;
        }
        let rooms: Vec<_> = class
            .nodes
            .iter()
            .map(|&node| self.timeline.room_now(node))
            .filter(|room| room.free.cores > 0)
            .collect();
        if place(request, shape, rooms.clone()).is_some() {
            let span = self.timeline.span(now, request.time_limit_s);
            match rooms
                .iter()
                .find_map(|room| self.timeline.barring(class, room.node, &span))
            {
                Some(at) => return reserved(at),
                None if !self.schedule.bookings.is_empty() => return Why::Behind,
                None => {}
            }
        }

        let free: u32 = rooms.iter().map(|room| room.free.cores).sum();
        let idle = rooms.iter().filter(|room| room.free == room.whole).count();
        let are = |number: u64| match number {
            0 => "none is".to_owned(),
            1 => "1 is".to_owned(),
            _ => format!("{number} are"),
        };
        let cores = count(request.cores(shape), "core");
        let (reason, message) = match shape {
            _ if request.exclusive => (
                WaitReason::Cores,
                format!(
                    "Waiting for whole nodes with {cores}; {} idle.",
                    are(idle as u64)
                ),
            ),
            _ if place(request, shape, rooms.clone()).is_none()
                && place_on_any(request, shape, rooms.clone()).is_some() =>
            {
                (
                    WaitReason::Cores,
                    format!("Waiting for {cores} on nodes that can share its folder."),
                )
            }
            _ if place(
                &Request {
                    memory_mb: Some(0),
                    node_memory_mb: None,
                    ..*request
                },
                shape,
                rooms.clone(),
            )
            .is_some() =>
            {
                let free_mb: u64 = rooms.iter().map(|room| room.free.memory_mb).sum();
                (
                    WaitReason::Memory,
                    format!(
                        "Waiting for memory; the nodes with free cores have {free_mb} MiB left."
                    ),
                )
            }
            Shape::Shares(shares) => {
                let spread = if free > 1 {
                    format!(", on {}", count(rooms.len() as u64, "node"))
                } else {
                    String::new()
                };
                (
                    WaitReason::Cores,
                    format!(
                        "Waiting for {cores} on {}; {} free{spread}.",
                        count(shares.len() as u64, "node"),
                        are(free.into())
                    ),
                )
            }
            Shape::Packed => (
                WaitReason::Cores,
                format!("Waiting for {cores}; {} free.", are(free.into())),
            ),
        };
        let running = self
            .snapshot
            .running
            .iter()
            .find(|job| self.timeline.end_of(job) == start)
            .map(|job| job.id);
        let time_limit_s = |id| {
            self.snapshot
                .pending
                .binary_search_by_key(&id, |job| job.id)
                .map_or(0, |at| self.snapshot.pending[at].request.time_limit_s)
        };
        let starting = || {
            self.schedule
                .starts
                .iter()
                .map(|started| started.job)
                .find(|&id| self.timeline.span(now, time_limit_s(id)).end == start)
        };
        Why::Short(Box::new(Shortage {
            reason,
            message,
            awaited: running.or_else(starting),
        }))
    }
}
