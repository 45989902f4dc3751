//! Gives each job its turn: it starts, is booked for later, or gets only a rough start.

use skep_model::{Shape, Timestamp};

use super::failed_sizes::FailedSizes;
use super::forecast::Forecast;
use super::user_limits::LineUsage;
use super::{Booking, Start};
use crate::placement::allocated_cores;
use crate::priority::{ClaimInfo, ClaimTable, Turn};
use crate::timeline::{Demand, NodeClass, Placement, Timeline};
use crate::wait::WaitCause;
use crate::{Request, Snapshot};

/// Backfill ends for a pass once its failed searches have examined each node this often, on average.
const BACKFILL_BUDGET_PER_NODE: usize = 64;
const MIN_BACKFILL_BUDGET: usize = 20_000;

pub(super) enum Decision {
    Starts,
    /// The job waits for this cause, and is expected to start at this time.
    Waits(WaitCause, Option<Timestamp>),
}

pub(super) struct Pass<'a> {
    pub snapshot: Snapshot<'a>,
    pub timeline: Timeline<'a>,
    pub starts: Vec<Start>,
    pub bookings: Vec<Booking>,
    claims: &'a ClaimTable<'a>,
    forecast: Forecast,
    lines: Vec<LineUsage>,
    classes: Vec<ClassState>,
    /// This says whether each queue's first waiting job has been booked. Jobs with cards and
    /// jobs without them each have a first, as [`head_index`] says.
    has_booked_head: Vec<bool>,
    bookings_left: BookingsLeft,
    /// Searches that fail may examine this many more nodes.
    backfill_budget: usize,
}

/// What the pass has learnt about one class of nodes.
#[derive(Clone)]
struct ClassState {
    not_fitting_now: FailedSizes,
    /// These sizes do not fit at any time on the nodes that are up.
    never_fitting: FailedSizes,
    /// Without backfill, this is the last booking that the class's jobs may not overtake.
    not_before: Timestamp,
}

/// Jobs that await a reservation have bookings of their own, so they cannot use up the others'.
struct BookingsLeft {
    ready: u16,
    awaiting_reservation: u16,
}

impl BookingsLeft {
    fn has_any(&self, info: ClaimInfo) -> bool {
        if info.awaits_reservation {
            self.awaiting_reservation > 0
        } else {
            self.ready > 0
        }
    }

    fn use_up(&mut self, info: ClaimInfo, count: u32) {
        let left = if info.awaits_reservation {
            &mut self.awaiting_reservation
        } else {
            &mut self.ready
        };
        *left = left.saturating_sub(count.try_into().unwrap_or(u16::MAX));
    }
}

/// The shares of an oversubscribed job cannot be compared with those of other jobs, and nor can
/// shares that were chosen for a job with cards and are uneven.
fn has_comparable_size(turn: &Turn) -> bool {
    turn.cores == turn.request.cores(&Shape::Packed)
        && (turn.request.gpus == 0 || turn.request.nodes.is_some())
}

/// A long wait for cards must not leave the queue's other jobs without a booking, nor the reverse.
fn head_index(turn: &Turn, info: ClaimInfo) -> usize {
    2 * info.queue + usize::from(turn.request.gpus > 0)
}

impl<'a> Pass<'a> {
    pub fn new(snapshot: &Snapshot<'a>, claims: &'a ClaimTable<'a>) -> Self {
        let cluster = snapshot.cluster;
        let timeline = Timeline::new(cluster, snapshot.running, snapshot.now);

        let mut lines = vec![LineUsage::default(); claims.line_count()];
        for job in snapshot.running {
            if let Some(line) = claims.line_of(job.claim) {
                lines[line].add_running(job, &timeline);
            }
        }

        let class_state = ClassState {
            not_fitting_now: FailedSizes::default(),
            never_fitting: FailedSizes::default(),
            not_before: snapshot.now,
        };
        let depth = cluster.policy.depth.get();
        Self {
            snapshot: *snapshot,
            forecast: Forecast::new(snapshot, &timeline),
            timeline,
            starts: Vec::new(),
            bookings: Vec::new(),
            claims,
            lines,
            classes: vec![class_state; claims.classes.len()],
            has_booked_head: vec![false; 2 * cluster.queues.len()],
            bookings_left: BookingsLeft {
                ready: depth,
                awaiting_reservation: depth,
            },
            backfill_budget: MIN_BACKFILL_BUDGET
                .max(BACKFILL_BUDGET_PER_NODE * cluster.nodes.len()),
        }
    }

