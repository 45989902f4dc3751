//! Users' commands. They speak only the REST API.
//!
//! What a script would read (a job's output, an id, JSON) goes to stdout, and remarks to stderr.

mod account;
mod download;
mod fetch;
mod findings;
mod follow;
mod home;
mod listing;
mod local;
mod login;
mod nodes;
mod progress;
mod schedule;
mod send_ahead;
mod setup;
mod storage;
mod submit;
mod templates;
mod timing;
mod torque;
mod users;

use std::path::PathBuf;
use std::process::ExitCode;

use skep_model::{FilePath, JobId, JobState, Signal, SignalTarget};
use skep_protocol::rest::{JobFilter, SendSignal};

pub use crate::login::new_password;
use crate::submit::{Request, Submission, Terms};

/// Commands that also work through a link of their name.
pub const LINK_NAMES: [&str; 15] = [
    "qsub",
    "qstat",
    "qdel",
    "qalter",
    "qhold",
    "qrls",
    "qrun",
    "pbsnodes",
    "tracejob",
    "showq",
    "showstart",
    "showres",
    "showstats",
    "checkjob",
    "checknode",
];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Submit a job and follow its output; exits 0 only if it succeeds
    Run {
        #[command(flatten)]
        submission: Submission,
        /// Start each line with its rank
        #[arg(long)]
        tag: bool,
    },
    /// Submit a job and print its id
    Submit {
        #[command(flatten)]
        submission: Submission,
        /// Print the whole job as JSON
        #[arg(long)]
        json: bool,
    },
    /// Submit an earlier job again, and print the new id. What you do not give stays as it was
    Rerun {
        job: JobId,
        #[command(flatten)]
        changes: Request,
        /// Print the whole job as JSON
        #[arg(long)]
        json: bool,
    },
    /// List jobs, newest first
    Jobs {
        /// Only jobs in this state, such as queued, running or failed
        #[arg(long)]
        state: Option<JobState>,
        /// Only this user's jobs (for admins)
        #[arg(long, value_name = "USER")]
        owner: Option<String>,
        /// The jobs of this array, by index
        #[arg(long, value_name = "JOB")]
        array: Option<JobId>,
        /// Only jobs whose name holds this
        #[arg(long, value_name = "TEXT")]
        name: Option<String>,
        /// How many to list, at most 1000
        #[arg(long, default_value_t = 50)]
        limit: u32,
        /// Print JSON, as the API gives it
        #[arg(long)]
        json: bool,
    },
    /// Show one job
    Show {
        job: JobId,
        /// Print JSON, as the API gives it
        #[arg(long)]
        json: bool,
    },
    /// Print a job's output
    Logs {
        job: JobId,
        /// Keep printing until the job ends
        #[arg(short, long)]
        follow: bool,
        /// Only this rank's output
        #[arg(long)]
        rank: Option<u32>,
    },
    /// Cancel jobs
    Cancel {
        #[arg(required = true)]
        jobs: Vec<JobId>,
    },
    /// Send a signal to a running job: to its ranks or, while it has none, to its script
    Signal {
        job: JobId,
        /// Such as USR1 or TERM
        signal: Signal,
        /// Only to the shell that runs the script
        #[arg(short, long)]
        batch: bool,
        /// To the script, all that it has started, and the ranks
        #[arg(short, long, conflicts_with = "batch")]
        full: bool,
    },
    /// Have a node try again to send the results that it has kept, after an admin has made room
    Collect { job: JobId },
    /// Keep waiting jobs from starting
    Hold {
        #[arg(required = true)]
        jobs: Vec<JobId>,
    },
    /// Let held jobs start
    Release {
        #[arg(required = true)]
        jobs: Vec<JobId>,
    },
    /// Change what waiting jobs ask for
    Change {
        #[arg(required = true)]
        jobs: Vec<JobId>,
        #[command(flatten)]
        changes: Terms,
    },
    /// Put waiting jobs before all others (for admins)
    Expedite {
        #[arg(required = true)]
        jobs: Vec<JobId>,
    },
    /// Show all that has happened to a job
    History {
        job: JobId,
        /// Print JSON, as the API gives it
        #[arg(long)]
        json: bool,
    },
    /// Delete jobs that have ended, with their logs and files
    Delete {
        #[arg(required = true)]
        jobs: Vec<JobId>,
    },
    /// Download what a job wrote
    Fetch {
        job: JobId,
        /// Files or folders of the job [default: all that its run wrote]
        #[arg(value_parser = remote_path)]
        paths: Vec<FilePath>,
        /// The folder to put them in
        #[arg(short, long, value_name = "DIR", default_value = ".")]
        output: PathBuf,
        /// Replace files that exist
        #[arg(short, long)]
        force: bool,
    },
    #[command(flatten)]
    Timing(timing::Command),
    #[command(flatten)]
    Nodes(nodes::Command),
    #[command(flatten)]
    Account(account::Command),
    #[command(flatten)]
    Users(users::Command),
    #[command(flatten)]
    Schedule(schedule::Command),
    #[command(flatten)]
    Setup(setup::Command),
    /// Log in, and save an API token for the other commands
    Login(login::Options),
    /// List job templates, or change them
    Templates(templates::Options),
    /// Show what you store and your quota, or delete old jobs
    Storage(storage::Options),
    /// Keep files on the server
    #[command(subcommand)]
    Home(home::Command),
    #[command(flatten)]
    Torque(torque::Command),
}

