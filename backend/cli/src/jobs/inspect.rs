//! The commands that list jobs, and show their state, output and history.

use skep_client::Client;
use skep_model::{JobId, JobState};
use skep_protocol::rest::JobFilter;

use super::{findings, follow, listing, speed};
use crate::output::{Clock, print, print_json, print_list};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List jobs, newest first.
    Jobs(ListOptions),
    /// Show one job.
    Show {
        job: JobId,
        /// Print JSON, as the API gives it.
        #[arg(long)]
        json: bool,
    },
    /// Print a job's output.
    Logs {
        job: JobId,
        /// Keep printing until the job ends.
        #[arg(short, long)]
        follow: bool,
        /// Only this rank's output.
        #[arg(long)]
        rank: Option<u32>,
    },
    /// Show all that has happened to a job.
    History {
        job: JobId,
        /// Print JSON, as the API gives it.
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
pub struct ListOptions {
    /// Only jobs in this state, such as queued, running or failed.
    #[arg(long)]
    state: Option<JobState>,
    /// Only this user's jobs (for admins).
    #[arg(long, value_name = "USER")]
    owner: Option<String>,
    /// The jobs that other users have shared with you.
    #[arg(long)]
    shared: bool,
    /// The jobs of this array, by index.
    #[arg(long, value_name = "JOB")]
    array: Option<JobId>,
    /// Only jobs whose name holds this.
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// How many to list, at most 1000.
    #[arg(long, default_value_t = 50)]
    limit: u32,
    /// Print JSON, as the API gives it.
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Jobs(options) => list_jobs(client, options).await?,
        Command::Show { job, json: true } => print_json(&client.job(job, 0).await?)?,
        Command::Show { job, json: false } => show_job(client, job).await?,
        Command::Logs { job, follow, rank } => {
            if follow {
                follow::print_log(client, job, rank).await?;
            } else {
                client
                    .log(job, rank, None, &mut tokio::io::stdout())
                    .await?;
                if let Ok(job) = client.job(job, 0).await
                    && let Some(builder) = job.awaited_environment()
                {
                    eprintln!(
                        "skep: It waits for its environment. See that build with: skep logs -f {builder}"
                    );
                }
            }
        }
        Command::History { job, json } => {
            let history = client.history(job).await?;
            print_list(&history, json, |events| {
                listing::history_table(events, &Clock::system())
            })?;
        }
    }
    Ok(())
}

async fn list_jobs(client: &Client, options: ListOptions) -> anyhow::Result<()> {
    let filter = JobFilter {
        state: options.state,
        owner: options.owner,
        shared: options.shared.then_some(true),
        array: options.array,
        name: options.name,
        limit: Some(options.limit),
        ..JobFilter::default()
    };
    let jobs = client.jobs(&filter).await?;

    if options.json {
        print_json(&jobs)?;
    } else if jobs.items.is_empty() && options.shared {
        eprintln!("No such job is shared with you.");
    } else if jobs.items.is_empty() {
        eprintln!("No jobs. Start one with: skep run hello.c -n 2");
    } else {
        print(listing::job_table(&jobs.items, &Clock::system()))?;
        if jobs.next.is_some() {
            eprintln!("There are more jobs. List them with --limit.");
        }
    }
    Ok(())
}

pub(crate) async fn show_job(client: &Client, id: JobId) -> anyhow::Result<()> {
    let job = client.job(id, 0).await?;
    let metrics = client.job_metrics(id).await?;
    let findings = findings::fetch(client, &job).await;
    let mut facts = listing::job_facts(
        &job,
        &metrics,
        &findings::describe(client, &job, &findings),
        &Clock::system(),
    );
    let advice = speed::fetch(client, &job).await;
    facts.add("Why it is slow", speed::describe(&advice).join("\n"));
    Ok(print(facts)?)
}
