//! `skep run`, `skep submit` and `skep rerun`.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use skep_client::{Client, Error, LocalFile, TransferMeter};
use skep_model::{Interaction, JobId, JobSpec};
use skep_protocol::rest::{Job, Plan};
use skep_protocol::transfer::Purpose;

use super::flags::{ForRerun, ForSubmit, SpecFlags};
use super::upload::gather_files;
use super::{follow, in_place, listing};
use crate::advice::with_submission_advice;
use crate::output::{Clock, print, print_json};
use crate::terminal::local::has_keyboard;
use crate::transfer::progress::{progress_bar, with_progress};
use crate::transfer::send_ahead::send_ahead;

const FOR_JOB: Purpose = Purpose { for_job: true };
/// A submission that cannot reach the server is tried again after each of these pauses.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Submit a job and follow its output; exits 0 only if it succeeds.
    Run {
        #[command(flatten)]
        options: SubmitOptions,
        /// Start each line with its rank.
        #[arg(long)]
        tag: bool,
    },
    /// Submit a job and print its id.
    Submit {
        #[command(flatten)]
        options: SubmitOptions,
        /// Print the whole job as JSON.
        #[arg(long)]
        json: bool,
    },
    /// Follow a job as "skep run" does: it gets what you type, and Ctrl+C cancels it.
    Attach {
        job: JobId,
        /// Start each line with its rank.
        #[arg(long)]
        tag: bool,
    },
    /// Submit an earlier job again, and print the new id. What you do not give stays as it was.
    Rerun {
        job: JobId,
        #[command(flatten)]
        changes: SpecFlags<ForRerun>,
        /// Print the whole job as JSON.
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
pub struct SubmitOptions {
    /// A folder or an archive; or a source, script or program, and then what else it needs.
    #[arg(value_name = "FILE", required_unless_present_any = ["command", "from", "template"])]
    files: Vec<PathBuf>,
    /// Show what would be built and run, and stop.
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    flags: SpecFlags<ForSubmit>,
}

impl SubmitOptions {
    pub(super) fn into_submission(self) -> anyhow::Result<Submission> {
        let mut spec = self.flags.into_spec();
        let files = if in_place::is_meant(&spec) {
            in_place::name_files(&self.files, &mut spec)?
        } else {
            gather_files(&self.files, &mut spec)?
        };
        Ok(Submission { spec, files })
    }
}

pub(super) async fn run(client: &Client, command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Run { options, .. } if options.dry_run => {
            options.into_submission()?.print_plan(client, false).await?;
        }
        Command::Submit { options, json } if options.dry_run => {
            options.into_submission()?.print_plan(client, json).await?;
        }
        Command::Run { options, tag } => {
            let mut submission = options.into_submission()?;
            if submission.spec.stdin.is_none() && has_keyboard() {
                submission.spec.interactive.get_or_insert(true);
            }
            let job = submission.send(client).await?;
            return follow::attend(client, job, tag).await;
        }
        Command::Attach { job, tag } => {
            return follow::attend(client, client.job(job, 0).await?, tag).await;
        }
        Command::Submit { options, json } => {
            let job = options.into_submission()?.send(client).await?;
            print_submitted(&job, json)?;
        }
        Command::Rerun { job, changes, json } => {
            let answer = client.rerun(job, &changes.into_spec()).await;
            print_submitted(&answer.map_err(with_submission_advice)?, json)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// A spec, and the local files that go with it.
pub(crate) struct Submission {
    pub spec: JobSpec,
    pub files: Vec<LocalFile>,
}

impl Submission {
    /// Prints what the server would build and run, without making a job.
    pub async fn print_plan(mut self, client: &Client, as_json: bool) -> anyhow::Result<()> {
        let plan = self.plan(client).await?;
        if as_json {
            print_json(&plan)?;
        } else {
            print(listing::plan_facts(&plan, &Clock::system()))?;
        }
        Ok(())
    }

    pub async fn plan(&mut self, client: &Client) -> anyhow::Result<Plan> {
        send_ahead(client, &mut self.files, FOR_JOB).await?;
        client
            .plan(&self.spec, &self.files)
            .await
            .map_err(with_submission_advice)
    }

    pub async fn send(mut self, client: &Client) -> anyhow::Result<Job> {
        send_ahead(client, &mut self.files, FOR_JOB).await?;
        let unsent_files = self.files.iter().filter(|file| file.facts.digest.is_none());
        let unsent_bytes = unsent_files.map(|file| file.size).sum();

        let key = idempotency_key()?;
        let meter = TransferMeter::default();
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            let bar = progress_bar("Uploading", unsent_bytes);
            let request = client.submit(&self.spec, &self.files, &key, &meter);
            let result = with_progress(&bar, &meter, request).await;
            if matches!(result, Err(Error::Unreachable { .. }))
                && let Some(pause) = pauses.next()
            {
                tokio::time::sleep(pause).await;
            } else {
                return result.map_err(with_submission_advice);
            }
        }
    }
}

/// Makes a random key. With it, trying again after a lost answer cannot make a second job.
pub(crate) fn idempotency_key() -> anyhow::Result<String> {
    let mut key = [0; 16];
    getrandom::fill(&mut key).map_err(anyhow::Error::msg)?;
    Ok(hex::encode(key))
}

fn print_submitted(job: &Job, as_json: bool) -> io::Result<()> {
    if as_json {
        return print_json(job);
    }
    report_notes("skep", job);
    if job.interaction == Interaction::TypedInput {
        eprintln!(
            "skep: Type its input on its page, or with: skep attach {}",
            job.id
        );
    }
    print(job.id)
}

/// Tells the user a new job's notes, and its outcome if it has ended already.
pub(crate) fn report_notes(program: &str, job: &Job) {
    for note in &job.notes {
        eprintln!("{program}: {note}");
    }
    if let Some(outcome) = &job.outcome {
        eprintln!("{program}: {}", outcome.message);
    }
}
