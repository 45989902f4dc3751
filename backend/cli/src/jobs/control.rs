//! The commands that act on jobs which exist already.

use std::process::ExitCode;

use skep_client::{Client, Error};
use skep_model::words::seconds;
use skep_model::{JobId, Signal, SignalTarget, parse_duration};
use skep_protocol::rest::SendSignal;

use super::flags::{ForChange, SpecFlags};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Cancel jobs.
    Cancel(JobList),
    /// Send a signal to a running job: to its ranks or, while it has none, to its script.
    Signal(SignalOptions),
    /// Give a running job more time, if that delays nobody.
    Extend {
        job: JobId,
        /// The time to add, such as 30m or 1:00:00.
        #[arg(value_parser = parse_duration)]
        time: u32,
    },
    /// Stop running jobs, and have them wait for another attempt.
    Requeue(JobList),
    /// Have a node try again to send the results that it has kept, after an admin has made room.
    Collect { job: JobId },
    /// Keep waiting jobs from starting.
    Hold(JobList),
    /// Let held jobs start.
    Release(JobList),
    /// Change what waiting jobs ask for.
    Change {
        #[command(flatten)]
        jobs: JobList,
        #[command(flatten)]
        changes: SpecFlags<ForChange>,
    },
    /// Put waiting jobs before all others (for admins).
    Expedite(JobList),
    /// Delete jobs that have ended, with their logs and files.
    Delete(JobList),
}

#[derive(clap::Args)]
pub struct JobList {
    #[arg(required = true)]
    jobs: Vec<JobId>,
}

impl JobList {
    /// Acts on every job, even after the server has refused to act on one of them.
    async fn apply<T>(self, act: impl AsyncFn(JobId) -> Result<T, Error>) -> ExitCode {
        let mut code = ExitCode::SUCCESS;
        for job in self.jobs {
            if let Err(error) = act(job).await {
                eprintln!("skep: {error}");
                code = ExitCode::FAILURE;
            }
        }
        code
    }
}

#[derive(clap::Args)]
pub struct SignalOptions {
    job: JobId,
    /// The signal, such as USR1 or TERM.
    signal: Signal,
    /// Only to the shell that runs the script.
    #[arg(short, long)]
    batch: bool,
    /// To the script, all that it has started, and the ranks.
    #[arg(short, long, conflicts_with = "batch")]
    full: bool,
}

impl SignalOptions {
    fn target(&self) -> SignalTarget {
        if self.batch {
            SignalTarget::Script
        } else if self.full {
            SignalTarget::All
        } else {
            SignalTarget::Auto
        }
    }
}

pub(super) async fn run(client: &Client, command: Command) -> anyhow::Result<ExitCode> {
    let code = match command {
        Command::Cancel(jobs) => jobs.apply(async |job| client.cancel(job).await).await,
        Command::Hold(jobs) => jobs.apply(async |job| client.hold(job).await).await,
        Command::Release(jobs) => jobs.apply(async |job| client.release(job).await).await,
        Command::Expedite(jobs) => jobs.apply(async |job| client.expedite(job).await).await,
        Command::Requeue(jobs) => jobs.apply(async |job| client.requeue(job).await).await,
        Command::Delete(jobs) => jobs.apply(async |job| client.delete(job).await).await,
        Command::Change { jobs, changes } => {
            let changes = changes.into_spec();
            jobs.apply(async |job| client.change(job, &changes).await)
                .await
        }
        Command::Signal(options) => {
            let request = SendSignal {
                to: options.target(),
                signal: options.signal,
            };
            client.signal(options.job, request).await?;
            ExitCode::SUCCESS
        }
        Command::Extend { job, time } => {
            let limit = seconds(client.extend(job, time).await?.time_limit_s);
            eprintln!("Job {job} now has a time limit of {limit}.");
            ExitCode::SUCCESS
        }
        Command::Collect { job } => {
            client.collect(job).await?;
            eprintln!(
                "Its node is trying again. \
                 A note on the job will say how that went: skep show {job}"
            );
            ExitCode::SUCCESS
        }
    };
    Ok(code)
}
