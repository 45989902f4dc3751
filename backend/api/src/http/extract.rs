//! axum's extractors, refusing with a problem document that names the cause.

use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use skep_engine::{Engine, Error};

use crate::problem::{Problem, Result};

pub(crate) const MAX_JSON_BYTES: usize = 256 << 10;

pub(crate) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Sync + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;
    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        Ok(Self(
            path.map_err(|_| Error::NotFound(format!("such thing as {}", parts.uri.path())))?
                .0,
        ))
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
    let fields = || url::form_urlencoded::parse(query.as_bytes());
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(fields())).map_err(
        |error| {
            let name = error.path().to_string();
            Error::invalid(match fields().find(|(given, _)| *given == name) {
                Some((_, value)) => {
                    format!("The address has \"{name}={value}\", which is not understood here.")
                }
                None => format!(
                    "The address lacks a parameter or repeats one: {}.",
                    error.inner()
                ),
            })
        },
    )
}

/// The address at which this caller reaches the server, with no final slash.
pub struct PublicUrl(pub String);

impl FromRequestParts<Engine> for PublicUrl {
    type Rejection = std::convert::Infallible;
    async fn from_request_parts(
        parts: &mut Parts,
        engine: &Engine,
    ) -> std::result::Result<Self, Self::Rejection> {
        let settings = &engine.settings;
        let scheme = if settings.is_encrypted() {
            "https"
        } else {
            "http"
        };
        let from_host = || {
            format!(
                "{scheme}://{}",
                parts.headers.get(axum::http::header::HOST)?.to_str().ok()?
            )
            .parse::<url::Url>()
            .ok()
        };
        let site = |url: url::Url| url.origin().ascii_serialization() + settings.root();
        Ok(Self(
            settings
                .public_url
                .clone()
                .or_else(from_host)
                .map_or_else(|| "URL".into(), site),
        ))
    }
}

/// An empty body, and `null`, are `{}`. The content type is not looked at, since `curl -d` sends a wrong one.
pub(crate) async fn json_bytes(body: Body) -> Result<Bytes> {
    let too_large = |_| {
        Error::TooLarge(format!(
            "The body was cut short, or is larger than the {} KiB allowed.",
            MAX_JSON_BYTES >> 10
        ))
    };
    let bytes = axum::body::to_bytes(body, MAX_JSON_BYTES)
        .await
        .map_err(too_large)?;
    Ok(if bytes.is_empty() || bytes == "null" {
        Bytes::from_static(b"{}")
    } else {
        bytes
    })
}

pub(crate) struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;
    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let bytes = json_bytes(request.into_body()).await?;
        let parsed =
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&bytes));
        Ok(Self(parsed.map_err(|cause| {
            Error::invalid(format!("The body is malformed: {cause}."))
        })?))
    }
}

pub(crate) fn body_stream(
    body: axum::body::Body,
) -> impl futures_util::Stream<Item = skep_engine::Result<axum::body::Bytes>> + Unpin {
    use futures_util::TryStreamExt;
    body.into_data_stream()
        .map_err(|_| skep_engine::Error::invalid("The upload was cut short."))
}
