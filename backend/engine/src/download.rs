//! A file's bytes on their way to whoever asked for them.

use std::io::{self, SeekFrom};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use skep_model::Digest;
use skep_protocol::transfer::{Served, Wanted};
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio_util::io::{ReaderStream, StreamReader};

use crate::{Engine, Result};

const READ_BYTES: usize = 1 << 20;

pub struct Download {
    pub served: Served,
    pub body: BoxStream<'static, io::Result<Bytes>>,
}

impl Download {
    /// Reads no more than `most` bytes.
    pub async fn read(self, most: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        StreamReader::new(self.body)
            .take(most)
            .read_to_end(&mut bytes)
            .await?;
        Ok(bytes)
    }
}

impl Engine {
    pub(crate) async fn download(&self, digest: &Digest, wanted: &Wanted) -> Result<Download> {
        let mut file = tokio::fs::File::open(self.store.blobs.path(digest)).await?;
        let served = wanted.select(file.metadata().await?.len(), digest.to_string());
        let bytes = served.bytes();
        let length = bytes.end - bytes.start;
        if bytes.start > 0 {
            file.seek(SeekFrom::Start(bytes.start)).await?;
        }
        let buffer_bytes = READ_BYTES.min(length as usize + 1);
        let body = ReaderStream::with_capacity(file.take(length), buffer_bytes)
            .into_stream()
            .boxed();
        Ok(Download { served, body })
    }
}
