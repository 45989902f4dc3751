//! `scancel`.

use std::cmp::Reverse;
use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use skep_client::{Client, Error};
use skep_model::{JobId, JobState, Signal, SignalTarget};
use skep_protocol::rest::{JobRecord, ScheduleFilter, SendSignal};

use super::conditions::{Conditions, parse_nodes};
use super::job_refs::{self, JobRef};
use super::records::{full_id, own_ids, submitted_id};
use super::state::{PENDING, RUNNING, SUSPENDED, State};
use super::{CommonFlags, failure, print_version, users};
use crate::{client, sandbox};

const PARALLEL_REQUESTS: usize = 32;
const SIGKILL: i32 = 9;
const INVALID_ID: &str = "Invalid job id specified";
const ALREADY_ENDED: &str = "Job/step already completing or completed";

#[derive(clap::Args)]
#[command(
    disable_help_flag = true,
    infer_long_args = true,
    args_override_self = true
)]
pub struct Options {
    /// Ids such as 7, 7_3 or 7_[4-9].
    #[arg(value_name = "JOB")]
    jobs: Vec<String>,
    /// Send this signal to the ranks, in place of cancelling.
    #[arg(short, long, value_name = "NAME")]
    signal: Option<String>,
    /// Send it only to the shell that runs the script.
    #[arg(short, long)]
    batch: bool,
    /// Send it to the script, all that it has started, and the ranks.
    #[arg(short, long)]
    full: bool,
    /// This user's jobs; your login name here means you.
    #[arg(short, long, value_name = "USER")]
    user: Option<String>,
    /// Your own jobs.
    #[arg(long)]
    me: bool,
    /// Jobs with this name.
    #[arg(short, long, alias = "jobname")]
    name: Option<String>,
    /// Jobs in this queue.
    #[arg(short, long, value_name = "QUEUE")]
    partition: Option<String>,
    /// Jobs that are charged to this group.
    #[arg(short = 'A', long, value_name = "GROUP")]
    account: Option<String>,
    /// Jobs that are PENDING, or RUNNING.
    #[arg(short = 't', long)]
    state: Option<String>,
    /// Jobs on these nodes.
    #[arg(short = 'w', long, value_name = "NODES")]
    nodelist: Option<String>,
    /// Say nothing of jobs that have ended or are unknown.
    #[arg(short = 'Q', long)]
    quiet: bool,
    /// Name each job, even one that has ended or is unknown.
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    common: CommonFlags,
}

/// A job, an array or a member on which the command acts.
struct Target {
    id: JobId,
    /// The id as Slurm writes it.
    label: String,
    is_running: bool,
    /// The signal to send, or `None` to cancel.
    signal: Option<SendSignal>,
}

impl Options {
    fn has_filter(&self) -> bool {
        let filters = [
            &self.user,
            &self.name,
            &self.partition,
            &self.account,
            &self.state,
            &self.nodelist,
        ];
        self.me || filters.iter().any(|filter| filter.is_some())
    }

    async fn conditions(&self, client: &Client) -> anyhow::Result<Conditions> {
        let mut states = Vec::new();
        if let Some(text) = &self.state {
            let state =
                State::parse(text).filter(|state| [PENDING, RUNNING, SUSPENDED].contains(state));
            states.push(state.ok_or_else(|| {
                failure(format!(
                    "Invalid job state specified: {text}\n\
                     Valid job states are PENDING, RUNNING, and SUSPENDED"
                ))
            })?);
        }
        Ok(Conditions {
            states,
            users: if self.me {
                vec![users::own_name(client).await?]
            } else {
                users::resolve(client, self.user.as_slice()).await?
            },
            names: self.name.as_slice().into(),
            partitions: self.partition.as_slice().into(),
            accounts: self.account.as_slice().into(),
            nodes: parse_nodes(self.nodelist.as_deref())?,
        })
    }

    /// Returns `None` if the jobs are to be cancelled, as they are by a plain SIGKILL.
    fn signal(&self, refs: &[JobRef]) -> anyhow::Result<Option<SendSignal>> {
        let Some(name) = &self.signal else {
            return Ok(None);
        };
        let signal: Signal = name
            .parse()
            .map_err(|_| failure(format!("Unknown job signal: {name}")))?;
        let to = if self.full {
            SignalTarget::All
        } else if self.batch || refs.iter().any(|job_ref| job_ref.step.is_some()) {
            SignalTarget::Script
        } else {
            SignalTarget::Ranks
        };
        let is_plain_kill = signal.number() == SIGKILL && to != SignalTarget::Script;
        Ok((!is_plain_kill).then_some(SendSignal { signal, to }))
    }

    /// Says what is about to be done to a job, if the user has asked for that.
    fn announce(&self, label: &str) {
        match &self.signal {
            _ if !self.verbose => {}
            Some(signal) => eprintln!("scancel: Signal {signal} to job {label}"),
            None => eprintln!("scancel: Terminating job {label}"),
        }
    }

    /// Reports a job that has ended or is unknown, and returns whether that is a failure. Slurm
    /// minds such a job only if it was to get a signal.
    fn report_absent(&self, label: &str, cause: &str) -> bool {
        let is_failure = self.signal.is_some() && !self.quiet;
        if is_failure || self.verbose {
            report(label, cause);
        }
        is_failure
    }
}

fn report(label: &str, cause: &str) {
    eprintln!("scancel: error: Kill job error on job id {label}: {cause}");
}

