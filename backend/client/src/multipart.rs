//! The body of a submission. reqwest's own form opens every file at once and nests a stream for
//! each, which a project of thousands of files does not survive.

use std::io::{self, Cursor};
use std::path::PathBuf;

use futures_util::{StreamExt, TryStreamExt};
use reqwest::{Body, RequestBuilder, header};
use serde::Serialize;
use skep_model::{FilePath, JobSpec};
use skep_protocol::transfer::{FileFacts, ListedFile};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::ReaderStream;

use crate::TransferMeter;

/// Files are read in pieces of this size.
pub(crate) const READ_BYTES: usize = 64 << 10;
const LINE_END: &[u8] = b"\r\n";

/// A file on this machine, and its name on the server.
#[derive(Debug, Clone)]
pub struct LocalFile {
    pub name: FilePath,
    pub path: PathBuf,
    pub size: u64,
    /// If these include a digest, the server has the content, and it is not sent.
    pub facts: FileFacts,
}

/// The part of the body that holds one file.
struct FilePart {
    heading: String,
    path: PathBuf,
    size: u64,
}

impl FilePart {
    fn new(boundary: &str, file: &LocalFile) -> Self {
        let escaped_name = file.name.as_str().replace('"', "\\\"");
        Self {
            heading: heading(boundary, &format!("file; filename=\"{escaped_name}\"")),
            path: file.path.clone(),
            size: file.size,
        }
    }

    fn length(&self) -> u64 {
        self.size + (self.heading.len() + LINE_END.len()) as u64
    }

    async fn open(self) -> io::Result<ReaderStream<impl AsyncRead>> {
        let content = tokio::fs::File::open(&self.path).await?.take(self.size);
        let part = Cursor::new(self.heading).chain(content).chain(LINE_END);
        Ok(ReaderStream::with_capacity(part, READ_BYTES))
    }
}

/// Gives the request a body with the files that the server lacks, the list of all files, and any
/// spec. Each file is opened only when its turn comes.
pub(crate) fn with_submission(
    request: RequestBuilder,
    spec: Option<&JobSpec>,
    files: &[LocalFile],
    meter: &TransferMeter,
) -> io::Result<RequestBuilder> {
    with_files(request, "spec", spec, files, meter)
}

/// Does the same for any request that comes with files. `details` goes into the part `part_name`.
pub(crate) fn with_files(
    request: RequestBuilder,
    part_name: &str,
    details: Option<&impl Serialize>,
    files: &[LocalFile],
    meter: &TransferMeter,
) -> io::Result<RequestBuilder> {
    let boundary = random_boundary()?;
    let file_parts: Vec<FilePart> = files
        .iter()
        .filter(|file| file.facts.digest.is_none())
        .map(|file| FilePart::new(&boundary, file))
        .collect();
    let tail = closing_parts(&boundary, part_name, details, files)?;
    let length = file_parts.iter().map(FilePart::length).sum::<u64>() + tail.len() as u64;

    meter.set(0);
    let meter = meter.clone();
    let body = futures_util::stream::iter(file_parts)
        .then(FilePart::open)
        .try_flatten()
        .inspect_ok(move |chunk| meter.advance(chunk.len() as u64))
        .chain(ReaderStream::new(Cursor::new(tail)));

    let content_type = format!("multipart/form-data; boundary={boundary}");
    Ok(request
        .header(header::CONTENT_TYPE, content_type)
        .header(header::CONTENT_LENGTH, length)
        .body(Body::wrap_stream(body)))
}

fn random_boundary() -> io::Result<String> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(random))
}

fn heading(boundary: &str, name: &str) -> String {
    format!("--{boundary}\r\nContent-Disposition: form-data; name={name}\r\n\r\n")
}

/// Returns all that follows the files: the manifest, the details and the last boundary.
fn closing_parts(
    boundary: &str,
    part_name: &str,
    details: Option<&impl Serialize>,
    files: &[LocalFile],
) -> io::Result<String> {
    let manifest: Vec<ListedFile> = files
        .iter()
        .map(|file| ListedFile {
            path: file.name.to_string(),
            facts: file.facts.clone(),
        })
        .collect();
    let mut parts = heading(boundary, "manifest") + &serde_json::to_string(&manifest)? + "\r\n";
    if let Some(details) = details {
        parts += &(heading(boundary, part_name) + &serde_json::to_string(details)? + "\r\n");
    }
    Ok(format!("{parts}--{boundary}--\r\n"))
}
