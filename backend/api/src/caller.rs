//! Who is asking.

use std::time::Duration;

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

/// The token and the login that a request came with, for one that stays open and must end when they do.
pub(crate) struct Pass {
    engine: Engine,
    token: Option<String>,
    session: Option<String>,
}

impl FromRequestParts<Engine> for Pass {
    type Rejection = Problem;
    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self> {
        let session = parts.extensions.get::<Session>().and_then(Session::id).map(|id| id.to_string());
        Ok(Self { engine: engine.clone(), token: bearer(parts).map(Into::into), session })
    }
}

impl Pass {
    async fn holders(&self) -> [Option<User>; 2] {
        let by_token = async { self.engine.user_with_token(self.token.as_ref()?).await.ok() };
        let by_session = async { self.engine.user_of_session(self.session.as_ref()?).await.ok()? };
        [by_token.await, by_session.await]
    }

    /// Returns when either has stopped working, or its user's role has changed.
    pub async fn lost(self) {
        // A login that expires, and a change from the server's shell, send no signal.
        const LOOK_ANYWAY: Duration = Duration::from_secs(60);
        let mut changes = self.engine.watch_access();
        let first = self.holders().await;
        let mut is_good = first.iter().any(Option::is_some);
        while is_good {
            let _ = tokio::time::timeout(LOOK_ANYWAY, changes.changed()).await;
            is_good = self.holders().await == first;
        }
    }
}
