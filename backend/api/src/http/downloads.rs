//! Answers with users' files. None is ever served as something that a browser runs.

use std::io::Cursor;
use std::ops::Range;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use image::{ImageFormat, ImageReader, ImageResult, Limits};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use skep_engine::{Archive, Download, Engine, Error};
use skep_model::{FilePath, User};
use skep_protocol::transfer::{Selection, Wanted};

use super::problem::Result;

const MAX_DECODED_IMAGE_BYTES: u64 = 64 << 20;
/// The plain Netpbm formats spend up to four characters on a byte.
const MAX_ENCODED_IMAGE_BYTES: u64 = 4 * MAX_DECODED_IMAGE_BYTES;
const IMAGE_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox";

/// Returns the part of a file that a request asks for.
pub(crate) fn wanted(headers: &HeaderMap) -> Wanted {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.to_owned());
    Wanted {
        range: text(header::RANGE),
        if_range: text(header::IF_RANGE),
    }
}

/// Answers with a file's bytes, or with the range of them that was asked for.
pub(crate) fn download(Download { served, body }: Download) -> Response {
    let Range { start, end } = served.bytes();
    let status = match served.selection {
        Selection::Whole => StatusCode::OK,
        Selection::Part(_) => StatusCode::PARTIAL_CONTENT,
        Selection::Nothing => StatusCode::RANGE_NOT_SATISFIABLE,
    };
    let content_range = match served.selection {
        Selection::Whole => None,
        Selection::Part(_) => Some(format!("bytes {start}-{}/{}", end - 1, served.size)),
        Selection::Nothing => Some(format!("bytes */{}", served.size)),
    };

    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, (end - start).to_string()),
        (header::ACCEPT_RANGES, "bytes".to_owned()),
        (header::ETAG, format!("\"{}\"", served.tag)),
    ];
    let range_header = content_range.map(|range| [(header::CONTENT_RANGE, range)]);
    (status, headers, range_header, Body::from_stream(body)).into_response()
}

/// Answers with a file that a browser saves under its own name.
pub(crate) fn attachment(path: &str, file: Download) -> Response {
    (save_as(path), download(file)).into_response()
}

pub(crate) fn csv(name: &str, content: Vec<u8>) -> Response {
    let content_type = [(header::CONTENT_TYPE, "text/csv; charset=utf-8")];
    (save_as(name), content_type, content).into_response()
}

pub(crate) fn text(name: &str, content: String) -> Response {
    (save_as(name), content).into_response()
}

pub(crate) fn zip(archive: Archive) -> Response {
    let disposition = save_as(&format!("{}.zip", archive.name));
    let content_type = [(header::CONTENT_TYPE, "application/zip")];
    let body = Body::from_stream(archive.into_stream());
    (disposition, content_type, body).into_response()
}

/// Answers with an image in a format that browsers show. It stays an attachment, so a browser draws
/// an SVG within a page and never opens it as a page.
pub(crate) async fn image(
    engine: &Engine,
    user: &User,
    path: &str,
    file: Download,
) -> Result<Response> {
    let media_type = path
        .parse::<FilePath>()
        .ok()
        .and_then(|path| path.image_type());
    let Some(media_type) = media_type else {
        return Err(Error::invalid(format!("\"{path}\" is not named like an image.")).into());
    };
    let is_netpbm = media_type.ends_with("anymap");
    if !is_netpbm {
        return Ok((image_headers(media_type), attachment(path, file)).into_response());
    }

    let permit = engine.content.stored.permit_to_convert(user).await;
    let netpbm = file
        .read(MAX_ENCODED_IMAGE_BYTES)
        .await
        .map_err(Error::from)?;
    let conversion = tokio::task::spawn_blocking(move || {
        // The conversion goes on even if the client hangs up, so it must keep the permit.
        let _permit = permit;
        netpbm_to_png(netpbm)
    });
    let png = conversion
        .await
        .map_err(Error::internal)?
        .map_err(|cause| Error::invalid(format!("\"{path}\" cannot be shown: {cause}.")))?;

    let disposition = save_as(&format!("{path}.png"));
    Ok((image_headers("image/png"), disposition, png).into_response())
}

fn image_headers(media_type: &str) -> [(HeaderName, &str); 2] {
    [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, IMAGE_POLICY),
    ]
}

/// Programs often write Netpbm's formats, and no browser shows them.
fn netpbm_to_png(netpbm: Vec<u8>) -> ImageResult<Vec<u8>> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_IMAGE_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(netpbm), ImageFormat::Pnm);
    reader.limits(limits);

    let mut png = Cursor::new(Vec::new());
    reader.decode()?.write_to(&mut png, ImageFormat::Png)?;
    Ok(png.into_inner())
}

/// Returns the header that has a client save the answer under the last part of `path`.
fn save_as(path: &str) -> [(HeaderName, String); 1] {
    let name = path.rsplit('/').next().unwrap_or_default();
    let encoded = utf8_percent_encode(name, NON_ALPHANUMERIC);

    // The plain name is for clients that do not know RFC 8187.
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    let plain = name.replace(|character| !is_plain(character), "_");
    let value = format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{encoded}");
    [(header::CONTENT_DISPOSITION, value)]
}
