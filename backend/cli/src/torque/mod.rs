//! Torque's and Maui's commands, with their flags, output shapes and exit codes, since scripts depend on those.

mod maui;
mod pbsnodes;
mod qstat;
mod qsub;

use std::io::Write;
use std::process::ExitCode;

use futures_util::future::OptionFuture;
use skep_client::{Client, Error};
use skep_model::{JobId, JobSpec};
use skep_protocol::rest::{Job, JobFilter};

use crate::listing;

/// What stands for the server in a job's id, as in `PBS_JOBID`.
const SERVER: &str = "skep";
/// The low bytes of Torque's errors 15001 and 15018, which is what its commands exit with.
const UNKNOWN_JOB: u8 = 153;
const WRONG_STATE: u8 = 170;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Submit a PBS script with the files of this folder, as Torque's qsub does
    Qsub(qsub::Options),
    /// Show jobs, as Torque's qstat does
    Qstat(qstat::Options),
    /// Cancel jobs, as Torque's qdel does
    Qdel {
        /// Ids such as 12 or 12.skep, or "all" for all of yours
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
        /// Accepted, and without effect
        #[arg(short = 'W', value_name = "SECONDS", hide = true)]
        delay: Option<String>,
    },
    /// Change waiting jobs, as Torque's qalter does
    #[command(disable_help_flag = true)]
    Qalter(qsub::Options),
    /// Hold jobs, as Torque's qhold does
    Qhold(Holding),
    /// Release jobs, as Torque's qrls does
    Qrls(Holding),
    /// Put jobs before all others, in place of Torque's qrun (for admins)
    Qrun {
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
        /// Accepted, and without effect
        #[arg(short = 'a', hide = true)]
        asynchronous: bool,
    },
    /// Show jobs' histories, as Torque's tracejob does
    Tracejob {
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
        /// Accepted, and without effect: the history is always whole
        #[arg(short = 'n', value_name = "DAYS", hide = true)]
        days: Option<String>,
    },
    #[command(flatten)]
    Maui(maui::Command),
    /// Show nodes, as Torque's pbsnodes does
    Pbsnodes(pbsnodes::Options),
}

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Holding {
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,
    /// Accepted, and without effect: a hold is an admin's if an admin makes it
    #[arg(short = 'h', value_name = "KIND", hide = true)]
    kind: Option<String>,
    /// Print help
    #[arg(long, action = clap::ArgAction::Help)]
    help: Option<bool>,
}

pub(crate) async fn run(command: Command) -> anyhow::Result<ExitCode> {
    let client = crate::login::client()?;
    let code = match command {
        Command::Qsub(options) => qsub::run(&client, options).await?,
        Command::Qstat(options) => qstat::run(&client, options).await?,
        Command::Qdel { jobs, .. } => qdel(&client, jobs).await?,
        Command::Qalter(options) => qalter(&client, options).await?,
        Command::Qhold(Holding { jobs, .. }) => {
            for_each(&client, "qhold", &jobs, async |id| client.hold(id).await)
                .await?
                .1
        }
        Command::Qrls(Holding { jobs, .. }) => {
            for_each(&client, "qrls", &jobs, async |id| client.release(id).await)
                .await?
                .1
        }
        Command::Qrun { jobs, .. } => qrun(&client, &jobs).await?,
        Command::Tracejob { jobs, .. } => tracejob(&client, &jobs).await?,
        Command::Maui(command) => maui::run(&client, command).await?,
        Command::Pbsnodes(options) => pbsnodes::run(&client, options).await?,
    };
    Ok(code.into())
}

/// `12`, or `12[]` for an array and `12[3]` for a member of one.
fn number(job: &Job) -> String {
    match job.member {
        Some(member) => format!("{}[{}]", member.array, member.index),
        None => format!("{}{}", job.id, if job.array.is_some() { "[]" } else { "" }),
    }
}

fn full_id(job: &Job) -> String {
    format!("{}.{SERVER}", number(job))
}