    pub fn take_turn(&mut self, turn: &Turn) -> Decision {
        let info = self.claims.infos[turn.claim as usize];
        if let Some(wait) = self.apply_user_limit(turn, info, turn.cores) {
            return wait;
        }

        let class = &self.claims.classes[info.class];
        let demand = Demand {
            request: &turn.request,
            shape: turn.shape,
            class,
        };
        let is_queue_head =
            !info.awaits_reservation && !self.has_booked_head[head_index(turn, info)];
        let may_book = is_queue_head || self.bookings_left.has_any(info);

        let mut placement = self.find_start_now(turn, info, &demand, may_book);
        if placement.is_none() {
            let never_fitting = &mut self.classes[info.class].never_fitting;
            if has_comparable_size(turn) && never_fitting.rules_out(&turn.request) {
                return self.never_fits(class);
            }
            if may_book {
                placement = self.find_later_start(turn, info, &demand);
                if placement.is_none() {
                    return self.never_fits(class);
                }
            }
        }

        if info.awaits_reservation
            && let Some(reservation) = class.own_reservation
        {
            return self.wait_for_reservation(turn, info, reservation, placement);
        }
        match placement {
            Some(placement) => self.start_or_book(turn, info, &demand, placement),
            None => {
                let start = self.forecast.next_start(info.queue, turn);
                self.forecast.add_turn(info.queue, turn, 1.0);
                Decision::Waits(WaitCause::Behind, Some(start))
            }
        }
    }

    /// Puts the work of a job's followers ahead of that of later jobs. Returns about when the last
    /// of them starts.
    pub fn count_followers(&mut self, turn: &Turn) -> Timestamp {
        let info = self.claims.infos[turn.claim as usize];
        let queue = &self.snapshot.cluster.queues[info.queue];
        if let Some(last_start) =
            self.lines[info.line].add_followers(turn, queue, self.snapshot.now)
        {
            return last_start;
        }

        // A later job's booking would promise it cores that these are to have first.
        self.bookings_left.use_up(info, turn.followers);

        let part_of_last = 1.0 / f64::from(turn.followers);
        self.forecast.add_turn(info.queue, turn, 1.0 - part_of_last);
        let last_start = self.forecast.next_start(info.queue, turn);
        self.forecast.add_turn(info.queue, turn, part_of_last);
        last_start
    }

    /// Whether the turn's jobs wait for their owner's other jobs, and not for free cores.
    pub fn is_at_user_limit(&self, turn: &Turn) -> bool {
        let info = self.claims.infos[turn.claim as usize];
        self.lines[info.line].is_full_for(turn) && !info.awaits_reservation
    }

    /// Returns a wait if the job, with this many cores, would take its owner past a limit.
    fn apply_user_limit(&mut self, turn: &Turn, info: ClaimInfo, cores: u32) -> Option<Decision> {
        if turn.is_urgent || info.awaits_reservation {
            return None;
        }
        let queue = &self.snapshot.cluster.queues[info.queue];
        let (cause, start) =
            self.lines[info.line].hold_back(turn, cores, queue, self.snapshot.now)?;
        Some(Decision::Waits(cause, Some(start)))
    }

    fn find_start_now(
        &mut self,
        turn: &Turn,
        info: ClaimInfo,
        demand: &Demand,
        may_book: bool,
    ) -> Option<Placement> {
        let now = self.snapshot.now;
        let class = &mut self.classes[info.class];
        let may_start = !info.awaits_reservation
            && class.not_before == now
            && u64::from(turn.cores) <= self.timeline.free_cores();
        let may_search = may_book || self.backfill_budget > 0;
        if !may_start || !may_search {
            return None;
        }

        let is_comparable = has_comparable_size(turn);
        if is_comparable && class.not_fitting_now.rules_out(&turn.request) {
            return None;
        }

        match self.timeline.fit_now(demand) {
            Ok(allocations) => Some(Placement {
                start: now,
                allocations,
            }),
            Err(no_fit) => {
                if is_comparable {
                    class.not_fitting_now.add_beyond(&turn.request, no_fit.room);
                }
                // Even a search that examines no node has a cost.
                let cost = no_fit.nodes_examined + 1;
                self.backfill_budget = self.backfill_budget.saturating_sub(cost);
                None
            }
        }
    }

