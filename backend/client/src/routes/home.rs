//! The REST API of a user's home folder.

use reqwest::{Method, header};
use skep_model::{FilePath, JobId};
use skep_protocol::rest::{Added, Home, HomeFile, HomeFilter, List, Move, SaveResults, Unpack};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use crate::{Client, Error, LocalFile, Meter, Partial};

fn route(path: &FilePath) -> String {
    format!("api/v1/home/files/{path}")
}

impl Client {
    pub async fn home(&self) -> Result<Home, Error> {
        self.json(self.request(Method::GET, "api/v1/home")).await
    }

    /// All the pages.
    pub async fn home_files(&self, path: Option<String>) -> Result<Vec<HomeFile>, Error> {
        let mut filter = HomeFilter { path, cursor: None };
        let mut files = Vec::new();
        loop {
            let page: List<HomeFile> = self
                .json(
                    self.request(Method::GET, "api/v1/home/files")
                        .query(&filter),
                )
                .await?;
            files.extend(page.items);
            filter.cursor = page.next;
            if filter.cursor.is_none() {
                return Ok(files);
            }
        }
    }

    pub async fn home_file(
        &self,
        path: &FilePath,
        partial: &mut Partial,
        meter: &Meter,
    ) -> Result<(), Error> {
        self.download_rest(self.request(Method::GET, &route(path)), partial, meter)
            .await
    }

    pub async fn put_home_file(&self, file: &LocalFile) -> Result<Added, Error> {
        let mut request = self
            .request(Method::PUT, &route(&file.name))
            .query(&file.facts);
        if file.facts.digest.is_none() {
            let content = tokio::fs::File::open(&file.path).await?.take(file.size);
            let body = reqwest::Body::wrap_stream(ReaderStream::with_capacity(content, 1 << 16));
            request = request.header(header::CONTENT_LENGTH, file.size).body(body);
        }
        self.json(request).await
    }

    pub async fn delete_from_home(&self, path: &FilePath) -> Result<(), Error> {
        self.send(self.request(Method::DELETE, &route(path)))
            .await
            .map(drop)
    }

    pub async fn move_in_home(&self, request: &Move) -> Result<Added, Error> {
        self.json(self.request(Method::POST, "api/v1/home/move").json(request))
            .await
    }

    pub async fn unpack_in_home(&self, request: &Unpack) -> Result<Added, Error> {
        self.json(
            self.request(Method::POST, "api/v1/home/unpack")
                .json(request),
        )
        .await
    }

    pub async fn save_results(&self, job: JobId, request: &SaveResults) -> Result<Added, Error> {
        self.json(
            self.request(Method::POST, &format!("api/v1/jobs/{job}/save"))
                .json(request),
        )
        .await
    }
}
