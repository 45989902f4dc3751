//! Plots one scaling study, or two together.

use askama::Template;
use skep_model::{JobId, Scaling, ScalingPoint, Spread, words};

/// These are the edges of a plot's frame, in a drawing of 360 by 230.
const LEFT: f64 = 62.0;
const RIGHT: f64 = 348.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 190.0;
/// The first and the last size stay this far from the frame's sides.
const SIDE_PADDING: f64 = 12.0;
/// The labels of two sizes would overlap if they were closer than this.
const MIN_LABEL_DISTANCE: f64 = 22.0;
const MAX_TICK_INTERVALS: usize = 7;

#[derive(Template)]
#[template(path = "jobs/scaling.html")]
pub(super) struct ScalingCharts {
    /// The job's own study, and then the one that it is compared with, if any.
    pub studies: Vec<Scaling>,
    /// The ids and names of the studies that it could be compared with.
    pub others: Vec<(JobId, String)>,
}

impl ScalingCharts {
    fn plots(&self) -> Vec<Plot> {
        [Measure::Time, Measure::Speedup, Measure::Efficiency]
            .into_iter()
            .filter_map(|measure| Plot::of(measure, &self.studies))
            .collect()
    }

    fn has_oversubscribed_points(&self) -> bool {
        self.studies
            .iter()
            .flat_map(|study| &study.points)
            .any(|point| point.oversubscribed)
    }
}

/// The quantity that a plot shows against the number of ranks.
#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Time,
    Speedup,
    Efficiency,
}

/// The measured values at one size of a study.
struct Sample {
    ranks: u32,
    spread: Spread,
    is_oversubscribed: bool,
}

impl Measure {
    fn title(self, study: &Scaling) -> &'static str {
        match self {
            Self::Time => "Time",
            Self::Speedup => study.speedup_name(),
            Self::Efficiency => "Efficiency",
        }
    }

    fn sample(self, point: &ScalingPoint) -> Option<Sample> {
        let spread = match self {
            Self::Time => point.time_s,
            Self::Speedup => point.speedup,
            Self::Efficiency => point.efficiency,
        };
        Some(Sample {
            ranks: point.ranks,
            spread: spread?,
            is_oversubscribed: point.oversubscribed,
        })
    }

    /// Returns the value that perfect scaling from the first sample would give at this size.
    fn ideal(self, ranks: f64, first: &Sample, study: &Scaling) -> f64 {
        match self {
            Self::Time if study.weak => first.spread.median,
            Self::Time => first.spread.median * f64::from(first.ranks) / ranks,
            Self::Speedup => ranks,
            Self::Efficiency => 1.0,
        }
    }

    /// Returns round values that cover the range.
    fn ticks(self, min: f64, max: f64) -> Vec<f64> {
        match self {
            Self::Time => {
                let round_times = (-9..8)
                    .flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
                covering_ticks(round_times, min, max)
            }
            Self::Speedup => covering_ticks((-30..30).map(|power| 2f64.powi(power)), min, max),
            Self::Efficiency => {
                covering_ticks((0..400).map(|quarters| f64::from(quarters) / 4.0), 0.0, max)
            }
        }
    }

    /// An axis is logarithmic where that makes the ideal a straight line.
    fn on_axis(self, value: f64) -> f64 {
        if self == Self::Efficiency {
            value
        } else {
            value.ln()
        }
    }

    fn format(self, value: f64) -> String {
        match self {
            Self::Time => words::short_time(value),
            Self::Speedup if value < 0.1 => format!("1/{:.0}", 1.0 / value),
            Self::Speedup => ((value * 100.0).round() / 100.0).to_string(),
            Self::Efficiency => words::percent(value),
        }
    }
}

/// Returns candidates from the last at or below `min` to the first at or above `max`. There are at
/// least two, and some are skipped if there would be many.
fn covering_ticks(candidates: impl Iterator<Item = f64>, min: f64, max: f64) -> Vec<f64> {
    let candidates: Vec<f64> = candidates.collect();
    // A spread that only just passes a tick is drawn at the edge.
    let min = min * 1.02;
    let max = max / 1.02;

    let first = candidates
        .iter()
        .rposition(|&tick| tick <= min)
        .unwrap_or(0)
        .min(candidates.len() - 2);
    let last = candidates
        .iter()
        .position(|&tick| tick >= max)
        .unwrap_or(candidates.len() - 1)
        .max(first + 1);
    let step = (last - first).div_ceil(MAX_TICK_INTERVALS);
    let end = candidates.len().min(last + step);
    candidates[first..end]
        .iter()
        .copied()
        .step_by(step)
        .collect()
}

/// Turns sizes and values into coordinates in the drawing.
struct Axes {
    measure: Measure,
    min_ranks: f64,
    max_ranks: f64,
    lowest_tick: f64,
    highest_tick: f64,
}

impl Axes {
    fn x(&self, ranks: f64) -> f64 {
        let fraction = (ranks / self.min_ranks).ln() / (self.max_ranks / self.min_ranks).ln();
        LEFT + SIDE_PADDING + (RIGHT - LEFT - 2.0 * SIDE_PADDING) * fraction
    }

