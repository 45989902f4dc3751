//! Submits the jobs of one grading, waits for them, and deletes them afterwards.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use skep_courses::BuildFailure;
use skep_model::{
    Cause, FilePath, Grading, Job, JobFile, JobGroup, JobId, JobSpec, ListedRun, NodeName,
    NodeState, Plan, User,
};
use skep_queue::Submission;
use skep_store::JobQuery;

use super::Services;
use super::programs::{Drafted, NO_SOURCE, Program, as_program, prepare_files};
use crate::content::new_files::HashedFiles;
use crate::jobs::drafts::Draft;
use crate::queue::commands::Command;
use crate::support::{blocking, lock};
use crate::{Error, Result};

/// A job that waits is looked at this often, in case a node that it is bound to has gone.
const RECHECK_INTERVAL: Duration = Duration::from_secs(5);

/// The runs that share one build.
pub(super) struct Batch<'a> {
    pub program: &'a Program,
    /// Their paths start from the folder in which the program runs.
    pub runs: Vec<ListedRun>,
    pub is_strict: bool,
    pub purpose: Grading,
    /// The runs may use only these nodes. An empty list allows any.
    pub hosts: Vec<NodeName>,
    /// The program's files of these names are left out, since its runs are to write them.
    pub output_files: Vec<FilePath>,
}

/// The job of each run, or why there were none.
pub(super) type Ended = std::result::Result<Vec<Job>, BuildFailure>;

/// The jobs that a grading has submitted so far.
#[derive(Clone, Default)]
pub(super) struct JobList(Arc<Mutex<Vec<JobId>>>);

impl JobList {
    pub fn latest(&self) -> Option<JobId> {
        lock(&self.0).last().copied()
    }
}

/// The jobs stay until this is dropped, so that later ones can reuse their builds.
pub(super) struct GradingJobs {
    pub services: Arc<Services>,
    pub owner: User,
    pub name: String,
    pub submitted: JobList,
}

impl Drop for GradingJobs {
    fn drop(&mut self) {
        let jobs = std::mem::take(&mut *lock(&self.submitted.0));
        // If the server is exiting, there is no runtime, and the next server discards the jobs.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(self.services.clone().discard(jobs));
        }
    }
}

/// Returns the path from the top of the job's folder.
pub(super) fn from_top(plan: &Plan, path: &FilePath) -> Result<FilePath> {
    Ok(format!("{}/{path}", plan.root)
        .trim_start_matches('/')
        .parse()?)
}

/// Whether a job ended in a way that says nothing about its program.
fn is_clusters_fault(cause: Cause) -> bool {
    matches!(
        cause,
        Cause::NodeLost | Cause::LaunchFailed | Cause::Cancelled | Cause::SlurmRefused
    )
}

fn interrupted() -> Error {
    Error::WrongState("A run was interrupted, through no fault of the program.".into())
}

impl GradingJobs {
    /// The error is the cluster's or the teacher's, and never the program's.
    pub async fn run(&self, batch: Batch<'_>) -> Result<Ended> {
        let draft = match self.draft(&batch).await? {
            Ok(draft) => draft,
            Err(message) => {
                return Ok(Err(BuildFailure {
                    message,
                    output: String::new(),
                    marks: Vec::new(),
                }));
            }
        };
        let id = self.submit(draft, batch).await?;
        let group = self.services.until_ended(id).await?;
        let query = JobQuery {
            array: Some(id),
            limit: group.run_count(),
            ..JobQuery::default()
        };
        let members = self.services.store.jobs(&query).await?;

        let is_disk_full = self.services.submissions.quotas.is_disk_full();
        let says_nothing = |job: &Job| {
            job.outcome.as_ref().is_none_or(|outcome| {
                is_clusters_fault(outcome.cause)
                    || (is_disk_full && outcome.cause != Cause::Completed)
            })
        };
        if members.iter().chain([&group]).any(says_nothing) {
            return Err(interrupted());
        }
        if group.progress.is_none() {
            return Ok(Err(self
                .services
                .build_failure(&self.owner, &group)
                .await?));
        }
        if members.len() != group.run_count() as usize {
            return Err(interrupted());
        }
        Ok(Ok(members))
    }

    /// Plans the job for the largest of its runs, so that it gets a queue that takes them all.
    async fn draft(&self, batch: &Batch<'_>) -> Result<Drafted> {
        let submissions = &self.services.submissions;
        let program = batch.program;
        let mut upload = submissions.uploads.begin(&self.owner);
        upload.inputs = submissions
            .contents
            .as_inputs(&upload.lease, program.files.clone())
            .await?;
        let (upload, inputs) = prepare_files(
            &submissions.drafts,
            &self.owner,
            upload,
            program.may_be_script,
        )
        .await?;

        if inputs.is_empty() {
            return Ok(Err(NO_SOURCE.into()));
        }

        let largest = batch
            .runs
            .iter()
            .max_by_key(|run| (run.nodes, run.ranks * run.threads));
        let spec = JobSpec {
            name: Some(self.name.clone()),
            ranks: largest.map(|run| run.ranks),
            nodes: largest.and_then(|run| run.nodes),
            threads: largest.map(|run| run.threads),
            time_limit_s: batch.runs.iter().map(|run| run.time_limit_s).max(),
            strict: Some(batch.is_strict),
            exclusive: Some(batch.purpose == Grading::Speed),
            ..program.spec.clone()
        };
        as_program(
            submissions
                .drafts
                .of_rerun(&self.owner, spec, upload, inputs)
                .await,
            program.may_be_script,
        )
    }

