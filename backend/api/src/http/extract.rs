//! Reads a request's path, query and body. Unlike axum's own extractors, these refuse with a
//! problem document that names the cause.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use futures_util::{Stream, TryStreamExt};
use serde::de::DeserializeOwned;
use skep_engine::{Engine, Error};
use url::{Url, form_urlencoded};

use super::problem::{Problem, Result};

pub(super) const MAX_JSON_BYTES: usize = 256 << 10;
const MAX_WAIT_S: f64 = 3600.0;

pub(crate) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Sync + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        match axum::extract::Path::from_request_parts(parts, state).await {
            Ok(axum::extract::Path(value)) => Ok(Self(value)),
            Err(_) => Err(Error::NotFound(format!("such thing as {}", parts.uri.path())).into()),
        }
    }
}

pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Ok(Self(read_query(parts.uri.query().unwrap_or_default())?))
    }
}

/// Reads the part of an address after its question mark. The error names the parameter at fault.
pub fn read_query<T: DeserializeOwned>(query: &str) -> skep_engine::Result<T> {
    let parameters = || form_urlencoded::parse(query.as_bytes());
    let deserializer = serde_urlencoded::Deserializer::new(parameters());
    let error = match serde_path_to_error::deserialize(deserializer) {
        Ok(value) => return Ok(value),
        Err(error) => error,
    };

    let name = error.path().to_string();
    let message = match parameters().find(|(given, _)| *given == name) {
        Some((_, value)) => {
            format!("The address has \"{name}={value}\", which is not understood here.")
        }
        None => format!(
            "The address lacks a parameter or repeats one: {}.",
            error.inner()
        ),
    };
    Err(Error::invalid(message))
}

/// The address at which this caller reaches the server, with no final slash. If that is not known,
/// it is the placeholder `URL`.
pub struct PublicUrl(pub String);

impl FromRequestParts<Engine> for PublicUrl {
    type Rejection = Infallible;

    async fn from_request_parts(
        parts: &mut Parts,
        engine: &Engine,
    ) -> std::result::Result<Self, Infallible> {
        let settings = &engine.settings;
        let url = settings
            .public_url
            .clone()
            .or_else(|| url_of_host(&parts.headers, settings.is_encrypted()));
        match url {
            Some(url) => Ok(Self(url.origin().ascii_serialization() + settings.root())),
            None => Ok(Self("URL".into())),
        }
    }
}

fn url_of_host(headers: &HeaderMap, is_encrypted: bool) -> Option<Url> {
    let scheme = if is_encrypted { "https" } else { "http" };
    let host = headers.get(header::HOST)?.to_str().ok()?;
    format!("{scheme}://{host}").parse().ok()
}

/// A body of JSON. The content type is not looked at, since `curl -d` sends a wrong one.
pub(crate) struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let bytes = json_bytes(request.into_body()).await?;
        let mut deserializer = serde_json::Deserializer::from_slice(&bytes);
        let value = serde_path_to_error::deserialize(&mut deserializer)
            .map_err(|cause| Error::invalid(format!("The body is malformed: {cause}.")))?;
        Ok(Self(value))
    }
}

/// Reads a body of JSON without parsing it. An empty body and `null` both become `{}`.
pub(crate) async fn json_bytes(body: Body) -> Result<Bytes> {
    let bytes = read_body(body, "body", MAX_JSON_BYTES).await?;
    if bytes.is_empty() || bytes == "null" {
        return Ok(Bytes::from_static(b"{}"));
    }
    Ok(bytes)
}

/// Reads a whole body into memory. A refusal calls it by `noun`.
pub(crate) async fn read_body(body: Body, noun: &str, max_bytes: usize) -> Result<Bytes> {
    axum::body::to_bytes(body, max_bytes).await.map_err(|_| {
        let max_kib = max_bytes >> 10;
        let detail =
            format!("The {noun} was cut short, or is larger than the {max_kib} KiB allowed.");
        Error::TooLarge(detail).into()
    })
}

pub(crate) fn body_stream(body: Body) -> impl Stream<Item = skep_engine::Result<Bytes>> + Unpin {
    body.into_data_stream()
        .map_err(|_| Error::invalid("The upload was cut short."))
}

/// Returns a header's value, or an empty string if it is absent or not ASCII.
pub(crate) fn header_text(headers: &HeaderMap, name: impl header::AsHeaderName) -> &str {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

pub(crate) fn announced_length(headers: &HeaderMap) -> Option<u64> {
    let length = headers.get(header::CONTENT_LENGTH)?;
    length.to_str().ok()?.parse().ok()
}

pub(crate) fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>> {
    let Some(key) = headers.get("idempotency-key") else {
        return Ok(None);
    };
    match key.to_str() {
        Ok(key) => Ok(Some(key.to_owned())),
        Err(_) => Err(Error::invalid("An Idempotency-Key must be ASCII text.").into()),
    }
}

/// Reads the parameter `wait`, which says for how many seconds an answer may be held back.
pub(crate) fn read_wait(seconds: Option<f64>) -> Result<Duration> {
    Duration::try_from_secs_f64(seconds.unwrap_or(0.0).min(MAX_WAIT_S))
        .map_err(|_| Error::invalid("wait is a number of seconds, and cannot be negative.").into())
}
