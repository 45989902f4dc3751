//! The REST API, as a user calls it.

use reqwest::Method;
use skep_model::{FilePath, JobId, JobSpec, Phase};
use skep_protocol::rest::{
    CreatedToken, File, Job, JobFilter, List, Login, Node, Plan, SendSignal, User,
};
use tokio::io::AsyncWrite;

use crate::multipart::attach;
use crate::{Client, Error, LocalFile, Meter, Partial, Receiver};

impl Client {
    pub async fn login(&self, login: &Login) -> Result<CreatedToken, Error> {
        self.json(self.request(Method::POST, "api/v1/login").json(login))
            .await
    }

    pub async fn me(&self) -> Result<User, Error> {
        self.json(self.request(Method::GET, "api/v1/me")).await
    }

    pub async fn submit(
        &self,
        spec: &JobSpec,
        files: &[LocalFile],
        idempotency_key: &str,
        meter: &Meter,
    ) -> Result<Job, Error> {
        let request = self
            .request(Method::POST, "api/v1/jobs")
            .header("Idempotency-Key", idempotency_key);
        self.json(attach(request, spec, files, meter)?).await
    }

    pub async fn plan(&self, spec: &JobSpec, files: &[LocalFile]) -> Result<Plan, Error> {
        self.json(attach(
            self.request(Method::POST, "api/v1/plans"),
            spec,
            files,
            &Meter::default(),
        )?)
        .await
    }

    pub async fn rerun(&self, job: JobId, changes: &JobSpec) -> Result<Job, Error> {
        self.json(
            self.request(Method::POST, &format!("api/v1/jobs/{job}/rerun"))
                .json(changes),
        )
        .await
    }

    pub async fn jobs(&self, filter: &JobFilter) -> Result<List<Job>, Error> {
        self.json(self.request(Method::GET, "api/v1/jobs").query(filter))
            .await
    }

    /// Every page of them.
    pub async fn all_jobs(&self, filter: JobFilter) -> Result<Vec<Job>, Error> {
        let mut jobs = Vec::new();
        let mut filter = JobFilter {
            limit: Some(1000),
            ..filter
        };
        loop {
            let page = self.jobs(&filter).await?;
            jobs.extend(page.items);
            filter.cursor = page.next;
            if filter.cursor.is_none() {
                return Ok(jobs);
            }
        }
    }

    /// Answers when the job has ended or `wait_s` has passed.
    pub async fn job(&self, job: JobId, wait_s: u32) -> Result<Job, Error> {
        self.json(
            self.request(Method::GET, &format!("api/v1/jobs/{job}"))
                .query(&[("wait", wait_s)]),
        )
        .await
    }

    pub async fn cancel(&self, job: JobId) -> Result<Job, Error> {
        self.json(self.request(Method::POST, &format!("api/v1/jobs/{job}/cancel")))
            .await
    }

    pub async fn signal(&self, job: JobId, request: SendSignal) -> Result<Job, Error> {
        self.json(
            self.request(Method::POST, &format!("api/v1/jobs/{job}/signal"))
                .json(&request),
        )
        .await
    }

    pub async fn collect(&self, job: JobId) -> Result<Job, Error> {
        self.json(self.request(Method::POST, &format!("api/v1/jobs/{job}/collect")))
            .await
    }

    pub async fn delete(&self, job: JobId) -> Result<(), Error> {
        self.send(self.request(Method::DELETE, &format!("api/v1/jobs/{job}")))
            .await
            .map(drop)
    }

    pub async fn log(
        &self,
        job: JobId,
        rank: Option<u32>,
        phase: Option<Phase>,
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), Error> {
        self.download(
            self.request(Method::GET, &format!("api/v1/jobs/{job}/log"))
                .query(&[("rank", rank)])
                .query(&[("phase", phase)]),
            to,
        )
        .await
    }

    /// Yields [`skep_protocol::rest::LiveFrame`]s.
    pub async fn live(&self, job: JobId, offset: u64) -> Result<Receiver, Error> {
        let request = self
            .request(Method::GET, &format!("api/v1/jobs/{job}/live"))
            .query(&[("offset", offset)]);
        Ok(self.socket(request).await?.1)
    }

    pub async fn files(&self, job: JobId) -> Result<List<File>, Error> {
        self.json(self.request(Method::GET, &format!("api/v1/jobs/{job}/files")))
            .await
    }

    pub async fn file(
        &self,
        job: JobId,
        path: &FilePath,
        partial: &mut Partial,
        meter: &Meter,
    ) -> Result<(), Error> {
        let request = self.request(Method::GET, &format!("api/v1/jobs/{job}/files/{path}"));
        self.download_rest(request, partial, meter).await
    }

    pub async fn trace(&self, job: JobId, to: &mut (impl AsyncWrite + Unpin)) -> Result<(), Error> {
        self.download(
            self.request(Method::GET, &format!("api/v1/jobs/{job}/trace")),
            to,
        )
        .await
    }

    pub async fn scaling_csv(
        &self,
        job: JobId,
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), Error> {
        self.download(
            self.request(Method::GET, &format!("api/v1/jobs/{job}/scaling.csv")),
            to,
        )
        .await
    }

    pub async fn nodes(&self) -> Result<List<Node>, Error> {
        self.json(self.request(Method::GET, "api/v1/nodes")).await
    }
}
