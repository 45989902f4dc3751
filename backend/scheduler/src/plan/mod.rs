//! One pass over the waiting jobs, in order of priority.
//!
//! A job starts if it fits now without touching a booking. The first few that do not fit, and each
//! queue's first, are booked at their earliest time. The rest get only a rough start, and may still fill a gap.

mod explain;
mod failed_sizes;
mod forecast;

use foldhash::HashMap;
use skep_model::{JobId, NodeAssignment, Shape, Timestamp};

use crate::placement::Slot;
use crate::plan::failed_sizes::Failures;
use crate::plan::forecast::{Forecast, estimate_gated, in_about};
use crate::priority::{Kind, Order, Turn, order};
use crate::timeline::{Class, Demand, Timeline};
use crate::wait::{Wait, Why};
use crate::{Request, Snapshot};

/// Backfill ends for this pass when searches that failed have looked at each node this often, on average.
const VAIN_LOOKS_PER_NODE: usize = 64;
const LEAST_VAIN_LOOKS: usize = 20_000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Start {
    pub job: JobId,
    pub parts: Vec<NodeAssignment>,
    /// It was the first of its owner's in its queue. Tell the [`crate::Ledger`].
    pub in_turn: bool,
}

/// Where and when a waiting job is to run, if nothing changes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Booking {
    pub job: JobId,
    pub start: Timestamp,
    /// Indices into the site's nodes, with the cores on each.
    pub nodes: Vec<(usize, u32)>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    pub starts: Vec<Start>,
    pub bookings: Vec<Booking>,
    /// One for every job that does not start, in the order of the queue.
    pub waits: Vec<Wait>,
    /// By id, with 0 for a job that starts.
    positions: Vec<(JobId, u32)>,
    /// When something may start even though no job has come or gone.
    pub next_change: Option<Timestamp>,
}

impl Schedule {
    pub fn wait_of(&self, job: JobId) -> Option<&Wait> {
        let at = self
            .positions
            .binary_search_by_key(&job, |(id, _)| *id)
            .ok()?;
        self.waits
            .get(self.positions[at].1.checked_sub(1)? as usize)
    }
}

/// One user's use of one queue.
#[derive(Clone, Copy, Default)]
struct Tab {
    /// Running or booked. If a booking did not count, the user's own smaller jobs could use up the limit first.
    cores: u32,
    first_booking: Option<Timestamp>,
    /// Core-seconds that are still to come, of running jobs and of those that the limit holds back.
    work: f64,
    /// Its later jobs wait too, or small ones could keep a large one out for ever.
    is_full: bool,
}

struct Pass<'a> {
    snapshot: Snapshot<'a>,
    timeline: Timeline<'a>,
    forecast: Forecast,
    tabs: Vec<Tab>,
    /// For each class: what does not fit now, and what does not fit on the nodes that are up at all.
    failures: Vec<[Failures; 2]>,
    vain_looks_left: usize,
    /// Whether each queue's first waiting job has been met.
    has_head: Vec<bool>,
    /// For jobs that could start now, and for those whose reservation has not begun.
    bookings_left: [u16; 2],
    classes: &'a [Class],
    /// Without backfill: for each class, the last booking that its jobs may not overtake.
    not_before: Vec<Timestamp>,
    schedule: Schedule,
}

