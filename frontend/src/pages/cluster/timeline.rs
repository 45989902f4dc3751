//! The timeline. It has a row for each node, in which a job is as wide as its time and as high as
//! its cores.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use serde::Deserialize;
use skep_api::Upgrade;
use skep_engine::Engine;
use skep_model::{JobId, NodeName, NodeState, Timestamp, User, words};
use skep_protocol::rest::{Booking, Node, Timeline};

use crate::web::extract::Query;
use crate::web::live::{Fragment, RenderOn, push};
use crate::web::page::html;
use crate::web::session::Visitor;

const NODES_PER_PAGE: usize = 100;

/// A length of time that the chart can show.
#[derive(Clone, Copy)]
struct Zoom {
    name: &'static str,
    hours: u32,
    minutes_per_mark: u32,
}

impl Zoom {
    const fn new(name: &'static str, hours: u32, minutes_per_mark: u32) -> Self {
        Self {
            name,
            hours,
            minutes_per_mark,
        }
    }

    /// Returns the shortest zoom that shows this many hours, or else the longest.
    fn covering(hours: u32) -> Self {
        ZOOMS
            .into_iter()
            .find(|zoom| zoom.hours >= hours)
            .unwrap_or(ZOOMS[ZOOMS.len() - 1])
    }
}

const ZOOMS: [Zoom; 6] = [
    Zoom::new("hour", 1, 10),
    Zoom::new("4 hours", 4, 30),
    Zoom::new("12 hours", 12, 60),
    Zoom::new("2 days", 48, 360),
    Zoom::new("week", 168, 1440),
    Zoom::new("4 weeks", 672, 5760),
];

/// Returns enough hours to show the end of each running job and the start of each planned one, but
/// no more than two days.
fn hours_needed(timeline: &Timeline) -> u32 {
    let hours_for = |job: &Booking| {
        let last_moment = if job.planned {
            job.start.plus_seconds(1800)
        } else {
            job.end
        };
        last_moment
            .since(timeline.now)
            .as_secs()
            .div_ceil(3600)
            .min(48) as u32
    };
    timeline.jobs.iter().map(hours_for).max().unwrap_or(12)
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(super) struct TimelineQuery {
    /// The hours to show. With 0, the chart shows as many as the jobs need.
    hours: u32,
    page: u16,
}

/// Places times across the chart. It begins at the last mark before the present.
struct TimeAxis {
    now: Timestamp,
    start_ms: i64,
    ms_per_mark: i64,
    mark_count: i64,
}

impl TimeAxis {
    fn new(now: Timestamp, zoom: Zoom) -> Self {
        let ms_per_mark = i64::from(zoom.minutes_per_mark) * 60_000;
        Self {
            now,
            start_ms: now.millis() / ms_per_mark * ms_per_mark,
            ms_per_mark,
            mark_count: i64::from(zoom.hours * 60 / zoom.minutes_per_mark) + 1,
        }
    }

    fn marks(&self) -> Vec<Timestamp> {
        (0..self.mark_count)
            .map(|index| Timestamp::from_millis(self.start_ms + index * self.ms_per_mark))
            .collect()
    }

    /// Returns the time's place, as a percentage of the chart's width.
    fn place(&self, time: Timestamp) -> f64 {
        let offset_ms = time.millis() - self.start_ms;
        let width_ms = self.ms_per_mark * self.mark_count;
        (offset_ms as f64 / width_ms as f64 * 100.0).clamp(0.0, 100.0)
    }

    /// Returns a phrase such as `in 5 min, for 1 h`.
    fn describe(&self, start: Timestamp, end: Timestamp) -> String {
        let minutes_until = |time: Timestamp| {
            let seconds = time.since(self.now).as_secs().next_multiple_of(60).max(60);
            words::duration(Duration::from_secs(seconds))
        };
        if start > self.now {
            let length = words::duration(end.since(start));
            format!("in {}, for {length}", minutes_until(start))
        } else {
            format!("for up to {} more", minutes_until(end))
        }
    }
}

/// A job or a reservation in a row. Its two ranges are percentages of the row.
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

/// The cores that a job has on one node.
#[derive(Clone, Copy)]
struct Share<'a> {
    job: &'a Booking,
    cores: u32,
}

/// Adjacent cores of a share, which are drawn as one block.
struct Slice<'a> {
    share: Share<'a>,
    cores: Range<u32>,
}

