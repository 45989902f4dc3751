//! A file's bytes on their way to whoever asked for them.

use std::io;
use std::io::SeekFrom;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt};
use skep_model::{JobFile, User};
use skep_protocol::transfer::{Served, Wanted};
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio_util::io::{ReaderStream, StreamReader};

use crate::content::{Contents, verify_content};
use crate::{Error, Result};

const READ_BYTES: usize = 1 << 20;
/// A file up to this size takes too little memory to need a permit.
const SMALL_BYTES: u64 = 128 << 10;
/// A file up to this size is verified before any of it is sent.
const VERIFIED_FIRST_BYTES: u64 = 64 << 20;

pub struct Download {
    pub served: Served,
    pub body: BoxStream<'static, io::Result<Bytes>>,
}

impl Download {
    /// Reads the file, or its first `max_bytes` bytes.
    pub async fn read(self, max_bytes: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        StreamReader::new(self.body)
            .take(max_bytes)
            .read_to_end(&mut bytes)
            .await?;
        Ok(bytes)
    }
}

/// Passes on `length` bytes, but the last chunk only after a good verdict.
fn ending_after(
    chunks: impl Stream<Item = io::Result<Bytes>>,
    mut length: u64,
    verdict: BoxFuture<'static, Result<()>>,
) -> impl Stream<Item = io::Result<Bytes>> {
    let mut verdict = Some(verdict);
    chunks.and_then(move |chunk| {
        length -= chunk.len() as u64;
        let awaited = if length == 0 { verdict.take() } else { None };
        async move {
            if let Some(verdict) = awaited {
                verdict.await.map_err(io::Error::other)?;
            }
            Ok(chunk)
        }
    })
}

impl Contents {
    /// Downloads an open file that is not stored content, within the user's share of the server.
    pub(crate) async fn download_file(
        &self,
        actor: &User,
        file: std::fs::File,
        served: Served,
    ) -> Result<Download> {
        let mut permit = None;
        if served.size > SMALL_BYTES {
            permit = Some(self.limits.downloads.acquire(actor.id).await);
        }

        let bytes = served.bytes();
        let length = bytes.end - bytes.start;
        let mut file = tokio::fs::File::from_std(file);
        if bytes.start > 0 {
            file.seek(SeekFrom::Start(bytes.start)).await?;
        }
        let chunks =
            ReaderStream::with_capacity(file.take(length), READ_BYTES.min(length as usize + 1));
        let body = chunks.inspect(move |_| {
            let _held = &permit;
        });
        Ok(Download {
            served,
            body: body.boxed(),
        })
    }

    /// Downloads a file within the user's share of the server.
    pub(crate) async fn download_for(
        &self,
        actor: &User,
        stored: &JobFile,
        wanted: &Wanted,
    ) -> Result<Download> {
        if stored.size <= SMALL_BYTES {
            return self.download(stored, wanted).await;
        }
        let permit = self.limits.downloads.acquire(actor.id).await;
        let Download { served, body } = self.download(stored, wanted).await?;
        let body = body.inspect(move |_| {
            let _held = &permit;
        });
        Ok(Download {
            served,
            body: body.boxed(),
        })
    }

    /// A damaged file is refused if that can be known at once. A large one is verified while it is sent,
    /// and its last bytes are withheld until then, so that nobody takes a damaged one for whole.
    pub(crate) async fn download(&self, stored: &JobFile, wanted: &Wanted) -> Result<Download> {
        let blobs = self.blobs.clone();
        let lease = blobs.lease();
        lease.hold(&stored.digest);
        if !blobs.looks_intact(&stored.digest, stored.size)? {
            return Err(Error::damaged(stored));
        }
        let mut file = tokio::fs::File::open(blobs.path(&stored.digest)).await?;

        let served = wanted.select(stored.size, stored.digest.to_string());
        let bytes = served.bytes();
        let length = bytes.end - bytes.start;

        let checked = stored.clone();
        let verification = tokio::task::spawn_blocking(move || {
            let _lease = lease;
            // A player that asks for one range after another must not have the whole file read for each.
            if length < checked.size && blobs.was_intact_lately(&checked.digest)? {
                return Ok(());
            }
            verify_content(&blobs, &checked)
        });
        let mut verdict = verification
            .map(|verdict| verdict.map_err(Error::internal)?)
            .boxed();
        if stored.size <= VERIFIED_FIRST_BYTES {
            verdict.await?;
            verdict = std::future::ready(Ok(())).boxed();
        }

        if bytes.start > 0 {
            file.seek(SeekFrom::Start(bytes.start)).await?;
        }
        let buffer_bytes = READ_BYTES.min(length as usize + 1);
        let chunks = ReaderStream::with_capacity(file.take(length), buffer_bytes);
        Ok(Download {
            served,
            body: ending_after(chunks, length, verdict).boxed(),
        })
    }
}
