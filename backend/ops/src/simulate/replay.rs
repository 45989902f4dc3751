//! Replays a trace on an imaginary cluster under two policies, and measures each.

use std::collections::HashMap;
use std::num::NonZeroU16;

use anyhow::Context;
use serde::Serialize;
use skep_model::{FolderSharing, Mpi, Name, NodeRequirements, Resources, Setup, Shape, Timestamp};
use skep_scheduler::simulate::{Arrival, replay};
use skep_scheduler::{Claim, ClusterView, Node, Policy, Request};

use super::swf::TraceJob;

/// Shorter jobs count as this long, or their slowdowns would swamp the mean.
const SLOWDOWN_BOUND_S: f64 = 10.0;

/// The size of the imaginary cluster.
#[derive(Clone, Copy)]
pub(super) struct ClusterSize {
    pub cores: u32,
    pub nodes: u32,
}

#[derive(Serialize)]
pub(super) struct Figures {
    /// The share of the cores' time that jobs used, from the first submission to the last end.
    pub utilisation: f64,
    pub mean_wait_s: f64,
    pub max_wait_s: f64,
    pub bounded_slowdown: f64,
}

#[derive(Serialize)]
pub(super) struct Comparison {
    pub first_come_first_served: Figures,
    pub configured: Figures,
}

/// Compares a policy with first come, first served. There must be at least one job.
pub(super) fn compare(
    jobs: &[TraceJob],
    size: ClusterSize,
    policy: Policy,
) -> anyhow::Result<Comparison> {
    let baseline_policy = Policy {
        first_come_first_served: true,
        backfill: false,
        depth: NonZeroU16::MIN,
        ..Policy::default()
    };
    let baseline = cluster(size, baseline_policy);
    let configured = cluster(size, policy);

    let mut claims = HashMap::new();
    for job in jobs {
        claims.insert((job.user, job.group), claim(job, &baseline.queues[0].name)?);
    }
    let arrivals: Vec<Arrival> = jobs
        .iter()
        .map(|job| arrival(job, &claims[&(job.user, job.group)]))
        .collect();

    std::thread::scope(|scope| {
        let baseline = scope.spawn(|| measure(&baseline, size.cores, &arrivals));
        let configured = measure(&configured, size.cores, &arrivals);
        Ok(Comparison {
            first_come_first_served: baseline.join().expect("the scheduler does not panic")?,
            configured: configured?,
        })
    })
}

fn cluster(size: ClusterSize, policy: Policy) -> ClusterView {
    ClusterView {
        nodes: (0..size.nodes).map(|index| node(size, index)).collect(),
        queues: Setup::default().queues,
        policy,
        ..ClusterView::default()
    }
}

fn node(size: ClusterSize, index: u32) -> Node {
    // If the cores do not divide evenly, the first nodes get one more.
    let cores = size.cores / size.nodes + u32::from(index < size.cores % size.nodes);
    Node {
        name: format!("node{index}").parse().expect("a valid name"),
        resources: Resources::new(cores, cores.into()),
        arch: String::new(),
        mpis: vec![Mpi {
            name: String::new(),
            prefix: None,
            mpi4py: false,
        }],
        labels: Vec::new(),
        is_up: true,
        is_away: false,
        sharing: FolderSharing::MOUNTING,
        reaches_homes: true,
        cards: Vec::new(),
        environments: None,
        is_isolated: false,
        has_nvcc: false,
    }
}

fn claim(job: &TraceJob, queue: &Name) -> anyhow::Result<Claim> {
    let group = match job.group {
        Some(group) => Some(format!("g{group}").parse()?),
        None => None,
    };
    Ok(Claim {
        user: format!("u{}", job.user.unwrap_or(0)).parse()?,
        group,
        needs: NodeRequirements::of(queue.clone()),
    })
}

fn arrival<'a>(job: &TraceJob, claim: &'a Claim) -> Arrival<'a> {
    // Some sites let a job run past what it asked for, and the trace's work must stay the same.
    let time_limit_s = job.requested_s.unwrap_or(0).max(job.run_s);
    Arrival {
        at: Timestamp::from_millis(0).plus_seconds(job.submitted_s),
        claim,
        request: Request {
            node_memory_mb: None,
            gpus: 0,
            ranks: job.cores,
            nodes: None,
            threads: 1,
            memory_mb: None,
            time_limit_s,
            exclusive: false,
        },
        shape: Shape::Packed,
        run_s: job.run_s,
    }
}

fn measure(cluster: &ClusterView, cores: u32, arrivals: &[Arrival]) -> anyhow::Result<Figures> {
    let runs: Option<Vec<_>> = replay(cluster, arrivals, |_, _| ()).into_iter().collect();
    let runs = runs.context("A job never started")?;

    let first_arrival = arrivals[0].at;
    let mut last_end = first_arrival;
    let mut used_core_s = 0.0;
    let mut total_wait_s = 0.0;
    let mut max_wait_s = 0f64;
    let mut total_slowdown = 0.0;
    for (job, run) in arrivals.iter().zip(&runs) {
        let wait_s = run.start.since(job.at).as_secs_f64();
        let run_s = run.end.since(run.start).as_secs_f64();
        last_end = last_end.max(run.end);
        used_core_s += run_s * f64::from(job.request.ranks);
        total_wait_s += wait_s;
        max_wait_s = max_wait_s.max(wait_s);
        total_slowdown += ((wait_s + run_s) / run_s.max(SLOWDOWN_BOUND_S)).max(1.0);
    }

    let job_count = runs.len() as f64;
    let available_core_s = last_end.since(first_arrival).as_secs_f64() * f64::from(cores);
    Ok(Figures {
        utilisation: used_core_s / available_core_s,
        mean_wait_s: total_wait_s / job_count,
        max_wait_s,
        bounded_slowdown: total_slowdown / job_count,
    })
}
