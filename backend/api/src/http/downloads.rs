//! Users' files as answers. None is ever served as something that a browser runs.

use std::io::Cursor;
use std::ops::Range;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use image::ImageFormat;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use skep_engine::{Archive, Download, Engine, Error};
use skep_model::{FilePath, User};
use skep_protocol::transfer::{Selection, Wanted};

use crate::problem::Result;

/// The plain Netpbm formats spend up to four characters on a byte.
const MAX_ENCODED_BYTES: u64 = 4 * MAX_DECODED_BYTES;
const MAX_DECODED_BYTES: u64 = 64 << 20;

fn saved_as(path: &str) -> [(header::HeaderName, String); 1] {
    let name = path.rsplit('/').next().unwrap_or_default();
    // For clients that do not know RFC 8187.
    let plain = name.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c),
        "_",
    );
    let encoded = utf8_percent_encode(name, NON_ALPHANUMERIC);
    [(
        header::CONTENT_DISPOSITION,
        format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{encoded}"),
    )]
}

/// The part of a file that a request asks for.
pub(crate) fn wanted(headers: &HeaderMap) -> Wanted {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.to_owned());
    Wanted {
        range: text(header::RANGE),
        if_range: text(header::IF_RANGE),
    }
}

pub(crate) fn download(Download { served, body }: Download) -> Response {
    let Range { start, end } = served.bytes();
    let size = served.size;
    let (status, range) = match served.selection {
        Selection::Whole => (StatusCode::OK, None),
        Selection::Part(_) => (
            StatusCode::PARTIAL_CONTENT,
            Some(format!("bytes {start}-{}/{size}", end - 1)),
        ),
        Selection::Nothing => (
            StatusCode::RANGE_NOT_SATISFIABLE,
            Some(format!("bytes */{size}")),
        ),
    };
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, (end - start).to_string()),
        (header::ACCEPT_RANGES, "bytes".to_owned()),
        (header::ETAG, format!("\"{}\"", served.tag)),
    ];
    let range = range.map(|range| [(header::CONTENT_RANGE, range)]);
    (status, headers, range, Body::from_stream(body)).into_response()
}

pub(crate) fn attachment(path: &str, file: Download) -> Response {
    (saved_as(path), download(file)).into_response()
}

pub(crate) fn zip(archive: Archive) -> Response {
    let name = saved_as(&format!("{}.zip", archive.name));
    (
        name,
        [(header::CONTENT_TYPE, "application/zip")],
        Body::from_stream(archive.into_stream()),
    )
        .into_response()
}

/// Programs often write Netpbm's formats, and no browser shows them.
fn as_png(file: Vec<u8>) -> image::ImageResult<Vec<u8>> {
    let mut reader = image::ImageReader::with_format(Cursor::new(file), ImageFormat::Pnm);
    let mut limits = image::Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    reader.limits(limits);
    let mut png = Cursor::new(Vec::new());
    reader.decode()?.write_to(&mut png, ImageFormat::Png)?;
    Ok(png.into_inner())
}

/// It stays an attachment, so a browser draws an SVG in a page and never opens it as one.
pub(crate) async fn image(
    engine: &Engine,
    user: &User,
    path: &str,
    file: Download,
) -> Result<Response> {
    let kind = path
        .parse::<FilePath>()
        .ok()
        .and_then(|path| path.image_type());
    let kind =
        kind.ok_or_else(|| Error::invalid(format!("\"{path}\" is not named like an image.")))?;
    let headers = |kind| {
        [
            (header::CONTENT_TYPE, kind),
            (
                header::CONTENT_SECURITY_POLICY,
                "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox",
            ),
        ]
    };
    if !kind.ends_with("anymap") {
        return Ok((headers(kind), attachment(path, file)).into_response());
    }
    let turn = engine.content.stored.permit_to_convert(user).await;
    let file = file.read(MAX_ENCODED_BYTES).await.map_err(Error::from)?;
    let png = tokio::task::spawn_blocking(move || (as_png(file), turn).0)
        .await
        .map_err(Error::internal)?;
    let png =
        png.map_err(|cause| Error::invalid(format!("\"{path}\" cannot be shown: {cause}.")))?;
    Ok((headers("image/png"), saved_as(&format!("{path}.png")), png).into_response())
}
