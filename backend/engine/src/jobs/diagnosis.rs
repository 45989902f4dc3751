//! What went wrong in a job, what its ranks are doing, and where its time went.

use std::collections::BTreeMap;

use skep_model::{
    Cause, Event, JobId, JobState, Phase, Profile, RankActivity, SourceMark, Stream, User,
};
use skep_protocol::rest;

use crate::{Engine, Result};

/// Of a log's start, where its build is, and of its end.
const MARKED_BYTES: u64 = 256 << 10;

impl Engine {
    /// What the compiler, Python and the findings say of the job's lines.
    pub async fn marks(&self, actor: &User, id: JobId) -> Result<Vec<SourceMark>> {
        let job = self.visible_job(actor, id).await?;
        let logs = &self.store.logs;
        let mut entries = logs
            .read(job.build_reused_from.unwrap_or(id), 0, MARKED_BYTES)
            .await?;
        entries.retain(|(_, entry)| entry.phase == Phase::Build);
        if job
            .outcome
            .is_some_and(|outcome| outcome.cause == Cause::ExitCode)
        {
            let end = logs
                .read(
                    id,
                    logs.length(id).saturating_sub(MARKED_BYTES),
                    MARKED_BYTES,
                )
                .await?;
            entries.extend(end.into_iter().filter(|(_, entry)| {
                entry.phase == Phase::Run && entry.chunk.stream == Stream::Stderr
            }));
        }
        let mut outputs: BTreeMap<_, String> = BTreeMap::new();
        for (_, entry) in entries {
            *outputs.entry((entry.phase, entry.chunk.rank)).or_default() += &entry.chunk.text;
        }
        let findings = self.diagnosis(actor, id).await?.findings;
        let inputs = self.files_from(id, skep_model::FileOrigin::Input).await?;
        let files = inputs
            .into_iter()
            .map(|file| file.path.to_string())
            .collect();
        let mark = move || {
            Ok(skep_diagnosis::marks(
                outputs.values().map(String::as_str),
                &job.plan.root,
                &files,
                &findings,
            ))
        };
        crate::upload::blocking(mark).await
    }

    pub async fn diagnosis(&self, actor: &User, id: JobId) -> Result<rest::Diagnosis> {
        let job = self.visible_job(actor, id).await?;
        let finding = |(_, event)| {
            if let Event::Found { finding } = event {
                Some(finding)
            } else {
                None
            }
        };
        let mut findings: Vec<_> = self
            .store
            .job_events(id)
            .await?
            .into_iter()
            .filter_map(finding)
            .collect();
        if job.state == JobState::Running && findings.is_empty() {
            findings.extend(self.feeds.ranks.vigil(id, |vigil| vigil.stall()).flatten());
        }
        Ok(rest::Diagnosis { findings })
    }

    /// Empty unless the job is running an MPI program.
    pub async fn ranks(&self, actor: &User, id: JobId) -> Result<Vec<RankActivity>> {
        self.visible_job(actor, id).await?;
        Ok(self
            .feeds
            .ranks
            .vigil(id, |vigil| vigil.activities())
            .unwrap_or_default())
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
