//! Shows a finding about a job: its title and, for a deadlock, a drawing of who waits for whom.

use std::collections::BTreeSet;
use std::f64::consts::{PI, TAU};
use std::fmt;

use askama::Template;
use skep_model::{Finding, FindingKind, words};

/// With more ranks than this, each group of them is drawn as one circle.
const MAX_CIRCLES: usize = 8;
const RADIUS: f64 = 24.0;
const MAX_LABEL_BYTES: usize = 7;

pub(crate) fn title(finding: &Finding) -> &'static str {
    if finding.kind.ends_the_run() {
        "Also"
    } else {
        finding.kind.title()
    }
}

/// A point in the drawing, whose centre is the origin. It displays as SVG writes it.
#[derive(Clone, Copy, Default)]
struct Point {
    x: f64,
    y: f64,
}

impl Point {
    fn moved(self, angle: f64, distance: f64) -> Self {
        Self {
            x: self.x + distance * angle.cos(),
            y: self.y + distance * angle.sin(),
        }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0} {:.0}", self.x, self.y)
    }
}

/// The ranks that one circle stands for.
struct RankGroup<'a> {
    ranks: &'a [u32],
    message: &'a str,
}

impl RankGroup<'_> {
    fn label(&self) -> String {
        let phrase = words::ranks(self.ranks.iter().copied());
        match phrase.split_once(' ') {
            Some((_, numbers)) if numbers.len() <= MAX_LABEL_BYTES => numbers.to_owned(),
            _ => format!("{}, …", self.ranks[0]),
        }
    }
}

/// One group of ranks waits for another. Both are given by their indices.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    from: usize,
    to: usize,
}

struct Circle {
    centre: Point,
    label: String,
    /// The tooltip, which says what its ranks are doing.
    title: String,
    is_waiting: bool,
}

#[derive(Template)]
#[template(path = "jobs/wait_graph.html")]
pub(crate) struct WaitGraph {
    circles: Vec<Circle>,
    /// Each arrow is an SVG path.
    arrows: Vec<String>,
    half_height: f64,
    has_finished_ranks: bool,
}

impl WaitGraph {
    pub fn of(finding: &Finding) -> Option<Self> {
        if finding.kind != FindingKind::Deadlock {
            return None;
        }
        let groups = rank_groups(finding);
        if groups.is_empty() {
            return None;
        }
        let edges = edges(finding, &groups);
        let is_waiting = |index: usize| edges.iter().any(|edge| edge.from == index);

        let circles: Vec<Circle> = groups
            .iter()
            .enumerate()
            .map(|(index, group)| Circle {
                centre: place_on_ring(index, groups.len()),
                label: group.label(),
                title: group.message.to_owned(),
                is_waiting: is_waiting(index),
            })
            .collect();
        let arrows = edges.iter().map(|edge| arrow(edge, &circles)).collect();

        let has_loop = edges.iter().any(|edge| edge.from == edge.to);
        let margin = if has_loop { 28.0 } else { 6.0 };
        let highest = circles
            .iter()
            .map(|circle| circle.centre.y.abs())
            .fold(0.0, f64::max);
        Some(Self {
            has_finished_ranks: edges.iter().any(|edge| !is_waiting(edge.to)),
            half_height: (highest + RADIUS + margin).ceil(),
            circles,
            arrows,
        })
    }
}

fn rank_groups(finding: &Finding) -> Vec<RankGroup<'_>> {
    let ranks_per_circle = if finding.ranks.len() <= MAX_CIRCLES {
        1
    } else {
        usize::MAX
    };
    let mut groups = Vec::new();
    let mut undrawn: BTreeSet<u32> = finding.ranks.iter().map(|place| place.rank).collect();
    for part in &finding.parts {
        // A rank is in a second part for each further thread, or for a line that the advice names.
        let is_drawn = part.ranks.iter().any(|rank| !undrawn.contains(rank));
        if is_drawn {
            continue;
        }
        for rank in &part.ranks {
            undrawn.remove(rank);
        }

        for ranks in part.ranks.chunks(ranks_per_circle) {
            groups.push(RankGroup {
                ranks,
                message: &part.message,
            });
        }
    }
    groups.truncate(MAX_CIRCLES);
    groups.sort_by_key(|group| group.ranks[0]);
    groups
}

fn edges(finding: &Finding, groups: &[RankGroup]) -> BTreeSet<Edge> {
    let group_of = |rank: &u32| groups.iter().position(|group| group.ranks.contains(rank));
    let mut edges = BTreeSet::new();
    for waiter in &finding.ranks {
        for awaited in &waiter.waits_for {
            if let Some(from) = group_of(&waiter.rank)
                && let Some(to) = group_of(awaited)
            {
                edges.insert(Edge { from, to });
            }
        }
    }
    edges
}

/// Spreads `count` circles evenly round the centre, beginning on the left.
fn place_on_ring(index: usize, count: usize) -> Point {
    let ring_radius = if count == 1 {
        0.0
    } else {
        52.0 + 6.0 * count as f64
    };
    let angle = PI + TAU * index as f64 / count as f64;
    Point::default().moved(angle, ring_radius)
}

/// Returns a curve. It bends so that two ranks that wait for each other have an arrow each.
fn arrow(edge: &Edge, circles: &[Circle]) -> String {
    let from = circles[edge.from].centre;
    let to = circles[edge.to].centre;
    let curve = |start_angle: f64, end_angle: f64, reach: f64| {
        let start = from.moved(start_angle, RADIUS);
        let first_control = from.moved(start_angle, reach);
        let second_control = to.moved(end_angle, reach);
        let end = to.moved(end_angle, RADIUS + 3.0);
        format!("M{start}C{first_control} {second_control} {end}")
    };

    if edge.from == edge.to {
        let outward = from.y.atan2(from.x);
        curve(outward - 0.55, outward + 0.55, RADIUS + 38.0)
    } else {
        let direction = (to.y - from.y).atan2(to.x - from.x);
        let distance = (to.x - from.x).hypot(to.y - from.y);
        curve(
            direction - 0.4,
            direction + PI + 0.4,
            RADIUS + distance / 7.0,
        )
    }
}
