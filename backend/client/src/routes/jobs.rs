//! The routes that submit jobs, act on them, and read what they have done.

use reqwest::Method;
use skep_model::{Comparison, FilePath, JobId, JobSpec, Phase, RankActivity, Scaling, Share};
use skep_protocol::rest::{
    Diagnosis, Extension, File, Job, JobFilter, JobMetrics, JobRecord, List, Plan, Profiles,
    RecordFilter, SendSignal,
};
use tokio::io::AsyncWrite;

use crate::multipart::with_submission;
use crate::{Client, Error, LocalFile, PartialDownload, Receiver, TransferMeter};

/// The most jobs that the server lists in one page.
const MAX_PAGE_SIZE: u32 = 1000;

fn share_path(job: JobId, share: &Share) -> String {
    format!("jobs/{job}/shares/{}/{}", share.kind, share.name)
}

impl Client {
    /// A repeated request with the same `idempotency_key` makes no second job.
    pub async fn submit(
        &self,
        spec: &JobSpec,
        files: &[LocalFile],
        idempotency_key: &str,
        meter: &TransferMeter,
    ) -> Result<Job, Error> {
        let request = self
            .api(Method::POST, "jobs")
            .header("Idempotency-Key", idempotency_key);
        let request = with_submission(request, Some(spec), files, meter)?;
        self.json(request).await
    }

    /// Returns what a submission would do, without making a job.
    pub async fn plan(&self, spec: &JobSpec, files: &[LocalFile]) -> Result<Plan, Error> {
        let request = self.api(Method::POST, "plans");
        let request = with_submission(request, Some(spec), files, &TransferMeter::default())?;
        self.json(request).await
    }

    pub async fn rerun(&self, job: JobId, changes: &JobSpec) -> Result<Job, Error> {
        let request = self
            .api(Method::POST, &format!("jobs/{job}/rerun"))
            .json(changes);
        self.json(request).await
    }

    /// Returns one page of jobs.
    pub async fn jobs(&self, filter: &JobFilter) -> Result<List<Job>, Error> {
        let request = self.api(Method::GET, "jobs").query(filter);
        self.json(request).await
    }

    /// Returns the jobs of all pages.
    pub async fn all_jobs(&self, mut filter: JobFilter) -> Result<Vec<Job>, Error> {
        filter.limit = Some(MAX_PAGE_SIZE);
        let mut jobs = Vec::new();
        loop {
            let page = self.jobs(&filter).await?;
            jobs.extend(page.items);
            filter.cursor = page.next;
            if filter.cursor.is_none() {
                return Ok(jobs);
            }
        }
    }

    /// Returns the records of all pages.
    pub async fn job_records(&self, mut filter: RecordFilter) -> Result<Vec<JobRecord>, Error> {
        let mut records = Vec::new();
        loop {
            let request = self.api(Method::GET, "job-records").query(&filter);
            let page: List<JobRecord> = self.json(request).await?;
            records.extend(page.items);
            filter.cursor = page.next;
            if filter.cursor.is_none() {
                return Ok(records);
            }
        }
    }

    /// Answers when the job has ended or `wait_s` has passed.
    pub async fn job(&self, job: JobId, wait_s: u32) -> Result<Job, Error> {
        let request = self
            .api(Method::GET, &format!("jobs/{job}"))
            .query(&[("wait", wait_s)]);
        self.json(request).await
    }

    pub async fn cancel(&self, job: JobId) -> Result<Job, Error> {
        let request = self.api(Method::POST, &format!("jobs/{job}/cancel"));
        self.json(request).await
    }

    pub async fn signal(&self, job: JobId, signal: SendSignal) -> Result<Job, Error> {
        let request = self
            .api(Method::POST, &format!("jobs/{job}/signal"))
            .json(&signal);
        self.json(request).await
    }

    /// Adds this many seconds to a running job's time limit.
    pub async fn extend(&self, job: JobId, seconds: u32) -> Result<Job, Error> {
        let request = self
            .api(Method::POST, &format!("jobs/{job}/extend"))
            .json(&Extension { seconds });
        self.json(request).await
    }

