//! Cancels, signals, extends, requeues, holds, releases, changes and deletes jobs.

use std::sync::Arc;

use skep_model::records::LeftoverFolder;
use skep_model::{Action, GroupMember, Job, JobId, JobSpec, JobState, User};
use skep_protocol::rest;
use skep_protocol::rest::SendSignal;
use skep_protocol::worker::ToWorker;
use skep_queue::{ControlRequest, Controller};
use skep_store::Store;

use crate::access::{Resource, authorize, may};
use crate::audit::log::AuditLog;
use crate::content::fair_limits::FairLimits;
use crate::jobs::drafts::Drafts;
use crate::jobs::lookup::{Jobs, UnmetDependency};
use crate::queue::commands::{Command, QueueHandle};
use crate::running::RunningJobs;
use crate::support::now;
use crate::support::text::check_spec_size;
use crate::workers::links::NodeLinks;
use crate::{Error, Result};

pub struct JobControl {
    pub(crate) store: Store,
    pub(crate) audit: Arc<AuditLog>,
    pub(crate) running: Arc<RunningJobs>,
    pub(crate) queue: QueueHandle,
    pub(crate) links: Arc<NodeLinks>,
    pub(crate) limits: Arc<FairLimits>,
    pub(crate) jobs: Arc<Jobs>,
    pub(crate) drafts: Arc<Drafts>,
}

/// Returns the word for an action in the audit log, unless the log leaves it out.
fn audited_as(action: Action) -> Option<&'static str> {
    Some(match action {
        Action::Cancel => "cancelled",
        Action::Signal => "signalled",
        Action::Extend => "extended",
        Action::Requeue => "requeued",
        Action::Hold => "held",
        Action::Release => "released",
        Action::Expedite => "expedited",
        Action::Change => "changed",
        Action::Delete => "deleted",
        // The list is complete so that a new action cannot be left out of the audit log unnoticed.
        Action::View
        | Action::Overrule
        | Action::Rerun
        | Action::Browse
        | Action::Share
        | Action::Collect
        | Action::Enter
        | Action::Publish
        | Action::Drain
        | Action::Revoke
        | Action::Administer
        | Action::Grade
        | Action::HandIn
        | Action::Other => return None,
    })
}

impl JobControl {
    /// What people do to their own jobs is only in those jobs' histories, unless it takes an admin.
    async fn record(&self, actor: &User, action: Action, job: &Job) {
        if (actor.id != job.owner || action == Action::Expedite)
            && let Some(done) = audited_as(action)
        {
            let message = format!("Job {} of {} was {done}.", job.id, job.owner_name);
            self.audit
                .record(actor, &format!("job_{done}"), message)
                .await;
        }
    }

    /// Has the queue carry out an action, and returns the job as it then is.
    async fn carry_out(
        &self,
        actor: &User,
        action: Action,
        job: &Job,
        command: Command,
    ) -> Result<rest::Job> {
        self.queue.ask(command).await?;
        self.record(actor, action, job).await;
        self.jobs.get(actor, job.id).await
    }

    /// Returns once the request is on disk. A running job ends when its nodes confirm that it has stopped.
    pub async fn cancel(&self, actor: &User, id: JobId) -> Result<rest::Job> {
        let job = self.jobs.find(actor, Action::Cancel, id).await?;
        if job.state.is_final() && job.state != JobState::Cancelled {
            return Err(Error::WrongState(format!(
                "Job {id} has already {}.",
                job.state
            )));
        }
        let command = Command::Cancel {
            job: id,
            by: actor.name.clone(),
        };
        self.carry_out(actor, Action::Cancel, &job, command).await
    }

    /// Returns once the signal is on its way to the job's nodes.
    pub async fn signal(&self, actor: &User, id: JobId, request: SendSignal) -> Result<rest::Job> {
        let job = self.jobs.find(actor, Action::Signal, id).await?;
        if let Some(transfer) = self.running.transfer(id) {
            return Err(Error::WrongState(format!(
                "Job {id} has no processes just now. {transfer}"
            )));
        }
        let command = Command::Signal {
            job: id,
            by: actor.name.clone(),
            request,
        };
        self.carry_out(actor, Action::Signal, &job, command).await
    }

