//! `skep simulate`, which replays a trace through the scheduler: once first come, first served, and
//! once under a policy.

mod replay;
mod swf;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use skep_model::words::{count, duration};
use skep_scheduler::Policy;

use self::replay::{ClusterSize, Comparison, Figures, compare};
use self::swf::Trace;

#[derive(clap::Args)]
pub struct Options {
    /// Jobs in the Standard Workload Format.
    #[arg(value_name = "TRACE.swf")]
    trace: PathBuf,
    /// A file of settings, whose [scheduler] table is the policy to try [default: Skep's own].
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The cluster's cores [default: the trace's MaxProcs, or else its largest job's].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    cores: Option<u32>,
    /// How many nodes those are spread over.
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    nodes: u32,
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct Report {
    jobs: usize,
    left_out: usize,
    cores: u32,
    #[serde(flatten)]
    comparison: Comparison,
}

pub fn run(options: Options, policy: Policy) -> anyhow::Result<()> {
    let mut trace = read_trace(&options.trace)?;
    let largest_job = trace.jobs.iter().map(|job| job.cores).max();
    let cores = options.cores.or(trace.cores).or(largest_job).unwrap_or(1);
    let nodes = options.nodes;
    ensure!(
        nodes <= cores,
        "{} cannot be spread over {nodes} nodes.",
        count(cores, "core")
    );

    let jobs_that_ran = trace.jobs.len();
    trace.jobs.retain(|job| job.cores <= cores);
    let too_large = jobs_that_ran - trace.jobs.len();
    ensure!(
        !trace.jobs.is_empty(),
        "{} has no job that ran, and that fits in {}.",
        options.trace.display(),
        count(cores, "core")
    );

    let report = Report {
        jobs: trace.jobs.len(),
        left_out: trace.left_out + too_large,
        cores,
        comparison: compare(&trace.jobs, ClusterSize { cores, nodes }, policy)?,
    };
    if options.json {
        writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&report)?)?;
    } else {
        write_report(&mut io::stdout(), &report)?;
    }
    Ok(())
}

fn read_trace(path: &Path) -> anyhow::Result<Trace> {
    let is_compressed = path.extension().is_some_and(|extension| extension == "gz");
    ensure!(!is_compressed, "Unpack it first: gunzip {}", path.display());

    let unreadable = || {
        format!(
            "Cannot read {} as the Standard Workload Format",
            path.display()
        )
    };
    let bytes = std::fs::read(path).with_context(unreadable)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    swf::parse(&text).with_context(unreadable)
}

fn write_report(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let jobs = count(report.jobs as u64, "job");
    write!(out, "{jobs} on {}.", count(report.cores, "core"))?;
    if report.left_out > 0 {
        write!(
            out,
            " Left out: {} that never ran or would not fit.",
            report.left_out
        )?;
    }
    writeln!(out, "\n")?;

    writeln!(
        out,
        "{:<26}{:>12}{:>14}{:>14}{:>18}",
        "POLICY", "UTILISATION", "MEAN WAIT", "LONGEST WAIT", "BOUNDED SLOWDOWN"
    )?;
    let Comparison {
        first_come_first_served,
        configured,
    } = &report.comparison;
    write_row(out, "first come, first served", first_come_first_served)?;
    write_row(out, "configured", configured)
}

fn write_row(out: &mut impl Write, policy: &str, figures: &Figures) -> io::Result<()> {
    let percent_used = figures.utilisation * 100.0;
    let mean_wait = duration(Duration::from_secs_f64(figures.mean_wait_s));
    let max_wait = duration(Duration::from_secs_f64(figures.max_wait_s));
    let slowdown = figures.bounded_slowdown;
    writeln!(
        out,
        "{policy:<26}{percent_used:>11.1}%{mean_wait:>14}{max_wait:>14}{slowdown:>18.2}"
    )
}
