//! Uploads and downloads that go on from where an earlier try broke off.

use std::collections::HashMap;
use std::io::SeekFrom;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::TryStreamExt;
use reqwest::{Method, RequestBuilder, StatusCode, header};
use skep_model::{Content, Digest};
use skep_protocol::rest::List;
use skep_protocol::transfer::{ContentOffer, MAX_CONTENTS, MissingContent, Piece, Purpose};
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt, BufWriter};
use tokio_util::io::ReaderStream;

use crate::{Client, Error};

pub(crate) const BUFFER_BYTES: usize = 1 << 20;
const RESUME_PAUSE: Duration = Duration::from_secs(1);

/// Counts the bytes that have travelled, over any number of transfers.
#[derive(Clone, Default)]
pub struct TransferMeter {
    total: Arc<AtomicU64>,
    /// The part of `total` that this meter's own transfer has added.
    own: Arc<AtomicU64>,
}

impl TransferMeter {
    /// Returns a meter for one transfer, which adds to this one's total.
    pub fn part(&self) -> Self {
        Self {
            total: self.total.clone(),
            own: Arc::default(),
        }
    }

    /// Sets how far this transfer has come. One that starts again goes back, and so is not counted
    /// twice.
    pub fn set(&self, position: u64) {
        let earlier = self.own.swap(position, Ordering::Relaxed);
        self.total
            .fetch_add(position.wrapping_sub(earlier), Ordering::Relaxed);
    }

    pub fn advance(&self, bytes: u64) {
        self.own.fetch_add(bytes, Ordering::Relaxed);
        self.total.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn total(&self) -> u64 {
        self.total.load(Ordering::Relaxed)
    }
}

/// The place to which a user, or a node for one task, sends large contents.
pub struct Uploads<'a> {
    pub(crate) client: &'a Client,
    pub(crate) route: String,
    pub(crate) purpose: Purpose,
}

impl Uploads<'_> {
    /// Returns those of the contents that the server does not have in full, with how much of each
    /// it has.
    pub async fn lacking(&self, contents: &[Content]) -> Result<HashMap<Digest, u64>, Error> {
        let mut lacking = HashMap::new();
        for contents in contents.chunks(MAX_CONTENTS) {
            let offer = ContentOffer {
                contents: contents.to_vec(),
            };
            let request = self
                .client
                .request(Method::POST, &self.route)
                .query(&self.purpose)
                .json(&offer);
            let answer: List<MissingContent> = self.client.json(request).await?;
            for missing in answer.items {
                lacking.insert(missing.digest, missing.received);
            }
        }
        Ok(lacking)
    }

    /// Sends what the server lacks of a content. After a failure, call it again.
    pub async fn send(
        &self,
        content: &Content,
        open: impl Fn() -> std::io::Result<std::fs::File>,
        meter: &TransferMeter,
    ) -> Result<(), Error> {
        while let Some(offset) = self.resume_offset(content).await? {
            match self.send_from(offset, content, open()?, meter).await {
                Ok(()) => break,
                // The server has not yet noticed that the last try was cut off.
                Err(error) if error.is_outdated() => tokio::time::sleep(RESUME_PAUSE).await,
                Err(error) => return Err(error),
            }
        }
        meter.set(content.size);
        Ok(())
    }

    /// Returns `None` if the server has all of the content.
    async fn resume_offset(&self, content: &Content) -> Result<Option<u64>, Error> {
        let lacking = self.lacking(std::slice::from_ref(content)).await?;
        Ok(lacking.into_values().next())
    }

    async fn send_from(
        &self,
        offset: u64,
        content: &Content,
        file: std::fs::File,
        meter: &TransferMeter,
    ) -> Result<(), Error> {
        let mut file = tokio::fs::File::from(file);
        if file.metadata().await?.len() < content.size {
            return Err(std::io::Error::other("the file has become shorter").into());
        }
        file.seek(SeekFrom::Start(offset)).await?;
        meter.set(offset);

        let length = content.size.saturating_sub(offset);
        let meter = meter.clone();
        let body = ReaderStream::with_capacity(file.take(length), BUFFER_BYTES)
            .inspect_ok(move |chunk| meter.advance(chunk.len() as u64));
        let piece = Piece {
            size: content.size,
            offset,
        };
        let request = self
            .client
            .request(Method::PUT, &format!("{}/{}", self.route, content.digest))
            .query(&piece)
            .header(header::CONTENT_LENGTH, length)
            .body(reqwest::Body::wrap_stream(body));
        self.client.send_without_answer(request).await
    }
}

/// A download that may have been begun before.
pub struct PartialDownload {
    pub file: std::fs::File,
    /// The version of the file that its bytes are from. If that is not known, they are dropped.
    pub tag: Option<String>,
}

impl Client {
    pub fn uploads(&self, purpose: Purpose) -> Uploads<'_> {
        Uploads {
            client: self,
            route: "api/v1/uploads".into(),
            purpose,
        }
    }

    /// Fetches what `partial` lacks. After a failure, call it again.
    pub(crate) async fn download_rest(
        &self,
        mut request: RequestBuilder,
        partial: &mut PartialDownload,
        meter: &TransferMeter,
    ) -> Result<(), Error> {
        // Asking for the last byte again keeps the range valid when the file is already whole.
        let mut offset = partial.file.metadata()?.len().saturating_sub(1);
        if let Some(tag) = &partial.tag
            && offset > 0
        {
            request = request
                .header(header::RANGE, format!("bytes={offset}-"))
                .header(header::IF_RANGE, format!("\"{tag}\""));
        }

        let mut response = self.send(request).await?;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            offset = 0;
        }
        let tag = response
            .headers()
            .get(header::ETAG)
            .and_then(|tag| tag.to_str().ok());
        partial.tag = tag.map(|tag| tag.trim_matches('"').to_owned());
        partial.file.set_len(offset)?;
        meter.set(offset);

        let mut file = tokio::fs::File::from(partial.file.try_clone()?);
        file.seek(SeekFrom::Start(offset)).await?;
        let mut file = BufWriter::with_capacity(BUFFER_BYTES, file);
        let result = loop {
            match response.chunk().await {
                Ok(Some(chunk)) => {
                    file.write_all(&chunk).await?;
                    meter.advance(chunk.len() as u64);
                }
                Ok(None) => break Ok(()),
                Err(error) => break Err(self.connection_error(&error)),
            }
        };

        // What has arrived is saved even after a failure, so that the next try goes on from there.
        file.flush().await?;
        result
    }
}
