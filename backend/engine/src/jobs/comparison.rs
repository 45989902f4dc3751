//! Compares the profiles of two jobs, and suggests a job to compare with.

use skep_model::{Action, Comparison, Job, JobId, Profile, User};

use crate::jobs::diagnosis::JobDiagnosis;
use crate::{Error, Result};

/// A job can be compared with any other, but only this many are offered.
const JOBS_OFFERED: u32 = 30;

impl JobDiagnosis {
    /// Says how job `id` differs from `other`, or else from the likeliest of the earlier jobs.
    pub async fn comparison(
        &self,
        actor: &User,
        id: JobId,
        other: Option<JobId>,
    ) -> Result<Comparison> {
        let (job, profile) = self.longest_launch(actor, id).await?;
        let other = match other {
            Some(other) => other,
            None => self.suggested_comparison(actor, id).await?.ok_or_else(|| {
                Error::invalid(format!(
                    "No earlier job with the name of job {id} has a profile. Say which job to compare it with."
                ))
            })?,
        };
        let (other_job, other_profile) = self.longest_launch(actor, other).await?;
        Ok(skep_diagnosis::compare(
            (&other_job, &other_profile),
            (&job, &profile),
        ))
    }

    /// Returns the job that this one was rerun from, or else the actor's last earlier job of the
    /// same name. Only a job with a profile is suggested.
    pub async fn suggested_comparison(&self, actor: &User, id: JobId) -> Result<Option<JobId>> {
        let job = self.jobs.find(actor, Action::View, id).await?;
        if let Some(original) = job.plan.rerun_of
            && self.jobs.find(actor, Action::View, original).await.is_ok()
            && self.store.has_profile(original).await?
        {
            return Ok(Some(original));
        }
        let namesakes = self
            .store
            .profiled_jobs(actor.id, id, Some(&job.plan.name), 1)
            .await?;
        Ok(namesakes.first().map(|(namesake, _)| *namesake))
    }

    /// Returns the ids and the names of the actor's newest jobs that have a profile.
    pub async fn comparable_jobs(&self, actor: &User) -> Result<Vec<(JobId, String)>> {
        Ok(self
            .store
            .profiled_jobs(actor.id, JobId(i64::MAX), None, JOBS_OFFERED)
            .await?)
    }

    async fn longest_launch(&self, actor: &User, id: JobId) -> Result<(Job, Profile)> {
        let job = self.jobs.find(actor, Action::View, id).await?;
        let mut launches = self.store.profiles(id).await?;
        match Profile::longest_of(&launches) {
            Some(index) => Ok((job, launches.swap_remove(index))),
            None => {
                let reason = self.jobs.view(actor, job).why_no_profile();
                Err(Error::invalid(format!("Job {id} has no profile. {reason}")))
            }
        }
    }
}