    /// Adds to a running job's time limit, unless that would delay another job or break a limit.
    pub async fn extend(&self, actor: &User, id: JobId, extra_s: u32) -> Result<rest::Job> {
        let job = self.jobs.find(actor, Action::Extend, id).await?;
        let command = Command::Extend {
            job: id,
            by: actor.name.clone(),
            extra_s,
        };
        let _permit = self.limits.extensions.acquire(actor.id).await;
        self.carry_out(actor, Action::Extend, &job, command).await
    }

    /// Returns once the request is on disk. The job waits again when its nodes confirm that it has
    /// stopped.
    pub async fn requeue(&self, actor: &User, id: JobId) -> Result<rest::Job> {
        let job = self.jobs.find(actor, Action::Requeue, id).await?;
        let command = Command::Requeue {
            job: id,
            by: actor.name.clone(),
        };
        self.carry_out(actor, Action::Requeue, &job, command).await
    }

    async fn control(
        &self,
        actor: &User,
        action: Action,
        id: JobId,
        request: ControlRequest,
    ) -> Result<rest::Job> {
        let job = self.jobs.find(actor, action, id).await?;
        let by = Controller {
            name: actor.name.clone(),
            may_overrule: may(actor, Action::Overrule, Resource::from(&job)),
        };
        self.carry_out(
            actor,
            action,
            &job,
            Command::Control {
                job: id,
                by,
                request,
            },
        )
        .await
    }

    pub async fn hold(&self, actor: &User, id: JobId) -> Result<rest::Job> {
        self.control(actor, Action::Hold, id, ControlRequest::Hold)
            .await
    }

    pub async fn release(&self, actor: &User, id: JobId) -> Result<rest::Job> {
        self.control(actor, Action::Release, id, ControlRequest::Release)
            .await
    }

    /// Puts the job before all others, and ends its hold, its earliest start and its dependencies.
    pub async fn expedite(&self, actor: &User, id: JobId) -> Result<rest::Job> {
        // This affects everybody's jobs, so a user gets the same refusal whichever job they name.
        authorize(actor, Action::Expedite, Resource::Cluster)?;
        self.control(actor, Action::Expedite, id, ControlRequest::Expedite)
            .await
    }

    pub async fn change(&self, actor: &User, id: JobId, changes: JobSpec) -> Result<rest::Job> {
        self.jobs.find(actor, Action::Change, id).await?;
        check_spec_size(&changes)?;
        let mut changes = skep_intake::read_changes(changes, &self.drafts.cluster_for(actor))?;
        if let Some(dependencies) = &mut changes.depends_on {
            self.jobs
                .resolve_dependencies(actor, dependencies, UnmetDependency::Refuse)
                .await?;
        }
        self.control(
            actor,
            Action::Change,
            id,
            ControlRequest::Change(changes.into()),
        )
        .await
    }

    /// Has the nodes that keep a folder of this job, or of its members, send it again under today's limits.
    /// It returns at once, and a note on the job gives the result.
    pub async fn collect_again(&self, actor: &User, id: JobId) -> Result<rest::Job> {
        let job = self.jobs.find(actor, Action::Collect, id).await?;
        let mut kept = self.store.leftovers(id, now()).await?;
        kept.retain(|folder| folder.kept_until.is_some());
        if kept.is_empty() {
            return Err(Error::WrongState(format!(
                "No node keeps a folder of job {id}, so there is nothing to collect."
            )));
        }
        for LeftoverFolder { node, task, .. } in kept {
            self.links.tell(&node, ToWorker::Collect { task })?;
        }
        Ok(self.jobs.view(actor, job))
    }

    pub async fn delete(&self, actor: &User, id: JobId) -> Result<()> {
        let job = self.jobs.find(actor, Action::Delete, id).await?;
        if let Some(GroupMember { array, .. }) = job.member {
            return Err(Error::WrongState(format!(
                "Job {id} is part of the array {array}. Delete job {array}, and all of them go."
            )));
        }
        if job.state.is_final()
            && let Some(dependent) = self.store.heir_of(id).await?
        {
            return Err(Error::WrongState(format!(
                "Job {dependent} is to start with the files of job {id}. Delete it once that job has \
                 started, or cancel that job first."
            )));
        }
        if !self.store.delete_finished_job(&job).await? {
            return Err(Error::WrongState(format!(
                "Job {id} has not ended. Cancel it first."
            )));
        }

        self.running.watchers.jobs_changed([id]);
        self.record(actor, Action::Delete, &job).await;
        Ok(())
    }
}
