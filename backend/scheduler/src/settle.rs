//! Decides whether the registered nodes could ever hold a job, and in what shape.

use std::cmp::Reverse;

use skep_model::words::count;
use skep_model::{Shape, Share};

use crate::place::{idle, place};
use crate::{MAX_OVERSUBSCRIPTION, Node, Request};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NeverFits {
    #[error("No node has joined the cluster yet.")]
    NoNodes,
    #[error("None has {0}.")]
    Software(String),
    #[error("{asked} nodes is more than the cluster has{with} ({registered}). Ask for fewer.")]
    Nodes { asked: u32, with: String, registered: usize },
    #[error("{asked} is more than {scope} can ever give ({most}, at {MAX_OVERSUBSCRIPTION} to a core). Ask for fewer.")]
    Ranks { asked: String, scope: String, most: u64 },
    #[error(
        "{asked_mb} MiB of memory is more than the nodes for this job can ever give ({most_mb} MiB). Ask for less."
    )]
    Memory { asked_mb: u64, most_mb: u64 },
}

/// `nodes` are all registered nodes, whether up or not.
pub fn settle(request: &Request, nodes: &[Node]) -> Result<Shape, NeverFits> {
    let mut cores: Vec<u32> = nodes.iter().filter(|node| node.suits(request)).map(|node| node.cores).collect();
    let software = || match (request.mpi, request.needs_mpi4py) {
        ("", false) => "an MPI".to_owned(),
        ("", true) => "mpi4py".to_owned(),
        (mpi, false) => mpi.to_owned(),
        (mpi, true) => format!("mpi4py for {mpi}"),
    };
    let with = if cores.len() < nodes.len() { format!(" with {}", software()) } else { String::new() };
    cores.sort_unstable_by_key(|&cores| Reverse(cores));
    let shape = match request.nodes {
        _ if nodes.is_empty() => return Err(NeverFits::NoNodes),
        _ if cores.is_empty() => return Err(NeverFits::Software(software())),
        Some(asked) if asked as usize > cores.len() => {
            return Err(NeverFits::Nodes { asked, with, registered: cores.len() });
        }
        Some(asked) => evenly(request, &cores[..asked as usize])?,
        None if total(cores.iter().map(|cores| cores / request.threads)) >= request.ranks.into() => Shape::Packed,
        None => over_all(request, &cores, &with)?,
    };
    let idle = idle(nodes);
    if place(request, &shape, &idle).is_some() {
        return Ok(shape);
    }
    // Only named memory can stand in the way here. Bisect for the most that would fit.
    let asked_mb = request.memory_mb.unwrap_or(0);
    let (mut fits, mut too_much) = (0, asked_mb);
    while too_much - fits > 1 {
        let middle = fits + (too_much - fits) / 2;
        match place(&Request { memory_mb: Some(middle), ..*request }, &shape, &idle) {
            Some(_) => fits = middle,
            None => too_much = middle,
        }
    }
    Err(NeverFits::Memory { asked_mb, most_mb: fits })
}

/// Whether `nodes`, if they were idle, could give a job of this shape what it needs.
pub fn could_hold(request: &Request, shape: &Shape, nodes: &[Node]) -> bool {
    place(request, shape, &idle(nodes)).is_some()
}

fn total(numbers: impl Iterator<Item = u32>) -> u64 {
    numbers.map(u64::from).sum()
}

fn most_ranks(request: &Request, cores: u32) -> u32 {
    cores * MAX_OVERSUBSCRIPTION / request.threads
}

fn share(request: &Request, ranks: u32, node_cores: u32) -> Share {
    Share { ranks, cores: node_cores.min(ranks.saturating_mul(request.threads)) }
}

fn asked(request: &Request) -> String {
    match request.threads {
        1 => count(request.ranks, "rank"),
        threads => format!("{} of {threads} threads", count(request.ranks, "rank")),
    }
}

/// `cores` are those of the largest nodes, in falling order.
fn evenly(request: &Request, cores: &[u32]) -> Result<Shape, NeverFits> {
    let nodes = cores.len() as u32;
    // Node `at` gets its next rank at the totals at + 1, at + 1 + nodes, and so on.
    let limits =
        cores.iter().zip(0..).map(|(&cores, at)| u64::from(most_ranks(request, cores)) * u64::from(nodes) + at);
    let most = limits.min().unwrap_or(0);
    if u64::from(request.ranks) > most {
        return Err(NeverFits::Ranks { asked: asked(request), scope: count(nodes, "node"), most });
    }
    let ranks_on = |at: u32| request.ranks / nodes + u32::from(at < request.ranks % nodes);
    Ok(Shape::Shares(cores.iter().zip(0..).map(|(&cores, at)| share(request, ranks_on(at), cores)).collect()))
}

/// Gives each rank in turn to the node that it leaves least crowded.
fn over_all(request: &Request, cores: &[u32], with: &str) -> Result<Shape, NeverFits> {
    let most = total(cores.iter().map(|&cores| most_ranks(request, cores)));
    if u64::from(request.ranks) > most {
        return Err(NeverFits::Ranks { asked: asked(request), scope: format!("the cluster{with}"), most });
    }
    let all_cores = total(cores.iter().copied());
    let fair = |cores: u32| (u64::from(request.ranks) * u64::from(cores) / all_cores) as u32;
    let mut ranks: Vec<u32> = cores.iter().map(|&cores| fair(cores).min(most_ranks(request, cores))).collect();
    for _ in total(ranks.iter().copied())..request.ranks.into() {
        let crowding = |at: usize| f64::from(ranks[at] + 1) / f64::from(cores[at]);
        let least = (0..cores.len()).min_by(|&a, &b| crowding(a).total_cmp(&crowding(b)));
        ranks[least.expect("settle has refused an empty cluster")] += 1;
    }
    let used = ranks.iter().zip(cores).filter(|(ranks, _)| **ranks > 0);
    Ok(Shape::Shares(used.map(|(&ranks, &cores)| share(request, ranks, cores)).collect()))
}

/// The warning for a job whose threads outnumber its cores.
pub fn oversubscription_note(request: &Request, shape: &Shape) -> Option<String> {
    let Shape::Shares(shares) = shape else { return None };
    let cores = total(shares.iter().map(|share| share.cores));
    (cores < u64::from(request.ranks) * u64::from(request.threads)).then(|| {
        format!(
            "This job is oversubscribed, with {} on {}, so its timings mean little.",
            asked(request),
            count(cores, "core")
        )
    })
}
