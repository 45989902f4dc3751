//! Finds out who sent a request.

use axum::extract::FromRequestParts;
use axum::http::header;
use axum::http::request::Parts;
use skep_engine::{Engine, Error, NodeLogin, SESSION_USER_KEY, is_same_secret};
use skep_model::User;
use tower_sessions::Session;

use super::connections::{Connection, Holder, count_connection};
use super::problem::{Problem, Result};
use crate::workers::commands::TaskActor;

/// A login keeps a secret under this key. All its forms carry it, and no other site can know it.
pub const SESSION_CSRF_KEY: &str = "csrf";

const NEEDS_TOKEN: &str = "This needs an API token, sent as \"Authorization: Bearer TOKEN\".";

/// A user with an API token, or with a browser's login. To change anything, a login must send its
/// secret in a header.
pub(crate) struct Caller(pub User);

/// The owner of a request's token. A layer that has looked them up leaves this in the request.
#[derive(Clone)]
pub(super) struct TokenOwner(pub User);

impl FromRequestParts<Engine> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self> {
        // The worker limits a task's connections, and they must not shut its owner out of the portal.
        if let Some(TaskActor(user)) = parts.extensions.get() {
            return Ok(Self(user.clone()));
        }

        let user = if let Some(TokenOwner(user)) = parts.extensions.remove() {
            user
        } else if let Some(token) = bearer_token(parts) {
            engine.accounts.tokens.user_of(token).await?
        } else {
            logged_in_user(parts, engine)
                .await?
                .ok_or(Error::Unauthenticated(NEEDS_TOKEN))?
        };
        count_connection(parts, user.id)?;
        Ok(Self(user))
    }
}

async fn logged_in_user(parts: &Parts, engine: &Engine) -> skep_engine::Result<Option<User>> {
    let Some(session) = parts.extensions.get::<Session>() else {
        return Ok(None);
    };
    if parts.method.is_safe() || has_csrf_secret(parts, session).await {
        session_user(engine, session).await
    } else {
        Ok(None)
    }
}

pub async fn session_user(engine: &Engine, session: &Session) -> skep_engine::Result<Option<User>> {
    let id = session
        .get(SESSION_USER_KEY)
        .await
        .map_err(Error::internal)?;
    match id {
        Some(id) => engine.accounts.logins.user_with_id(id).await,
        None => Ok(None),
    }
}

async fn has_csrf_secret(parts: &Parts, session: &Session) -> bool {
    let given = parts
        .headers
        .get("x-csrf-token")
        .and_then(|given| given.to_str().ok());
    let expected: Option<String> = session.get(SESSION_CSRF_KEY).await.unwrap_or_default();
    given
        .zip(expected)
        .is_some_and(|(given, expected)| is_same_secret(given, &expected))
}

/// The API token that a request came with, if it came with one.
pub(crate) struct Bearer(pub Option<String>);

impl FromRequestParts<Engine> for Bearer {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Engine) -> Result<Self> {
        Ok(Self(bearer_token(parts).map(Into::into)))
    }
}

/// A worker with its node's credential.
pub(crate) struct CallingNode(pub NodeLogin);

impl FromRequestParts<Engine> for CallingNode {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self> {
        let credential = bearer_token(parts).unwrap_or_default();
        let admission = &engine.workers.admission;
        let node = admission.node_with_credential(credential).await?;
        Connection::of(parts).assign_to(Holder::Node)?;
        Ok(Self(node))
    }
}

pub(crate) fn bearer_token(parts: &Parts) -> Option<&str> {
    let authorization = parts.headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = authorization.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
