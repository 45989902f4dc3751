//! What went wrong in a job, what its ranks are doing, and where its time went.

use skep_model::{Event, JobId, JobState, Profile, RankActivity, User};
use skep_protocol::rest;

use crate::{Engine, Result};

impl Engine {
    pub async fn diagnosis(&self, actor: &User, id: JobId) -> Result<rest::Diagnosis> {
        let job = self.visible_job(actor, id).await?;
        let finding = |(_, event)| if let Event::Found { finding } = event { Some(finding) } else { None };
        let mut findings: Vec<_> = self.store.job_events(id).await?.into_iter().filter_map(finding).collect();
        if job.state == JobState::Running && findings.is_empty() {
            findings.extend(self.feeds.ranks.vigil(id, |vigil| vigil.stall()).flatten());
        }
        Ok(rest::Diagnosis { findings })
    }

    /// Empty unless the job is running an MPI program.
    pub async fn ranks(&self, actor: &User, id: JobId) -> Result<Vec<RankActivity>> {
        self.visible_job(actor, id).await?;
        Ok(self.feeds.ranks.vigil(id, |vigil| vigil.activities()).unwrap_or_default())
    }

    /// One for each launch that is kept. Empty until the job has ended.
    pub async fn profiles(&self, actor: &User, id: JobId) -> Result<Vec<Profile>> {
        self.visible_job(actor, id).await?;
        Ok(self.store.profiles(id).await?)
    }

    pub async fn trace_events(&self, actor: &User, id: JobId) -> Result<serde_json::Value> {
        Ok(skep_diagnosis::trace(&self.profiles(actor, id).await?))
    }
}
