//! The REST API, as a user calls it.

use std::path::PathBuf;

use reqwest::Method;
use reqwest::multipart::{Form, Part};
use skep_model::{FilePath, JobId, JobSpec};
use skep_protocol::rest::{CreatedToken, File, Job, JobFilter, List, Login, Node, User};
use tokio::io::AsyncWrite;

use crate::{Client, Error, Receiver};

impl Client {
    pub async fn login(&self, login: &Login) -> Result<CreatedToken, Error> {
        self.json(self.request(Method::POST, "api/v1/login").json(login)).await
    }

    pub async fn me(&self) -> Result<User, Error> {
        self.json(self.request(Method::GET, "api/v1/me")).await
    }

    /// `files` are names in the job, each with where it is on this machine.
    pub async fn submit(
        &self,
        spec: &JobSpec,
        files: &[(FilePath, PathBuf)],
        idempotency_key: &str,
    ) -> Result<Job, Error> {
        let mut form = Form::new().text("spec", serde_json::to_string(spec).map_err(std::io::Error::from)?);
        for (name, path) in files {
            form = form.part("file", Part::file(path).await?.file_name(name.to_string()));
        }
        self.json(self.request(Method::POST, "api/v1/jobs").header("Idempotency-Key", idempotency_key).multipart(form))
            .await
    }

    pub async fn rerun(&self, job: JobId, changes: &JobSpec) -> Result<Job, Error> {
        self.json(self.request(Method::POST, &format!("api/v1/jobs/{job}/rerun")).json(changes)).await
    }

    pub async fn jobs(&self, filter: &JobFilter) -> Result<List<Job>, Error> {
        self.json(self.request(Method::GET, "api/v1/jobs").query(filter)).await
    }

    /// Answers when the job has ended or `wait_s` has passed.
    pub async fn job(&self, job: JobId, wait_s: u32) -> Result<Job, Error> {
        self.json(self.request(Method::GET, &format!("api/v1/jobs/{job}")).query(&[("wait", wait_s)])).await
    }

    pub async fn cancel(&self, job: JobId) -> Result<Job, Error> {
        self.json(self.request(Method::POST, &format!("api/v1/jobs/{job}/cancel"))).await
    }

    pub async fn delete(&self, job: JobId) -> Result<(), Error> {
        self.send(self.request(Method::DELETE, &format!("api/v1/jobs/{job}"))).await.map(drop)
    }

    pub async fn log(&self, job: JobId, rank: Option<u32>, to: &mut (impl AsyncWrite + Unpin)) -> Result<(), Error> {
        self.download(self.request(Method::GET, &format!("api/v1/jobs/{job}/log")).query(&[("rank", rank)]), to).await
    }

    /// Yields [`skep_protocol::rest::LiveFrame`]s.
    pub async fn live(&self, job: JobId, offset: u64) -> Result<Receiver, Error> {
        let request = self.request(Method::GET, &format!("api/v1/jobs/{job}/live")).query(&[("offset", offset)]);
        Ok(self.socket(request).await?.1)
    }

    pub async fn files(&self, job: JobId) -> Result<List<File>, Error> {
        self.json(self.request(Method::GET, &format!("api/v1/jobs/{job}/files"))).await
    }

    pub async fn file(&self, job: JobId, path: &FilePath, to: &mut (impl AsyncWrite + Unpin)) -> Result<(), Error> {
        self.download(self.request(Method::GET, &format!("api/v1/jobs/{job}/files/{path}")), to).await
    }

    pub async fn nodes(&self) -> Result<List<Node>, Error> {
        self.json(self.request(Method::GET, "api/v1/nodes")).await
    }
}
