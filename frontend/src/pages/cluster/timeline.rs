//! The timeline: a row for each node, in which a job is as wide as its time and as high as its cores.

use std::collections::HashMap;
use std::ops::Range;

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use serde::Deserialize;
use skep_api::Upgrade;
use skep_engine::Engine;
use skep_model::words::{count, duration};
use skep_model::{JobId, NodeName, NodeState, Timestamp};
use skep_protocol::rest::{Booking, Node, Timeline};

use crate::web::extract::Query;
use crate::web::live::{Fragment, push};
use crate::web::page::{fragment, html};
use crate::web::session::Visitor;

const NODES_A_PAGE: usize = 100;
/// Each view's name, its hours, and the minutes between its marks.
const SPANS: [(&str, u32, u32); 6] = [
    ("hour", 1, 10),
    ("4 hours", 4, 30),
    ("12 hours", 12, 60),
    ("2 days", 48, 360),
    ("week", 168, 1440),
    ("4 weeks", 672, 5760),
];

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(crate) struct View {
    /// 0 for as many as the jobs need.
    hours: u32,
    page: u16,
}

/// Its place is in per cent of its row.
struct Block {
    across: Range<f64>,
    down: Range<f64>,
    class: &'static str,
    label: String,
    title: String,
    link: Option<JobId>,
}

struct Row {
    node: Node,
    blocks: Vec<Block>,
}

#[derive(Template)]
#[template(path = "cluster/timeline_chart.html")]
struct Chart {
    view: View,
    hours: u32,
    marks: Vec<Timestamp>,
    now: f64,
    rows: Vec<Row>,
    has_more: bool,
}

/// Gives each job, in order of start, the lowest cores that are free then. Those are only for drawing.
fn stack(
    mut jobs: Vec<(&Booking, u32)>,
    cores: u32,
    now: Timestamp,
) -> Vec<(&Booking, u32, Range<u32>)> {
    jobs.sort_by_key(|(job, _)| job.start);
    let mut free_from = vec![Timestamp::from_millis(0); cores as usize];
    let mut pieces = Vec::new();
    for (job, wanted) in jobs {
        let taken: Vec<u32> = (0..cores)
            .filter(|&core| free_from[core as usize] <= job.start)
            .take(wanted as usize)
            .collect();
        taken
            .iter()
            .for_each(|&core| free_from[core as usize] = job.end.max(now));
        pieces.extend(
            taken
                .chunk_by(|a, b| a + 1 == *b)
                .map(|run| (job, wanted, run[0]..run[run.len() - 1] + 1)),
        );
    }
    pieces
}

impl Chart {
    fn load(engine: &Engine, visitor: &Visitor, view: View) -> Self {
        let Timeline {
            now,
            jobs,
            reservations,
        } = engine.cluster.schedule.timeline(&visitor.user);
        let needed = jobs
            .iter()
            .map(|job| {
                if job.planned {
                    job.start.plus_seconds(1800)
                } else {
                    job.end
                }
            })
            .map(|time| time.since(now).as_secs().div_ceil(3600).min(48) as u32)
            .max()
            .unwrap_or(12);
        let wanted = if view.hours == 0 { needed } else { view.hours };
        let (_, hours, step_min) = SPANS
            .into_iter()
            .find(|span| span.1 >= wanted)
            .unwrap_or(SPANS[SPANS.len() - 1]);
        let step = i64::from(step_min) * 60_000;
        let left = now.millis() / step * step;
        let marks: Vec<Timestamp> = (0..i64::from(hours * 60 / step_min) + 1)
            .map(|at| Timestamp::from_millis(left + at * step))
            .collect();
        let place = |time: Timestamp| {
            ((time.millis() - left) as f64 / (step * marks.len() as i64) as f64 * 100.0)
                .clamp(0.0, 100.0)
        };
        let when = |start: Timestamp, end: Timestamp| {
            let minutes = |time: Timestamp| {
                duration(std::time::Duration::from_secs(
                    time.since(now).as_secs().next_multiple_of(60).max(60),
                ))
            };
            if start > now {
                format!("in {}, for {}", minutes(start), duration(end.since(start)))
            } else {
                format!("for up to {} more", minutes(end))
            }
        };

        let mut on_node: HashMap<&NodeName, Vec<(&Booking, u32)>> = HashMap::new();
        jobs.iter().for_each(|job| {
            job.nodes.iter().for_each(|node| {
                on_node
                    .entry(&node.name)
                    .or_default()
                    .push((job, node.cores))
            })
        });
        let row = |node: Node| {
            let reserved = reservations
                .iter()
                .filter(|reserved| reserved.nodes.contains(&node.name))
                .flat_map(|reserved| {
                    let class = if reserved.maintenance {
                        "maintenance"
                    } else {
                        "reservation"
                    };
                    reserved.windows.iter().map(move |window| Block {
                        across: place(window.start)..place(window.end),
                        down: 0.0..100.0,
                        class,
                        label: reserved.name.to_string(),
                        title: format!(
                            "The {class} {}, {}",
                            reserved.name,
                            when(window.start, window.end)
                        ),
                        link: None,
                    })
                });
            let height = |core: u32| f64::from(core) / f64::from(node.cores) * 100.0;
            let booked = stack(
                on_node.remove(&node.name).unwrap_or_default(),
                node.cores,
                now,
            )
            .into_iter()
            .map(|(job, cores, run)| Block {
                across: place(job.start)..place(job.end.max(now)),
                down: height(run.start)..height(run.end),
                class: [["others", "others planned"], ["own", "own planned"]]
                    [usize::from(job.owner == visitor.user.name)][usize::from(job.planned)],
                label: format!(
                    "{}{} {}",
                    job.id,
                    job.followers_in_words(),
                    job.name
                        .as_deref()
                        .filter(|_| job.owner == visitor.user.name)
                        .unwrap_or(job.owner.as_str())
                ),
                title: format!(
                    "Job {}{} of {}: {} {}",
                    job.id,
                    job.followers_in_words(),
                    job.owner,
                    count(cores, "core"),
                    when(job.start, job.end)
                ),
                link: job.name.as_ref().map(|_| job.id),
            });
            Row {
                blocks: reserved
                    .chain(booked)
                    .filter(|block| !block.across.is_empty())
                    .collect(),
                node,
            }
        };
        let mut nodes = engine
            .cluster
            .nodes
            .list(&visitor.user)
            .into_iter()
            .filter(|node| !node.revoked)
            .skip(usize::from(view.page) * NODES_A_PAGE);
        let rows = nodes.by_ref().take(NODES_A_PAGE).map(row).collect();
        Self {
            view,
            hours,
            now: place(now),
            rows,
            has_more: nodes.next().is_some(),
            marks,
        }
    }
}

#[derive(Template)]
#[template(path = "cluster/timeline.html")]
struct TimelinePage {
    visitor: Visitor,
    chart: Chart,
}

pub(crate) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(view): Query<View>,
) -> Response {
    html(&TimelinePage {
        chart: Chart::load(&engine, &visitor, view),
        visitor,
    })
}

pub(crate) async fn live(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(view): Query<View>,
    upgrade: Upgrade,
) -> Response {
    let changes = engine.jobs.lookup.watch_all();
    let render = move || {
        std::future::ready(Some(Fragment {
            html: fragment(&Chart::load(&engine, &visitor, view)),
            ticks: true,
        }))
    };
    push(upgrade, changes, |_, _| true, render)
}
