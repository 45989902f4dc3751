//! `scontrol hold`, `release`, `requeue` and `update`.

use anyhow::Context;
use jiff::Zoned;
use skep_client::{Client, Error};
use skep_model::slurm_syntax::{parse_gres, parse_time_limit};
use skep_model::{JobId, JobSpec, JobState, parse_dependencies, parse_host_list, parse_time};
use skep_protocol::rest::JobRecord;

use crate::slurm::failure;
use crate::slurm::job_refs::{self, JobRef};
use crate::slurm::records::{own_ids, submitted_id};

const INVALID_ID: &str = "Invalid job id specified";
const FINISHED: &str = "Job has already finished";

pub(super) enum Action {
    Hold,
    Release,
    Requeue,
    Update {
        changes: Box<JobSpec>,
        time_limit: Option<NewTimeLimit>,
    },
}

#[derive(Clone, Copy)]
pub(super) enum NewTimeLimit {
    Exactly(u32),
    Longer(u32),
    Shorter(u32),
}

impl NewTimeLimit {
    /// `sign` is what stood before the equals sign or the time, as in `+=30` or `=+30`.
    fn parse(sign: Option<char>, time: &str) -> Option<Self> {
        let seconds = u32::try_from(parse_time_limit(time)?).ok()?;
        match sign {
            Some('+') => Some(Self::Longer(seconds)),
            Some(_) => Some(Self::Shorter(seconds)),
            None => (seconds > 0).then_some(Self::Exactly(seconds)),
        }
    }

    fn applied_to(self, old_s: u32) -> u32 {
        match self {
            Self::Exactly(seconds) => seconds,
            Self::Longer(seconds) => old_s.saturating_add(seconds),
            Self::Shorter(seconds) => old_s.saturating_sub(seconds),
        }
    }
}

/// Why an action was not carried out on a job.
enum Refusal {
    /// The text is printed as `TEXT for job 7`.
    Said(String),
    Failed(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(problem) if problem.status < 500 => {
                Self::Said(problem.detail.trim_end_matches('.').into())
            }
            other => Self::Failed(other),
        }
    }
}

fn refuse(text: &str) -> Result<(), Refusal> {
    Err(Refusal::Said(text.into()))
}

/// Acts on every job of the lists, even after a refusal.
pub(super) async fn act(client: &Client, action: &Action, lists: &[String]) -> anyhow::Result<u8> {
    let report = |id: &str, cause: &str| {
        eprintln!("{cause} for job {id}");
        if matches!(action, Action::Hold | Action::Release) {
            eprintln!("slurm_suspend error: {cause}");
        }
    };
    let lists: Vec<String> = lists.iter().map(|list| without_key(list).into()).collect();
    let refs = match JobRef::parse_lists(&lists) {
        Ok(refs) => refs,
        Err(text) => {
            report(&text, INVALID_ID);
            return Ok(1);
        }
    };

    let mut code = 0;
    for job_ref in &refs {
        match act_on_named(client, action, job_ref).await {
            Ok(()) => {}
            Err(Refusal::Said(cause)) => {
                report(&job_ref.text, &cause);
                code = 1;
            }
            Err(Refusal::Failed(error)) => return Err(error.into()),
        }
    }
    Ok(code)
}

fn without_key(word: &str) -> &str {
    match word.split_once('=') {
        Some((key, ids))
            if key.eq_ignore_ascii_case("jobid") || key.eq_ignore_ascii_case("job") =>
        {
            ids
        }
        _ => word,
    }
}

async fn act_on_named(client: &Client, action: &Action, job_ref: &JobRef) -> Result<(), Refusal> {
    let mut jobs = job_refs::fetch(client, std::slice::from_ref(job_ref)).await?;
    if jobs.is_empty() {
        return refuse(INVALID_ID);
    }
    jobs.retain(|job| !job.state.is_final());
    if jobs.is_empty() {
        return refuse(FINISHED);
    }

    let (running, waiting): (Vec<JobRecord>, Vec<JobRecord>) = jobs
        .into_iter()
        .partition(|job| job.state == JobState::Running);
    if running.is_empty() && matches!(action, Action::Requeue) {
        return refuse("Job is pending execution");
    }

    match waiting.first() {
        // One request covers all the waiting members of an array.
        Some(first) if job_ref.indices.is_none() && submitted_id(first) == job_ref.id => {
            let example = waiting
                .iter()
                .find(|job| job.held_by.is_some() == matches!(action, Action::Release));
            act_on_waiting(client, action, job_ref.id, example.unwrap_or(first)).await?;
        }
        _ => {
            for job in &waiting {
                let Some(ids) = own_ids(job) else {
                    return refuse("An array has no members until it is built");
                };
                for id in ids {
                    act_on_waiting(client, action, id, job).await?;
                }
            }
        }
    }
    for job in &running {
        act_on_running(client, action, job).await?;
    }
    Ok(())
}

