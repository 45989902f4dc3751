//! `skep simulate`: replays a trace through the scheduler, first come first served and then under a policy.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use skep_model::words::{count, duration};
use skep_model::{Mpi, NodeRequirements, Resources, Setup, Shape, Timestamp};
use skep_scheduler::simulate::{Arrival, replay};
use skep_scheduler::{Claim, ClusterView, Node, Policy, Request};

use crate::swf::{self, TraceJob};

/// Shorter jobs count as this long, or their slowdowns would swamp the mean.
const SLOWDOWN_BOUND_S: f64 = 10.0;

#[derive(clap::Args)]
pub struct Options {
    /// Jobs in the Standard Workload Format
    #[arg(value_name = "TRACE.swf")]
    trace: PathBuf,
    /// A file of settings, whose [scheduler] table is the policy to try [default: Skep's own]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The cluster's cores [default: the trace's MaxProcs, or else its largest job's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    cores: Option<u32>,
    /// How many nodes those are spread over
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    nodes: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct Figures {
    /// From the first submission to the last end.
    utilisation: f64,
    mean_wait_s: f64,
    max_wait_s: f64,
    bounded_slowdown: f64,
}

#[derive(serde::Serialize)]
struct Report {
    jobs: usize,
    left_out: usize,
    cores: u32,
    first_come_first_served: Figures,
    configured: Figures,
}

fn measure(site: &ClusterView, cores: u32, arrivals: &[Arrival]) -> anyhow::Result<Figures> {
    let runs: Option<Vec<_>> = replay(site, arrivals, |_, _| ()).into_iter().collect();
    let runs = runs.context("A job never started")?;
    let mut work = 0.0;
    let mut waits = 0.0;
    let mut max_wait_s = 0f64;
    let mut slowdowns = 0.0;
    let mut last_end = arrivals[0].at;
    for (job, run) in arrivals.iter().zip(&runs) {
        let wait = run.start.since(job.at).as_secs_f64();
        let length = run.end.since(run.start).as_secs_f64();
        work += length * f64::from(job.request.ranks);
        waits += wait;
        slowdowns += ((wait + length) / length.max(SLOWDOWN_BOUND_S)).max(1.0);
        max_wait_s = max_wait_s.max(wait);
        last_end = last_end.max(run.end);
    }
    let jobs = runs.len() as f64;
    let available = last_end.since(arrivals[0].at).as_secs_f64() * f64::from(cores);
    Ok(Figures {
        utilisation: work / available,
        mean_wait_s: waits / jobs,
        max_wait_s,
        bounded_slowdown: slowdowns / jobs,
    })
}

fn compare(
    jobs: &[TraceJob],
    cores: u32,
    nodes: u32,
    policy: Policy,
) -> anyhow::Result<[Figures; 2]> {
    let queues = Setup::default().queues;
    let mut claims = HashMap::new();
    for job in jobs {
        let user = format!("u{}", job.user.unwrap_or(0)).parse()?;
        let group = job
            .group
            .map(|group| format!("g{group}").parse())
            .transpose()?;
        claims.insert(
            (job.user, job.group),
            Claim {
                user,
                group,
                needs: NodeRequirements::of(queues[0].name.clone()),
            },
        );
    }
    let arrival = |job: &TraceJob| Arrival {
        at: Timestamp::from_millis(0).plus_seconds(job.submitted_s),
        claim: &claims[&(job.user, job.group)],
        // Some sites let a job run past what it asked for, and the work of the trace is to stay the same.
        request: Request {
            node_memory_mb: None,
            ranks: job.cores,
            nodes: None,
            threads: 1,
            memory_mb: None,
            time_limit_s: job.asked_s.unwrap_or(0).max(job.run_s),
            exclusive: false,
        },
        shape: Shape::Packed,
        run_s: job.run_s,
    };
    let arrivals: Vec<Arrival> = jobs.iter().map(arrival).collect();
    let node = |at: u32| {
        let name = format!("node{at}").parse().expect("a valid name");
        let cores = cores / nodes + u32::from(at < cores % nodes);
        let mpis = vec![Mpi {
            name: String::new(),
            prefix: None,
            mpi4py: false,
        }];
        Node {
            name,
            resources: Resources {
                cores,
                memory_mb: cores.into(),
            },
            arch: String::new(),
            mpis,
            labels: Vec::new(),
            is_up: true,
            is_away: false,
            sharing: skep_model::FolderSharing::MOUNTING,
        }
    };
    let site = |policy| ClusterView {
        nodes: (0..nodes).map(node).collect(),
        queues: queues.clone(),
        policy,
        ..ClusterView::default()
    };
    let plain = site(Policy {
        first_come_first_served: true,
        backfill: false,
        depth: std::num::NonZeroU16::MIN,
        ..Policy::default()
    });
    std::thread::scope(|scope| {
        let plain = scope.spawn(|| measure(&plain, cores, &arrivals));
        let configured = measure(&site(policy), cores, &arrivals);
        Ok([
            plain.join().expect("the scheduler does not panic")?,
            configured?,
        ])
    })
}

pub fn run(options: Options, policy: Policy) -> anyhow::Result<()> {
    ensure!(
        options.trace.extension().is_none_or(|kind| kind != "gz"),
        "Unpack it first: gunzip {}",
        options.trace.display()
    );
    let read = || swf::read(&encoding_rs::UTF_8.decode(&std::fs::read(&options.trace)?).0);
    let mut trace = read().with_context(|| {
        format!(
            "Cannot read {} as the Standard Workload Format",
            options.trace.display()
        )
    })?;
    let cores = options
        .cores
        .or(trace.cores)
        .or(trace.jobs.iter().map(|job| job.cores).max())
        .unwrap_or(1);
    ensure!(
        options.nodes <= cores,
        "{} cannot be spread over {} nodes.",
        count(cores, "core"),
        options.nodes
    );
    let left_out = trace.left_out + trace.jobs.extract_if(.., |job| job.cores > cores).count();
    ensure!(
        !trace.jobs.is_empty(),
        "{} has no job that ran, and that fits in {}.",
        options.trace.display(),
        count(cores, "core")
    );
    let [first_come_first_served, configured] = compare(&trace.jobs, cores, options.nodes, policy)?;
    let report = Report {
        jobs: trace.jobs.len(),
        left_out,
        cores,
        first_come_first_served,
        configured,
    };

    let out = &mut std::io::stdout();
    if options.json {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?);
    }
    let others = if left_out > 0 {
        format!(" Left out: {left_out} that never ran or would not fit.")
    } else {
        String::new()
    };
    writeln!(
        out,
        "{} on {}.{others}\n",
        count(report.jobs as u64, "job"),
        count(cores, "core")
    )?;
    writeln!(
        out,
        "{:<26}{:>12}{:>14}{:>14}{:>18}",
        "POLICY", "UTILISATION", "MEAN WAIT", "LONGEST WAIT", "BOUNDED SLOWDOWN"
    )?;
    for (name, figures) in [
        ("first come, first served", report.first_come_first_served),
        ("configured", report.configured),
    ] {
        let [mean, longest] = [figures.mean_wait_s, figures.max_wait_s]
            .map(|wait| duration(Duration::from_secs_f64(wait)));
        writeln!(
            out,
            "{name:<26}{:>11.1}%{mean:>14}{longest:>14}{:>18.2}",
            figures.utilisation * 100.0,
            figures.bounded_slowdown
        )?;
    }
    Ok(())
}
