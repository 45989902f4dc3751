//! Takes in new jobs, and holds users to the limits on those that wait.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use skep_model::records::{Idempotency, ReusableBuild};
use skep_model::words::count;
use skep_model::{
    Event, FileOrigin, Job, JobFile, JobId, JobSpec, Plan, User, UserId, WaitReason, Waiting,
};
use skep_scheduler::ClusterView;

use crate::jobs::dependencies::AwaitedStates;
use crate::jobs::groups::members_made_at_once;
use crate::scheduling::feasibility::{ShapeChoice, check_feasible};
use crate::tables::backlog::Load;
use crate::tables::jobs::{ActiveJob, JobFiles};
use crate::{Error, Queue, Result};

pub struct Submission {
    pub owner: User,
    pub spec: JobSpec,
    pub plan: Plan,
    pub inputs: Vec<JobFile>,
    /// Only a rerun brings inherited files. Other jobs get theirs when they start.
    pub inherited: Vec<JobFile>,
    pub notes: Vec<String>,
    pub earlier_build: Option<EarlierBuild>,
    pub idempotency: Option<Idempotency>,
}

/// The build of an earlier job, which a new job uses in place of its own.
pub struct EarlierBuild {
    pub job: JobId,
    pub build: ReusableBuild,
    pub files: Vec<JobFile>,
}

/// Refuses `more` jobs like `job` if its owner would then have too many waiting in its queue.
pub(crate) fn check_queue_limit<'a>(
    view: &ClusterView,
    all_jobs: impl Iterator<Item = &'a Arc<Job>>,
    job: &Job,
    more: u32,
) -> Result<()> {
    let queue = &job.plan.needs.queue;
    let Some(limit) = view
        .queue(queue)
        .and_then(|queue| queue.max_queued_jobs_per_user)
    else {
        return Ok(());
    };
    let own = all_jobs.filter(|other| {
        other.owner == job.owner
            && other.plan.needs.queue == *queue
            && other.plan.grading.is_none()
            && other.plan.builds_environment.is_none()
    });
    let waiting = more + own.map(|other| other.waiting_count()).sum::<u32>();
    if waiting > limit {
        return Err(Error::QueueFull(format!(
            "Queue \"{queue}\" takes {} from each user, and this would make {waiting} for {}.",
            count(limit, "waiting job"),
            job.owner_name
        )));
    }
    Ok(())
}

impl Queue {
    /// `awaited` has the states of the jobs that the new one depends on.
    pub fn on_submit(&mut self, submission: Submission, awaited: &AwaitedStates) -> Result<JobId> {
        let Submission {
            owner,
            spec,
            plan,
            inputs,
            inherited,
            notes,
            earlier_build,
            idempotency,
        } = submission;
        self.refresh_view();
        let mut job = Job::new(JobId(0), owner.id, owner.name.clone(), spec, plan, self.now);
        job.notes = notes;
        self.check_admission(&job, &inputs)?;

        let id = self.reserve_ids(1);
        job.id = id;
        self.effects.save_files(id, FileOrigin::Input, &inputs);
        self.effects
            .save_files(id, FileOrigin::Inherited, &inherited);
        if let Some(idempotency) = idempotency {
            self.effects.changes.idempotency.push((id, idempotency));
        }

        let starts_held = job.plan.starts_held;
        self.admit(
            job.into(),
            JobFiles {
                inputs: inputs.into(),
                built: Arc::default(),
            },
        );
        self.record(id, Event::Submitted);
        if starts_held {
            self.record(id, Event::Held { by: owner.name });
        }
        self.choose_shapes([id], ShapeChoice::Anew);
        self.check_dependencies(id, awaited);

        // A dependency that can never be met has ended the job.
        if self.jobs.contains(id) {
            match earlier_build {
                Some(earlier) => {
                    self.accept_build(id, Some(earlier.build), earlier.files, Some(earlier.job));
                }
                None => self.expand_group(id),
            }
        }
        Ok(id)
    }

    fn check_admission(&self, job: &Job, inputs: &[JobFile]) -> Result<()> {
        let view = &self.cluster.view;
        check_feasible(view, job, self.now)?;
        // A student cannot make a hand-in's runs fewer, so the limit would only keep it ungraded.
        if job.plan.grading.is_none() {
            check_queue_limit(
                view,
                self.jobs.iter().map(ActiveJob::job),
                job,
                job.run_count(),
            )?;
        }

        let backlog = self.jobs.backlog();
        let jobs_load = Load::of(job).times(members_made_at_once(job).into());
        let load = jobs_load.plus(backlog.load_of_files(job.owner, inputs));
        backlog.check_room(self.settings.backlog, job.owner, load)
    }

    /// Returns the job that took this idempotency key since the last commit, with the hash of its request.
    pub fn uncommitted_job_with_key(&self, owner: UserId, key: &str) -> Option<(JobId, String)> {
        let changes = &self.effects.changes;
        let (job, used) = changes
            .idempotency
            .iter()
            .find(|(job, used)| used.key == key && changes.jobs[job].owner == owner)?;
        Some((*job, used.request_hash.clone()))
    }

    pub fn has_uncommitted_job(&self, owner: UserId) -> bool {
        self.effects
            .changes
            .jobs
            .values()
            .any(|job| job.owner == owner)
    }

    /// The jobs of these users wait, since their results would have nowhere to go.
    pub fn on_users_over_quota(&mut self, users: HashSet<UserId>) {
        self.users_over_quota = users;
        for id in self.jobs.ids() {
            self.jobs[id].obstacles.storage = self.storage_wait(self.jobs[id].job());
        }
    }

    pub(crate) fn storage_wait(&self, job: &Job) -> Option<Arc<Waiting>> {
        const MESSAGE: &str =
            "Waiting for room: its owner stores more than their quota. Delete some jobs or files.";
        static WAIT: LazyLock<Arc<Waiting>> =
            LazyLock::new(|| Waiting::new(WaitReason::Storage, MESSAGE).into());

        let must_wait = self.users_over_quota.contains(&job.owner) && job.is_held_to_quota();
        must_wait.then(|| WAIT.clone())
    }
}
