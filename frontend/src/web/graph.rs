//! Graphs over time. The server puts each one's data in the page, so that it is pushed like any
//! other fragment, and `scripts/graphs/` draws it.

use std::time::Duration;

use askama::Template;
use serde::Serialize;
use skep_model::{Health, Timestamp, words};
use skep_protocol::rest::{GpuHistory, GpuPoint, History, HistoryPoint, JobMetrics, JobPoint};

const MIB: f64 = (1 << 20) as f64;
/// The scale of a graph of traffic reaches at least this many bytes a second.
const MIN_TRAFFIC_TOP: f64 = 1024.0;

#[derive(Template)]
#[template(path = "web/graph.html")]
pub(crate) struct Graph {
    title: String,
    data: PlotData,
}

/// What the browser draws. All times are in milliseconds since 1970.
#[derive(Serialize)]
struct PlotData {
    unit: Unit,
    period: Period,
    /// The scale reaches at least this value, so that small readings look small.
    min_top: f64,
    times: Vec<i64>,
    series: Vec<Series>,
    /// The periods in which jobs ran.
    jobs: Vec<Period>,
}

#[derive(Clone, Copy, Serialize)]
struct Period {
    start: i64,
    end: i64,
}

#[derive(Serialize)]
struct Series {
    name: &'static str,
    /// There is one value for each of the graph's times. The line breaks where it is `None`.
    values: Vec<Option<f64>>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Unit {
    Fraction,
    Number,
    Bytes,
    BytesPerSecond,
    Celsius,
}

impl Unit {
    fn format(self, value: f64) -> String {
        match self {
            Self::Fraction => format!("{:.0}%", value * 100.0),
            Self::Number => format!("{value:.1}").trim_end_matches(".0").to_owned(),
            Self::Bytes => words::bytes(value as u64),
            Self::BytesPerSecond => format!("{}/s", words::bytes(value as u64)),
            Self::Celsius => format!("{value:.0} °C"),
        }
    }
}

impl Series {
    /// The values are rounded, since all of them are sent again with each update.
    fn new(name: &'static str, values: impl Iterator<Item = Option<f64>>) -> Self {
        let round = |value: f64| (value * 1000.0).round() / 1000.0;
        Self {
            name,
            values: values.map(|value| value.map(round)).collect(),
        }
    }

    fn latest(&self) -> Option<f64> {
        self.values.iter().rev().find_map(|value| *value)
    }
}

impl Graph {
    /// Returns the graphs of a node or of the cluster, with processors, memory and network first.
    pub fn of_history(history: &History) -> Vec<Self> {
        let Some(last) = history.points.last() else {
            return Vec::new();
        };
        let readings = Readings::new(history);
        let size = |name, read: fn(&Health) -> u64| {
            readings.series(name, |point| Some(read(&point.health) as f64 * MIB))
        };
        let rate = |name, read: fn(&Health) -> u64| {
            readings.series(name, |point| Some(read(&point.health) as f64))
        };

        let cpu = vec![
            readings.series("busy", |point| Some(point.health.cpu)),
            readings.series("booked", |point| {
                Some(f64::from(point.cores_in_use / point.cores.max(1.0)))
            }),
        ];
        let memory = vec![
            size("used", |health| health.memory_used_mb),
            size("swap", |health| health.swap_used_mb),
        ];
        let network = vec![
            rate("in", |health| health.network_in_bytes_per_s),
            rate("out", |health| health.network_out_bytes_per_s),
        ];
        let load = vec![readings.series("", |point| Some(point.health.load))];
        let disk_space = vec![size("used", |health| health.disk_used_mb)];
        let disk_traffic = vec![
            rate("read", |health| health.disk_read_bytes_per_s),
            rate("written", |health| health.disk_write_bytes_per_s),
        ];

        let memory_total = last.health.memory_total_mb.max(1) as f64 * MIB;
        let disk_total = last.health.disk_total_mb.max(1) as f64 * MIB;
        let mut graphs = vec![
            readings.graph("CPU", Unit::Fraction, 1.0, cpu),
            readings.graph("Memory", Unit::Bytes, memory_total, memory),
            readings.graph("Network", Unit::BytesPerSecond, MIN_TRAFFIC_TOP, network),
            readings.graph("Load", Unit::Number, last.cores.max(1.0).into(), load),
            readings.graph("Disk space", Unit::Bytes, disk_total, disk_space),
            readings.graph(
                "Disk traffic",
                Unit::BytesPerSecond,
                MIN_TRAFFIC_TOP,
                disk_traffic,
            ),
        ];

        let temperature = readings.series("", |point| point.health.temperature_c);
        if temperature.latest().is_some() {
            graphs.push(readings.graph("Temperature", Unit::Celsius, 100.0, vec![temperature]));
        }
        for card in &history.gpus {
            let slots = with_gaps(&card.points, history.step_s, |point| point.at);
            graphs.extend(Self::of_gpu(
                &format!("GPU {}", card.index),
                card,
                &slots,
                readings.period,
                &readings.jobs,
            ));
        }
        graphs
    }

