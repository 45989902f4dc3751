//! Holding, releasing, changing and hurrying jobs that wait.

use jiff::tz::TimeZone;
use skep_intake::Cluster;
use skep_model::{Dependency, Job, JobId, JobSpec, User};
use skep_protocol::rest;

use crate::owner::Command;
use crate::queue::Steering;
use crate::{Engine, Error, Result, now, require_admin};

impl Engine {
    pub(crate) fn cluster(&self, actor: &User) -> Cluster {
        Cluster {
            site: self.feeds.outlook().site.clone(),
            user: actor.name.clone(),
            now: now().in_zone(&TimeZone::system()),
        }
    }

    /// Refuses a job that the actor may not see, since waiting for one tells how it ended.
    pub(crate) async fn awaited_jobs(
        &self,
        actor: &User,
        dependencies: &[Dependency],
    ) -> Result<Vec<(Dependency, Job)>> {
        let mut jobs = Vec::new();
        for &dependency in dependencies {
            let job = self.store.job(dependency.job).await?.filter(|job| actor.may_see(job.owner));
            let absent = || Error::invalid(format!("You have no job {} for this one to wait for.", dependency.job));
            jobs.push((dependency, job.ok_or_else(absent)?));
        }
        Ok(jobs)
    }

    async fn steer(&self, actor: &User, id: JobId, steering: Steering) -> Result<rest::Job> {
        self.visible_job(actor, id).await?;
        self.owner.ask(Command::Steer { job: id, actor: actor.clone(), steering }).await?;
        self.job(actor, id).await
    }

    pub async fn hold(&self, actor: &User, id: JobId) -> Result<rest::Job> {
        self.steer(actor, id, Steering::Hold).await
    }

    pub async fn release(&self, actor: &User, id: JobId) -> Result<rest::Job> {
        self.steer(actor, id, Steering::Release).await
    }

    /// Puts the job before all others, and ends its hold, its earliest start and its dependencies.
    pub async fn expedite(&self, actor: &User, id: JobId) -> Result<rest::Job> {
        require_admin(actor)?;
        self.steer(actor, id, Steering::Expedite).await
    }

    pub async fn change_job(&self, actor: &User, id: JobId, changes: JobSpec) -> Result<rest::Job> {
        self.visible_job(actor, id).await?;
        let changes = skep_intake::read_changes(changes, &self.cluster(actor))?;
        self.awaited_jobs(actor, changes.depends_on.as_deref().unwrap_or_default()).await?;
        self.steer(actor, id, Steering::Change(changes.into())).await
    }
}
