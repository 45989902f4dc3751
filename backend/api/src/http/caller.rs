//! Who is asking.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequestParts, Request};
use axum::http::header;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use skep_engine::{Engine, Error, NodeLogin, SESSION_USER_KEY};
use skep_model::{Role, User, UserId};
use tower_sessions::Session;

use crate::connections::{Connection, count_connection};
use crate::problem::{Problem, Result};

/// Every form of a login carries this secret, and no other site can know it.
pub const SESSION_CSRF_KEY: &str = "csrf";

/// An upload that sends nothing for this long is given up.
const BODY_STALL: Duration = Duration::from_secs(120);

/// A user with an API token, or with a browser's login. To change anything, the latter must send its secret in a header.
pub(crate) struct Caller(pub User);

/// The API token that a request came with, if it came with one.
pub(crate) struct Bearer(pub Option<String>);

impl FromRequestParts<Engine> for Bearer {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Engine) -> Result<Self> {
        Ok(Self(bearer(parts).map(Into::into)))
    }
}

/// Whose token a request has, where that has been looked up already.
#[derive(Clone)]
struct TokenHolder(User);

/// A worker with its node's credential.
pub(crate) struct CallingNode(pub NodeLogin);

fn bearer(parts: &Parts) -> Option<&str> {
    let (scheme, token) = parts
        .headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub async fn session_user(engine: &Engine, session: &Session) -> skep_engine::Result<Option<User>> {
    match session
        .get(SESSION_USER_KEY)
        .await
        .map_err(Error::internal)?
    {
        Some(id) => engine.accounts.logins.user_with_id(id).await,
        None => Ok(None),
    }
}

async fn has_secret(parts: &Parts, session: &Session) -> bool {
    let given = parts
        .headers
        .get("x-csrf-token")
        .and_then(|given| given.to_str().ok());
    let own: Option<String> = session.get(SESSION_CSRF_KEY).await.unwrap_or_default();
    given
        .zip(own)
        .is_some_and(|(given, own)| skep_engine::is_same_secret(given, &own))
}

impl FromRequestParts<Engine> for Caller {
    type Rejection = Problem;
    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self> {
        if let Some(TokenHolder(user)) = parts.extensions.remove() {
            count_connection(parts, user.id)?;
            return Ok(Self(user));
        }
        let user = match (bearer(parts), parts.extensions.get::<Session>()) {
            (Some(token), _) => Some(engine.accounts.tokens.user_of(token).await?),
            (None, Some(session)) if parts.method.is_safe() || has_secret(parts, session).await => {
                session_user(engine, session).await?
            }
            (None, _) => None,
        };
        let user = user.ok_or(Error::Unauthenticated(
            "This needs an API token, sent as \"Authorization: Bearer TOKEN\".",
        ))?;
        count_connection(parts, user.id)?;
        Ok(Self(user))
    }
}

impl FromRequestParts<Engine> for CallingNode {
    type Rejection = Problem;
    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self> {
        let node = engine
            .workers
            .admission
            .node_with_credential(bearer(parts).unwrap_or_default())
            .await?;
        Connection::of(parts).pass_to_node()?;
        Ok(Self(node))
    }
}

/// The token and the login that a request came with, for one that stays open and must end when they do.
pub(crate) struct Pass {
    engine: Engine,
    token: Option<String>,
    session: Option<String>,
    /// A WebSocket outlives the task that accepted its connection, and must still be counted.
    _connection: Arc<Connection>,
}

impl FromRequestParts<Engine> for Pass {
    type Rejection = Problem;
    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self> {
        let session = parts
            .extensions
            .get::<Session>()
            .and_then(Session::id)
            .map(|id| id.to_string());
        Ok(Self {
            engine: engine.clone(),
            token: bearer(parts).map(Into::into),
            session,
            _connection: Connection::of(parts).clone(),
        })
    }
}

fn rights(users: &[Option<User>; 2]) -> [Option<(UserId, Role)>; 2] {
    users
        .each_ref()
        .map(|user| user.as_ref().map(|user| (user.id, user.role)))
}

impl Pass {
    async fn users(&self) -> [Option<User>; 2] {
        let by_token = async {
            self.engine
                .accounts
                .tokens
                .user_of(self.token.as_ref()?)
                .await
                .ok()
        };
        let by_session = async {
            self.engine
                .accounts
                .logins
                .user_of_session(self.session.as_ref()?)
                .await
                .ok()?
        };
        [by_token.await, by_session.await]
    }

    async fn holders(&self) -> [Option<(UserId, Role)>; 2] {
        rights(&self.users().await)
    }

    /// Returns when either has stopped working, or its user's role has changed.
    pub async fn lost(self) {
        // A login that expires, and a change from the server's shell, send no signal.
        const LOOK_ANYWAY: Duration = Duration::from_secs(60);
        let mut changes = self.engine.accounts.logins.watch_access();
        let first = self.holders().await;
        let mut is_good = first.iter().any(Option::is_some);
        while is_good {
            let _ = tokio::time::timeout(LOOK_ANYWAY, changes.changed()).await;
            is_good = self.holders().await == first;
        }
    }
}

/// A handler learns who is asking before it reads the body, which can be held back for long. So the body
/// breaks off if the pass is lost meanwhile.
pub(crate) async fn guard_body(pass: Pass, request: Request, next: Next) -> Response {
    if request.body().is_end_stream() {
        return next.run(request).await;
    }
    let changes = pass.engine.accounts.logins.watch_access();
    let is_lost = Arc::new(AtomicBool::new(false));
    let users = pass.users().await;
    let (mut parts, body) = request.into_parts();
    let first = rights(&users);
    if let [Some(user), _] = users {
        parts.extensions.insert(TokenHolder(user));
    }
    let state = (
        body.into_data_stream().fuse(),
        pass,
        changes,
        is_lost.clone(),
    );
    let guarded = futures_util::stream::unfold(
        state,
        move |(mut body, pass, mut changes, is_lost)| async move {
            let stalled = |_| Some(Err(axum::Error::new("nothing came for too long")));
            let mut chunk = tokio::time::timeout(BODY_STALL, body.next())
                .await
                .unwrap_or_else(stalled);
            if changes.has_changed().unwrap_or(false) {
                changes.mark_unchanged();
                if pass.holders().await != first && !is_lost.swap(true, Ordering::Relaxed) {
                    chunk = Some(Err(axum::Error::new("the pass is lost")));
                }
            }
            Some((chunk?, (body, pass, changes, is_lost)))
        },
    );
    let response = next
        .run(Request::from_parts(
            parts,
            Body::from_stream(guarded.fuse()),
        ))
        .await;
    if is_lost.load(Ordering::Relaxed) {
        return Problem::from(Error::Unauthenticated(
            "Your access changed while this was being sent.",
        ))
        .into_response();
    }
    response
}
