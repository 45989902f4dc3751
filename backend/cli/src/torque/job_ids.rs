//! Writes and reads jobs' ids as Torque does, and acts on the jobs that a command names.

use skep_client::{Client, Error};
use skep_model::JobId;
use skep_protocol::rest::{Job, JobFilter};

/// What stands for the server in a job's id, as in `PBS_JOBID`.
pub(super) const SERVER: &str = "skep";

// Torque's commands exit with the low bytes of its errors 15001 and 15018.
const UNKNOWN_JOB: u8 = 153;
const WRONG_STATE: u8 = 170;

/// Returns `12` for a job, `12[]` for an array, and `12[3]` for a member of one.
pub(super) fn job_number(job: &Job) -> String {
    match job.member {
        Some(member) => format!("{}[{}]", member.array, member.index),
        None if job.array.is_some() => format!("{}[]", job.id),
        None => job.id.to_string(),
    }
}

pub(super) fn full_id(job: &Job) -> String {
    format!("{}.{SERVER}", job_number(job))
}

pub(super) async fn members(client: &Client, array: JobId) -> Result<Vec<Job>, Error> {
    let filter = JobFilter {
        array: Some(array),
        ..JobFilter::default()
    };
    client.all_jobs(filter).await
}

/// What a job number on the command line names.
enum Target {
    Job(JobId),
    Member { array: JobId, index: u32 },
}

impl Target {
    fn parse(number: &str) -> Option<Self> {
        match number
            .strip_suffix(']')
            .and_then(|rest| rest.split_once('['))
        {
            Some((array, index)) if !index.is_empty() => Some(Self::Member {
                array: array.parse().ok()?,
                index: index.parse().ok()?,
            }),
            _ => number.parse().ok().map(Self::Job),
        }
    }

    /// Returns Skep's id for the job, or `None` if the array has no such member.
    async fn resolve(self, client: &Client) -> Result<Option<JobId>, Error> {
        match self {
            Self::Job(id) => Ok(Some(id)),
            Self::Member { array, index } => {
                let has_index = |job: &&Job| job.member.is_some_and(|member| member.index == index);
                let members = members(client, array).await?;
                Ok(members.iter().find(has_index).map(|job| job.id))
            }
        }
    }
}

/// What came of acting on several jobs.
pub(super) struct Answers<T> {
    /// The server's answers for the jobs that it did not refuse.
    pub items: Vec<T>,
    /// The exit code for the last refusal, or 0.
    pub exit_code: u8,
}

/// Acts on each of `ids`, which have the form `number[.server][@server]`. A refusal is reported in
/// Torque's words, and the other jobs are still acted on.
pub(super) async fn act_on_each<T>(
    client: &Client,
    command: &str,
    ids: &[String],
    act: impl AsyncFn(JobId) -> Result<T, Error>,
) -> anyhow::Result<Answers<T>> {
    let mut items = Vec::new();
    let mut exit_code = 0;
    for text in ids {
        let number = text.split(['.', '@']).next().unwrap_or(text);
        let Some(target) = Target::parse(number) else {
            eprintln!("{command}: illegally formed job identifier: {text}");
            exit_code = 1;
            continue;
        };
        let Some(id) = target.resolve(client).await? else {
            exit_code = report_unknown(command, number);
            continue;
        };

        match act(id).await {
            Ok(answer) => items.push(answer),
            Err(error) => exit_code = report_refusal(command, number, error)?,
        }
    }
    Ok(Answers { items, exit_code })
}

pub(super) async fn fetch_each(
    client: &Client,
    command: &str,
    ids: &[String],
) -> anyhow::Result<Answers<Job>> {
    act_on_each(client, command, ids, async |id| client.job(id, 0).await).await
}

/// Reports a refusal and returns its exit code. Any other error is passed on.
fn report_refusal(command: &str, number: &str, error: Error) -> Result<u8, Error> {
    match error {
        Error::Refused(problem) if problem.code == "not_found" => {
            Ok(report_unknown(command, number))
        }
        Error::Refused(problem) if problem.code == "wrong_state" => {
            eprintln!("{command}: Request invalid for state of job {number}.{SERVER}");
            Ok(WRONG_STATE)
        }
        Error::Refused(problem) if problem.status < 500 => {
            eprintln!("{command}: {number}.{SERVER}: {}", problem.detail);
            Ok(1)
        }
        other => Err(other),
    }
}

fn report_unknown(command: &str, number: &str) -> u8 {
    eprintln!("{command}: Unknown Job Id {number}.{SERVER}");
    UNKNOWN_JOB
}