/// Gives each job, in the order of their starts, the lowest cores that are free then. These cores
/// are only for drawing, and need not be those that the job gets.
fn stack_shares(mut shares: Vec<Share<'_>>, node_cores: u32, now: Timestamp) -> Vec<Slice<'_>> {
    shares.sort_by_key(|share| share.job.start);
    let mut free_from = vec![Timestamp::from_millis(0); node_cores as usize];
    let mut slices = Vec::new();
    for share in shares {
        let taken: Vec<u32> = (0..node_cores)
            .filter(|&core| free_from[core as usize] <= share.job.start)
            .take(share.cores as usize)
            .collect();
        for &core in &taken {
            free_from[core as usize] = share.job.end.max(now);
        }
        for adjacent in taken.chunk_by(|core, next| core + 1 == *next) {
            let first = adjacent[0];
            slices.push(Slice {
                share,
                cores: first..first + adjacent.len() as u32,
            });
        }
    }
    slices
}

fn job_block(slice: &Slice, node: &Node, viewer: &User, axis: &TimeAxis) -> Block {
    let job = slice.share.job;
    let is_own = job.owner == viewer.name;
    let class = match (is_own, job.planned) {
        (true, true) => "own planned",
        (true, false) => "own",
        (false, true) => "others planned",
        (false, false) => "others",
    };
    let name = match &job.name {
        Some(name) if is_own => name.as_str(),
        _ => job.owner.as_str(),
    };

    let ids = format!("{}{}", job.id, job.followers_in_words());
    let cores = words::count(slice.share.cores, "core");
    let when = axis.describe(job.start, job.end);
    let height = |core: u32| f64::from(core) / f64::from(node.cores) * 100.0;
    Block {
        across: axis.place(job.start)..axis.place(job.end.max(axis.now)),
        down: height(slice.cores.start)..height(slice.cores.end),
        class,
        label: format!("{ids} {name}"),
        title: format!("Job {ids} of {}: {cores} {when}", job.owner),
        // A job comes with its name only if the viewer may open it.
        link: job.name.is_some().then_some(job.id),
    }
}

fn reservation_blocks(timeline: &Timeline, node: &Node, axis: &TimeAxis) -> Vec<Block> {
    let mut blocks = Vec::new();
    for reservation in &timeline.reservations {
        if !reservation.nodes.contains(&node.name) {
            continue;
        }
        let class = if reservation.maintenance {
            "maintenance"
        } else {
            "reservation"
        };
        for window in &reservation.windows {
            let when = axis.describe(window.start, window.end);
            blocks.push(Block {
                across: axis.place(window.start)..axis.place(window.end),
                down: 0.0..100.0,
                class,
                label: reservation.name.to_string(),
                title: format!("The {class} {}, {when}", reservation.name),
                link: None,
            });
        }
    }
    blocks
}

#[derive(Template)]
#[template(path = "cluster/timeline_chart.html")]
struct Chart {
    query: TimelineQuery,
    hours: u32,
    marks: Vec<Timestamp>,
    /// The place of the present, as a percentage of the chart's width.
    now: f64,
    rows: Vec<Row>,
    has_more: bool,
}

impl Chart {
    fn load(engine: &Engine, viewer: &User, query: TimelineQuery) -> Self {
        let timeline = engine.cluster.schedule.timeline(viewer);
        let zoom = match query.hours {
            0 => Zoom::covering(hours_needed(&timeline)),
            hours => Zoom::covering(hours),
        };
        let axis = TimeAxis::new(timeline.now, zoom);

        let mut shares_by_node: HashMap<&NodeName, Vec<Share>> = HashMap::new();
        for job in &timeline.jobs {
            for node in &job.nodes {
                shares_by_node.entry(&node.name).or_default().push(Share {
                    job,
                    cores: node.cores,
                });
            }
        }

        let mut nodes = engine
            .cluster
            .nodes
            .list(viewer)
            .into_iter()
            .filter(|node| !node.revoked)
            .skip(usize::from(query.page) * NODES_PER_PAGE);
        let mut rows = Vec::new();
        for node in nodes.by_ref().take(NODES_PER_PAGE) {
            let mut blocks = reservation_blocks(&timeline, &node, &axis);
            let shares = shares_by_node.remove(&node.name).unwrap_or_default();
            for slice in stack_shares(shares, node.cores, timeline.now) {
                blocks.push(job_block(&slice, &node, viewer, &axis));
            }
            blocks.retain(|block| !block.across.is_empty());
            rows.push(Row { node, blocks });
        }

        Self {
            query,
            hours: zoom.hours,
            marks: axis.marks(),
            now: axis.place(timeline.now),
            rows,
            has_more: nodes.next().is_some(),
        }
    }
}

#[derive(Template)]
#[template(path = "cluster/timeline.html")]
struct TimelinePage {
    visitor: Visitor,
    chart: Chart,
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(query): Query<TimelineQuery>,
) -> Response {
    let chart = Chart::load(&engine, &visitor.user, query);
    html(&TimelinePage { visitor, chart })
}

pub(super) async fn live(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(query): Query<TimelineQuery>,
    upgrade: Upgrade,
) -> Response {
    let changes = engine.jobs.lookup.watch_all();
    let render = move || {
        let chart = Chart::load(&engine, &visitor.user, query);
        std::future::ready(Some(Fragment::new(&chart).with_running_clock(true)))
    };
    push(upgrade, changes, RenderOn::EverySignal, render)
}