    fn find_later_start(
        &mut self,
        turn: &Turn,
        info: ClaimInfo,
        demand: &Demand,
    ) -> Option<Placement> {
        let class = &mut self.classes[info.class];
        let placement = self.timeline.earliest(demand, class.not_before);

        if placement.is_none() && has_comparable_size(turn) {
            // Outside a reservation the search has no end, so a shorter job would fail too.
            let time_limit_s = match demand.class.own_reservation {
                Some(_) => turn.request.time_limit_s,
                None => 0,
            };
            class.never_fitting.add(&Request {
                time_limit_s,
                ..turn.request
            });
        }
        placement
    }

    fn never_fits(&self, class: &NodeClass) -> Decision {
        let cause = match class.own_reservation {
            Some(index) => {
                let name = &self.snapshot.cluster.reservations[index].terms.name;
                WaitCause::OwnReservationFull(name.clone().into())
            }
            None => WaitCause::TooFewNodes {
                up: class.nodes.len() as u32,
            },
        };
        Decision::Waits(cause, None)
    }

    fn wait_for_reservation(
        &mut self,
        turn: &Turn,
        info: ClaimInfo,
        reservation: usize,
        placement: Option<Placement>,
    ) -> Decision {
        let reservation = &self.snapshot.cluster.reservations[reservation];
        let cause = WaitCause::OwnReservationNotBegun(reservation.terms.name.clone().into());

        let Some(placement) = placement else {
            let window = reservation.window_from(self.snapshot.now);
            return Decision::Waits(cause, window.map(|window| window.start));
        };
        self.commit(turn, info, &placement);
        Decision::Waits(cause, Some(placement.start))
    }

    fn start_or_book(
        &mut self,
        turn: &Turn,
        info: ClaimInfo,
        demand: &Demand,
        placement: Placement,
    ) -> Decision {
        // Whole nodes may have more cores than the job asked for.
        let cores = allocated_cores(&placement.allocations);
        if let Some(wait) = self.apply_user_limit(turn, info, cores) {
            return wait;
        }

        let start = placement.start;
        let mut decision = Decision::Starts;
        if start > self.snapshot.now {
            let is_queue_head = !self.has_booked_head[head_index(turn, info)];
            let cause = self.explain_booking(
                self.claims.claims[turn.claim as usize],
                demand,
                &placement,
                is_queue_head,
            );
            self.has_booked_head[head_index(turn, info)] = true;
            self.forecast.note_booking(info.queue, turn, start);
            if !self.snapshot.cluster.policy.backfill {
                self.forbid_overtaking(&placement, demand.class, &cause);
            }
            decision = Decision::Waits(cause, Some(start));
        }
        self.commit(turn, info, &placement);

        self.lines[info.line].add_placed(turn, cores, start);
        self.forecast.add_turn(info.queue, turn, 1.0);
        decision
    }

    /// Makes the jobs that could use a booking's nodes wait for it. If the booked job is kept out by
    /// a reservation, the jobs that this reservation is for need not wait.
    fn forbid_overtaking(
        &mut self,
        booking: &Placement,
        booked_class: &NodeClass,
        cause: &WaitCause,
    ) {
        let is_kept_out = matches!(cause, WaitCause::Reserved { .. });
        for (class, state) in self.claims.classes.iter().zip(&mut self.classes) {
            let mut exclusions = booked_class.excluded_by.iter().zip(&class.excluded_by);
            let may_overtake = is_kept_out
                && exclusions
                    .any(|(&excludes_booked, &excludes_class)| excludes_booked && !excludes_class);
            let shares_a_node = booking
                .allocations
                .iter()
                .any(|allocation| class.has_node[allocation.node]);
            if shares_a_node && !may_overtake {
                state.not_before = state.not_before.max(booking.start);
            }
        }
    }

    /// Puts a job on the timeline, and among either the starts or the bookings.
    fn commit(&mut self, turn: &Turn, info: ClaimInfo, placement: &Placement) {
        let Placement { start, allocations } = placement;
        let span = self.timeline.span(*start, turn.request.time_limit_s);
        self.timeline.book(&span, allocations);

        if *start > self.snapshot.now {
            self.bookings_left.use_up(info, 1);
            let nodes = allocations
                .iter()
                .map(|allocation| (allocation.node, allocation.resources.cores));
            self.bookings.push(Booking {
                job: turn.id,
                start: *start,
                nodes: nodes.collect(),
            });
        } else {
            let parts = allocations.iter().map(|allocation| {
                self.snapshot.cluster.nodes[allocation.node]
                    .assignment(allocation.ranks, allocation.resources)
            });
            self.starts.push(Start {
                job: turn.id,
                parts: parts.collect(),
                in_turn: turn.is_first_in_line,
            });
        }
    }
}