    async fn submit(&self, draft: Draft, mut batch: Batch<'_>) -> Result<JobId> {
        let Draft {
            spec,
            prepared,
            planned,
            upload,
        } = draft;
        let mut plan = planned.plan;
        let mut run_files = Vec::new();
        for run in &mut batch.runs {
            run.stdin = run
                .stdin
                .as_ref()
                .map(|path| from_top(&plan, path))
                .transpose()?;
            for file in &mut run.files {
                file.path = from_top(&plan, &file.path)?;
                // Two runs may have different files of one name, so the job lists each by its digest.
                run_files.push(JobFile {
                    path: file.digest.as_str().parse()?,
                    ..file.clone()
                });
            }
        }
        run_files.sort_by(|one, other| one.path.cmp(&other.path));
        run_files.dedup_by(|one, other| one.path == other.path);
        for path in &batch.output_files {
            let path = from_top(&plan, path)?;
            if prepared.inputs.iter().any(|input| input.path == path) {
                plan.left_out.push(path);
            }
        }
        plan.job_group = Some(JobGroup::listed(batch.runs));
        plan.grading = Some(batch.purpose);
        plan.needs.hosts = batch.hosts;
        plan.starts_fresh = true;
        if let Some(id) = batch.program.environment {
            let record = self.services.store.environment(id).await?;
            plan.give_environment(record.ok_or_else(Error::environment_gone)?.given());
        }

        let submissions = &self.services.submissions;
        let lease = upload.lease.clone();
        let inherited = submissions.contents.hold(&lease, run_files).await?;
        let inputs = blocking(move || {
            // The whole upload moves here, since its folder has the repaired files.
            let upload = upload;
            HashedFiles::of(prepared.inputs)?.keep(&upload.lease)
        })
        .await?;
        let earlier_build = submissions
            .builds
            .find(&self.owner, &plan, &inputs, &lease)
            .await?;
        let submission = Submission {
            owner: self.owner.clone(),
            spec,
            plan,
            inputs,
            inherited,
            notes: Vec::new(),
            earlier_build,
            idempotency: None,
        };

        let reply = submissions
            .queue
            .ask(Command::Submit(submission.into(), lease))
            .await?;
        let id = reply.job_id.expect("a submission is answered with a job");
        lock(&self.submitted.0).push(id);
        Ok(id)
    }
}

impl Services {
    /// Returns the job once it has ended. It gives up on one that waits for a certain node to return.
    async fn until_ended(&self, id: JobId) -> Result<Job> {
        let mut changes = self.running.watchers.watch(id);
        loop {
            let seen = *changes.borrow_and_update();
            let job = self.store.job(id).await?.ok_or_else(interrupted)?;
            if job.state.is_final() {
                return Ok(job);
            }
            if job.is_waiting() && !job.plan.needs.hosts.iter().all(|host| self.is_up(host)) {
                return Err(interrupted());
            }
            // The job is read again after a change and after a timeout alike.
            let _ =
                tokio::time::timeout(RECHECK_INTERVAL, changes.wait_for(|&count| count != seen))
                    .await;
        }
    }

    fn is_up(&self, name: &NodeName) -> bool {
        self.feed
            .nodes()
            .iter()
            .any(|node| node.name == *name && node.state == NodeState::Up)
    }

    /// Stops and deletes these jobs. One that cannot be deleted now is at the server's next start.
    pub(super) async fn discard(self: Arc<Self>, jobs: Vec<JobId>) {
        let discards = jobs.into_iter().map(|id| self.discard_one(id));
        for error in futures_util::future::join_all(discards)
            .await
            .into_iter()
            .filter_map(Result::err)
        {
            tracing::warn!("Cannot clear away a job that checked a hand-in: {error}");
        }
    }

    async fn discard_one(&self, id: JobId) -> Result<()> {
        let Some(mut job) = self.store.job(id).await? else {
            return Ok(());
        };
        if !job.state.is_final() {
            // The queue refuses this only if the job has just ended by itself.
            let _ = self
                .submissions
                .queue
                .ask(Command::Cancel {
                    job: id,
                    by: job.owner_name,
                })
                .await;
            job = self.until_ended(id).await?;
        }
        self.store.delete_finished_job(&job).await?;
        self.running.watchers.jobs_changed([id]);
        Ok(())
    }
}
