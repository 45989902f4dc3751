//! What a worker asks of the server.

use reqwest::{Method, RequestBuilder, header};
use skep_model::{Chunk, Content, Digest, TaskId};
use skep_protocol::transfer::{ContentOffer, Served};
use skep_protocol::worker::{
    ANSWERS_PATH, CONNECT_PATH, Identity, Inheritance, JOIN_PATH, Join, Pack, Recovered,
    RecoveryTerms, SERVED_HEADER, TASKS_PATH,
};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::ReaderStream;

use crate::transfer::BUFFER_BYTES;
use crate::{Client, Error, Meter, Partial, Receiver, Sender, Uploads};

impl Client {
    pub async fn join(&self, join: &Join) -> Result<Identity, Error> {
        self.json(self.request(Method::POST, JOIN_PATH).json(join))
            .await
    }

    pub async fn connect_worker(&self) -> Result<(Sender, Receiver), Error> {
        self.socket(self.request(Method::GET, CONNECT_PATH)).await
    }

    fn task_request(&self, method: Method, task: TaskId, rest: &str) -> RequestBuilder {
        self.request(method, &format!("{TASKS_PATH}/{task}/{rest}"))
    }

    pub async fn fetch_content(
        &self,
        task: TaskId,
        digest: &Digest,
        partial: &mut Partial,
        meter: &Meter,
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
        let mut all = Vec::new();
        self.download(
            self.task_request(Method::POST, task, "contents")
                .json(&wanted),
            &mut all,
        )
        .await?;
        Ok(all)
    }

    /// `None` if the server has no more use for the task.
    pub async fn claim(&self, task: TaskId) -> Result<Option<RecoveryTerms>, Error> {
        match self
            .json(self.task_request(Method::GET, task, "claim"))
            .await
        {
            Err(Error::Refused(problem)) if problem.status == 404 => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub async fn send_output(&self, task: TaskId, chunks: &[(u64, Chunk)]) -> Result<(), Error> {
        self.send(self.task_request(Method::POST, task, "output").json(chunks))
            .await
            .map(drop)
    }

    pub async fn finish_recovery(&self, task: TaskId, recovered: &Recovered) -> Result<(), Error> {
        self.send(
            self.task_request(Method::POST, task, "recovered")
                .json(recovered),
        )
        .await
        .map(drop)
    }

    /// Answers [`skep_protocol::worker::ToWorker::Show`]. `None` says that there is no such file.
    pub async fn answer(
        &self,
        request: u64,
        found: Option<(Served, Box<dyn AsyncRead + Send + Unpin>)>,
    ) -> Result<(), Error> {
        let mut request = self.request(Method::POST, &format!("{ANSWERS_PATH}/{request}"));
        if let Some((served, content)) = found {
            let bytes = served.bytes();
            let length = bytes.end - bytes.start;
            let body = ReaderStream::with_capacity(
                content.take(length),
                BUFFER_BYTES.min(length as usize + 1),
            );
            request = request
                .header(
                    SERVED_HEADER,
                    serde_json::to_vec(&served).map_err(std::io::Error::from)?,
                )
                .header(header::CONTENT_LENGTH, length)
                .body(reqwest::Body::wrap_stream(body));
        }
        self.send(request).await.map(drop)
    }

    pub async fn inheritance(&self, task: TaskId) -> Result<Inheritance, Error> {
        self.json(self.task_request(Method::GET, task, "inheritance"))
            .await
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
        let head = serde_json::to_vec(pack).map_err(std::io::Error::from)?;
        let length = (head.len() as u32).to_be_bytes();
        let body = [&[&length[..], &head], attached].concat().concat();
        self.send(self.task_request(Method::POST, task, "files").body(body))
            .await
            .map(drop)
    }
}
