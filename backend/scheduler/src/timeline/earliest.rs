//! Finds the first time at which a job fits. The search sweeps over the starts at which some node's
//! vacancy changes, and examines only that node again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use skep_model::Timestamp;

use super::Timeline;
use super::demand::{Capacity, Demand};
use crate::placement::{Allocation, Vacancy};

/// When and where a job can run.
pub(crate) struct Placement {
    pub start: Timestamp,
    pub allocations: Vec<Allocation>,
}

/// The next start at which one node must be examined again.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Change {
    start: Timestamp,
    /// The node's position among those of the job's class.
    position: usize,
}

/// What the nodes of the job's class offer it, at the start that the sweep has reached.
struct Sweep<'s> {
    timeline: &'s Timeline<'s>,
    demand: &'s Demand<'s>,
    /// A node that is of no use to the job has no vacancy here.
    vacancies: Vec<Option<Vacancy>>,
    capacities: Vec<Capacity>,
    total_capacity: Capacity,
}

impl Sweep<'_> {
    /// Updates what one node offers, and returns when that changes next.
    fn examine(&mut self, position: usize, start: Timestamp) -> Option<Change> {
        let Demand { request, class, .. } = *self.demand;
        let span = self.timeline.span(start, request.time_limit_s);
        let (vacancy, next_change) =
            self.timeline
                .vacancy_during(class, class.nodes[position], &span);

        let capacity = self.demand.capacity_of(&vacancy);
        self.total_capacity -= self.capacities[position];
        self.total_capacity += capacity;
        self.capacities[position] = capacity;
        self.vacancies[position] = (capacity.pieces > 0).then_some(vacancy);

        next_change.map(|start| Change { start, position })
    }
}

impl Timeline<'_> {
    /// Finds the first placement that starts at `not_before` or later.
    pub fn earliest(&self, demand: &Demand, not_before: Timestamp) -> Option<Placement> {
        let Some(reservation) = demand.class.own_reservation else {
            return self.earliest_within(demand, not_before..Timestamp::from_millis(i64::MAX));
        };

        self.cluster.reservations[reservation]
            .windows
            .iter()
            .filter(|window| window.end > not_before)
            .find_map(|window| {
                self.earliest_within(demand, window.start.max(not_before)..window.end)
            })
    }

    /// Moves a booking to cards that are busy now, as far as it can. The cards that are free now can
    /// then take a long job out of turn.
    fn prefer_busy_cards(&self, demand: &Demand, start: Timestamp, allocations: &mut [Allocation]) {
        let span = self.span(start, demand.request.time_limit_s);
        let wanted = u32::from(demand.request.gpus);
        for allocation in allocations {
            let (vacancy, _) = self.vacancy_during(demand.class, allocation.node, &span);
            let usable = vacancy.free.cards;
            let busy = (usable - self.nodes[allocation.node].free_now().cards).first(wanted);
            allocation.resources.cards = busy.union((usable - busy).first(wanted - busy.count()));
        }
    }

    fn earliest_within(&self, demand: &Demand, starts: Range<Timestamp>) -> Option<Placement> {
        let node_count = demand.class.nodes.len();
        let needed = demand.needed_capacity();
        let mut sweep = Sweep {
            timeline: self,
            demand,
            vacancies: vec![None; node_count],
            capacities: vec![Capacity::default(); node_count],
            total_capacity: Capacity::default(),
        };

        let mut start = starts.start;
        let mut changes = Vec::with_capacity(node_count);
        for position in 0..node_count {
            if let Some(change) = sweep.examine(position, start) {
                changes.push(Reverse(change));
            }
        }
        let mut changes = BinaryHeap::from(changes);

        loop {
            if sweep.total_capacity.covers(needed) {
                let vacancies = sweep.vacancies.iter().flatten().copied().collect();
                if let Some(mut allocations) = demand.place(vacancies) {
                    if demand.request.gpus > 0 {
                        self.prefer_busy_cards(demand, start, &mut allocations);
                    }
                    return Some(Placement { start, allocations });
                }
            }

            let Reverse(next) = changes.peek()?;
            start = next.start;
            if !starts.contains(&start) {
                return None;
            }

            // Replacing the top of the heap costs half as much as a pop and a push.
            while let Some(mut top) = changes.peek_mut()
                && top.0.start == start
            {
                match sweep.examine(top.0.position, start) {
                    Some(later) => *top = Reverse(later),
                    None => {
                        PeekMut::pop(top);
                    }
                }
            }
        }
    }
}
