//! What each node has free from now on, and the searches for where and when a job fits.

mod demand;
mod earliest;
mod fit_now;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;
use skep_model::{NodeName, Resources, Timestamp};

use crate::placement::{Allocation, Vacancy};
use crate::{ClusterView, Node, Running};
pub(crate) use demand::{Demand, NodeClass, reservations_excluding};
pub(crate) use earliest::Placement;

pub(crate) struct Timeline<'a> {
    cluster: &'a ClusterView,
    now: Timestamp,
    nodes: Vec<NodeTimeline>,
    /// The nodes that are up and have cores free now. Each entry is the number of those cores, and
    /// the node.
    by_free_cores: BTreeSet<(u32, usize)>,
    /// The node at which the last search of `by_free_cores` had found enough.
    last_taken: Cell<usize>,
    /// The sum of the cores in `by_free_cores`.
    free_cores: u64,
}

struct NodeTimeline {
    total: Resources,
    /// The first step begins now, and the last has everything free.
    steps: Vec<Step>,
    /// The reservations that include this node.
    reservations: Vec<usize>,
}

/// What a node has free from one time until its next step.
#[derive(Clone, Copy)]
struct Step {
    from: Timestamp,
    free: Resources,
}

impl NodeTimeline {
    fn idle(cluster: &ClusterView, node: &Node, now: Timestamp) -> Self {
        let mut steps = Vec::with_capacity(8);
        steps.push(Step {
            from: now,
            free: node.resources,
        });
        let reservations = (0..cluster.reservations.len())
            .filter(|&index| node.is_among(&cluster.reservations[index].terms.nodes))
            .collect();
        Self {
            total: node.resources,
            steps,
            reservations,
        }
    }

    fn free_now(&self) -> Resources {
        self.steps[0].free
    }

    fn step_at(&self, time: Timestamp) -> usize {
        self.steps.partition_point(|step| step.from <= time) - 1
    }

    /// Makes sure that a step begins at `time`, and returns its index.
    fn split_at(&mut self, time: Timestamp) -> usize {
        let index = self.step_at(time);
        let Step { from, free } = self.steps[index];
        if from == time {
            return index;
        }
        self.steps.insert(index + 1, Step { from: time, free });
        index + 1
    }

    fn book(&mut self, span: &Range<Timestamp>, resources: Resources) {
        let first = self.split_at(span.start);
        let end = self.split_at(span.end);
        for step in &mut self.steps[first..end] {
            // A worker may come back smaller than what its running jobs have booked.
            step.free = step.free.saturating_sub(resources);
        }
    }
}

impl<'a> Timeline<'a> {
    pub fn new(cluster: &'a ClusterView, running: &[Running], now: Timestamp) -> Self {
        let mut timeline = Self {
            cluster,
            now,
            nodes: cluster
                .nodes
                .iter()
                .map(|node| NodeTimeline::idle(cluster, node, now))
                .collect(),
            by_free_cores: BTreeSet::new(),
            last_taken: Cell::default(),
            free_cores: 0,
        };
        timeline.book_running_jobs(running);

        let mut with_free_cores = Vec::new();
        for (index, (node, node_timeline)) in
            cluster.nodes.iter().zip(&mut timeline.nodes).enumerate()
        {
            // A node that is away can start nothing now, but is expected back at any moment.
            if node.is_away {
                node_timeline.book(&(now..now.plus_seconds(1)), node.resources);
            }

            let free_cores = node_timeline.free_now().cores;
            if node.is_up && free_cores > 0 {
                with_free_cores.push((free_cores, index));
                timeline.free_cores += u64::from(free_cores);
            }
        }
        timeline.by_free_cores = BTreeSet::from_iter(with_free_cores);
        timeline
    }

    fn book_running_jobs(&mut self, running: &[Running]) {
        let indices: HashMap<&NodeName, usize> = self
            .cluster
            .nodes
            .iter()
            .enumerate()
            .map(|(index, node)| (&node.name, index))
            .collect();
        for job in running {
            let span = self.now..self.end_of(job);
            for part in job.parts {
                if let Some(&node) = indices.get(&part.node) {
                    self.nodes[node].book(&span, self.cluster.nodes[node].taken_by(part));
                }
            }
        }
    }

    /// Returns the number of cores that are free now, on all the nodes that are up.
    pub fn free_cores(&self) -> u64 {
        self.free_cores
    }

    /// Returns the time for which a job may hold its resources.
    pub fn span(&self, start: Timestamp, time_limit_s: u32) -> Range<Timestamp> {
        start..start.plus_seconds(time_limit_s.saturating_add(self.cluster.slack_s))
    }