async fn act_on_waiting(
    client: &Client,
    action: &Action,
    id: JobId,
    job: &JobRecord,
) -> Result<(), Refusal> {
    match action {
        Action::Hold if job.held_by.is_none() => {
            client.hold(id).await?;
        }
        Action::Release if job.held_by.is_some() => {
            client.release(id).await?;
        }
        Action::Update {
            changes,
            time_limit,
        } => {
            let time_limit_s = time_limit.map(|limit| limit.applied_to(job.time_limit_s));
            client
                .change(
                    id,
                    &JobSpec {
                        time_limit_s,
                        ..JobSpec::clone(changes)
                    },
                )
                .await?;
        }
        Action::Hold | Action::Release | Action::Requeue => {}
    }
    Ok(())
}

async fn act_on_running(client: &Client, action: &Action, job: &JobRecord) -> Result<(), Refusal> {
    match action {
        Action::Requeue => {
            client.requeue(job.id).await?;
        }
        Action::Update { changes, .. } if **changes != JobSpec::default() => {
            return refuse("Job is no longer pending execution");
        }
        Action::Update {
            time_limit: Some(limit),
            ..
        } => match limit
            .applied_to(job.time_limit_s)
            .checked_sub(job.time_limit_s)
        {
            None => return refuse("A running job's time limit cannot be shortened"),
            Some(0) => {}
            Some(extra_s) => {
                client.extend(job.id, extra_s).await?;
            }
        },
        // Slurm too lets a job that runs be held or released, with no effect on that run.
        Action::Hold | Action::Release | Action::Update { .. } => {}
    }
    Ok(())
}

fn unsupported(word: &str) -> anyhow::Error {
    failure(format!(
        "Update of this parameter is not supported: {word}\nRequest aborted"
    ))
}

pub(super) async fn update(client: &Client, words: &[String]) -> anyhow::Result<u8> {
    let value_of = |key: &str| {
        words.iter().find_map(|word| {
            let (given, value) = word.split_once('=')?;
            given.eq_ignore_ascii_case(key).then_some(value)
        })
    };
    if let Some(list) = value_of("nodename").or(value_of("node")) {
        return update_nodes(
            client,
            list,
            value_of("state").unwrap_or_default(),
            value_of("reason"),
        )
        .await;
    }

    // Slurm also takes "update job 7 ...".
    let (ids, settings) = match words {
        [job, id, settings @ ..]
            if job.eq_ignore_ascii_case("job") || job.eq_ignore_ascii_case("jobid") =>
        {
            (id.as_str(), settings)
        }
        _ => (
            value_of("jobid")
                .or(value_of("job"))
                .ok_or_else(|| failure("No valid entity in update command"))?,
            words,
        ),
    };
    let action = read_job_settings(settings)?;
    act(client, &action, &[ids.to_owned()]).await
}

fn read_job_settings(words: &[String]) -> anyhow::Result<Action> {
    let mut changes = JobSpec::default();
    let mut time_limit = None;
    for word in words {
        let (key, value) = word.split_once('=').ok_or_else(|| unsupported(word))?;
        let number = || {
            value
                .parse()
                .with_context(|| format!("Invalid {key} value: {value}"))
        };
        let text = Some(value.to_owned());
        match key.to_lowercase().trim_end_matches(['+', '-']) {
            "jobid" | "job" => {}
            "timelimit" => {
                let sign = key
                    .chars()
                    .last()
                    .into_iter()
                    .chain(value.chars().next())
                    .find(|sign| matches!(sign, '+' | '-'));
                time_limit = Some(
                    NewTimeLimit::parse(sign, value.trim_start_matches(['+', '-']))
                        .context("Invalid TimeLimit value")?,
                );
            }
            "jobname" | "name" => changes.name = text,
            "partition" => changes.queue = text,
            "account" => changes.group = text,
            "reservation" | "reservationname" => changes.reservation = text,
            "numtasks" => changes.ranks = Some(number()?),
            "numnodes" => changes.nodes = Some(number()?),
            "cpuspertask" => changes.threads = Some(number()?),
            "nodelist" | "reqnodelist" => {
                changes.hosts = Some(parse_host_list(value).unwrap_or_default());
            }
            "gres" | "trespernode" => {
                changes.gpus = Some(parse_gres(value)?.gpus.ok_or_else(|| unsupported(word))?);
            }
            "dependency" => changes.depends_on = Some(parse_dependencies(value)?),
            "starttime" => changes.earliest_start = Some(parse_time(value, &Zoned::now())?),
            _ => return Err(unsupported(word)),
        }
    }
    if time_limit.is_none() && changes == JobSpec::default() {
        return Err(failure("No changes specified"));
    }
    Ok(Action::Update {
        changes: changes.into(),
        time_limit,
    })
}

async fn update_nodes(
    client: &Client,
    list: &str,
    state: &str,
    reason: Option<&str>,
) -> anyhow::Result<u8> {
    let names = parse_host_list(list).with_context(|| format!("Invalid node name {list}"))?;
    for name in names {
        let name = name.parse()?;
        match (state.to_lowercase().as_str(), reason) {
            ("drain", Some(reason)) => client.drain_node(&name, reason.into()).await?,
            ("drain", None) => {
                return Err(failure(
                    "You must specify a reason when DOWNING or DRAINING a node. Request denied",
                ));
            }
            ("resume" | "undrain" | "idle", _) => client.resume_node(&name).await?,
            _ => return Err(unsupported(&format!("State={state}"))),
        };
    }
    Ok(0)
}
