//! What each node has free from now on, and the search for where and when a job fits.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::ops::Range;

use foldhash::HashMap;
use skep_model::{
    FolderSharing, NodeName, NodeRequirements, Resources, Shape, Timestamp, UserName,
};

use crate::placement::{Room, Slot, packed, place_within};
use crate::{ClusterView, Request, Running};

/// Up to this many nodes, looking at all is quicker than using the index.
const FEW_NODES: usize = 64;

/// The nodes and the reservations that some jobs may use.
pub(crate) struct Class {
    /// Those that are up or away.
    pub nodes: Vec<usize>,
    pub has_node: Vec<bool>,
    pub cores: u64,
    least_cores: u32,
    /// Any of its nodes can share a folder with any other.
    all_share: bool,
    /// For one job.
    most_cores: u32,
    /// For each reservation, whether it keeps these jobs out.
    pub barred: Vec<bool>,
    /// The reservation within which they must start.
    pub bound: Option<usize>,
}

impl Class {
    pub fn barred_for(site: &ClusterView, user: &UserName) -> Vec<bool> {
        site.reservations
            .iter()
            .map(|reserved| !reserved.terms.admits(user, &site.groups))
            .collect()
    }

    pub fn new(
        site: &ClusterView,
        needs: &NodeRequirements,
        barred: Vec<bool>,
        only_up: bool,
    ) -> Self {
        let nodes: Vec<usize> = site
            .nodes_for(needs)
            .filter(|&at| site.nodes[at].is_up || site.nodes[at].is_away || !only_up)
            .collect();
        let mut has_node = vec![false; site.nodes.len()];
        nodes.iter().for_each(|&at| has_node[at] = true);
        let cores = || nodes.iter().map(|&at| site.nodes[at].resources.cores);
        let bound = site
            .reservations
            .iter()
            .position(|reserved| Some(&reserved.terms.name) == needs.reservation.as_ref());
        Self {
            cores: cores().map(u64::from).sum(),
            least_cores: cores().min().unwrap_or(0),
            all_share: FolderSharing::common(nodes.iter().map(|&at| site.nodes[at].sharing))
                .is_possible(),
            most_cores: site.most_cores(&needs.queue),
            nodes,
            has_node,
            barred,
            bound,
        }
    }
}

/// What is free from one time until the next step's.
#[derive(Clone, Copy)]
struct Step {
    from: Timestamp,
    free: Resources,
}

struct Lane {
    whole: Resources,
    /// The first is from now, and the last has everything free.
    steps: Vec<Step>,
    reservations: Vec<usize>,
}

impl Lane {
    fn step_at(&self, time: Timestamp) -> usize {
        self.steps.partition_point(|step| step.from <= time) - 1
    }

    fn book(&mut self, span: &Range<Timestamp>, amount: Resources) {
        let [first, end] = [span.start, span.end].map(|time| {
            let at = self.step_at(time);
            if self.steps[at].from == time {
                return at;
            }
            self.steps.insert(
                at + 1,
                Step {
                    from: time,
                    ..self.steps[at]
                },
            );
            at + 1
        });
        for Step { free, .. } in &mut self.steps[first..end] {
            // A worker may come back smaller than what its running jobs booked.
            *free = free.saturating_sub(amount);
        }
    }
}

/// One job, as the search sees it.
#[derive(Clone, Copy)]
pub(crate) struct Demand<'a> {
    pub request: &'a Request,
    pub shape: &'a Shape,
    pub class: &'a Class,
}

impl Demand<'_> {
    /// What a node adds towards the two totals of [`Self::need`].
    fn worth(&self, room: &Room) -> [u32; 2] {
        match self.shape {
            _ if self.request.exclusive && room.whole.cores > self.class.most_cores => [0, 0],
            Shape::Packed => [room.ranks(self.request), 0],
            Shape::Shares(shares) => [shares[shares.len() - 1], shares[0]]
                .map(|share| room.offer(self.request, share).is_some().into()),
        }
    }

    fn place(&self, rooms: Vec<Room>) -> Option<Vec<Slot>> {
        place_within(self.request, self.shape, rooms, self.class.most_cores)
    }

    /// Ranks; or nodes for the smallest share, and for the largest. A job can reach these and still not
    /// fit only if it has more than two sizes of share, or if the nodes cannot all share a folder.
    fn need(&self) -> [u64; 2] {
        match self.shape {
            Shape::Packed => [self.request.ranks.into(), 0],
            Shape::Shares(shares) => [
                shares.len(),
                shares.iter().filter(|share| **share == shares[0]).count(),
            ]
            .map(|nodes| nodes as u64),
        }
    }
}