pub async fn run(command: Command) -> anyhow::Result<ExitCode> {
    let client = login::client;
    match command {
        Command::Run { submission, .. } if submission.dry_run => dry_run(submission, false).await?,
        Command::Submit { submission, json } if submission.dry_run => {
            dry_run(submission, json).await?
        }
        Command::Run { submission, tag } => {
            let client = client()?;
            let job = submit::send(&client, submission.gather()?).await?;
            return follow::run(&client, job, tag).await;
        }
        Command::Submit { submission, json } => {
            listing::submitted(&submit::send(&client()?, submission.gather()?).await?, json)?
        }
        Command::Rerun { job, changes, json } => listing::submitted(
            &client()?
                .rerun(job, &changes.into_spec())
                .await
                .map_err(submit::with_advice)?,
            json,
        )?,
        Command::Jobs {
            state,
            owner,
            array,
            name,
            limit,
            json,
        } => {
            listing::jobs(
                &client()?
                    .jobs(&JobFilter {
                        state,
                        owner,
                        array,
                        name,
                        limit: Some(limit),
                        ..JobFilter::default()
                    })
                    .await?,
                json,
            )?;
        }
        Command::Show { job, json } => listing::show_job(&client()?, job, json).await?,
        Command::Logs {
            job,
            follow: true,
            rank,
        } => follow::logs(&client()?, job, rank).await?,
        Command::Logs {
            job,
            follow: false,
            rank,
        } => {
            client()?
                .log(job, rank, None, &mut tokio::io::stdout())
                .await?
        }
        Command::Cancel { jobs } => {
            return each(jobs, async |client, job| client.cancel(job).await.map(drop)).await;
        }
        Command::Signal {
            job,
            signal,
            batch,
            full,
        } => {
            let to = match (batch, full) {
                (true, _) => SignalTarget::Script,
                (_, true) => SignalTarget::All,
                _ => SignalTarget::Auto,
            };
            client()?.signal(job, SendSignal { signal, to }).await?;
        }
        Command::Collect { job } => {
            client()?.collect(job).await?;
            eprintln!(
                "Its node is trying again. A note on the job will say how that went: skep show {job}"
            );
        }
        Command::Hold { jobs } => {
            return each(jobs, async |client, job| client.hold(job).await.map(drop)).await;
        }
        Command::Release { jobs } => {
            return each(jobs, async |client, job| {
                client.release(job).await.map(drop)
            })
            .await;
        }
        Command::Expedite { jobs } => {
            return each(jobs, async |client, job| {
                client.expedite(job).await.map(drop)
            })
            .await;
        }
        Command::Change { jobs, changes } => {
            let changes = changes.into_spec();
            return each(jobs, async |client, job| {
                client.change(job, &changes).await.map(drop)
            })
            .await;
        }
        Command::History { job, json } => listing::history(&client()?.history(job).await?, json)?,
        Command::Schedule(command) => schedule::run(&client()?, command).await?,
        Command::Setup(command) => setup::run(&client()?, command).await?,
        Command::Delete { jobs } => {
            return each(jobs, async |client, job| client.delete(job).await).await;
        }
        Command::Fetch {
            job,
            paths,
            output,
            force,
        } => fetch::fetch(&client()?, job, &paths, &output, force).await?,
        Command::Timing(command) => return timing::run(&client()?, command).await,
        Command::Nodes(command) => nodes::run(&client()?, command).await?,
        Command::Account(command) => account::run(&client()?, command).await?,
        Command::Users(command) => users::run(&client()?, command).await?,
        Command::Login(options) => login::login(options).await?,
        Command::Templates(options) => templates::run(&client()?, options).await?,
        Command::Storage(options) => storage::run(&client()?, options).await?,
        Command::Home(command) => home::run(&client()?, command).await?,
        Command::Torque(command) => return torque::run(command).await,
    }
    Ok(ExitCode::SUCCESS)
}

/// As a shell completes it, with `~/` or `./` before or `/` after.
fn remote_path(text: &str) -> Result<FilePath, skep_model::Invalid> {
    text.trim_start_matches("~/")
        .trim_start_matches("./")
        .trim_end_matches('/')
        .parse()
}

async fn dry_run(submission: Submission, json: bool) -> anyhow::Result<()> {
    let plan = submit::plan(&login::client()?, submission.gather()?).await?;
    Ok(listing::plan(&plan, json)?)
}

/// One job's refusal does not spare the others.
async fn each(
    jobs: Vec<JobId>,
    act: impl AsyncFn(&skep_client::Client, JobId) -> Result<(), skep_client::Error>,
) -> anyhow::Result<ExitCode> {
    let client = login::client()?;
    let mut code = ExitCode::SUCCESS;
    for job in jobs {
        if let Err(error) = act(&client, job).await {
            eprintln!("skep: {error}");
            code = ExitCode::FAILURE;
        }
    }
    Ok(code)
}
