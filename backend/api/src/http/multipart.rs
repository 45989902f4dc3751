//! Reads uploads of several parts, for the API and for the pages' forms.

use axum::extract::multipart::{Field, MultipartError};
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Request};
use axum::http::{HeaderMap, header};
use futures_util::TryStreamExt;
use skep_engine::{Engine, Error, Result, Upload};
use skep_protocol::transfer::ListedFile;

use super::extract::{MAX_JSON_BYTES, announced_length};

/// Beyond the files themselves, a body has this much room for the spec.
const ENVELOPE_BYTES: u64 = 1 << 20;
/// It also has this much room for the headers of each part.
const PART_HEADER_BYTES: u64 = 600;
const MAX_LIST_BYTES: usize = 24 << 20;

pub(crate) fn is_multipart(headers: &HeaderMap) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE);
    content_type.is_some_and(|value| {
        value
            .as_bytes()
            .to_ascii_lowercase()
            .starts_with(b"multipart/")
    })
}

/// Begins to read a multipart body. One that announces itself as too large is refused at once.
pub async fn read_multipart(engine: &Engine, mut request: Request) -> Result<Multipart> {
    let header_bytes = PART_HEADER_BYTES * u64::from(engine.settings.input_file_limit());
    let limit = engine.settings.upload_limit() + ENVELOPE_BYTES + header_bytes;
    if announced_length(request.headers()).is_some_and(|length| length > limit) {
        return Err(engine.content.uploads.too_large());
    }

    DefaultBodyLimit::max(limit as usize).apply(&mut request);
    Multipart::from_request(request, &())
        .await
        .map_err(|rejection| Error::invalid(format!("{}.", rejection.body_text())))
}

/// Adds the file in a part to the upload.
pub async fn read_file(upload: &mut Upload, field: Field<'_>) -> Result<()> {
    let Some(name) = field.file_name().map(str::to_owned) else {
        let advice = "A file part needs a file name. With curl, write -F file=@hello.c";
        return Err(Error::invalid(advice));
    };
    // A browser sends an empty name when no file was chosen.
    if name.is_empty() {
        return Ok(());
    }
    upload.add(&name, field.map_err(unreadable)).await
}

pub async fn read_text(field: Field<'_>) -> Result<String> {
    TextPart::new(field).finish(MAX_JSON_BYTES).await
}

/// Reads the part that lists the files, for [`Upload::apply_list`].
pub async fn read_list(upload: &mut Upload, field: Field<'_>) -> Result<Vec<ListedFile>> {
    let mut part = TextPart::new(field);
    let is_short = part.ends_within(MAX_JSON_BYTES).await?;
    if !is_short {
        upload.acquire_permit_for_long_list().await;
    }

    let json = part.finish(MAX_LIST_BYTES).await?;
    serde_json::from_str(&json).map_err(|error| {
        Error::invalid(format!(
            "The part \"manifest\" is not a list of files: {error}."
        ))
    })
}

pub(crate) fn unreadable(error: MultipartError) -> Error {
    let cause = error.body_text();
    Error::invalid(format!(
        "The upload was cut short or is malformed: {cause}."
    ))
}

/// A part that is not a file, with what has been read of it so far.
struct TextPart<'a> {
    field: Field<'a>,
    bytes: Vec<u8>,
}

impl<'a> TextPart<'a> {
    fn new(field: Field<'a>) -> Self {
        Self {
            field,
            bytes: Vec::new(),
        }
    }

    /// Reads on until the part ends or has more than `max_bytes`, and returns whether it ended.
    async fn ends_within(&mut self, max_bytes: usize) -> Result<bool> {
        while self.bytes.len() <= max_bytes {
            match self.field.chunk().await.map_err(unreadable)? {
                Some(chunk) => self.bytes.extend_from_slice(&chunk),
                None => return Ok(true),
            }
        }
        Ok(false)
    }

    async fn finish(mut self, max_bytes: usize) -> Result<String> {
        if !self.ends_within(max_bytes).await? {
            let max_kib = max_bytes >> 10;
            let detail = format!("A part that is not a file may have at most {max_kib} KiB.");
            return Err(Error::TooLarge(detail));
        }
        String::from_utf8(self.bytes)
            .map_err(|_| Error::invalid("A part that is not a file must be UTF-8 text."))
    }
}