pub(crate) struct Timeline<'a> {
    site: &'a ClusterView,
    now: Timestamp,
    lanes: Vec<Lane>,
    /// The nodes that are up and have cores free now, by how many.
    by_free_cores: BTreeSet<(u32, usize)>,
    last_taken: Cell<usize>,
    pub free_cores: u64,
    /// Counts the times that [`Self::fit_now`] looks at a node.
    pub looks: Cell<usize>,
}

impl<'a> Timeline<'a> {
    pub fn new(site: &'a ClusterView, running: &[Running], now: Timestamp) -> Self {
        let lane = |node: &crate::Node| {
            let whole = node.resources;
            let reservations = (0..site.reservations.len())
                .filter(|&at| node.is_among(&site.reservations[at].terms.nodes))
                .collect();
            let mut steps = Vec::with_capacity(8);
            steps.push(Step {
                from: now,
                free: whole,
            });
            Lane {
                whole,
                steps,
                reservations,
            }
        };
        let mut timeline = Self {
            site,
            now,
            lanes: site.nodes.iter().map(lane).collect(),
            by_free_cores: BTreeSet::new(),
            last_taken: Cell::default(),
            free_cores: 0,
            looks: Cell::default(),
        };
        let index: HashMap<&NodeName, usize> = site
            .nodes
            .iter()
            .enumerate()
            .map(|(at, node)| (&node.name, at))
            .collect();
        for job in running {
            let span = now..timeline.end_of(job);
            for (part, &at) in job
                .parts
                .iter()
                .filter_map(|part| Some((part, index.get(&part.node)?)))
            {
                timeline.lanes[at].book(&span, part.resources);
            }
        }
        for (lane, _) in timeline
            .lanes
            .iter_mut()
            .zip(&site.nodes)
            .filter(|(_, node)| node.is_away)
        {
            lane.book(&(now..now.plus_seconds(1)), lane.whole);
        }
        let free = timeline
            .lanes
            .iter()
            .enumerate()
            .map(|(at, lane)| (lane.steps[0].free.cores, at));
        timeline.by_free_cores = free
            .filter(|&(cores, at)| cores > 0 && site.nodes[at].is_up)
            .collect();
        timeline.free_cores = timeline
            .by_free_cores
            .iter()
            .map(|&(cores, _)| u64::from(cores))
            .sum();
        timeline
    }

    pub fn span(&self, start: Timestamp, time_limit_s: u32) -> Range<Timestamp> {
        start..start.plus_seconds(time_limit_s.saturating_add(self.site.slack_s))
    }

    /// A job that is overdue is expected to go at any moment.
    pub fn end_of(&self, job: &Running) -> Timestamp {
        self.span(job.started_at, job.time_limit_s)
            .end
            .max(self.now.plus_seconds(1))
    }

    pub fn book(&mut self, span: &Range<Timestamp>, slots: &[Slot]) {
        for slot in slots {
            let lane = &mut self.lanes[slot.node];
            let before = lane.steps[0].free.cores;
            lane.book(span, slot.amount);
            let after = lane.steps[0].free.cores;
            if after != before {
                self.free_cores -= u64::from(before - after);
                self.by_free_cores.remove(&(before, slot.node));
                self.by_free_cores
                    .extend((after > 0).then_some((after, slot.node)));
            }
        }
    }

    /// What a node has free at this instant, whatever is to come.
    pub fn room_now(&self, node: usize) -> Room {
        let lane = &self.lanes[node];
        Room {
            node,
            free: lane.steps[0].free,
            whole: lane.whole,
            sharing: self.site.nodes[node].sharing,
        }
    }

