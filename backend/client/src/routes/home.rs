//! The routes about a user's home folder.

use reqwest::{Body, Method, header};
use skep_model::{FilePath, JobId};
use skep_protocol::rest::{Added, Home, HomeFile, HomeFilter, List, Move, SaveResults, Unpack};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use crate::multipart::READ_BYTES;
use crate::{Client, Error, LocalFile, PartialDownload, TransferMeter};

impl Client {
    /// Here and below, `group` chooses that group's folder in place of the home folder.
    pub async fn home(&self, group: Option<&str>) -> Result<Home, Error> {
        let request = self.api(Method::GET, "home").query(&[("group", group)]);
        self.json(request).await
    }

    /// Returns the files of all pages.
    pub async fn home_files(&self, path: Option<String>) -> Result<Vec<HomeFile>, Error> {
        let mut filter = HomeFilter {
            path,
            ..HomeFilter::default()
        };
        let mut files = Vec::new();
        loop {
            let request = self.api(Method::GET, "home/files").query(&filter);
            let page: List<HomeFile> = self.json(request).await?;
            files.extend(page.items);
            filter.cursor = page.next;
            if filter.cursor.is_none() {
                return Ok(files);
            }
        }
    }

    pub async fn put_home_file(
        &self,
        group: Option<&str>,
        file: &LocalFile,
    ) -> Result<Added, Error> {
        let mut request = self
            .api(Method::PUT, &format!("home/files/{}", file.name))
            .query(&file.facts)
            .query(&[("group", group)]);
        if file.facts.digest.is_none() {
            let content = tokio::fs::File::open(&file.path).await?.take(file.size);
            let body = Body::wrap_stream(ReaderStream::with_capacity(content, READ_BYTES));
            request = request.header(header::CONTENT_LENGTH, file.size).body(body);
        }
        self.json(request).await
    }

    pub async fn home_file(
        &self,
        group: Option<&str>,
        path: &FilePath,
        partial: &mut PartialDownload,
        meter: &TransferMeter,
    ) -> Result<(), Error> {
        let request = self
            .api(Method::GET, &format!("home/files/{path}"))
            .query(&[("group", group)]);
        self.download_rest(request, partial, meter).await
    }

    pub async fn delete_from_home(
        &self,
        group: Option<&str>,
        path: &FilePath,
    ) -> Result<(), Error> {
        let request = self
            .api(Method::DELETE, &format!("home/files/{path}"))
            .query(&[("group", group)]);
        self.send_without_answer(request).await
    }

    pub async fn move_in_home(&self, paths: &Move) -> Result<Added, Error> {
        let request = self.api(Method::POST, "home/move").json(paths);
        self.json(request).await
    }

    pub async fn unpack_in_home(&self, archive: &Unpack) -> Result<Added, Error> {
        let request = self.api(Method::POST, "home/unpack").json(archive);
        self.json(request).await
    }

    pub async fn save_results(&self, job: JobId, choice: &SaveResults) -> Result<Added, Error> {
        let request = self
            .api(Method::POST, &format!("jobs/{job}/save"))
            .json(choice);
        self.json(request).await
    }
}