    /// Returns a graph of the card's load and one of its memory, if it gives those readings.
    fn of_gpu(
        name: &str,
        card: &GpuHistory,
        slots: &[Slot<GpuPoint>],
        period: Period,
        jobs: &[Period],
    ) -> Vec<Self> {
        let graph = |subject, unit, min_top, read: fn(&GpuPoint) -> Option<f64>| Self {
            title: format!("{name} {subject}"),
            data: PlotData {
                unit,
                period,
                min_top,
                times: slots.iter().map(|slot| slot.time).collect(),
                series: vec![Series::new(
                    "",
                    slots.iter().map(|slot| slot.point.and_then(read)),
                )],
                jobs: jobs.to_vec(),
            },
        };
        let memory = card.memory_mb.unwrap_or(1) as f64 * MIB;
        let mut graphs = vec![
            graph("load", Unit::Fraction, 1.0, |point| {
                point.load.map(f64::from)
            }),
            graph("memory", Unit::Bytes, memory, |point| {
                Some(point.memory_used_mb? as f64 * MIB)
            }),
        ];
        graphs.retain(|graph| graph.data.series[0].latest().is_some());
        graphs
    }

    /// Returns the graphs of a job, once it has two readings.
    pub fn of_job(metrics: &JobMetrics, memory_mb: Option<u64>) -> Vec<Self> {
        let points = &metrics.points;
        let [first, .., last] = &points[..] else {
            return Vec::new();
        };
        let period = Period {
            start: first.at.millis(),
            end: last.at.millis(),
        };
        let graph = |title: &str, unit, min_top, read: fn(&JobPoint) -> f64| Self {
            title: title.into(),
            data: PlotData {
                unit,
                period,
                min_top,
                times: points.iter().map(|point| point.at.millis()).collect(),
                series: vec![Series::new(
                    "",
                    points.iter().map(|point| Some(read(point))),
                )],
                jobs: Vec::new(),
            },
        };

        let cores = f64::from(metrics.cores.max(1));
        let memory = memory_mb.unwrap_or(1) as f64 * MIB;
        let mut graphs = vec![
            graph("Busy cores", Unit::Number, cores, |point| {
                point.cores.into()
            }),
            graph("Memory", Unit::Bytes, memory, |point| {
                point.memory_mb as f64 * MIB
            }),
        ];

        let spans_nodes = metrics
            .gpus
            .iter()
            .any(|card| card.node != metrics.gpus[0].node);
        for card in &metrics.gpus {
            let name = if spans_nodes {
                format!("{} GPU {}", card.node, card.index)
            } else {
                format!("GPU {}", card.index)
            };
            let slots: Vec<_> = card
                .points
                .iter()
                .map(|point| Slot {
                    time: point.at.millis(),
                    point: Some(point),
                })
                .collect();
            graphs.extend(Self::of_gpu(&name, card, &slots, period, &[]));
        }
        graphs
    }