    /// A reservation that keeps `class` off the node at some time in `span`.
    pub fn barring(&self, class: &Class, node: usize, span: &Range<Timestamp>) -> Option<usize> {
        let overlaps = |&at: &usize| {
            self.site.reservations[at]
                .window_from(span.start)
                .is_some_and(|window| window.start < span.end)
        };
        self.lanes[node]
            .reservations
            .iter()
            .copied()
            .find(|at| class.barred[*at] && overlaps(at))
    }

    /// What a node has free for the whole of `span`, and the next start at which that may be different.
    fn room(
        &self,
        class: &Class,
        node: usize,
        span: &Range<Timestamp>,
    ) -> (Room, Option<Timestamp>) {
        let lane = &self.lanes[node];
        let reaching = |time: Timestamp| {
            Timestamp::from_millis(time.millis() - (span.end.millis() - span.start.millis()) + 1)
        };
        let steps = &lane.steps[lane.step_at(span.start)..];
        let mut free = steps[0].free;
        let mut change = steps.get(1).map(|next| next.from);
        let mut sooner =
            |time: Timestamp| change = Some(change.map_or(time, |known| known.min(time)));
        for step in &steps[1..] {
            let least = free.least_of_each(step.free);
            if step.from < span.end {
                free = least;
            } else if least != free {
                sooner(reaching(step.from));
                break;
            }
        }
        for &at in lane.reservations.iter().filter(|&&at| class.barred[at]) {
            match self.site.reservations[at].window_from(span.start) {
                Some(window) if window.start < span.end => {
                    return (
                        Room {
                            node,
                            free: Resources::default(),
                            whole: lane.whole,
                            sharing: self.site.nodes[node].sharing,
                        },
                        Some(window.end),
                    );
                }
                Some(window) => sooner(reaching(window.start)),
                None => {}
            }
        }
        (
            Room {
                node,
                free,
                whole: lane.whole,
                sharing: self.site.nodes[node].sharing,
            },
            change,
        )
    }

    /// Where the job could start now, without touching any booking. The error is how much room there
    /// is for it, as [`Demand::worth`] counts it.
    pub fn fit_now(&self, demand: &Demand) -> Result<Vec<Slot>, u32> {
        let Demand { request, class, .. } = *demand;
        let span = self.span(self.now, request.time_limit_s);
        let room = |node: usize| {
            self.looks.update(|looks| looks + 1);
            self.room(class, node, &span).0
        };
        let rooms = if class.nodes.len() <= FEW_NODES {
            class.nodes.iter().map(|&node| room(node)).collect()
        } else {
            self.candidates(demand, room)
        };
        let worth = rooms
            .iter()
            .map(|room| demand.worth(room)[0])
            .fold(0, u32::saturating_add);
        (u64::from(worth) >= demand.need()[0])
            .then(|| demand.place(rooms))
            .flatten()
            .ok_or(worth)
    }

    /// Enough of the roomiest nodes, or all that are of any use; and a few that would be a tighter fit.
    fn candidates(&self, demand: &Demand, room_of: impl Fn(usize) -> Room) -> Vec<Room> {
        let Demand {
            request,
            shape,
            class,
        } = *demand;
        let smallest = match shape {
            Shape::Packed => packed(request, 1),
            Shape::Shares(shares) => shares[shares.len() - 1],
        };
        let need = demand.need();
        let mut total = [0; 2];
        let mut rooms = Vec::new();
        let mut last = smallest;
        for room in self
            .roomiest(smallest.cores.max(if request.exclusive {
                class.least_cores
            } else {
                0
            }))
            .filter(|&node| class.has_node[node])
            .map(&room_of)
        {
            let worth = demand.worth(&room);
            if *shape == Shape::Packed {
                last = packed(request, (need[0] - total[0]) as u32);
            }
            total = [0, 1].map(|which| total[which] + u64::from(worth[which]));
            rooms.extend((worth[0] > 0).then_some(room));
            let has_three_sizes =
                matches!(shape, Shape::Shares(shares) if shares[0].ranks > smallest.ranks + 1);
            if total[0] >= need[0] && total[1] >= need[1] && !has_three_sizes && class.all_share {
                self.last_taken.set(room.node);
                let tighter = self
                    .by_free_cores
                    .range((last.cores, 0)..(room.whole.cores.max(last.cores) + 1, 0))
                    .map(|&(_, node)| node);
                let wanted = rooms.len();
                let fitting = tighter
                    .take(FEW_NODES + wanted)
                    .filter(|&node| class.has_node[node])
                    .map(&room_of)
                    .filter(|room| room.offer(request, last).is_some());
                rooms.extend(fitting.take(wanted));
                break;
            }
        }
        rooms.sort_unstable_by_key(|room| room.node);
        rooms.dedup_by_key(|room| room.node);
        rooms
    }

