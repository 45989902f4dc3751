//! Reads the parts of a page's address, and refuses bad ones with a page that says what is wrong.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use crate::web::page::{Refusal, Result, not_found};

pub(crate) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        match axum::extract::Path::from_request_parts(parts, state).await {
            Ok(axum::extract::Path(path)) => Ok(Self(path)),
            Err(_) => Err(not_found().await),
        }
    }
}

/// A field that is empty counts as absent, since a form sends its empty fields too.
pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let fields = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let given = fields.filter(|(name, value)| !value.is_empty() && name != "done");
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(given)
            .finish();
        Ok(Self(skep_api::read_query(&query)?))
    }
}
