//! Draws who waits for whom in a deadlock.

use std::collections::BTreeSet;
use std::f64::consts::TAU;

use askama::Template;
use skep_model::{Finding, FindingKind, words};

/// With more ranks than this, each group of them is one circle.
const MAX_CIRCLES: usize = 8;
const RADIUS: f64 = 24.0;

type Point = (f64, f64);

struct Circle {
    at: Point,
    label: String,
    /// What it is doing, for a pointer.
    title: String,
    waits: bool,
}

#[derive(Template)]
#[template(path = "jobs/waits.html")]
pub(crate) struct Waits {
    circles: Vec<Circle>,
    /// As paths.
    arrows: Vec<String>,
    half_height: f64,
    has_finished_ranks: bool,
}

fn toward((x, y): Point, angle: f64, distance: f64) -> Point {
    (x + distance * angle.cos(), y + distance * angle.sin())
}

/// It bends, so that two ranks that wait for each other have an arrow each.
fn arrow(from: Point, to: Point, is_loop: bool) -> String {
    let angle = if is_loop {
        from.1.atan2(from.0)
    } else {
        (to.1 - from.1).atan2(to.0 - from.0)
    };
    let (leaves, arrives, reach) = match is_loop {
        true => (angle - 0.55, angle + 0.55, RADIUS + 38.0),
        false => (
            angle - 0.4,
            angle + TAU / 2.0 + 0.4,
            RADIUS + (to.0 - from.0).hypot(to.1 - from.1) / 7.0,
        ),
    };
    let points = [
        toward(from, leaves, RADIUS),
        toward(from, leaves, reach),
        toward(to, arrives, reach),
        toward(to, arrives, RADIUS + 3.0),
    ];
    let [start, rest @ ..] = points.map(|(x, y)| format!("{x:.0} {y:.0}"));
    format!("M{start}C{}", rest.join(" "))
}

impl Waits {
    pub fn of(finding: &Finding) -> Option<Self> {
        let size = if finding.ranks.len() <= MAX_CIRCLES {
            1
        } else {
            usize::MAX
        };
        let groups = finding
            .parts
            .iter()
            .flat_map(|part| part.ranks.chunks(size).map(move |ranks| (ranks, part)));
        let mut groups: Vec<_> = groups.take(MAX_CIRCLES).collect();
        groups.sort_by_key(|(ranks, _)| ranks[0]);
        let group_of = |rank: &u32| groups.iter().position(|(ranks, _)| ranks.contains(rank));
        let pairs = finding
            .ranks
            .iter()
            .flat_map(|place| place.waits_for.iter().map(|other| (place.rank, other)));
        let pairs: BTreeSet<_> = pairs
            .filter_map(|(rank, other)| group_of(&rank).zip(group_of(other)))
            .collect();
        let spread = if groups.len() == 1 {
            0.0
        } else {
            52.0 + 6.0 * groups.len() as f64
        };
        let place = |at: usize| {
            toward(
                (0.0, 0.0),
                TAU / 2.0 + TAU * at as f64 / groups.len() as f64,
                spread,
            )
        };
        let circle = |(at, (ranks, part)): (usize, &(&[u32], &skep_model::FindingPart))| {
            let numbers = words::ranks(ranks.iter().copied())
                .split_once(' ')
                .map(|(_, numbers)| numbers.to_owned());
            Circle {
                at: place(at),
                label: numbers
                    .filter(|numbers| numbers.len() <= 7)
                    .unwrap_or_else(|| format!("{}, …", ranks[0])),
                title: part.message.clone(),
                waits: pairs.iter().any(|(from, _)| *from == at),
            }
        };
        let has_loop = pairs.iter().any(|(from, to)| from == to);
        let tallest = (0..groups.len())
            .map(|at| place(at).1.abs())
            .fold(0.0, f64::max);
        (finding.kind == FindingKind::Deadlock && !groups.is_empty()).then(|| Self {
            circles: groups.iter().enumerate().map(circle).collect(),
            arrows: pairs
                .iter()
                .map(|&(from, to)| arrow(place(from), place(to), from == to))
                .collect(),
            has_finished_ranks: pairs
                .iter()
                .any(|(_, to)| pairs.iter().all(|(from, _)| from != to)),
            half_height: (tallest + RADIUS + if has_loop { 28.0 } else { 6.0 }).ceil(),
        })
    }
}
