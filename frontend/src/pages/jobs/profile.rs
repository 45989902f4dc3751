//! The page that shows where a job's time went.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::State;
use skep_engine::{Engine, Error};
use skep_model::{CallCost, Profile, RankTime, Span, Traffic, words};
use skep_protocol::rest::Job;

use super::advice::AdviceList;
use super::arrows::{MessageDiagram, Spacing};
use crate::web::extract::{Path, Query, parse_job_id};
use crate::web::page::{Result, html};
use crate::web::session::Visitor;

const MAX_LANES: usize = 64;
const MAX_CELLS_PER_SIDE: u32 = 32;
/// In a traffic matrix with up to this many rows, the cells have room for their numbers.
const ROOMY_CELLS_PER_SIDE: usize = 8;
const CALLS_SHOWN: usize = 40;

#[derive(serde::Deserialize)]
pub(super) struct LaunchChoice {
    /// The launch's number, from 1. The default is the longest launch.
    launch: Option<usize>,
    #[serde(default)]
    spacing: Spacing,
}

#[derive(Template)]
#[template(path = "jobs/profile.html")]
struct ProfilePage {
    visitor: Visitor,
    job: Job,
    launches: Vec<Profile>,
    /// The index of the launch that is shown.
    chosen: usize,
    spacing: Spacing,
}

impl ProfilePage {
    fn diagram(&self, profile: &Profile) -> Option<MessageDiagram> {
        MessageDiagram::of(self.job.id, self.chosen + 1, profile, self.spacing)
    }
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<String>,
    Query(choice): Query<LaunchChoice>,
) -> Result {
    let user = &visitor.user;
    let job = engine.jobs.lookup.get(user, parse_job_id(&id)?).await?;
    let launches = engine.jobs.diagnosis.profiles(user, job.id).await?;
    let chosen = match choice.launch {
        None => Profile::longest_of(&launches).unwrap_or(0),
        Some(number) if (1..=launches.len()).contains(&number) => number - 1,
        Some(number) => {
            let missing = format!("launch {number} in the profile of job {}", job.id);
            return Err(Error::NotFound(missing).into());
        }
    };
    Ok(html(&ProfilePage {
        visitor,
        job,
        launches,
        chosen,
        spacing: choice.spacing,
    }))
}

/// Returns `part / whole`, but never more than 1.
pub(super) fn share(part: u64, whole: u64) -> f64 {
    (part as f64 / whole.max(1) as f64).min(1.0)
}

/// One rank's row of the timeline.
struct Lane<'a> {
    rank: &'a RankTime,
    /// The rank's whole run, in percentages of the lane.
    left: f64,
    width: f64,
    blocks: Vec<Block>,
}

fn own_ns(rank: &RankTime) -> u64 {
    rank.compute_ns.saturating_add(rank.mpi_ns)
}

/// Returns the time from the first rank's start to the last one's end.
fn timeline_ns(profile: &Profile) -> u64 {
    let ends = profile
        .ranks
        .iter()
        .map(|rank| profile.start_of(rank.rank).saturating_add(own_ns(rank)));
    ends.max().unwrap_or(0)
}

/// Returns a lane for each rank. Of very many ranks, it takes some at even steps.
fn lanes(profile: &Profile) -> Vec<Lane<'_>> {
    let step = profile.ranks.len().div_ceil(MAX_LANES).max(1);
    let whole_ns = timeline_ns(profile);
    let mut lanes = Vec::new();
    for rank in profile.ranks.iter().step_by(step) {
        let blocks = profile
            .timeline
            .iter()
            .filter(|span| span.rank == rank.rank)
            .map(|span| Block::of(span, profile, whole_ns))
            .collect();
        lanes.push(Lane {
            rank,
            left: 100.0 * share(profile.start_of(rank.rank), whole_ns),
            width: 100.0 * share(own_ns(rank), whole_ns),
            blocks,
        });
    }
    lanes
}

/// A stretch of a lane. Its `left` and `width` are percentages of the lane.
struct Block {
    left: f64,
    width: f64,
    /// The fraction of the stretch that was spent in MPI.
    density: f64,
    class: &'static str,
    title: String,
}

