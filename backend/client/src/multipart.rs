//! The body of a submission. reqwest's own form opens every file at once and nests a stream for each,
//! which a project of thousands of files does not survive.

use std::io::{self, Cursor};
use std::path::PathBuf;

use futures_util::{StreamExt, TryStreamExt};
use reqwest::{Body, RequestBuilder, header};
use skep_model::{FilePath, JobSpec};
use skep_protocol::transfer::{FileFacts, ListedFile};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use crate::Meter;

/// A file on this machine, and its name on the server.
#[derive(Debug, Clone)]
pub struct LocalFile {
    pub name: FilePath,
    pub path: PathBuf,
    pub size: u64,
    /// With a digest, the server has the content, and it is not sent.
    pub facts: FileFacts,
}

pub(crate) fn attach(
    request: RequestBuilder,
    spec: &JobSpec,
    files: &[LocalFile],
    meter: &Meter,
) -> io::Result<RequestBuilder> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    let boundary = hex::encode(random);
    let heading =
        |name: &str| format!("--{boundary}\r\nContent-Disposition: form-data; name={name}\r\n\r\n");
    let parts: Vec<(String, LocalFile)> = files
        .iter()
        .filter(|file| file.facts.digest.is_none())
        .map(|file| {
            (
                heading(&format!(
                    "file; filename=\"{}\"",
                    file.name.as_str().replace('"', "\\\"")
                )),
                file.clone(),
            )
        })
        .collect();
    let listed = |file: &LocalFile| ListedFile {
        path: file.name.to_string(),
        facts: file.facts.clone(),
    };
    let end = format!(
        "{}{}\r\n{}{}\r\n--{boundary}--\r\n",
        heading("manifest"),
        serde_json::to_string(&Vec::from_iter(files.iter().map(listed)))?,
        heading("spec"),
        serde_json::to_string(spec)?
    );
    let length = parts
        .iter()
        .map(|(heading, file)| heading.len() as u64 + file.size + 2)
        .sum::<u64>()
        + end.len() as u64;

    let open = |(heading, file): (String, LocalFile)| async move {
        let content = tokio::fs::File::open(&file.path).await?.take(file.size);
        io::Result::Ok(ReaderStream::with_capacity(
            Cursor::new(heading).chain(content).chain(&b"\r\n"[..]),
            1 << 16,
        ))
    };
    meter.set(0);
    let meter = meter.clone();
    let body = futures_util::stream::iter(parts)
        .then(open)
        .try_flatten()
        .inspect_ok(move |chunk| meter.advance(chunk.len() as u64))
        .chain(ReaderStream::new(Cursor::new(end)));
    let request = request.header(
        header::CONTENT_TYPE,
        format!("multipart/form-data; boundary={boundary}"),
    );
    Ok(request
        .header(header::CONTENT_LENGTH, length)
        .body(Body::wrap_stream(body)))
}