    fn y(&self, value: f64) -> f64 {
        let low = self.measure.on_axis(self.lowest_tick);
        let high = self.measure.on_axis(self.highest_tick);
        let fraction = (self.measure.on_axis(value) - low) / (high - low);
        BOTTOM - (BOTTOM - TOP) * fraction.clamp(0.0, 1.0)
    }

    fn line(&self, samples: &[Sample]) -> Line {
        let dots: Vec<Dot> = samples.iter().map(|sample| self.dot(sample)).collect();
        Line {
            path: svg_path(dots.iter().map(|dot| (dot.x, dot.median_y))),
            dots,
        }
    }

    fn dot(&self, sample: &Sample) -> Dot {
        let spread = &sample.spread;
        let title = format!(
            "{}: {} ({} to {})",
            words::count(sample.ranks, "rank"),
            self.measure.format(spread.median),
            self.measure.format(spread.min),
            self.measure.format(spread.max)
        );
        Dot {
            x: self.x(sample.ranks.into()),
            median_y: self.y(spread.median),
            min_y: self.y(spread.min),
            max_y: self.y(spread.max),
            is_oversubscribed: sample.is_oversubscribed,
            title,
        }
    }

    fn ideal_path(&self, ideal: &Ideal) -> String {
        let start = (self.x(self.min_ranks), self.y(ideal.at_min_ranks));
        let end = (self.x(self.max_ranks), self.y(ideal.at_max_ranks));
        svg_path([start, end])
    }

    fn x_ticks(&self, sizes: &[u32]) -> Vec<Tick> {
        let mut ticks: Vec<Tick> = sizes
            .iter()
            .map(|&ranks| Tick {
                position: self.x(ranks.into()),
                label: ranks.to_string(),
            })
            .collect();
        ticks.dedup_by(|next, kept| next.position - kept.position < MIN_LABEL_DISTANCE);
        ticks
    }

    fn y_tick(&self, value: f64) -> Tick {
        let label = self
            .measure
            .format(value)
            .replace(".00 ", " ")
            .replace(".0 ", " ");
        Tick {
            position: self.y(value),
            label,
        }
    }
}

fn svg_path(points: impl IntoIterator<Item = (f64, f64)>) -> String {
    let points: Vec<String> = points
        .into_iter()
        .map(|(x, y)| format!("{x:.1} {y:.1}"))
        .collect();
    format!("M{}", points.join(" "))
}

/// The values at the two ends of a line of perfect scaling.
#[derive(PartialEq)]
struct Ideal {
    at_min_ranks: f64,
    at_max_ranks: f64,
}

struct Tick {
    position: f64,
    label: String,
}

struct Dot {
    x: f64,
    median_y: f64,
    min_y: f64,
    max_y: f64,
    is_oversubscribed: bool,
    title: String,
}

/// One study's dots, and the SVG path through their medians.
struct Line {
    path: String,
    dots: Vec<Dot>,
}

struct Plot {
    title: &'static str,
    x_ticks: Vec<Tick>,
    y_ticks: Vec<Tick>,
    /// Each ideal is an SVG path.
    ideals: Vec<String>,
    lines: Vec<Line>,
}

impl Plot {
    /// Returns `None` until a run has ended.
    fn of(measure: Measure, studies: &[Scaling]) -> Option<Self> {
        let mut sizes: Vec<u32> = studies
            .iter()
            .flat_map(|study| &study.points)
            .map(|point| point.ranks)
            .collect();
        sizes.sort_unstable();
        sizes.dedup();
        let min_ranks = f64::from(*sizes.first()?);
        let max_ranks = f64::from(*sizes.last()?);

        let series: Vec<Vec<Sample>> = studies
            .iter()
            .map(|study| {
                study
                    .points
                    .iter()
                    .filter_map(|point| measure.sample(point))
                    .collect()
            })
            .collect();
        let mut ideals: Vec<Ideal> = series
            .iter()
            .zip(studies)
            .filter_map(|(samples, study)| Some((samples.first()?, study)))
            .map(|(first, study)| Ideal {
                at_min_ranks: measure.ideal(min_ranks, first, study),
                at_max_ranks: measure.ideal(max_ranks, first, study),
            })
            .collect();
        ideals.dedup();

        let measured = series
            .iter()
            .flatten()
            .flat_map(|sample| [sample.spread.min, sample.spread.max]);
        let ideal_ends = ideals
            .iter()
            .flat_map(|ideal| [ideal.at_min_ranks, ideal.at_max_ranks]);
        let values = measured.chain(ideal_ends);
        let ticks = measure.ticks(values.clone().reduce(f64::min)?, values.reduce(f64::max)?);
        let axes = Axes {
            measure,
            min_ranks,
            max_ranks,
            lowest_tick: *ticks.first()?,
            highest_tick: *ticks.last()?,
        };

        Some(Self {
            title: measure.title(studies.first()?),
            x_ticks: axes.x_ticks(&sizes),
            y_ticks: ticks.iter().map(|&tick| axes.y_tick(tick)).collect(),
            ideals: ideals.iter().map(|ideal| axes.ideal_path(ideal)).collect(),
            lines: series.iter().map(|samples| axes.line(samples)).collect(),
        })
    }
}