    /// With an id, a graph keeps its element through live updates.
    fn id(&self) -> String {
        format!("graph-{}", self.title.to_lowercase().replace(' ', "-"))
    }

    /// Returns each series' name with its latest value.
    fn legend(&self) -> Vec<String> {
        let label = |series: &Series| {
            let value = series.latest().map(|value| self.data.unit.format(value));
            format!("{} {}", series.name, value.unwrap_or_default())
                .trim()
                .to_owned()
        };
        self.data.series.iter().map(label).collect()
    }

    fn data_as_json(&self) -> String {
        serde_json::to_string(&self.data).expect("it is plain data")
    }
}

/// One of a graph's times. It has no point if nothing was reported for a while.
struct Slot<'a, Point> {
    time: i64,
    point: Option<&'a Point>,
}

/// Puts an empty slot wherever `points` leave out more than one step, so that their line breaks.
fn with_gaps<Point>(
    points: &[Point],
    step_s: u32,
    time_of: fn(&Point) -> Timestamp,
) -> Vec<Slot<'_, Point>> {
    let max_gap = Duration::from_secs(step_s.into()) * 5 / 2;
    let mut slots: Vec<Slot<Point>> = Vec::new();
    for run in points.chunk_by(|earlier, later| time_of(later).since(time_of(earlier)) <= max_gap) {
        if let Some(last) = slots.last() {
            slots.push(Slot {
                time: last.time + i64::from(step_s) * 1000,
                point: None,
            });
        }
        slots.extend(run.iter().map(|point| Slot {
            time: time_of(point).millis(),
            point: Some(point),
        }));
    }
    slots
}

/// A history in the form that all its graphs share.
struct Readings<'a> {
    period: Period,
    slots: Vec<Slot<'a, HistoryPoint>>,
    jobs: Vec<Period>,
}

impl<'a> Readings<'a> {
    fn new(history: &'a History) -> Self {
        // The period is rounded to whole steps, so that it moves only when there is a new point.
        let step_ms = i64::from(history.step_s) * 1000;
        let on_step = |time: Timestamp| time.millis() / step_ms * step_ms;
        let period = Period {
            start: on_step(history.from),
            end: on_step(history.to),
        };

        let jobs = history
            .jobs
            .iter()
            .map(|job| Period {
                start: job.started_at.millis().min(period.end),
                end: job.finished_at.map_or(period.end, |time| time.millis()),
            })
            .collect();
        Self {
            period,
            slots: with_gaps(&history.points, history.step_s, |point| point.at),
            jobs,
        }
    }

    fn series(&self, name: &'static str, read: impl Fn(&HistoryPoint) -> Option<f64>) -> Series {
        Series::new(
            name,
            self.slots.iter().map(|slot| slot.point.and_then(&read)),
        )
    }

    fn graph(&self, title: &'static str, unit: Unit, min_top: f64, series: Vec<Series>) -> Graph {
        let data = PlotData {
            unit,
            period: self.period,
            min_top,
            times: self.slots.iter().map(|slot| slot.time).collect(),
            series,
            jobs: self.jobs.clone(),
        };
        Graph {
            title: title.into(),
            data,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_breaks_where_the_node_reported_nothing() {
        let at = |seconds: i64| Timestamp::from_millis(seconds * 1000);
        let point = |seconds| HistoryPoint {
            at: at(seconds),
            health: Health::default(),
            cores: 4.0,
            cores_in_use: 1.0,
        };
        let history = History {
            from: at(0),
            to: at(100),
            step_s: 10,
            points: [10, 30, 90].map(point).into(),
            jobs: Vec::new(),
            gpus: Vec::new(),
        };

        let cpu = &Graph::of_history(&history)[0];
        assert_eq!(cpu.data.times, [10_000, 30_000, 40_000, 90_000]);
        assert_eq!(
            cpu.data.series[1].values,
            [Some(0.25), Some(0.25), None, Some(0.25)]
        );
        assert_eq!(cpu.legend(), ["busy 0%", "booked 25%"]);
    }
}
