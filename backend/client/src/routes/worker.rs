//! The routes that a worker calls.

use std::io;

use reqwest::{Body, Method, RequestBuilder, header};
use skep_model::home::FolderQuota;
use skep_model::{Chunk, Content, Digest, TaskId};
use skep_protocol::transfer::{ContentOffer, Served};
use skep_protocol::worker::{
    ANSWERS_PATH, CONNECT_PATH, HOMES_PATH, HomesLocation, Identity, Inheritance, JOIN_PATH, Join,
    Pack, Recovered, RecoveryTerms, SERVED_HEADER, TASKS_PATH,
};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::ReaderStream;

use crate::transfer::BUFFER_BYTES;
use crate::{Client, Error, PartialDownload, Receiver, Sender, TransferMeter, Uploads};

impl Client {
    pub async fn join(&self, join: &Join) -> Result<Identity, Error> {
        let request = self.request(Method::POST, JOIN_PATH).json(join);
        self.json(request).await
    }

    pub async fn connect_worker(&self) -> Result<(Sender, Receiver), Error> {
        self.socket(self.request(Method::GET, CONNECT_PATH)).await
    }

    pub(crate) fn task_request(&self, method: Method, task: TaskId, route: &str) -> RequestBuilder {
        self.request(method, &format!("{TASKS_PATH}/{task}/{route}"))
    }

    pub async fn fetch_content(
        &self,
        task: TaskId,
        digest: &Digest,
        partial: &mut PartialDownload,
        meter: &TransferMeter,
    ) -> Result<(), Error> {
        let request = self.task_request(Method::GET, task, &format!("contents/{digest}"));
        self.download_rest(request, partial, meter).await
    }

    /// Returns the contents one after another.
    pub async fn fetch_small_contents(
        &self,
        task: TaskId,
        contents: &[Content],
    ) -> Result<Vec<u8>, Error> {
        let wanted = ContentOffer {
            contents: contents.to_vec(),
        };
        let request = self
            .task_request(Method::POST, task, "contents")
            .json(&wanted);

        let mut body = Vec::new();
        self.download(request, &mut body).await?;
        Ok(body)
    }

    /// Returns what the server still wants of the task, or `None` if it has no more use for it.
    pub async fn claim(&self, task: TaskId) -> Result<Option<RecoveryTerms>, Error> {
        let request = self.task_request(Method::GET, task, "claim");
        match self.json(request).await {
            Err(Error::Refused(problem)) if problem.status == 404 => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub async fn send_output(&self, task: TaskId, chunks: &[(u64, Chunk)]) -> Result<(), Error> {
        let request = self.task_request(Method::POST, task, "output").json(chunks);
        self.send_without_answer(request).await
    }

    pub async fn finish_recovery(&self, task: TaskId, recovered: &Recovered) -> Result<(), Error> {
        let request = self
            .task_request(Method::POST, task, "recovered")
            .json(recovered);
        self.send_without_answer(request).await
    }

    /// Answers [`skep_protocol::worker::ToWorker::Show`]. `None` says that there is no such file.
    pub async fn answer(
        &self,
        request_id: u64,
        found: Option<(Served, Box<dyn AsyncRead + Send + Unpin>)>,
    ) -> Result<(), Error> {
        let mut request = self.request(Method::POST, &format!("{ANSWERS_PATH}/{request_id}"));
        if let Some((served, content)) = found {
            let description = serde_json::to_vec(&served).map_err(io::Error::from)?;
            let bytes = served.bytes();
            let length = bytes.end - bytes.start;
            let buffer_bytes = BUFFER_BYTES.min(length as usize + 1);
            let body = ReaderStream::with_capacity(content.take(length), buffer_bytes);
            request = request
                .header(SERVED_HEADER, description)
                .header(header::CONTENT_LENGTH, length)
                .body(Body::wrap_stream(body));
        }
        self.send_without_answer(request).await
    }

    pub async fn homes_location(&self) -> Result<HomesLocation, Error> {
        self.json(self.request(Method::GET, HOMES_PATH)).await
    }

    /// Has the server make the folders of the task's owner, and returns the quotas to keep to.
    pub async fn prepare_homes(&self, task: TaskId) -> Result<Vec<FolderQuota>, Error> {
        self.json(self.task_request(Method::POST, task, "homes"))
            .await
    }

    /// Says that the task may have written to those folders without the server's seeing it.
    pub async fn report_home_writes(&self, task: TaskId) -> Result<(), Error> {
        self.send_without_answer(self.task_request(Method::POST, task, "home-writes"))
            .await
    }

    pub async fn inheritance(&self, task: TaskId) -> Result<Inheritance, Error> {
        let request = self.task_request(Method::GET, task, "inheritance");
        self.json(request).await
    }

    pub fn task_uploads(&self, task: TaskId) -> Uploads<'_> {
        Uploads {
            client: self,
            route: format!("{TASKS_PATH}/{task}/uploads"),
            purpose: Default::default(),
        }
    }

    /// `attached` are the contents that the pack says it has attached, in that order.
    pub async fn send_pack(
        &self,
        task: TaskId,
        pack: &Pack,
        attached: &[&[u8]],
    ) -> Result<(), Error> {
        let head = serde_json::to_vec(pack).map_err(io::Error::from)?;
        let head_length = (head.len() as u32).to_be_bytes();
        let mut parts = vec![&head_length[..], &head];
        parts.extend(attached);

        let request = self
            .task_request(Method::POST, task, "files")
            .body(parts.concat());
        self.send_without_answer(request).await
    }
}
