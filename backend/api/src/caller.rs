//! Who is asking.

use axum::extract::FromRequestParts;
use axum::http::header;
use axum::http::request::Parts;
use skep_engine::{Engine, Error, SESSION_USER_KEY};
use skep_model::{NodeName, User};
use tower_sessions::Session;

use crate::problem::{Problem, Result};

/// A user with an API token. A browser's login counts too, but only for reading, so the API has no
/// request that another site could forge.
pub(crate) struct Caller(pub User);

/// A worker with its node's credential.
pub(crate) struct CallingNode(pub NodeName);

fn bearer(parts: &Parts) -> Option<&str> {
    let (scheme, token) = parts.headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub async fn session_user(engine: &Engine, session: &Session) -> skep_engine::Result<Option<User>> {
    match session.get(SESSION_USER_KEY).await.map_err(Error::internal)? {
        Some(id) => engine.user_with_id(id).await,
        None => Ok(None),
    }
}

impl FromRequestParts<Engine> for Caller {
    type Rejection = Problem;
    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self> {
        let user = match (bearer(parts), parts.extensions.get::<Session>()) {
            (Some(token), _) => Some(engine.user_with_token(token).await?),
            (None, Some(session)) if parts.method.is_safe() => session_user(engine, session).await?,
            (None, _) => None,
        };
        Ok(Self(
            user.ok_or(Error::Unauthenticated("This needs an API token, sent as \"Authorization: Bearer TOKEN\"."))?,
        ))
    }
}

impl FromRequestParts<Engine> for CallingNode {
    type Rejection = Problem;
    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self> {
        Ok(Self(engine.node_with_credential(bearer(parts).unwrap_or_default()).await?))
    }
}