pub fn plan(snapshot: &Snapshot) -> Schedule {
    let Snapshot {
        site, pending, now, ..
    } = *snapshot;
    if pending.is_empty() {
        return Schedule::default();
    }
    let Order {
        classes,
        kinds,
        lines,
        turns,
        gated,
    } = order(snapshot);
    let timeline = Timeline::new(site, snapshot.running, now);
    let line_of: HashMap<_, _> = lines
        .iter()
        .enumerate()
        .map(|(at, claim)| ((&claim.user, &claim.needs.queue), at))
        .collect();
    let mut tabs = vec![Tab::default(); lines.len()];
    for job in snapshot.running {
        if let Some(tab) = line_of
            .get(&(&job.claim.user, &job.claim.needs.queue))
            .map(|&line| &mut tabs[line])
        {
            tab.cores += job.cores();
            tab.work += f64::from(job.cores()) * timeline.end_of(job).since(now).as_secs_f64();
        }
    }
    let mut pass = Pass {
        snapshot: *snapshot,
        forecast: Forecast::new(snapshot, &timeline),
        timeline,
        tabs,
        failures: vec![Default::default(); classes.len()],
        vain_looks_left: LEAST_VAIN_LOOKS.max(VAIN_LOOKS_PER_NODE * site.nodes.len()),
        has_head: vec![false; site.queues.len()],
        bookings_left: [site.policy.depth.get(); 2],
        classes: &classes,
        not_before: vec![now; classes.len()],
        schedule: Schedule::default(),
    };

    let mut waits = Vec::with_capacity(pending.len());
    let mut positions = vec![0; pending.len()];
    let mut wait = |at: usize, job, why, start, followers_before: u32| {
        positions[at] = waits.len() as u32 + 1;
        waits.push(Wait {
            job,
            why,
            position: positions[at].saturating_add(followers_before),
            start,
        });
    };
    let mut followers_before: u32 = 0;
    let mut last_starts = HashMap::default();
    for turn in &turns {
        let kind = kinds[turn.kind as usize];
        if turn.followers > 0 {
            followers_before = followers_before.saturating_add(turn.followers);
            last_starts.insert(turn.id, pass.count_followers(turn, kind));
        } else if let Some((why, start)) = pass.take_turn(turn, kind, &classes[kind.class]) {
            wait(turn.job as usize, turn.id, why, start, followers_before);
        }
    }
    for (at, _, why) in &gated {
        wait(*at, pending[*at].id, why.clone(), None, followers_before);
        followers_before = followers_before.saturating_add(pending[*at].followers);
    }
    let gated: Vec<_> = gated
        .into_iter()
        .map(|(at, class, _)| (at, &classes[class]))
        .collect();
    estimate_gated(
        snapshot,
        &pass.timeline,
        &gated,
        &positions,
        &last_starts,
        &mut waits,
    );

    let earliest_starts = gated.iter().map(|&(at, _)| pending[at].eligible_at);
    let edges = site
        .reservations
        .iter()
        .filter_map(|reserved| reserved.window_from(now))
        .flat_map(|window| [window.start, window.end]);
    let next_change = earliest_starts
        .chain(edges)
        .chain(pass.schedule.bookings.iter().map(|booking| booking.start))
        .filter(|&time| time > now)
        .min();
    let positions = pending.iter().map(|job| job.id).zip(positions).collect();
    Schedule {
        waits,
        positions,
        next_change,
        ..pass.schedule
    }
}

