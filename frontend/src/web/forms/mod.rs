//! Receives forms.
//!
//! Each form is a serde struct beside its handler. Its fields hold text exactly as it was typed, so
//! that a refused form can show it again. The functions in [`parse`] turn that text into values.

pub(crate) mod changes;
mod input;
pub(crate) mod parse;

use std::collections::BTreeMap;

use axum::Form;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use skep_engine::{Engine, Error};

use crate::web::error::PageError;
use crate::web::page::{Result, query_string};
use crate::web::session::Visitor;
pub(crate) use input::Input;

pub(crate) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!(
        "The form did not arrive whole ({cause}). Reload the page and try again."
    ))
}

fn wrong_field() -> Error {
    malformed("a field is missing or wrong")
}

/// A checkbox or a named button. Browsers send one only if it is ticked or pressed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Checkbox {
    pub is_ticked: bool,
}

impl From<bool> for Checkbox {
    fn from(is_ticked: bool) -> Self {
        Self { is_ticked }
    }
}

impl<'de> Deserialize<'de> for Checkbox {
    fn deserialize<D: Deserializer<'de>>(value: D) -> std::result::Result<Self, D::Error> {
        IgnoredAny::deserialize(value)?;
        Ok(Self { is_ticked: true })
    }
}

impl Serialize for Checkbox {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        self.is_ticked.then_some("on").serialize(serializer)
    }
}

/// The URL-encoded fields of a form.
#[derive(Default)]
pub(crate) struct FormBody(Bytes);

impl FormBody {
    pub fn encode(fields: impl Serialize) -> Self {
        Self(query_string(fields).into())
    }

    pub fn read<T: DeserializeOwned>(&self) -> skep_engine::Result<T> {
        serde_urlencoded::from_bytes(&self.0).map_err(|_| wrong_field())
    }

    /// Reads a form that repeats a field, as one does that has a checkbox in each row of a table.
    pub fn read_with_lists<T: DeserializeOwned>(&self) -> skep_engine::Result<T> {
        serde_html_form::from_bytes(&self.0).map_err(|_| wrong_field())
    }

    /// Returns the text of every field by its name.
    pub fn fields(&self) -> BTreeMap<String, String> {
        url::form_urlencoded::parse(&self.0).into_owned().collect()
    }
}

/// A form that a logged-in user has sent from one of our pages, and that is yet to be read.
pub(crate) struct PostedBody(pub Visitor, pub FormBody);

#[derive(Default, Deserialize)]
struct CsrfField {
    csrf: String,
}

impl FromRequest<Engine> for PostedBody {
    type Rejection = PageError;

    async fn from_request(request: Request, engine: &Engine) -> Result<Self> {
        let (mut parts, body) = request.into_parts();
        let visitor = Visitor::from_request_parts(&mut parts, engine).await?;

        let request = Request::from_parts(parts, body);
        let body = FormBody(
            Bytes::from_request(request, engine)
                .await
                .map_err(malformed)?,
        );
        let token: CsrfField = body.read().unwrap_or_default();
        visitor.check_csrf(&token.csrf)?;
        Ok(Self(visitor, body))
    }
}

/// A form that a logged-in user has sent from one of our pages.
pub(crate) struct Posted<T = NoFields>(pub Visitor, pub T);

/// A form that is only a button.
#[derive(Deserialize)]
pub(crate) struct NoFields {}

impl<T: DeserializeOwned> FromRequest<Engine> for Posted<T> {
    type Rejection = PageError;

    async fn from_request(request: Request, engine: &Engine) -> Result<Self> {
        let PostedBody(visitor, body) = PostedBody::from_request(request, engine).await?;
        Ok(Self(visitor, body.read()?))
    }
}

/// A form from before the login. It has no CSRF token, so only the check of its origin protects it.
pub(crate) struct PostedAnonymously<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Engine> for PostedAnonymously<T> {
    type Rejection = PageError;

    async fn from_request(request: Request, engine: &Engine) -> Result<Self> {
        let Form(form) = Form::from_request(request, engine)
            .await
            .map_err(|_| wrong_field())?;
        Ok(Self(form))
    }
}
