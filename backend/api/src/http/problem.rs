//! Errors as RFC 9457 problem documents. The codes are released names.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use skep_engine::Error;
use skep_model::Choices;
use skep_protocol::rest;

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub code: &'static str,
    pub detail: String,
    pub choices: Option<Box<Choices>>,
    pub affected: Box<[rest::Affected]>,
    retry_after_s: Option<u64>,
}

pub(crate) type Result<T> = std::result::Result<T, Problem>;

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl Into<String>) -> Self {
        Self {
            status,
            code,
            detail: detail.into(),
            choices: None,
            affected: Box::default(),
            retry_after_s: None,
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (status, code) = match &error {
            Error::Unauthenticated(_) => (StatusCode::UNAUTHORIZED, "unauthenticated"),
            Error::Forbidden(_) => (StatusCode::FORBIDDEN, "forbidden"),
            Error::NotFound(_) => (StatusCode::NOT_FOUND, "not_found"),
            Error::Invalid(_) => (StatusCode::UNPROCESSABLE_ENTITY, "invalid"),
            Error::Ambiguous(..) => (StatusCode::UNPROCESSABLE_ENTITY, "ambiguous"),
            Error::OverQuota(_) => (StatusCode::PAYLOAD_TOO_LARGE, "over_quota"),
            Error::NeverFits(_) => (StatusCode::UNPROCESSABLE_ENTITY, "never_fits"),
            Error::KeyReused => (StatusCode::UNPROCESSABLE_ENTITY, "idempotency_key_reused"),
            Error::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Error::NameTaken(_) => (StatusCode::CONFLICT, "name_taken"),
            Error::NodeAway(_) => (StatusCode::SERVICE_UNAVAILABLE, "node_away"),
            Error::Changed(_) => (StatusCode::PRECONDITION_FAILED, "changed"),
            Error::WrongState(_) => (StatusCode::CONFLICT, "wrong_state"),
            Error::QueueFull(_) => (StatusCode::CONFLICT, "queue_full"),
            Error::Overlap(_) => (StatusCode::CONFLICT, "overlap"),
            Error::AffectsJobs(..) => (StatusCode::CONFLICT, "affects_jobs"),
            Error::Throttled(_) => (StatusCode::TOO_MANY_REQUESTS, "throttled"),
            Error::TooManyConnections(_) => (StatusCode::TOO_MANY_REQUESTS, "too_many_connections"),
            Error::DirectoryDown => (StatusCode::SERVICE_UNAVAILABLE, "directory_down"),
            Error::DiskFull => (StatusCode::INSUFFICIENT_STORAGE, "disk_full"),
            Error::Damaged(_) => (StatusCode::INTERNAL_SERVER_ERROR, "damaged"),
            Error::Internal => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        };
        let retry_after_s = if let Error::Throttled(seconds) = error {
            Some(seconds)
        } else {
            None
        };
        let detail = error.to_string();
        let plain = Self {
            retry_after_s,
            ..Self::new(status, code, detail)
        };
        match error {
            Error::Ambiguous(_, choices) => Self {
                choices: Some(choices),
                ..plain
            },
            Error::AffectsJobs(_, affected) => Self { affected, ..plain },
            _ => plain,
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let title = self
            .status
            .canonical_reason()
            .unwrap_or_default()
            .to_owned();
        let document = rest::Problem {
            title,
            status: self.status.as_u16(),
            code: self.code.to_owned(),
            detail: self.detail,
            choices: self.choices,
            affected: self.affected,
        };
        let mut response = (
            self.status,
            [(header::CONTENT_TYPE, MEDIA_TYPE)],
            Json(document),
        )
            .into_response();
        response.headers_mut().extend(
            self.retry_after_s
                .map(|seconds| (header::RETRY_AFTER, seconds.into())),
        );
        if self.status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
