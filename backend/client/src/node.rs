//! What a worker asks of the server.

use reqwest::Method;
use skep_model::{Digest, JobId};
use skep_protocol::worker::{CONNECT_PATH, Identity, JOBS_PATH, JOIN_PATH, Join, StoredBlob};
use tokio::fs::File;

use crate::{Client, Error, Receiver, Sender};

impl Client {
    pub async fn join(&self, join: &Join) -> Result<Identity, Error> {
        self.json(self.request(Method::POST, JOIN_PATH).json(join))
            .await
    }

    pub async fn connect_worker(&self) -> Result<(Sender, Receiver), Error> {
        self.socket(self.request(Method::GET, CONNECT_PATH)).await
    }

    pub async fn fetch_blob(
        &self,
        job: JobId,
        digest: &Digest,
        to: &mut File,
    ) -> Result<(), Error> {
        self.download(
            self.request(Method::GET, &format!("{JOBS_PATH}/{job}/blobs/{digest}")),
            to,
        )
        .await
    }

    pub async fn store_blob(
        &self,
        job: JobId,
        content: impl Into<reqwest::Body>,
    ) -> Result<StoredBlob, Error> {
        self.json(
            self.request(Method::POST, &format!("{JOBS_PATH}/{job}/blobs"))
                .body(content),
        )
        .await
    }
}
