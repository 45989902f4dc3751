//! Turns errors into the problem documents of RFC 9457. Their codes are released names.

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
        let (status, code) = status_and_code(&error);
        let mut problem = Self::new(status, code, error.to_string());
        match error {
            Error::Throttled(seconds) => problem.retry_after_s = Some(seconds),
            Error::Ambiguous(_, choices) => problem.choices = Some(choices),
            Error::AffectsJobs(_, affected) => problem.affected = affected,
            _ => {}
        }
        problem
    }
}

fn status_and_code(error: &Error) -> (StatusCode, &'static str) {
    match error {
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
        Error::ProviderDown => (StatusCode::SERVICE_UNAVAILABLE, "provider_down"),
        Error::DiskFull => (StatusCode::INSUFFICIENT_STORAGE, "disk_full"),
        Error::Damaged(_) => (StatusCode::INTERNAL_SERVER_ERROR, "damaged"),
        Error::Internal => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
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
        let content_type = [(header::CONTENT_TYPE, MEDIA_TYPE)];
        let mut response = (self.status, content_type, Json(document)).into_response();

        let headers = response.headers_mut();
        if let Some(seconds) = self.retry_after_s {
            headers.insert(header::RETRY_AFTER, seconds.into());
        }
        if self.status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
