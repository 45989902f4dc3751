//! `skep scale` and `skep scaling`, which run scaling studies and show their results.

use std::io::{self, Write};
use std::process::ExitCode;

use skep_client::Client;
use skep_model::words::{count, percent, short_time};
use skep_model::{JobId, Scaling, ScalingSpec};

use super::follow;
use super::submit::SubmitOptions;
use crate::output::{Table, or_blank, print, print_json};

const RANKS_HELP: &str = "The most ranks [default: the cores of the largest node]";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Build a program once, run it with 1, 2, 4 ... RANKS ranks, and show how it speeds up.
    #[command(mut_arg("ranks", |ranks| ranks.help(RANKS_HELP)))]
    Scale(StudyOptions),
    /// Show the results of scaling studies.
    Scaling {
        #[arg(required = true)]
        jobs: Vec<JobId>,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Args)]
pub struct StudyOptions {
    #[command(flatten)]
    submit: SubmitOptions,
    /// These numbers of ranks instead.
    #[arg(
        long,
        value_name = "N,...",
        value_delimiter = ',',
        conflicts_with = "ranks"
    )]
    sizes: Option<Vec<u32>>,
    /// Runs at each size [default: 3].
    #[arg(long, value_name = "N")]
    repeats: Option<u32>,
    /// The problem grows with the ranks; an argument such as '{1000*ranks}' gives its size.
    #[arg(long)]
    weak: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Format {
    /// Print JSON, as the API gives it.
    #[arg(long)]
    json: bool,
    /// Print CSV.
    #[arg(long)]
    csv: bool,
}

pub(super) async fn run(client: &Client, command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Scale(options) => run_study(client, options).await,
        Command::Scaling { jobs, format } => {
            print_results(client, &jobs, &format).await?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

async fn run_study(client: &Client, options: StudyOptions) -> anyhow::Result<ExitCode> {
    let is_dry_run = options.submit.dry_run;
    let mut submission = options.submit.into_submission()?;
    submission.spec.scaling = Some(ScalingSpec {
        sizes: options.sizes,
        repeats: options.repeats,
        weak: options.weak.then_some(true),
    });
    if is_dry_run {
        submission.print_plan(client, options.format.json).await?;
        return Ok(ExitCode::SUCCESS);
    }

    let study = submission.send(client).await?;
    let id = study.id;
    let code = follow::attend(client, study, false).await?;
    if client.job(id, 0).await?.started_at.is_some() {
        print_results(client, &[id], &options.format).await?;
    }
    Ok(code)
}

async fn print_results(client: &Client, jobs: &[JobId], format: &Format) -> anyhow::Result<()> {
    for (position, &job) in jobs.iter().enumerate() {
        if format.csv {
            let mut csv = Vec::new();
            client.scaling_csv(job, &mut csv).await?;
            // Several studies make one CSV file, with one header.
            let skipped_lines = usize::from(position > 0);
            for line in csv
                .split_inclusive(|&byte| byte == b'\n')
                .skip(skipped_lines)
            {
                io::stdout().write_all(line)?;
            }
        } else if format.json {
            print_json(&client.scaling(job).await?)?;
        } else {
            print_study(&client.scaling(job).await?)?;
        }
    }
    Ok(())
}

fn print_study(study: &Scaling) -> io::Result<()> {
    let sizes = count(study.points.len() as u64, "size");
    let kind = if study.weak { "weak scaling " } else { "" };
    print(format_args!(
        "Job {} ({}), {kind}at {sizes}:",
        study.job, study.name
    ))?;
    print(point_table(study))?;
    for remark in study.verdict().iter().chain(&study.remarks) {
        print(remark)?;
    }
    Ok(())
}

fn point_table(study: &Scaling) -> Table<9> {
    let mut table = Table::titled([
        "RANKS",
        "RUNS",
        "TIME",
        "SPREAD",
        &study.speedup_name().to_uppercase(),
        "EFFICIENCY",
        "IN MPI",
        "BEFORE MPI_INIT",
        "",
    ]);
    for point in &study.points {
        let median_time = point.time_s.map(|time| short_time(time.median));
        let spread = point
            .time_s
            .map(|time| format!("{} to {}", short_time(time.min), short_time(time.max)));
        let speedup = point
            .speedup
            .map(|speedup| format!("{:.2}", speedup.median));
        let efficiency = point
            .efficiency
            .map(|efficiency| percent(efficiency.median));
        table.add([
            point.ranks.to_string(),
            point.runs_done(),
            or_blank(median_time),
            or_blank(spread),
            or_blank(speedup),
            or_blank(efficiency),
            or_blank(point.mpi_share.map(percent)),
            or_blank(point.before_init_s.map(short_time)),
            or_blank(point.oversubscribed.then_some("oversubscribed")),
        ]);
    }
    table
}
