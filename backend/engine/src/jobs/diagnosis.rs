//! What went wrong in a job, what its ranks are doing, and where its time went.

use std::collections::BTreeMap;
use std::sync::Arc;

use skep_model::{
    Action, Cause, Event, FileOrigin, Job, JobId, JobState, NodeAssignment, Phase, Profile,
    RankActivity, RankState, SourceMark, Stream, User,
};
use skep_protocol::rest;
use skep_protocol::rest::{JobMetrics, JobPoint};
use skep_store::Store;

use crate::Result;
use crate::cluster::gpus;
use crate::cluster::monitor::Monitor;
use crate::jobs::lookup::Jobs;
use crate::running::RunningJobs;
use crate::support::{blocking, now};

/// This much of a log's start, where the build is, and of its end is searched for marks.
const MARKED_BYTES: u64 = 256 << 10;

pub struct JobDiagnosis {
    pub(crate) store: Store,
    pub(crate) running: Arc<RunningJobs>,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) jobs: Arc<Jobs>,
}

impl JobDiagnosis {
    pub async fn findings(&self, actor: &User, id: JobId) -> Result<rest::Diagnosis> {
        let job = self.jobs.find(actor, Action::View, id).await?;
        let mut findings = Vec::new();
        for (_, event) in self.store.job_events(id).await? {
            if let Event::Found { finding } = event {
                findings.push(finding);
            }
        }
        // The other ranks stand still for as long as the user takes to answer, and that is no hang.
        let has_awaited_input = self
            .running
            .input_waits
            .has_waited_within(id, skep_diagnosis::LONG_STALL);
        if job.state == JobState::Running && findings.is_empty() && !has_awaited_input {
            findings.extend(self.running.ranks.stall(id));
        }
        let explains_failure = findings.iter().any(|finding| finding.kind.ends_the_run());
        Ok(rest::Diagnosis {
            findings,
            explains_failure,
        })
    }

    /// Returns what the compiler, Python and the findings say about the lines of the job's source.
    pub async fn marks(&self, actor: &User, id: JobId) -> Result<Vec<SourceMark>> {
        let job = self.jobs.find(actor, Action::View, id).await?;
        let outputs = self.outputs_with_errors(&job).await?;
        let findings = self.findings(actor, id).await?.findings;
        let inputs = self.store.job_files_from(id, FileOrigin::Input).await?;
        let paths = inputs
            .into_iter()
            .map(|file| file.path.to_string())
            .collect();
        blocking(move || {
            Ok(skep_diagnosis::marks(
                outputs.iter().map(String::as_str),
                &job.plan.root,
                &paths,
                &findings,
            ))
        })
        .await
    }

    /// Returns the build's output and, after a failure, the end of each rank's standard error.
    async fn outputs_with_errors(&self, job: &Job) -> Result<Vec<String>> {
        let logs = &self.store.logs;
        let mut entries = logs
            .read(job.build_reused_from.unwrap_or(job.id), 0, MARKED_BYTES)
            .await?;
        entries.retain(|(_, entry)| entry.phase == Phase::Build);

        if job
            .outcome
            .as_ref()
            .is_some_and(|outcome| outcome.cause == Cause::ExitCode)
        {
            let tail_start = logs.length(job.id).saturating_sub(MARKED_BYTES);
            let tail = logs.read(job.id, tail_start, MARKED_BYTES).await?;
            entries.extend(tail.into_iter().filter(|(_, entry)| {
                entry.phase == Phase::Run && entry.chunk.stream == Stream::Stderr
            }));
        }

        let mut outputs: BTreeMap<_, String> = BTreeMap::new();
        for (_, entry) in entries {
            *outputs.entry((entry.phase, entry.chunk.rank)).or_default() += &entry.chunk.text;
        }
        Ok(outputs.into_values().collect())
    }

    /// The list is empty unless the job is running an MPI program.
    pub async fn ranks(&self, actor: &User, id: JobId) -> Result<Vec<RankActivity>> {
        self.jobs.find(actor, Action::View, id).await?;
        let mut activities = self.running.ranks.activities(id);
        if self.running.input_waits.is_waiting(id) {
            for activity in &mut activities {
                if activity.rank == 0 && activity.doing == RankState::Computing {
                    activity.doing = RankState::Reading;
                    activity.message = "waits for typed input".into();
                }
            }
        }
        Ok(activities)
    }

    /// Returns a profile for each launch that was kept. There are none until the job has ended.
    pub async fn profiles(&self, actor: &User, id: JobId) -> Result<Vec<Profile>> {
        self.jobs.find(actor, Action::View, id).await?;
        Ok(self.store.profiles(id).await?)
    }

    pub async fn trace_events(&self, actor: &User, id: JobId) -> Result<serde_json::Value> {
        Ok(skep_diagnosis::trace(&self.profiles(actor, id).await?))
    }

    /// Returns the cores, the memory and the cards that the job has used over time.
    pub async fn metrics(&self, actor: &User, id: JobId) -> Result<JobMetrics> {
        let job = self.jobs.find(actor, Action::View, id).await?;
        let trace = match self.monitor.trace(id) {
            Some(trace) => trace,
            None => self.store.trace(id).await?.unwrap_or_default(),
        };
        let mut metrics = JobMetrics {
            cores: job.cores(),
            points: Vec::new(),
            gpus: Vec::new(),
            remarks: Vec::new(),
        };
        let Some(start) = job.started_at else {
            return Ok(metrics);
        };

        for point in &trace.points {
            metrics.points.push(JobPoint {
                at: start.plus_seconds(point.at_s),
                cores: point.cores,
                memory_mb: point.memory_mb,
            });
        }
        metrics.gpus = gpus::job_histories(&job, start, &trace);

        if job.state == JobState::Running && !trace.points.is_empty() {
            let peak_memory_mb =
                |assignment: &NodeAssignment| self.monitor.peak_memory_mb(id, &assignment.node);
            let launch = skep_diagnosis::SeenLaunch {
                ranks: self.running.ranks.activities(id).len(),
                is_explained: false,
            };
            metrics.remarks = skep_diagnosis::resource_advice(
                &job,
                now().since(start),
                trace.mean_cores(),
                launch,
                peak_memory_mb,
            );

            let loads: Vec<_> = job
                .placement
                .iter()
                .flat_map(|assignment| gpus::loads_on(&assignment.node, &trace))
                .collect();
            metrics.remarks.extend(skep_diagnosis::idle_gpu_advice(
                job.gpus() as usize,
                &loads,
                now().since(start),
            ));
        }
        Ok(metrics)
    }
}