    /// Stops a running job, which then waits for another attempt.
    pub async fn requeue(&self, job: JobId) -> Result<Job, Error> {
        let request = self.api(Method::POST, &format!("jobs/{job}/requeue"));
        self.json(request).await
    }

    /// Tries again to fetch the results that are only on the job's node.
    pub async fn collect(&self, job: JobId) -> Result<Job, Error> {
        let request = self.api(Method::POST, &format!("jobs/{job}/collect"));
        self.json(request).await
    }

    pub async fn shares(&self, job: JobId) -> Result<List<Share>, Error> {
        let request = self.api(Method::GET, &format!("jobs/{job}/shares"));
        self.json(request).await
    }

    pub async fn share(&self, job: JobId, share: &Share) -> Result<(), Error> {
        let request = self.api(Method::PUT, &share_path(job, share));
        self.send_without_answer(request).await
    }

    pub async fn unshare(&self, job: JobId, share: &Share) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &share_path(job, share));
        self.send_without_answer(request).await
    }

    pub async fn delete(&self, job: JobId) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &format!("jobs/{job}"));
        self.send_without_answer(request).await
    }

    pub async fn log(
        &self,
        job: JobId,
        rank: Option<u32>,
        phase: Option<Phase>,
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), Error> {
        let request = self
            .api(Method::GET, &format!("jobs/{job}/log"))
            .query(&[("rank", rank)])
            .query(&[("phase", phase)]);
        self.download(request, to).await
    }

    /// Opens a socket that yields [`skep_protocol::rest::LiveFrame`]s.
    pub async fn live(&self, job: JobId, offset: u64) -> Result<Receiver, Error> {
        let request = self
            .api(Method::GET, &format!("jobs/{job}/live"))
            .query(&[("offset", offset)]);
        let (_, receiver) = self.socket(request).await?;
        Ok(receiver)
    }

    pub async fn files(&self, job: JobId) -> Result<List<File>, Error> {
        let request = self.api(Method::GET, &format!("jobs/{job}/files"));
        self.json(request).await
    }

    pub async fn file(
        &self,
        job: JobId,
        path: &FilePath,
        partial: &mut PartialDownload,
        meter: &TransferMeter,
    ) -> Result<(), Error> {
        let request = self.api(Method::GET, &format!("jobs/{job}/files/{path}"));
        self.download_rest(request, partial, meter).await
    }

    pub async fn diagnosis(&self, job: JobId) -> Result<Diagnosis, Error> {
        let request = self.api(Method::GET, &format!("jobs/{job}/diagnosis"));
        self.json(request).await
    }

    pub async fn ranks(&self, job: JobId) -> Result<List<RankActivity>, Error> {
        let request = self.api(Method::GET, &format!("jobs/{job}/ranks"));
        self.json(request).await
    }

    pub async fn profiles(&self, job: JobId) -> Result<Profiles, Error> {
        let request = self.api(Method::GET, &format!("jobs/{job}/profile"));
        self.json(request).await
    }

    /// Without `other`, the server chooses an earlier job.
    pub async fn comparison(&self, job: JobId, other: Option<JobId>) -> Result<Comparison, Error> {
        let request = self
            .api(Method::GET, &format!("jobs/{job}/comparison"))
            .query(&[("with", other)]);
        self.json(request).await
    }

    pub async fn trace(&self, job: JobId, to: &mut (impl AsyncWrite + Unpin)) -> Result<(), Error> {
        let request = self.api(Method::GET, &format!("jobs/{job}/trace"));
        self.download(request, to).await
    }

    pub async fn scaling(&self, job: JobId) -> Result<Scaling, Error> {
        let request = self.api(Method::GET, &format!("jobs/{job}/scaling"));
        self.json(request).await
    }

    pub async fn scaling_csv(
        &self,
        job: JobId,
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), Error> {
        let request = self.api(Method::GET, &format!("jobs/{job}/scaling.csv"));
        self.download(request, to).await
    }

    pub async fn job_metrics(&self, job: JobId) -> Result<JobMetrics, Error> {
        let request = self.api(Method::GET, &format!("jobs/{job}/metrics"));
        self.json(request).await
    }
}
