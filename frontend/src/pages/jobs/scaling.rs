//! Plots one scaling study, or two together.

use askama::Template;
use skep_model::{JobId, Scaling, ScalingPoint, Spread, words};

/// The edges of a plot's frame, in a drawing of 360 by 230.
const LEFT: f64 = 62.0;
const RIGHT: f64 = 348.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 190.0;

#[derive(Template)]
#[template(path = "jobs/scaling.html")]
pub(crate) struct Study {
    /// The job's own, and then the one that it is compared with.
    pub studies: Vec<Scaling>,
    /// Those that it could be compared with.
    pub others: Vec<(JobId, String)>,
}

struct Dot {
    x: f64,
    /// Of the median, the least and the most.
    y: [f64; 3],
    is_oversubscribed: bool,
    title: String,
}

struct Plot {
    title: &'static str,
    /// Each one's place and label.
    x_ticks: Vec<(f64, String)>,
    y_ticks: Vec<(f64, String)>,
    /// As paths.
    ideals: Vec<String>,
    lines: Vec<(String, Vec<Dot>)>,
}

struct Measure {
    title: &'static str,
    of: fn(&ScalingPoint) -> Option<Spread>,
    /// At a size, from the first size and its median.
    ideal: fn(f64, (f64, f64)) -> f64,
    /// Round values that cover this range.
    ticks: fn(f64, f64) -> Vec<f64>,
    /// Where that makes the ideal a straight line.
    is_logarithmic: bool,
    show: fn(f64) -> String,
}

/// Those of `candidates` from the last at or below `least` to the first at or above `most`. At least two, and few.
fn covering(candidates: impl Iterator<Item = f64>, least: f64, most: f64) -> Vec<f64> {
    let all: Vec<f64> = candidates.collect();
    // A spread that only just passes a tick is drawn at the edge.
    let least = least * 1.02;
    let most = most / 1.02;
    let first = all
        .iter()
        .rposition(|&tick| tick <= least)
        .unwrap_or(0)
        .min(all.len() - 2);
    let last = all
        .iter()
        .position(|&tick| tick >= most)
        .unwrap_or(all.len() - 1)
        .max(first + 1);
    let step = (last - first).div_ceil(7);
    all[first..all.len().min(last + step)]
        .iter()
        .copied()
        .step_by(step)
        .collect()
}

const MEASURES: [Measure; 3] = [
    Measure {
        title: "Time",
        of: |point| point.time_s,
        ideal: |ranks, (first, time)| time * first / ranks,
        ticks: |least, most| {
            covering(
                (-9..8).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power))),
                least,
                most,
            )
        },
        is_logarithmic: true,
        show: words::short_time,
    },
    Measure {
        title: "Speed-up",
        of: |point| point.speedup,
        ideal: |ranks, _| ranks,
        ticks: |least, most| covering((-30..30).map(|power| 2f64.powi(power)), least, most),
        is_logarithmic: true,
        show: |times| {
            if times < 0.1 {
                format!("1/{:.0}", 1.0 / times)
            } else {
                format!("{}", (times * 100.0).round() / 100.0)
            }
        },
    },
    Measure {
        title: "Efficiency",
        of: |point| point.efficiency,
        ideal: |_, _| 1.0,
        ticks: |_, most| {
            covering(
                (0..400).map(|quarters| f64::from(quarters) / 4.0),
                0.0,
                most,
            )
        },
        is_logarithmic: false,
        show: words::percent,
    },
];

fn path(points: impl Iterator<Item = (f64, f64)>) -> String {
    format!(
        "M{}",
        points
            .map(|(x, y)| format!("{x:.1} {y:.1}"))
            .collect::<Vec<_>>()
            .join(" ")
    )
}

impl Measure {
    /// `None` until a run has ended.
    fn plot(&self, studies: &[Scaling]) -> Option<Plot> {
        let mut sizes: Vec<u32> = studies
            .iter()
            .flat_map(|study| &study.points)
            .map(|point| point.ranks)
            .collect();
        sizes.sort_unstable();
        sizes.dedup();
        let ends = [*sizes.first()?, *sizes.last()?].map(f64::from);
        let measured = |study| {
            let Scaling { points, .. } = study;
            points
                .into_iter()
                .filter_map(|point| Some(((self.of)(&point)?, point)))
                .collect::<Vec<_>>()
        };
        let series: Vec<_> = studies.iter().cloned().map(measured).collect();
        let ideal = |(first, point): &(Spread, ScalingPoint)| {
            ends.map(|ranks| (self.ideal)(ranks, (point.ranks.into(), first.median)))
        };
        let mut ideals: Vec<[f64; 2]> = series
            .iter()
            .filter_map(|points| points.first())
            .map(ideal)
            .collect();
        ideals.dedup();
        let values = || {
            series
                .iter()
                .flatten()
                .flat_map(|(spread, _)| [spread.min, spread.max])
                .chain(ideals.concat())
        };
        let ticks = (self.ticks)(values().reduce(f64::min)?, values().reduce(f64::max)?);

        let x = |ranks: f64| {
            LEFT + 12.0 + (RIGHT - LEFT - 24.0) * (ranks / ends[0]).ln() / (ends[1] / ends[0]).ln()
        };
        let scaled = |value: f64| {
            if self.is_logarithmic {
                value.ln()
            } else {
                value
            }
        };
        let low = scaled(ticks[0]);
        let high = scaled(ticks[ticks.len() - 1]);
        let y = |value: f64| {
            BOTTOM - (BOTTOM - TOP) * ((scaled(value) - low) / (high - low)).clamp(0.0, 1.0)
        };
        let dot = |(spread, point): &(Spread, ScalingPoint)| {
            let values = [spread.median, spread.min, spread.max];
            let [median, min, max] = values.map(self.show);
            let title = format!(
                "{}: {median} ({min} to {max})",
                words::count(point.ranks, "rank")
            );
            Dot {
                x: x(point.ranks.into()),
                y: values.map(y),
                is_oversubscribed: point.oversubscribed,
                title,
            }
        };
        let line = |points: &Vec<_>| {
            let dots: Vec<Dot> = points.iter().map(dot).collect();
            (path(dots.iter().map(|dot| (dot.x, dot.y[0]))), dots)
        };
        let mut x_ticks: Vec<_> = sizes
            .iter()
            .map(|&ranks| (x(ranks.into()), ranks.to_string()))
            .collect();
        x_ticks.dedup_by(|next, kept| next.0 - kept.0 < 22.0);
        Some(Plot {
            title: self.title,
            x_ticks,
            y_ticks: ticks
                .iter()
                .map(|&tick| {
                    (
                        y(tick),
                        (self.show)(tick).replace(".00 ", " ").replace(".0 ", " "),
                    )
                })
                .collect(),
            ideals: ideals
                .iter()
                .map(|values| path(ends.map(x).into_iter().zip(values.map(y))))
                .collect(),
            lines: series.iter().map(line).collect(),
        })
    }
}

impl Study {
    fn plots(&self) -> Vec<Plot> {
        MEASURES
            .iter()
            .filter_map(|measure| measure.plot(&self.studies))
            .collect()
    }

    fn has_oversubscribed_points(&self) -> bool {
        self.studies
            .iter()
            .flat_map(|study| &study.points)
            .any(|point| point.oversubscribed)
    }
}
