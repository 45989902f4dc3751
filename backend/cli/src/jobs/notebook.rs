//! `skep notebook`.

use std::io::{self, IsTerminal};

use anyhow::bail;
use skep_client::Client;
use skep_model::spec::{Field, Scope};
use skep_model::{JobId, JobSpec, JobState};
use skep_protocol::rest::{Job, JobFilter, NewNotebookTicket};
use tokio::sync::Notify;

use super::flags::{Request, SpecFlags};
use super::follow::follow;
use super::status::StatusReporter;
use super::submit::Submission;
use crate::output::print;

const FIELD_NAMES: [&str; 16] = [
    "name",
    "from",
    "ranks",
    "nodes",
    "threads",
    "time",
    "memory",
    "env",
    "mpi",
    "queue",
    "exclusive",
    "labels",
    "reservation",
    "group",
    "environment",
    "gpus",
];

pub enum ForNotebook {}

impl Request for ForNotebook {
    const SCOPE: Scope = Scope::Submit;

    fn takes(field: &Field) -> bool {
        FIELD_NAMES.contains(&field.name)
    }
}

#[derive(clap::Args)]
pub struct Options {
    /// Open this notebook of yours.
    #[arg(conflicts_with = "new", conflicts_with_all = FIELD_NAMES)]
    job: Option<JobId>,
    /// Start a notebook even if you have one.
    #[arg(long)]
    new: bool,
    #[command(flatten)]
    flags: SpecFlags<ForNotebook>,
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let wanted = options.flags.into_spec();
    let existing = match options.job {
        Some(id) => Some(client.job(id, 0).await?),
        None if options.new => None,
        None => find_own(client, &wanted).await?,
    };
    let job = match existing {
        Some(job) if job.spec.notebook == Some(true) => job,
        Some(job) => bail!("Job {} is not a notebook.", job.id),
        None => {
            let spec = JobSpec {
                notebook: Some(true),
                ..wanted
            };
            Submission {
                spec,
                files: Vec::new(),
            }
            .send(client)
            .await?
        }
    };
    wait_until_running(client, &job).await?;

    let request = NewNotebookTicket {
        for_browser: io::stdout().is_terminal(),
    };
    let ticket = client.notebook_ticket(job.id, &request).await?;
    eprintln!(
        "skep: Open this link within 30 seconds. It works once, and \"skep notebook {}\" gives another.",
        job.id
    );
    Ok(print(ticket.url)?)
}

/// Returns the caller's newest unfinished notebook that was started with all of the `wanted` settings.
async fn find_own(client: &Client, wanted: &JobSpec) -> anyhow::Result<Option<Job>> {
    let filter = JobFilter {
        notebook: Some(true),
        owner: Some(client.me().await?.name.to_string()),
        ..JobFilter::default()
    };
    let suits = |job: &Job| {
        let has_settings = job.spec.clone().changed_by(wanted.clone()) == job.spec;
        !job.state.is_final() && !job.stopping && has_settings
    };
    Ok(client.jobs(&filter).await?.items.into_iter().find(suits))
}

/// Says meanwhile what the job is waiting for.
async fn wait_until_running(client: &Client, job: &Job) -> anyhow::Result<()> {
    let mut status = StatusReporter::default();
    let started = Notify::new();
    let on_job = |job: &Job| {
        status.update(job);
        if job.state == JobState::Running && !job.stopping {
            started.notify_one();
        }
    };

    tokio::select! {
        () = started.notified() => Ok(()),
        ended = follow(client, job.id, on_job, |_| Ok(())) => {
            let message = ended?.outcome.map(|outcome| outcome.message).unwrap_or_default();
            bail!("Job {} has ended. {message}", job.id)
        }
    }
}
