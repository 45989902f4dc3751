//! The page that shows where a job's time went.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::State;
use skep_engine::{Engine, Error};
use skep_model::{CallCost, Profile, RankTime, Span, Traffic, words};
use skep_protocol::rest::Job;

use crate::pages::jobs::detail::job_id;
use crate::web::extract::{Path, Query};
use crate::web::page::{Result, html};
use crate::web::session::Visitor;

const MAX_LANES: usize = 64;
const MAX_CELLS_A_SIDE: u32 = 32;
/// Up to this many a side, the cells have room for their numbers.
const ROOMY_CELLS_A_SIDE: usize = 8;
const CALLS_SHOWN: usize = 40;

#[derive(serde::Deserialize)]
pub(crate) struct Choice {
    /// From 1. Default: the longest.
    launch: Option<usize>,
}

#[derive(Template)]
#[template(path = "jobs/profile.html")]
struct ProfilePage {
    visitor: Visitor,
    job: Job,
    launches: Vec<Profile>,
    chosen: usize,
}

/// Of the timeline. Its place is in per cent.
struct Block {
    left: f64,
    width: f64,
    /// The part of it that was in MPI.
    density: f64,
    family: &'static str,
    title: String,
}

struct Cell {
    heat: u8,
    amount: String,
    title: String,
}

pub(crate) fn share(part: u64, whole: u64) -> f64 {
    (part as f64 / whole.max(1) as f64).min(1.0)
}

/// The class that gives a call its colour.
pub(crate) fn family(call: &str) -> &'static str {
    let has = |parts: &[&str]| parts.iter().any(|part| call.to_lowercase().contains(part));
    match () {
        () if has(&[
            "file_",
            "win_",
            "put",
            "get",
            "accumulate",
            "_and_",
            "comm_",
            "cart_",
            "graph_",
        ]) =>
        {
            "call-other"
        }
        () if has(&["recv", "probe"]) => "call-receive",
        () if has(&["send"]) => "call-send",
        () if has(&["wait", "test", "start"]) => "call-wait",
        () if has(&[
            "barrier", "bcast", "gather", "scatter", "alltoall", "reduce", "scan",
        ]) =>
        {
            "call-collective"
        }
        () => "call-other",
    }
}

pub(crate) fn longest(launches: &[Profile]) -> Option<usize> {
    (0..launches.len()).max_by_key(|&at| launches[at].elapsed_ns)
}

fn block(profile: &Profile, span: &Span) -> Block {
    let cost = span.call.and_then(|call| profile.calls.get(call as usize));
    let call = cost.map_or("MPI", |cost| &cost.call);
    let place = cost.and_then(CallCost::place);
    let place = place
        .map(|place| format!(" at {place}"))
        .unwrap_or_default();
    let length = span.end_ns - span.start_ns;
    let others = if span.count > 1 {
        format!(" and {}", words::count(span.count - 1, "shorter call"))
    } else {
        String::new()
    };
    Block {
        left: 100.0 * share(span.start_ns, profile.elapsed_ns),
        width: (100.0 * share(length, profile.elapsed_ns)).max(0.1),
        density: share(span.mpi_ns, length).max(0.15),
        family: family(call),
        title: format!("{call}{place}{others}: {}", words::nanoseconds(span.mpi_ns)),
    }
}

/// Of very many ranks, some at even steps.
fn lanes(profile: &Profile) -> Vec<(&RankTime, Vec<Block>)> {
    let step = profile.ranks.len().div_ceil(MAX_LANES).max(1);
    let blocks = |rank: u32| {
        profile
            .timeline
            .iter()
            .filter(move |span| span.rank == rank)
            .map(|span| block(profile, span))
    };
    profile
        .ranks
        .iter()
        .step_by(step)
        .map(|rank| (rank, blocks(rank.rank).collect()))
        .collect()
}

/// Each row with the ranks that it stands for. Empty if no data moved.
fn matrix(profile: &Profile) -> Vec<(String, Vec<Cell>)> {
    let size = profile.ranks.len() as u32;
    let stored = profile.ranks_per_cell.max(1);
    let step = size.div_ceil(MAX_CELLS_A_SIDE * stored).max(1) * stored;
    let mut sums: BTreeMap<(u32, u32), Traffic> = BTreeMap::new();
    for traffic in &profile.traffic {
        let sum = sums
            .entry((traffic.from / step * step, traffic.to / step * step))
            .or_default();
        sum.messages = sum.messages.saturating_add(traffic.messages);
        sum.bytes = sum.bytes.saturating_add(traffic.bytes);
        sum.collective_bytes = sum
            .collective_bytes
            .saturating_add(traffic.collective_bytes);
    }
    let total = |sum: &Traffic| sum.bytes.saturating_add(sum.collective_bytes);
    let Some(most) = sums.values().map(total).max() else {
        return Vec::new();
    };
    let ranks = |first: u32| words::ranks(first..(first + step).min(size));
    let cell = |from: u32, to: u32| match sums.get(&(from, to)) {
        None => Cell {
            heat: 0,
            amount: String::new(),
            title: String::new(),
        },
        Some(sum) => Cell {
            heat: 1 + (4.0 * share(total(sum), most).sqrt()) as u8,
            amount: words::bytes(total(sum)),
            title: format!(
                "From {} to {}: {} in {}, and {} in collectives",
                ranks(from),
                ranks(to),
                words::bytes(sum.bytes),
                words::count(sum.messages, "message"),
                words::bytes(sum.collective_bytes)
            ),
        },
    };
    let firsts = || (0..size).step_by(step as usize);
    firsts()
        .map(|from| {
            (
                from.to_string(),
                firsts().map(|to| cell(from, to)).collect(),
            )
        })
        .collect()
}

pub(crate) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<String>,
    Query(choice): Query<Choice>,
) -> Result {
    let job = engine.jobs.lookup.get(&visitor.user, job_id(&id)?).await?;
    let launches = engine
        .jobs
        .diagnosis
        .profiles(&visitor.user, job.id)
        .await?;
    let chosen = match choice.launch {
        Some(number) if (1..=launches.len()).contains(&number) => number - 1,
        Some(number) => {
            return Err(Error::NotFound(format!(
                "launch {number} in the profile of job {}",
                job.id
            ))
            .into());
        }
        None => longest(&launches).unwrap_or(0),
    };
    Ok(html(&ProfilePage {
        visitor,
        job,
        launches,
        chosen,
    }))
}
