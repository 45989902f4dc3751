//! Where a job's time goes: its profile, and scaling studies.

use std::io::{self, Write};
use std::process::ExitCode;

use skep_client::Client;
use skep_model::words::{bytes, count, nanoseconds, percent, short_time};
use skep_model::{
    CallCost, JobId, JobSpec, JobState, Profile, RankActivity, RankTime, Scaling, ScalingPoint,
    ScalingSpec, Traffic,
};

use crate::listing::{self, print_json, print_list, print_titled, text};
use crate::submit::{self, Submission};

const ROWS_SHOWN: usize = 16;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show where a job's time went or, while it runs, what each rank is doing
    Profile {
        job: JobId,
        /// Print JSON, as the API gives it
        #[arg(long)]
        json: bool,
        /// Print its timeline as a trace for Perfetto
        #[arg(long, conflicts_with = "json")]
        trace: bool,
    },
    /// Build a program once, run it with 1, 2, 4 ... RANKS ranks, and show how it speeds up
    #[command(mut_arg("ranks", |ranks| ranks.help("The most ranks [default: the cores of the largest node]")))]
    Scale {
        #[command(flatten)]
        submission: Box<Submission>,
        /// These numbers of ranks instead
        #[arg(
            long,
            value_name = "N,...",
            value_delimiter = ',',
            conflicts_with = "ranks"
        )]
        sizes: Option<Vec<u32>>,
        /// Runs at each size [default: 3]
        #[arg(long, value_name = "N")]
        repeats: Option<u32>,
        #[command(flatten)]
        format: Format,
    },
    /// Show the results of scaling studies
    Scaling {
        #[arg(required = true)]
        jobs: Vec<JobId>,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Format {
    /// Print JSON, as the API gives it
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long)]
    csv: bool,
}

pub(crate) async fn run(client: &Client, command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Profile {
            job, trace: true, ..
        } => client.trace(job, &mut tokio::io::stdout()).await?,
        Command::Profile { job, json, .. } => profile(client, job, json).await?,
        Command::Scaling { jobs, format } => studies(client, &jobs, &format).await?,
        Command::Scale {
            submission,
            sizes,
            repeats,
            format,
        } => {
            let is_dry_run = submission.dry_run;
            let (spec, files) = submission.gather()?;
            let spec = JobSpec {
                scaling: Some(ScalingSpec { sizes, repeats }),
                ..spec
            };
            if is_dry_run {
                listing::plan(&submit::plan(client, (spec, files)).await?, format.json)?;
                return Ok(ExitCode::SUCCESS);
            }
            let study = submit::send(client, (spec, files)).await?;
            let id = study.id;
            let code = crate::follow::run(client, study, false).await?;
            if client.job(id, 0).await?.started_at.is_some() {
                studies(client, &[id], &format).await?;
            }
            return Ok(code);
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn profile(client: &Client, id: JobId, json: bool) -> anyhow::Result<()> {
    let job = client.job(id, 0).await?;
    if job.state == JobState::Running && job.array.is_none() {
        let row = |it: &RankActivity| {
            [
                it.rank.to_string(),
                it.node.to_string(),
                percent(it.mpi_share),
                it.message.clone(),
            ]
        };
        return Ok(print_list(
            &client.ranks(id).await?,
            json,
            ["RANK", "NODE", "IN MPI", "NOW"],
            row,
        )?);
    }
    let profiles = client.profiles(id).await?;
    if json {
        return Ok(print_json(&profiles)?);
    }
    anyhow::ensure!(
        !profiles.launches.is_empty(),
        "Job {id} has no profile. {}",
        job.why_no_profile()
    );
    Ok(profiles.launches.iter().try_for_each(print_profile)?)
}

fn print_profile(profile: &Profile) -> io::Result<()> {
    writeln!(io::stdout(), "{}: {}\n", profile.program, profile.summary())?;
    let mut ranks: Vec<_> = profile.ranks.iter().collect();
    if ranks.len() > ROWS_SHOWN {
        writeln!(io::stdout(), "The ranks that computed most, and least:")?;
        ranks.sort_by_key(|rank| std::cmp::Reverse(rank.compute_ns));
        ranks.drain(ROWS_SHOWN / 2..ranks.len() - ROWS_SHOWN / 2);
    }
    let rank = |it: &RankTime| {
        [
            it.rank.to_string(),
            it.node.to_string(),
            nanoseconds(it.compute_ns),
            nanoseconds(it.mpi_ns),
        ]
    };
    print_titled(
        ["RANK", "NODE", "COMPUTING", "IN MPI"],
        ranks.into_iter().map(rank),
    )?;
    writeln!(io::stdout())?;
    let call = |it: &CallCost| {
        [
            it.call.clone(),
            text(it.place()),
            it.count.to_string(),
            bytes(it.bytes),
            nanoseconds(it.total_ns),
        ]
    };
    print_titled(
        ["CALL", "WHERE", "CALLS", "DATA", "TIME"],
        profile.calls.iter().take(ROWS_SHOWN).map(call),
    )?;
    let mut pairs: Vec<_> = profile.traffic.iter().collect();
    pairs.sort_by_key(|pair| std::cmp::Reverse(pair.bytes.saturating_add(pair.collective_bytes)));
    let pair = |it: &Traffic| {
        [
            it.from.to_string(),
            it.to.to_string(),
            it.messages.to_string(),
            bytes(it.bytes),
            bytes(it.collective_bytes),
        ]
    };
    if !pairs.is_empty() {
        writeln!(io::stdout())?;
        print_titled(
            ["FROM", "TO", "MESSAGES", "DATA", "IN COLLECTIVES"],
            pairs.into_iter().take(ROWS_SHOWN).map(pair),
        )?;
    }
    writeln!(io::stdout())
}

async fn studies(client: &Client, jobs: &[JobId], format: &Format) -> anyhow::Result<()> {
    for (at, &job) in jobs.iter().enumerate() {
        if format.csv {
            let mut csv = Vec::new();
            client.scaling_csv(job, &mut csv).await?;
            let mut lines = csv
                .split_inclusive(|&byte| byte == b'\n')
                .skip(usize::from(at > 0));
            lines.try_for_each(|line| io::stdout().write_all(line))?;
        } else if format.json {
            print_json(&client.scaling(job).await?)?;
        } else {
            print_study(&client.scaling(job).await?)?;
        }
    }
    Ok(())
}

fn print_study(study: &Scaling) -> io::Result<()> {
    let row = |point: &ScalingPoint| {
        [
            point.ranks.to_string(),
            point.runs_done(),
            text(point.time_s.map(|time| short_time(time.median))),
            text(
                point
                    .time_s
                    .map(|time| format!("{} to {}", short_time(time.min), short_time(time.max))),
            ),
            text(
                point
                    .speedup
                    .map(|speedup| format!("{:.2}", speedup.median)),
            ),
            text(
                point
                    .efficiency
                    .map(|efficiency| percent(efficiency.median)),
            ),
            text(point.mpi_share.map(percent)),
            text(point.oversubscribed.then_some("oversubscribed")),
        ]
    };
    writeln!(
        io::stdout(),
        "Job {} ({}), at {}:",
        study.job,
        study.name,
        count(study.points.len() as u64, "size")
    )?;
    print_titled(
        [
            "RANKS",
            "RUNS",
            "TIME",
            "SPREAD",
            "SPEED-UP",
            "EFFICIENCY",
            "IN MPI",
            "",
        ],
        study.points.iter().map(row),
    )?;
    study
        .verdict()
        .iter()
        .chain(&study.remarks)
        .try_for_each(|remark| writeln!(io::stdout(), "{remark}"))
}