impl Pass<'_> {
    /// Why the job waits, and until when; `None` if it starts.
    fn take_turn(
        &mut self,
        turn: &Turn,
        kind: Kind,
        class: &Class,
    ) -> Option<(Why, Option<Timestamp>)> {
        let Snapshot { site, now, .. } = self.snapshot;
        let request = &turn.request;
        let cores = turn.cores;
        let work = turn.work();
        let demand = || Demand {
            request,
            shape: turn.shape,
            class,
        };
        let limit = site.queues[kind.queue]
            .max_running_cores_per_user
            .filter(|_| !turn.is_urgent && !kind.is_early);
        if let Some(limited) = self.limited(kind, limit, cores, work) {
            return Some(limited);
        }

        let has_bookings_left = self.bookings_left[usize::from(kind.is_early)] > 0
            || !(kind.is_early || self.has_head[kind.queue]);
        let [not_now, never] = &mut self.failures[kind.class];
        let may_start = !kind.is_early
            && self.not_before[kind.class] == now
            && u64::from(cores) <= self.timeline.free_cores;
        // An oversubscribed job's shares cannot be compared with other jobs'.
        let is_plain = cores == request.cores(&Shape::Packed);
        let mut found = None;
        if may_start
            && (has_bookings_left || self.vain_looks_left > 0)
            && !(is_plain && not_now.cover(request))
        {
            self.timeline.looks.set(1);
            match self.timeline.fit_now(&demand()) {
                Ok(slots) => found = Some((now, slots)),
                Err(room) => {
                    if is_plain {
                        not_now.add(request, Some(room));
                    }
                    self.vain_looks_left = self
                        .vain_looks_left
                        .saturating_sub(self.timeline.looks.get());
                }
            }
        }
        let own = class.bound.map(|at| &site.reservations[at]);
        let is_too_large = || {
            Some((
                own.map_or(
                    Why::Nodes {
                        up: class.nodes.len() as u32,
                    },
                    |own| Why::ReservationFull(own.terms.name.clone().into()),
                ),
                None,
            ))
        };
        if found.is_none() && is_plain && never.cover(request) {
            return is_too_large();
        } else if found.is_none() && has_bookings_left {
            found = self
                .timeline
                .earliest(&demand(), self.not_before[kind.class]);
            if found.is_none() {
                if is_plain {
                    never.add(
                        &Request {
                            time_limit_s: if class.bound.is_some() {
                                request.time_limit_s
                            } else {
                                0
                            },
                            ..*request
                        },
                        None,
                    );
                }
                return is_too_large();
            }
        }
        if let Some(own) = own.filter(|_| kind.is_early) {
            let start = found
                .as_ref()
                .map(|(start, _)| *start)
                .or(own.window_from(now).map(|window| window.start));
            found
                .into_iter()
                .for_each(|(start, slots)| self.book(turn, kind, start, slots));
            return Some((Why::OwnReservation(own.terms.name.clone().into()), start));
        }
        let Some((start, slots)) = found else {
            let start = self.forecast.next_start(kind.queue);
            self.forecast.add(kind.queue, work);
            return Some((Why::Behind, Some(start)));
        };

        // Whole nodes may be more than it asked for.
        let booked = slots.iter().map(|slot| slot.amount.cores).sum();
        if let Some(limited) = self.limited(kind, limit, booked, work) {
            return Some(limited);
        }
        let why = (start > now).then(|| self.explain(&demand(), kind, start, &slots));
        if start > now {
            self.forecast.note_booking(kind.queue, start);
            self.bar_overtaking(
                start,
                &slots,
                matches!(why, Some(Why::Reserved { .. })).then_some(class),
            );
        }
        self.book(turn, kind, start, slots);
        let tab = &mut self.tabs[kind.line];
        tab.first_booking = tab.first_booking.or((tab.cores == 0).then_some(start));
        tab.cores += booked;
        tab.work += work;
        self.forecast.add(kind.queue, work);
        Some((why?, Some(start)))
    }

    /// Puts their work before that of later jobs. Returns about when the last of them starts.
    fn count_followers(&mut self, turn: &Turn, kind: Kind) -> Timestamp {
        let work = turn.work();
        let limit = self.snapshot.site.queues[kind.queue].max_running_cores_per_user;
        let tab = &mut self.tabs[kind.line];
        tab.work += work;
        if let Some(limit) = limit
            && tab.is_full
        {
            return in_about(self.snapshot.now, tab.work / f64::from(limit));
        }

        // A later job's booking would promise it cores that these are to have first.
        let left = &mut self.bookings_left[usize::from(kind.is_early)];
        *left = left.saturating_sub(turn.followers.try_into().unwrap_or(u16::MAX));
        let own_work = work / f64::from(turn.followers);
        self.forecast.add(kind.queue, work - own_work);
        let start = self.forecast.next_start(kind.queue);
        self.forecast.add(kind.queue, own_work);
        start
    }

    fn limited(
        &mut self,
        kind: Kind,
        limit: Option<u32>,
        cores: u32,
        work: f64,
    ) -> Option<(Why, Option<Timestamp>)> {
        let tab = &mut self.tabs[kind.line];
        let limit = limit?;
        tab.is_full |= tab.cores > 0 && tab.cores.saturating_add(cores) > limit;
        let start = tab.is_full.then(|| {
            in_about(
                tab.first_booking.unwrap_or(self.snapshot.now),
                tab.work / f64::from(limit),
            )
        })?;
        tab.work += work;
        Some((Why::UserLimit { cores: limit }, Some(start)))
    }

    /// Without backfill, jobs that could use a booking's nodes wait for it. If it is `kept_out` by a
    /// reservation, those that the reservation is for do not.
    fn bar_overtaking(&mut self, start: Timestamp, slots: &[Slot], kept_out: Option<&Class>) {
        if self.snapshot.site.policy.backfill {
            return;
        }
        for (class, not_before) in self.classes.iter().zip(&mut self.not_before) {
            let is_admitted = kept_out.is_some_and(|other| {
                other
                    .barred
                    .iter()
                    .zip(&class.barred)
                    .any(|(&other, &own)| other && !own)
            });
            if !is_admitted && slots.iter().any(|slot| class.has_node[slot.node]) {
                *not_before = start.max(*not_before);
            }
        }
    }

    fn book(&mut self, turn: &Turn, kind: Kind, start: Timestamp, slots: Vec<Slot>) {
        self.timeline.book(
            &self.timeline.span(start, turn.request.time_limit_s),
            &slots,
        );
        if start > self.snapshot.now {
            let left = &mut self.bookings_left[usize::from(kind.is_early)];
            *left = left.saturating_sub(1);
            let nodes = slots
                .iter()
                .map(|slot| (slot.node, slot.amount.cores))
                .collect();
            return self.schedule.bookings.push(Booking {
                job: turn.id,
                start,
                nodes,
            });
        }
        let part = |Slot {
                        node,
                        ranks,
                        amount,
                    }| NodeAssignment {
            node: self.snapshot.site.nodes[node].name.clone(),
            ranks,
            resources: amount,
        };
        self.schedule.starts.push(Start {
            job: turn.id,
            parts: slots.into_iter().map(part).collect(),
            in_turn: turn.is_first_in_line,
        });
    }
}