pub(super) async fn run(options: Options) -> anyhow::Result<u8> {
    if options.common.version {
        return print_version();
    }
    let refs = JobRef::parse_lists(&options.jobs)
        .map_err(|text| failure(format!("scancel: error: Invalid job id {text}")))?;
    let signal = options.signal(&refs)?;
    if refs.is_empty() && !options.has_filter() {
        return Err(failure("scancel: error: No job identification provided"));
    }
    if let Some(step) = refs
        .iter()
        .find(|job_ref| job_ref.step.as_ref().is_some_and(|step| step != "batch"))
    {
        anyhow::bail!(
            "{} is one step, and Skep stops and signals only whole jobs",
            step.text
        );
    }

    let client = client()?;
    let conditions = options.conditions(&client).await?;
    let mut jobs = if refs.is_empty() {
        conditions.fetch(&client, &[], None).await?
    } else {
        job_refs::fetch(&client, &refs).await?
    };
    let mut has_failed = report_absent_jobs(&client, &refs, &jobs, &options).await;
    jobs.retain(|job| !job.state.is_final() && conditions.admit(job));

    let takes_whole_arrays = options.state.is_none() && options.nodelist.is_none();
    let mut targets = targets(&jobs, &refs, signal, takes_whole_arrays)?;
    // Waiting jobs go first, so that none starts in the place of a cancelled one. The job in which
    // this command runs goes last.
    let own_job = jobs.iter().find(|job| Some(job.id) == sandbox::job_id());
    let is_own = |id| own_job.is_some_and(|job| job.id == id || submitted_id(job) == id);
    targets.sort_by_key(|target| (is_own(target.id), target.is_running, Reverse(target.id)));

    let mut results = stream::iter(&targets)
        .map(|target| act_on(&client, target, &options))
        .buffered(PARALLEL_REQUESTS);
    while let Some(result) = results.next().await {
        has_failed |= result?;
    }
    Ok(has_failed.into())
}

/// Reports the named jobs that have ended, are unknown or are somebody else's. Returns whether any
/// of that is a failure.
async fn report_absent_jobs(
    client: &Client,
    refs: &[JobRef],
    jobs: &[JobRecord],
    options: &Options,
) -> bool {
    let mut has_failed = false;
    let mut in_queue: Option<HashSet<JobId>> = None;
    for job_ref in refs {
        let mut named = jobs.iter().filter(|job| job_ref.names(job)).peekable();
        if named.peek().is_some() {
            if named.all(|job| job.state.is_final()) {
                let cause = if options.signal.is_some() {
                    INVALID_ID
                } else {
                    ALREADY_ENDED
                };
                options.announce(&job_ref.text);
                has_failed |= options.report_absent(&job_ref.text, cause);
            }
            continue;
        }

        options.announce(&job_ref.text);
        // Everybody may see the schedule, which tells another user's job from an unknown one.
        if in_queue.is_none() {
            let schedule = client
                .schedule(ScheduleFilter::default())
                .await
                .unwrap_or_default();
            in_queue = Some(
                schedule
                    .iter()
                    .filter(|job| job.name.is_none())
                    .map(|job| job.id)
                    .collect(),
            );
        }
        if in_queue
            .as_ref()
            .is_some_and(|ids| ids.contains(&job_ref.id))
        {
            report(&job_ref.text, "Access/permission denied");
            has_failed = true;
        } else {
            has_failed |= options.report_absent(&job_ref.text, INVALID_ID);
        }
    }
    has_failed
}

fn targets(
    jobs: &[JobRecord],
    refs: &[JobRef],
    signal: Option<SendSignal>,
    takes_whole_arrays: bool,
) -> anyhow::Result<Vec<Target>> {
    let named_whole: HashSet<JobId> = refs
        .iter()
        .filter(|job_ref| job_ref.indices.is_none())
        .map(|job_ref| job_ref.id)
        .collect();
    let mut targets = Vec::new();
    let mut seen = HashSet::new();
    for job in jobs {
        let is_running = job.state == JobState::Running;
        // A signal for an array, or for whatever meets a filter, is meant for the jobs that run.
        if signal.is_some() && !is_running && (job.array.is_some() || refs.is_empty()) {
            continue;
        }

        let whole = submitted_id(job);
        let is_whole_meant = refs.is_empty() || named_whole.contains(&whole);
        let (label, ids) = match own_ids(job) {
            Some(ids) if signal.is_some() || !takes_whole_arrays || !is_whole_meant => {
                (full_id(job), ids)
            }
            _ if is_whole_meant => (whole.to_string(), vec![whole]),
            _ => anyhow::bail!(
                "Array {whole} has no members until it is built. Cancel all of it, or wait."
            ),
        };
        for id in ids {
            if seen.insert(id) {
                targets.push(Target {
                    id,
                    label: label.clone(),
                    is_running,
                    signal,
                });
            }
        }
    }
    Ok(targets)
}

/// Returns whether it has failed.
async fn act_on(client: &Client, target: &Target, options: &Options) -> Result<bool, Error> {
    let label = &target.label;
    options.announce(label);
    let result = match target.signal {
        Some(request) => client.signal(target.id, request).await,
        None => client.cancel(target.id).await,
    };
    match result {
        Ok(_) => Ok(false),
        Err(Error::Refused(problem))
            if problem.code == "wrong_state" && target.signal.is_none() =>
        {
            Ok(options.report_absent(label, ALREADY_ENDED))
        }
        Err(Error::Refused(problem)) if problem.status < 500 => {
            report(label, &problem.detail);
            Ok(true)
        }
        Err(error) => Err(error),
    }
}