fn clock(seconds: u64) -> String {
    format!(
        "{:02}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}

async fn members(client: &Client, array: JobId) -> Result<Vec<Job>, Error> {
    client
        .all_jobs(JobFilter {
            array: Some(array),
            ..JobFilter::default()
        })
        .await
}

/// The job, and the index within it if there is one.
fn read_number(number: &str) -> Option<(JobId, Option<u32>)> {
    match number
        .strip_suffix(']')
        .and_then(|rest| rest.split_once('['))
        .filter(|(_, index)| !index.is_empty())
    {
        Some((array, index)) => Some((array.parse().ok()?, Some(index.parse().ok()?))),
        None => Some((number.parse().ok()?, None)),
    }
}

/// Acts on each of `ids`, which are `number[.server][@server]`. Returns the results and the exit code.
async fn for_each<T>(
    client: &Client,
    command: &str,
    ids: &[String],
    act: impl AsyncFn(JobId) -> Result<T, Error>,
) -> anyhow::Result<(Vec<T>, u8)> {
    let mut results = Vec::new();
    let mut code = 0;
    for text in ids {
        let number = text.split(['.', '@']).next().unwrap_or(text);
        let Some((id, index)) = read_number(number) else {
            eprintln!("{command}: illegally formed job identifier: {text}");
            code = 1;
            continue;
        };
        let is_meant = |job: &Job| job.member.map(|member| member.index) == index;
        let id = if index.is_some() {
            members(client, id)
                .await?
                .into_iter()
                .find(is_meant)
                .map(|job| job.id)
        } else {
            Some(id)
        };
        let (failure, words) = match OptionFuture::from(id.map(|id| act(id))).await.transpose() {
            Ok(None) => (UNKNOWN_JOB, "Unknown Job Id"),
            Ok(Some(result)) => {
                results.push(result);
                continue;
            }
            Err(Error::Refused(problem)) if problem.code == "not_found" => {
                (UNKNOWN_JOB, "Unknown Job Id")
            }
            Err(Error::Refused(problem)) if problem.code == "wrong_state" => {
                (WRONG_STATE, "Request invalid for state of job")
            }
            Err(Error::Refused(problem)) if problem.status < 500 => {
                eprintln!("{command}: {number}.{SERVER}: {}", problem.detail);
                code = 1;
                continue;
            }
            Err(other) => return Err(other.into()),
        };
        eprintln!("{command}: {words} {number}.{SERVER}");
        code = failure;
    }
    Ok((results, code))
}

async fn qdel(client: &Client, mut ids: Vec<String>) -> anyhow::Result<u8> {
    if matches!(&ids[..], [only] if only.eq_ignore_ascii_case("all")) {
        let own = qstat::unfinished(client, Some(client.me().await?.name.to_string())).await?;
        // Last first, so that no waiting job starts in the place of one that was just cancelled.
        ids = own.iter().rev().map(|job| job.id.to_string()).collect();
    }
    Ok(
        for_each(client, "qdel", &ids, async |id| client.cancel(id).await)
            .await?
            .1,
    )
}

async fn qalter(client: &Client, options: qsub::Options) -> anyhow::Result<u8> {
    let (options, ids) = options.split();
    if ids.is_empty() || options.is_empty() {
        eprintln!(
            "usage: qalter [-a time] [-A group] [-l resources] [-n] [-N name] [-q queue] [-W depend=...] job..."
        );
        return Ok(2);
    }
    let changes = JobSpec {
        qsub: Some(options),
        ..JobSpec::default()
    };
    Ok(for_each(client, "qalter", &ids, async |id| {
        client.change(id, &changes).await
    })
    .await?
    .1)
}

async fn qrun(client: &Client, ids: &[String]) -> anyhow::Result<u8> {
    let (jobs, code) = for_each(client, "qrun", ids, async |id| client.expedite(id).await).await?;
    for (job, waiting) in jobs
        .iter()
        .filter_map(|job| Some((job, job.waiting.as_ref()?)))
    {
        eprintln!(
            "qrun: {} has been put first, and cannot start yet. {}",
            full_id(job),
            listing::sentence(waiting)
        );
    }
    Ok(code)
}

async fn tracejob(client: &Client, ids: &[String]) -> anyhow::Result<u8> {
    let trace = async |id| Ok((client.job(id, 0).await?, client.history(id).await?));
    let (traces, code) = for_each(client, "tracejob", ids, trace).await?;
    for (job, events) in traces {
        writeln!(std::io::stdout(), "\nJob: {}\n", full_id(&job))?;
        let time = |at: skep_model::Timestamp| {
            at.in_zone(&jiff::tz::TimeZone::system())
                .strftime("%m/%d/%Y %H:%M:%S")
                .to_string()
        };
        listing::print_table(
            events
                .items
                .into_iter()
                .map(|event| [time(event.at), "S".into(), event.message]),
        )?;
    }
    Ok(code)
}
