//! Holding, releasing, changing and hurrying jobs that wait.

use jiff::tz::TimeZone;
use skep_intake::Cluster;
use skep_model::{Dependency, JobId, JobSpec, User};
use skep_protocol::rest;

use crate::owner::Command;
use crate::queue::{Steering, never_met};
use crate::submit::check_size;
use crate::{Engine, Error, Result, now, require_admin};

impl Engine {
    pub(crate) fn cluster(&self, actor: &User) -> Cluster {
        Cluster {
            mounts: self.settings.mounts.clone(),
            site: self.feeds.outlook().site.clone(),
            user: actor.name.clone(),
            now: now().in_zone(&TimeZone::system()),
        }
    }

    /// Puts each array index as its member's id, and returns those that are still open. It refuses a job
    /// that the actor may not see, since waiting for one tells how it ended; and if `is_strict`, a
    /// dependency that can no longer be met.
    pub(crate) async fn resolve(
        &self,
        actor: &User,
        dependencies: &mut [Dependency],
        is_strict: bool,
    ) -> Result<Vec<Dependency>> {
        let mut open = Vec::new();
        for dependency in dependencies {
            let find = async |id| {
                let job = self
                    .store
                    .job(id)
                    .await?
                    .filter(|job| actor.may_see(job.owner));
                job.ok_or_else(|| {
                    Error::invalid(format!("You have no job {id} for this one to wait for."))
                })
            };
            let mut job = find(dependency.job).await?;
            if let Some(index) = dependency.index.take() {
                let absent = || {
                    Error::invalid(format!(
                        "Job {} has no member {index}. An array makes its members once it is built.",
                        job.id
                    ))
                };
                dependency.job = job.member_with_index(index).ok_or_else(absent)?;
                job = find(dependency.job).await?;
            }
            match dependency
                .condition
                .is_met(job.state, job.started_at.is_some())
            {
                None => open.push(*dependency),
                Some(false) if is_strict => {
                    return Err(Error::invalid(format!(
                        "The job would end at once, with: {}",
                        never_met(*dependency, job.state)
                    )));
                }
                Some(_) => {}
            }
        }
        Ok(open)
    }

    async fn steer(&self, actor: &User, id: JobId, steering: Steering) -> Result<rest::Job> {
        let job = self.visible_job(actor, id).await?;
        let done = match steering {
            Steering::Hold => "held",
            Steering::Release => "released",
            Steering::Expedite => "expedited",
            Steering::Change(_) => "changed",
        };
        self.owner
            .ask(Command::Steer {
                job: id,
                actor: actor.clone(),
                steering,
            })
            .await?;
        self.record_on_job(actor, &job, done).await;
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
        check_size(&changes)?;
        let mut changes = skep_intake::read_changes(changes, &self.cluster(actor))?;
        self.resolve(
            actor,
            changes.depends_on.as_deref_mut().unwrap_or_default(),
            true,
        )
        .await?;
        self.steer(actor, id, Steering::Change(changes.into()))
            .await
    }
}
