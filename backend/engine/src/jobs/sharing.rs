//! Lets other users look at a job, and takes that back. [`crate::access`] says what they may do.

use std::sync::Arc;

use skep_model::{Action, Job, JobId, Share, ShareKind, User};

use crate::audit::log::AuditLog;
use crate::jobs::lookup::Jobs;
use crate::support::to_the_end;
use crate::{Error, Result};

const MAX_SHARES_PER_JOB: usize = 100;

pub struct JobSharing {
    pub(crate) audit: Arc<AuditLog>,
    pub(crate) jobs: Arc<Jobs>,
}

impl JobSharing {
    /// Lists the users and groups that a job is shared with. A member of an array has the shares of
    /// its array.
    pub async fn list(&self, actor: &User, id: JobId) -> Result<Vec<Share>> {
        let job = self.jobs.find(actor, Action::Share, id).await?;
        Ok(self.jobs.store.job_shares(job.submitted_id()).await?)
    }

    /// Returns all of the job's shares. Sharing twice is the same as sharing once.
    pub async fn add(&self, actor: &User, id: JobId, share: Share) -> Result<Vec<Share>> {
        let store = &self.jobs.store;
        let job = self.find_whole(actor, id).await?;
        let share = self.resolve(&job, share).await?;

        let earlier = store.job_shares(id).await?;
        if earlier.contains(&share) {
            return Ok(earlier);
        }
        if earlier.len() >= MAX_SHARES_PER_JOB {
            return Err(Error::invalid(format!(
                "A job may have {MAX_SHARES_PER_JOB} shares. Share it with a group instead."
            )));
        }

        store.add_job_share(id, &share).await?;
        self.jobs.running.watchers.jobs_changed([id]);
        let message = format!("Job {id} of {} was shared with {share}.", job.owner_name);
        self.record(actor, &job, "job_shared", message).await;
        Ok(store.job_shares(id).await?)
    }

    /// Whoever can no longer see the job also loses their live views of it.
    pub async fn remove(&self, actor: &User, id: JobId, share: Share) -> Result<()> {
        let job = self.find_whole(actor, id).await?;
        let message = format!(
            "Job {id} of {} is no longer shared with {share}.",
            job.owner_name
        );

        let jobs = self.jobs.clone();
        let members = job.member_ids();
        to_the_end(async move {
            if !jobs.store.delete_job_share(id, &share).await? {
                return Err(Error::NotFound(format!("share of job {id} with {share}")));
            }
            let watchers = &jobs.running.watchers;
            let watched = watchers.watched_jobs().into_iter();
            watchers.jobs_changed(watched.filter(|other| members.contains(other)).chain([id]));
            Ok(())
        })
        .await?;

        self.record(actor, &job, "job_unshared", message).await;
        Ok(())
    }

    /// Refuses a member of an array, whose files and results its array shows too.
    async fn find_whole(&self, actor: &User, id: JobId) -> Result<Job> {
        let job = self.jobs.find(actor, Action::Share, id).await?;
        if job.member.is_some() {
            return Err(Error::WrongState(format!(
                "Job {id} is part of the array {}, which is shared only as a whole.",
                job.submitted_id()
            )));
        }
        Ok(job)
    }

    /// Checks that the user or the group exists, and spells its name as it is stored.
    async fn resolve(&self, job: &Job, share: Share) -> Result<Share> {
        let typed = share.name.trim();
        let name = match share.kind {
            ShareKind::User => match self.jobs.store.user_named(typed).await? {
                Some(user) if user.id == job.owner => {
                    return Err(Error::invalid(format!(
                        "Job {} is {}'s own. Name somebody else.",
                        job.id, user.name
                    )));
                }
                found => found.map(|user| user.name.to_string()),
            },
            ShareKind::Group => {
                let setup = self.jobs.feed.setup();
                let mut names = setup.groups.iter().map(|group| group.name.as_str());
                names
                    .find(|name| name.eq_ignore_ascii_case(typed))
                    .map(String::from)
            }
        };
        match name {
            Some(name) => Ok(Share { name, ..share }),
            None => Err(Error::invalid(format!("There is no {share}."))),
        }
    }

    /// The audit log has only what an admin does with somebody else's job.
    async fn record(&self, actor: &User, job: &Job, action: &str, message: String) {
        if actor.id != job.owner {
            self.audit.record(actor, action, message).await;
        }
    }
}
