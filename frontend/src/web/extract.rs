//! Reads the parts of a page's URL, and refuses bad ones with a page that says what is wrong.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use serde::de::DeserializeOwned;
use skep_engine::Error;
use skep_model::JobId;
use tower_sessions::cookie::Cookie;
use url::form_urlencoded;

use crate::web::error::{PageError, no_such_page};
use crate::web::once::OUTCOME_PARAMETER;
use crate::web::page::Result;

/// The parameters in a URL's path.
pub(crate) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        match axum::extract::Path::from_request_parts(parts, state).await {
            Ok(axum::extract::Path(path)) => Ok(Self(path)),
            Err(_) => Err(no_such_page()),
        }
    }
}

/// A URL's query. An empty parameter counts as absent, since a form sends its empty fields too.
pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let whole_query = parts.uri.query().unwrap_or_default();
        let given = form_urlencoded::parse(whole_query.as_bytes())
            .filter(|(name, value)| !value.is_empty() && name != OUTCOME_PARAMETER);
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(given)
            .finish();
        Ok(Self(skep_api::read_query(&query)?))
    }
}

/// Reads a job's id from a URL or a form. Text that is no id names a job that does not exist.
pub(crate) fn parse_job_id(text: &str) -> Result<JobId> {
    text.parse()
        .map_err(|_| Error::NotFound(format!("job \"{text}\"")).into())
}

/// Returns the browser's time zone, if the server knows it. Every page's script leaves the zone in
/// a cookie, since a link cannot say in which zone its reader is.
pub(crate) fn browser_time_zone(headers: &HeaderMap) -> Option<String> {
    cookie(headers, "skep_zone").filter(|zone| skep_engine::time_zone(Some(zone)).is_ok())
}

/// Returns the value of the request's first cookie with this name.
pub(crate) fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers
        .get_all(header::COOKIE)
        .into_iter()
        .filter_map(|line| line.to_str().ok());
    let cookie = lines
        .flat_map(Cookie::split_parse)
        .flatten()
        .find(|cookie| cookie.name() == name)?;
    Some(cookie.value().to_owned())
}