    /// The nodes with at least these cores free now, by falling number. Among equals it goes on from the
    /// last that was taken, so that those which suit nobody are not looked at first every time.
    fn roomiest(&self, least: u32) -> impl Iterator<Item = usize> {
        let index = &self.by_free_cores;
        let from = self.last_taken.get();
        let below = |cores: u32| {
            index
                .range(..(cores, 0))
                .next_back()
                .map(|&(cores, _)| cores)
        };
        let numbers = std::iter::successors(below(u32::MAX), move |&cores| below(cores))
            .take_while(move |&cores| cores >= least);
        numbers
            .flat_map(move |cores| {
                index
                    .range((cores, from)..(cores + 1, 0))
                    .chain(index.range((cores, 0)..(cores, from)))
            })
            .map(|&(_, node)| node)
    }

    /// The first time from `from` on at which the job fits, and where.
    pub fn earliest(&self, demand: &Demand, from: Timestamp) -> Option<(Timestamp, Vec<Slot>)> {
        let Some(bound) = demand.class.bound else {
            return self.search(demand, from..Timestamp::from_millis(i64::MAX));
        };
        let windows = self.site.reservations[bound]
            .windows
            .iter()
            .filter(|window| window.end > from);
        windows
            .into_iter()
            .find_map(|window| self.search(demand, window.start.max(from)..window.end))
    }

    /// Sweeps over the starts at which some node's room changes, looking again only at that node.
    fn search(&self, demand: &Demand, starts: Range<Timestamp>) -> Option<(Timestamp, Vec<Slot>)> {
        let nodes = &demand.class.nodes;
        let need = demand.need();
        let mut rooms = Vec::with_capacity(nodes.len());
        let mut worths = vec![[0; 2]; nodes.len()];
        let mut total = [0u64; 2];
        let mut look = |at: usize, start: Timestamp, total: &mut [u64; 2]| {
            let (room, change) = self.room(
                demand.class,
                nodes[at],
                &self.span(start, demand.request.time_limit_s),
            );
            let old = worths[at];
            let new = demand.worth(&room);
            worths[at] = new;
            *total =
                [0, 1].map(|which| total[which] - u64::from(old[which]) + u64::from(new[which]));
            (
                (new[0] > 0).then_some(room),
                change.map(|change| Reverse((change, at))),
            )
        };
        let mut changes = Vec::with_capacity(nodes.len());
        for at in 0..nodes.len() {
            let (room, change) = look(at, starts.start, &mut total);
            rooms.push(room);
            changes.extend(change);
        }
        let mut changes = BinaryHeap::from(changes);
        let mut start = starts.start;
        loop {
            let is_enough = total[0] >= need[0] && total[1] >= need[1];
            if let Some(slots) = is_enough
                .then(|| demand.place(rooms.iter().flatten().copied().collect()))
                .flatten()
            {
                return Some((start, slots));
            }
            start = Some(changes.peek()?.0.0).filter(|next| starts.contains(next))?;
            while let Some(mut next) = changes.peek_mut().filter(|next| next.0.0 == start) {
                let at = next.0.1;
                let change = look(next.0.1, start, &mut total);
                rooms[at] = change.0;
                match change.1 {
                    Some(later) => *next = later,
                    None => drop(std::collections::binary_heap::PeekMut::pop(next)),
                }
            }
        }
    }
}
