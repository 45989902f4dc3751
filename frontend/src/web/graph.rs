//! Line graphs over time, drawn on the server so that they are pushed like any other fragment.

use std::ops::Range;
use std::time::Duration;

use askama::Template;
use skep_model::words::{duration, join};
use skep_model::{Health, Timestamp};
use skep_protocol::rest::{History, JobMetrics};

use crate::web::page;

/// Of the drawing, whose height is 100.
const WIDTH: f64 = 1000.0;
/// How many places there are at which a pointer gets the values.
const READOUTS: u32 = 25;

/// Its name in the legend, and its points.
type Series = (&'static str, Vec<(Timestamp, f64)>);

#[derive(Template)]
#[template(path = "web/graph.html")]
pub(crate) struct Graph {
    title: &'static str,
    time: Range<Timestamp>,
    /// What its full height stands for.
    top: String,
    /// Each one's legend, and its path.
    lines: Vec<(String, String)>,
    readouts: Vec<String>,
    /// Where jobs ran.
    bands: Vec<Range<f64>>,
}

fn mebibytes(count: f64) -> String {
    page::mebibytes(&(count as u64))
}

fn rate(bytes: f64) -> String {
    format!("{}/s", page::size(&(bytes as u64)))
}

fn plain(number: f64) -> String {
    format!("{number:.1}").trim_end_matches(".0").to_owned()
}

impl Graph {
    fn across(&self, at: Timestamp) -> f64 {
        (at.since(self.time.start).as_secs_f64()
            / self.time.end.since(self.time.start).as_secs_f64().max(1.0))
        .min(1.0)
            * WIDTH
    }

    /// A line breaks where its points are more than `gap` apart.
    fn new(
        title: &'static str,
        time: Range<Timestamp>,
        gap: Duration,
        least_top: f64,
        show: fn(f64) -> String,
        all: Vec<Series>,
    ) -> Self {
        let top = all
            .iter()
            .flat_map(|(_, points)| points)
            .map(|(_, value)| *value)
            .fold(least_top, f64::max);
        let mut graph = Self {
            title,
            time,
            top: show(top),
            lines: Vec::new(),
            readouts: Vec::new(),
            bands: Vec::new(),
        };
        let label = |name: &str, value: f64| format!("{name} {}", show(value)).trim().to_owned();
        for (name, points) in &all {
            let place = |(at, value): &(Timestamp, f64)| {
                format!(
                    "{:.0} {:.0}",
                    graph.across(*at),
                    100.0 - value / top * 100.0
                )
            };
            // The last step makes a lone point visible.
            let runs = points.chunk_by(|a, b| b.0.since(a.0) <= gap).map(|run| {
                format!(
                    "M{}h0.1",
                    run.iter().map(place).collect::<Vec<_>>().join(" ")
                )
            });
            let line = (
                points
                    .last()
                    .map(|(_, value)| label(name, *value))
                    .unwrap_or_default(),
                runs.collect(),
            );
            graph.lines.push(line);
        }
        let step = graph.time.end.since(graph.time.start) / READOUTS;
        let readout = |slot: u32| {
            let middle = Timestamp::from_millis(
                graph.time.start.millis() + (step * slot + step / 2).as_millis() as i64,
            );
            let distance =
                |point: &&(Timestamp, f64)| point.0.since(middle).max(middle.since(point.0));
            let values = all.iter().filter_map(|(name, points)| {
                Some(label(
                    name,
                    points
                        .iter()
                        .min_by_key(distance)
                        .filter(|point| distance(point) < step.max(gap))?
                        .1,
                ))
            });
            format!(
                "{} before the end: {}",
                duration(Duration::from_secs(graph.time.end.since(middle).as_secs())),
                Some(join(values))
                    .filter(|text| !text.is_empty())
                    .unwrap_or("no reading".into())
            )
        };
        graph.readouts = (0..READOUTS).map(readout).collect();
        graph
    }

    /// Of a node or of the cluster: processors and memory first.
    pub fn of_history(history: &History) -> Vec<Self> {
        let Some(last) = history.points.last() else {
            return Vec::new();
        };
        let series = |name, value: &dyn Fn(&Health) -> Option<f64>| {
            (
                name,
                history
                    .points
                    .iter()
                    .filter_map(|point| Some((point.at, value(&point.health)?)))
                    .collect(),
            )
        };
        let size =
            |name, value: fn(&Health) -> u64| series(name, &|health| Some(value(health) as f64));
        let booked = (
            "booked",
            history
                .points
                .iter()
                .map(|point| {
                    (
                        point.at,
                        f64::from(point.cores_in_use / point.cores.max(1.0)),
                    )
                })
                .collect(),
        );
        // On the steps, so that it moves only when there is a new point.
        let step = i64::from(history.step_s) * 1000;
        let [from, to] = [history.from, history.to]
            .map(|time| Timestamp::from_millis(time.millis() / step * step));
        let graph = |title, least_top, show, all| {
            Self::new(
                title,
                from..to,
                Duration::from_secs(history.step_s.into()) * 5 / 2,
                least_top,
                show,
                all,
            )
        };
        let mut graphs = vec![
            graph(
                "CPU",
                1.0,
                |part| page::percent(&part),
                vec![series("busy", &|health| Some(health.cpu)), booked],
            ),
            graph(
                "Memory",
                (last.health.memory_total_mb as f64).max(1.0),
                mebibytes,
                vec![
                    size("used", |health| health.memory_used_mb),
                    size("swap", |health| health.swap_used_mb),
                ],
            ),
            graph(
                "Network",
                1024.0,
                rate,
                vec![
                    size("in", |health| health.network_in_bytes_per_s),
                    size("out", |health| health.network_out_bytes_per_s),
                ],
            ),
            graph(
                "Load",
                f64::from(last.cores).max(1.0),
                plain,
                vec![series("", &|health| Some(health.load))],
            ),
            graph(
                "Disk space",
                (last.health.disk_total_mb as f64).max(1.0),
                mebibytes,
                vec![size("used", |health| health.disk_used_mb)],
            ),
            graph(
                "Disk traffic",
                1024.0,
                rate,
                vec![
                    size("read", |health| health.disk_read_bytes_per_s),
                    size("written", |health| health.disk_write_bytes_per_s),
                ],
            ),
        ];
        let heat: Series = series("", &|health| health.temperature_c);
        graphs.extend((!heat.1.is_empty()).then(|| {
            graph(
                "Temperature",
                100.0,
                |degrees| format!("{degrees:.0} °C"),
                vec![heat],
            )
        }));
        for graph in &mut graphs {
            let band = |job: &skep_protocol::rest::NodeJob| {
                graph.across(job.started_at)..graph.across(job.finished_at.unwrap_or(to))
            };
            graph.bands = history.jobs.iter().map(band).collect();
        }
        graphs
    }

    pub fn of_job(
        JobMetrics { cores, points, .. }: &JobMetrics,
        memory_mb: Option<u64>,
    ) -> Vec<Self> {
        let [first, .., last] = &points[..] else {
            return Vec::new();
        };
        let graph = |title, least_top, show, values: Vec<f64>| {
            Self::new(
                title,
                first.at..last.at,
                Duration::MAX,
                least_top,
                show,
                vec![(
                    "",
                    points.iter().map(|point| point.at).zip(values).collect(),
                )],
            )
        };
        vec![
            graph(
                "Busy cores",
                f64::from(*cores).max(1.0),
                plain,
                points.iter().map(|point| point.cores.into()).collect(),
            ),
            graph(
                "Memory",
                memory_mb.unwrap_or(1) as f64,
                mebibytes,
                points.iter().map(|point| point.memory_mb as f64).collect(),
            ),
        ]
    }
}
