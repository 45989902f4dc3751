//! `qstat`. This file chooses the jobs, and those beside it write them.

mod columns;
mod jobs;
mod queues;
mod state;

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use skep_client::Client;
use skep_model::{JobState, Queue};
use skep_protocol::rest::{Job, JobFilter, ScheduleFilter};

use self::state::TorqueState;
use super::job_ids::{Answers, fetch_each, members};
use crate::output::Clock;

/// How long a job that has ended is still listed, as with Torque's `keep_completed`.
const KEEP_COMPLETED: Duration = Duration::from_secs(300);
/// Jobs that have just ended are looked for among this many of the newest.
const NEWEST_JOBS_SEARCHED: u32 = 200;

#[derive(clap::Args, Default)]
pub struct Options {
    /// Jobs, or a queue [default: jobs that have not ended, or have in the last five minutes].
    #[arg(value_name = "JOB")]
    ids: Vec<String>,
    /// The wide table.
    #[arg(short = 'a')]
    all: bool,
    /// Everything about each job.
    #[arg(short = 'f')]
    full: bool,
    /// Only jobs that wait.
    #[arg(short = 'i')]
    idle: bool,
    /// Only jobs that run.
    #[arg(short = 'r')]
    running: bool,
    /// Only these users' jobs.
    #[arg(short = 'u', value_name = "USER", value_delimiter = ',')]
    users: Vec<String>,
    /// With each job's nodes.
    #[arg(short = 'n')]
    nodes: bool,
    /// With why each job waits, or how it ended.
    #[arg(short = 's')]
    comments: bool,
    /// Those on the job's own line; with -f, no effect.
    #[arg(short = '1')]
    one_line: bool,
    /// An array's members in place of the array.
    #[arg(short = 't')]
    members: bool,
    /// Queues in place of jobs.
    #[arg(short = 'Q', short_alias = 'q')]
    queues: bool,
}

impl Options {
    fn selects(&self, job: &Job) -> bool {
        let state = TorqueState::of(job);
        let has_wanted_state = (!self.idle && !self.running)
            || (self.idle && state.is_idle())
            || (self.running && state == TorqueState::Running);
        let has_wanted_owner =
            self.users.is_empty() || self.users.iter().any(|user| user == job.owner.as_str());
        has_wanted_state && has_wanted_owner
    }

    /// As in Torque, any of these flags switches to the wide table.
    fn is_wide(&self) -> bool {
        self.all
            || self.idle
            || self.running
            || self.nodes
            || self.comments
            || !self.users.is_empty()
    }
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<u8> {
    let mut named_queues = client.all::<Queue>().await?;
    let means_all_queues = options.queues && options.ids.is_empty();
    if !means_all_queues {
        named_queues.retain(|queue| options.ids.iter().any(|id| id == queue.name.as_str()));
    }
    if options.queues {
        let schedule = client.schedule(ScheduleFilter::default()).await?;
        queues::write_table(&mut io::stdout().lock(), &named_queues, &schedule)?;
        return Ok(u8::from(named_queues.is_empty()));
    }

    let names_only_queues = named_queues.len() == options.ids.len();
    let mut found = if names_only_queues {
        Answers {
            items: current_jobs(client, &options.ids).await?,
            exit_code: 0,
        }
    } else {
        fetch_each(client, "qstat", &options.ids).await?
    };
    if options.members {
        found.items = expand_arrays(client, found.items).await?;
    }
    found.items.retain(|job| options.selects(job));

    jobs::write(
        &mut io::stdout().lock(),
        &found.items,
        &options,
        Clock::system().now,
    )?;
    Ok(found.exit_code)
}

/// Returns the jobs that have not ended, oldest first.
pub(super) async fn unfinished_jobs(
    client: &Client,
    owner: Option<String>,
) -> anyhow::Result<Vec<Job>> {
    // A job passes through the states in this order, so none can slip between two requests.
    let states = [
        JobState::Building,
        JobState::Held,
        JobState::Queued,
        JobState::Running,
    ];

    let mut jobs = BTreeMap::new();
    for state in states {
        let filter = JobFilter {
            state: Some(state),
            owner: owner.clone(),
            ..JobFilter::default()
        };
        for job in client.all_jobs(filter).await? {
            jobs.insert(job.id, job);
        }
    }
    Ok(jobs.into_values().collect())
}

/// Returns the jobs that have not ended or have only just, oldest first. Without any `queues`,
/// they are those of all queues.
async fn current_jobs(client: &Client, queues: &[String]) -> anyhow::Result<Vec<Job>> {
    let now = Clock::system().now;
    let mut jobs = BTreeMap::new();
    for job in unfinished_jobs(client, None).await? {
        jobs.insert(job.id, job);
    }

    let newest = JobFilter {
        limit: Some(NEWEST_JOBS_SEARCHED),
        ..JobFilter::default()
    };
    for job in client.jobs(&newest).await?.items {
        if job
            .finished_at
            .is_some_and(|end| now.since(end) < KEEP_COMPLETED)
        {
            jobs.insert(job.id, job);
        }
    }

    jobs.retain(|_, job| queues.is_empty() || queues.contains(&job.queue));
    Ok(jobs.into_values().collect())
}

async fn expand_arrays(client: &Client, jobs: Vec<Job>) -> anyhow::Result<Vec<Job>> {
    let mut expanded = Vec::new();
    for job in jobs {
        let members = match job.array {
            Some(_) => members(client, job.id).await?,
            None => Vec::new(),
        };
        if members.is_empty() {
            expanded.push(job);
        } else {
            expanded.extend(members);
        }
    }
    Ok(expanded)
}