impl Block {
    fn of(span: &Span, profile: &Profile, whole_ns: u64) -> Self {
        let cost = profile.call(span.call);
        let call = cost.map_or("MPI", |cost| &cost.call);

        let mut subject = call.to_owned();
        if let Some(place) = cost.and_then(CallCost::place) {
            subject += &format!(" at {place}");
        }
        if span.count > 1 {
            subject += &format!(" and {}", words::count(span.count - 1, "shorter call"));
        }

        let length_ns = span.end_ns - span.start_ns;
        Self {
            left: 100.0
                * share(
                    span.start_ns.saturating_add(profile.start_of(span.rank)),
                    whole_ns,
                ),
            width: (100.0 * share(length_ns, whole_ns)).max(0.1),
            density: share(span.mpi_ns, length_ns).max(0.15),
            class: call_class(call),
            title: format!("{subject}: {}", words::nanoseconds(span.mpi_ns)),
        }
    }
}

/// Each CSS class, with the parts of the names of its calls. The first that matches is used.
const CALL_CLASSES: [(&str, &[&str]); 5] = [
    (
        "call-other",
        &[
            "file_",
            "win_",
            "put",
            "get",
            "accumulate",
            "_and_",
            "comm_",
            "cart_",
            "graph_",
        ],
    ),
    ("call-receive", &["recv", "probe"]),
    ("call-send", &["send"]),
    ("call-wait", &["wait", "test", "start"]),
    (
        "call-collective",
        &[
            "barrier", "bcast", "gather", "scatter", "alltoall", "reduce", "scan",
        ],
    ),
];

/// Returns the CSS class that gives an MPI call its colour.
pub(super) fn call_class(call: &str) -> &'static str {
    let call = call.to_lowercase();
    CALL_CLASSES
        .iter()
        .find(|(_, parts)| parts.iter().any(|part| call.contains(part)))
        .map_or("call-other", |(class, _)| class)
}

/// A row of the traffic matrix. In a large job, each row and each column stands for several ranks.
struct TrafficRow {
    first_rank: u32,
    cells: Vec<TrafficCell>,
}

#[derive(Default)]
struct TrafficCell {
    /// The shade, from 0 for no traffic to 5 for the heaviest.
    heat: u8,
    amount: String,
    title: String,
}

fn total_bytes(traffic: &Traffic) -> u64 {
    traffic.bytes.saturating_add(traffic.collective_bytes)
}

/// Adds up the traffic of each cell. The key has the first ranks of the cell's row and column.
fn traffic_by_cell(profile: &Profile, ranks_per_cell: u32) -> BTreeMap<(u32, u32), Traffic> {
    let first_of_cell = |rank: u32| rank / ranks_per_cell * ranks_per_cell;
    let mut sums: BTreeMap<_, Traffic> = BTreeMap::new();
    for traffic in &profile.traffic {
        let cell = (first_of_cell(traffic.from), first_of_cell(traffic.to));
        let sum = sums.entry(cell).or_default();
        sum.messages = sum.messages.saturating_add(traffic.messages);
        sum.bytes = sum.bytes.saturating_add(traffic.bytes);
        sum.collective_bytes = sum
            .collective_bytes
            .saturating_add(traffic.collective_bytes);
    }
    sums
}

/// Returns no rows if no data moved.
fn traffic_matrix(profile: &Profile) -> Vec<TrafficRow> {
    let rank_count = profile.ranks.len() as u32;
    let stored_step = profile.ranks_per_cell.max(1);
    let step = rank_count.div_ceil(MAX_CELLS_PER_SIDE * stored_step).max(1) * stored_step;

    let sums = traffic_by_cell(profile, step);
    let Some(max_bytes) = sums.values().map(total_bytes).max() else {
        return Vec::new();
    };

    let ranks_from = |first: u32| words::ranks(first..(first + step).min(rank_count));
    let cell = |from: u32, to: u32| {
        let Some(sum) = sums.get(&(from, to)) else {
            return TrafficCell::default();
        };
        TrafficCell {
            heat: 1 + (4.0 * share(total_bytes(sum), max_bytes).sqrt()) as u8,
            amount: words::bytes(total_bytes(sum)),
            title: format!(
                "From {} to {}: {} in {}, and {} in collectives",
                ranks_from(from),
                ranks_from(to),
                words::bytes(sum.bytes),
                words::count(sum.messages, "message"),
                words::bytes(sum.collective_bytes)
            ),
        }
    };

    let first_ranks: Vec<u32> = (0..rank_count).step_by(step as usize).collect();
    first_ranks
        .iter()
        .map(|&from| TrafficRow {
            first_rank: from,
            cells: first_ranks.iter().map(|&to| cell(from, to)).collect(),
        })
        .collect()
}
