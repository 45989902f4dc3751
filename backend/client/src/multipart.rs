//! The body of a submission. reqwest's own form opens every file at once and nests a stream for each,
//! which a project of thousands of files does not survive.

use std::io::{self, Cursor};
use std::path::PathBuf;

use futures_util::{StreamExt, TryStreamExt};
use reqwest::{Body, RequestBuilder, header};
use skep_model::{FilePath, JobSpec};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

/// A file on this machine, and its name on the server.
#[derive(Debug, Clone)]
pub struct LocalFile {
    pub name: FilePath,
    pub path: PathBuf,
    pub size: u64,
}

pub(crate) fn attach(
    request: RequestBuilder,
    spec: &JobSpec,
    files: &[LocalFile],
) -> io::Result<RequestBuilder> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    let boundary = hex::encode(random);
    let heading =
        |name: &str| format!("--{boundary}\r\nContent-Disposition: form-data; name={name}\r\n\r\n");
    let parts: Vec<(String, LocalFile)> = files
        .iter()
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
    let end = format!(
        "{}{}\r\n--{boundary}--\r\n",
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
    let body = futures_util::stream::iter(parts)
        .then(open)
        .try_flatten()
        .chain(ReaderStream::new(Cursor::new(end)));
    let request = request.header(
        header::CONTENT_TYPE,
        format!("multipart/form-data; boundary={boundary}"),
    );
    Ok(request
        .header(header::CONTENT_LENGTH, length)
        .body(Body::wrap_stream(body)))
}