    /// A job that is overdue is expected to end at any moment.
    pub fn end_of(&self, job: &Running) -> Timestamp {
        let limit = self.span(job.started_at, job.time_limit_s).end;
        limit.max(self.now.plus_seconds(1))
    }

    /// Returns the most core-seconds that a running job may still use.
    pub fn remaining_work(&self, job: &Running) -> f64 {
        f64::from(job.cores()) * self.end_of(job).since(self.now).as_secs_f64()
    }

    /// Returns the most card-seconds that a running job may still use.
    pub fn remaining_gpu_work(&self, job: &Running) -> f64 {
        f64::from(job.gpus()) * self.end_of(job).since(self.now).as_secs_f64()
    }

    pub fn book(&mut self, span: &Range<Timestamp>, allocations: &[Allocation]) {
        for &Allocation {
            node, resources, ..
        } in allocations
        {
            let cores_before = self.nodes[node].free_now().cores;
            self.nodes[node].book(span, resources);
            let cores_after = self.nodes[node].free_now().cores;

            if cores_after != cores_before {
                self.free_cores -= u64::from(cores_before - cores_after);
                self.by_free_cores.remove(&(cores_before, node));
                if cores_after > 0 {
                    self.by_free_cores.insert((cores_after, node));
                }
            }
        }
    }

    /// Finds the first time from `from` on at which a node does not have `resources` free.
    pub fn first_shortage(
        &self,
        node: usize,
        from: Timestamp,
        resources: Resources,
    ) -> Option<Timestamp> {
        let node_timeline = &self.nodes[node];
        let steps = &node_timeline.steps[node_timeline.step_at(from)..];
        let short = steps.iter().find(|step| !resources.fits_in(step.free))?;
        Some(short.from.max(from))
    }

    /// Returns what a node has free at this instant, whatever is to come.
    pub fn vacancy_now(&self, class: &NodeClass, node: usize) -> Vacancy {
        self.vacancy(class, node, self.nodes[node].free_now())
    }

    fn vacancy(&self, class: &NodeClass, node: usize, free: Resources) -> Vacancy {
        let vacancy = Vacancy {
            node,
            free,
            total: self.nodes[node].total,
            sharing: self.cluster.nodes[node].sharing_for(class.works_in_place),
        };
        match class.usable_cards.get(node) {
            Some(&usable) => vacancy.with_only(usable),
            None => vacancy,
        }
    }

    /// Finds a reservation that keeps `class` off the node at some time in `span`.
    pub fn excluding_reservation(
        &self,
        class: &NodeClass,
        node: usize,
        span: &Range<Timestamp>,
    ) -> Option<usize> {
        let overlaps = |index: usize| {
            self.cluster.reservations[index]
                .window_from(span.start)
                .is_some_and(|window| window.start < span.end)
        };
        self.nodes[node]
            .reservations
            .iter()
            .copied()
            .find(|&index| class.excluded_by[index] && overlaps(index))
    }

    /// Returns what a node has free for the whole of `span`. It also returns the next start at which
    /// a span of the same length may find something else.
    fn vacancy_during(
        &self,
        class: &NodeClass,
        node: usize,
        span: &Range<Timestamp>,
    ) -> (Vacancy, Option<Timestamp>) {
        let node_timeline = &self.nodes[node];
        let steps = &node_timeline.steps[node_timeline.step_at(span.start)..];
        let mut free = steps[0].free;
        let mut next_change = steps.get(1).map(|next| next.from);

        // Something at `time` matters from the first start whose span reaches it.
        let length_ms = span.end.millis() - span.start.millis();
        let mut note_obstacle = |time: Timestamp| {
            let start = Timestamp::from_millis(time.millis() - length_ms + 1);
            next_change = Some(next_change.map_or(start, |known| known.min(start)));
        };

        for step in &steps[1..] {
            if step.from < span.end {
                free = free.least_of_each(step.free);
            } else if !free.fits_in(step.free) {
                note_obstacle(step.from);
                break;
            }
        }

        for &index in &node_timeline.reservations {
            if !class.excluded_by[index] {
                continue;
            }
            match self.cluster.reservations[index].window_from(span.start) {
                Some(window) if window.start < span.end => {
                    return (
                        self.vacancy(class, node, Resources::default()),
                        Some(window.end),
                    );
                }
                Some(window) => note_obstacle(window.start),
                None => {}
            }
        }
        (self.vacancy(class, node, free), next_change)
    }
}
