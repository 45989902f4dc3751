//! Ends a long request when the token or the login that it came with stops working.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::extract::{FromRequestParts, Request};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use futures_util::stream::{self, Fuse};
use skep_engine::{Engine, Error};
use skep_model::{Role, User, UserId};
use tokio::sync::watch;
use tokio::time::timeout;
use tower_sessions::Session;

use super::caller::{TokenOwner, bearer_token};
use super::connections::Connection;
use super::problem::{Problem, Result};
use crate::workers::commands::TaskActor;

/// An upload that sends nothing for this long is given up.
const BODY_STALL_TIMEOUT: Duration = Duration::from_secs(120);
/// A login that expires sends no signal, and nor does a change from the server's shell. So the
/// credentials are also checked this often.
const RECHECK_INTERVAL: Duration = Duration::from_secs(60);

/// The token and the login that a request came with.
pub(crate) struct Credentials {
    engine: Engine,
    token: Option<String>,
    session: Option<String>,
    /// The request comes from a task, whose connections end with it.
    is_from_task: bool,
    /// A WebSocket outlives the task that accepted its connection, and must still be counted.
    _connection: Arc<Connection>,
}

impl FromRequestParts<Engine> for Credentials {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self> {
        let session = parts.extensions.get::<Session>().and_then(Session::id);
        Ok(Self {
            engine: engine.clone(),
            token: bearer_token(parts).map(Into::into),
            session: session.map(|id| id.to_string()),
            is_from_task: parts.extensions.get::<TaskActor>().is_some(),
            _connection: Connection::of(parts).clone(),
        })
    }
}

/// What a request's credentials are good for at one moment.
#[derive(PartialEq)]
struct Access {
    by_token: Option<Identity>,
    by_session: Option<Identity>,
}

#[derive(PartialEq)]
struct Identity {
    user: UserId,
    role: Role,
}

impl Identity {
    fn of(user: &User) -> Self {
        Self {
            user: user.id,
            role: user.role,
        }
    }
}

impl Credentials {
    /// Returns when the token or the login has stopped working, or its user's role has changed.
    pub async fn wait_until_lost(self) {
        if self.is_from_task {
            return std::future::pending().await;
        }
        let mut changes = self.engine.accounts.logins.watch_access();
        let initial = self.access().await;
        if initial.by_token.is_none() && initial.by_session.is_none() {
            return;
        }
        loop {
            let _ = timeout(RECHECK_INTERVAL, changes.changed()).await;
            if self.access().await != initial {
                return;
            }
        }
    }

    /// Awaits an answer that may take `max_wait`, and refuses if the credentials are lost meanwhile.
    pub async fn while_waiting<T>(
        self,
        max_wait: Duration,
        answer: impl Future<Output = skep_engine::Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            answer = answer => Ok(answer?),
            () = self.wait_until_lost(), if !max_wait.is_zero() => {
                Err(Error::Unauthenticated("The token or the login has just ended.").into())
            }
        }
    }

    async fn access(&self) -> Access {
        self.access_with(self.token_owner().await.as_ref()).await
    }

    /// Does the same as [`Self::access`], for a token whose owner has just been looked up.
    async fn access_with(&self, token_owner: Option<&User>) -> Access {
        Access {
            by_token: token_owner.map(Identity::of),
            by_session: self.session_owner().await.as_ref().map(Identity::of),
        }
    }

    async fn token_owner(&self) -> Option<User> {
        let token = self.token.as_ref()?;
        self.engine.accounts.tokens.user_of(token).await.ok()
    }

    async fn session_owner(&self) -> Option<User> {
        let session = self.session.as_ref()?;
        let logins = &self.engine.accounts.logins;
        logins.user_of_session(session).await.ok()?
    }
}

/// Breaks a request's body off if its credentials are lost while it is being sent.
///
/// A handler learns who is asking before it reads the body, and a client can hold the body back for
/// a long time.
pub(super) async fn guard_body(credentials: Credentials, request: Request, next: Next) -> Response {
    if request.body().is_end_stream() {
        return next.run(request).await;
    }

    let (mut parts, body) = request.into_parts();
    let changes = credentials.engine.accounts.logins.watch_access();
    let token_owner = credentials.token_owner().await;
    let initial = credentials.access_with(token_owner.as_ref()).await;
    if let Some(user) = token_owner {
        parts.extensions.insert(TokenOwner(user));
    }

    let is_lost = Arc::new(AtomicBool::new(false));
    let guarded = GuardedBody {
        chunks: body.into_data_stream().fuse(),
        credentials,
        initial,
        changes,
        is_lost: is_lost.clone(),
    };
    let request = Request::from_parts(parts, guarded.into_body());
    let response = next.run(request).await;

    if is_lost.load(Ordering::Relaxed) {
        let error = Error::Unauthenticated("Your access changed while this was being sent.");
        return Problem::from(error).into_response();
    }
    response
}

struct GuardedBody {
    chunks: Fuse<BodyDataStream>,
    credentials: Credentials,
    initial: Access,
    /// This is signalled when anybody's access has changed.
    changes: watch::Receiver<()>,
    is_lost: Arc<AtomicBool>,
}

impl GuardedBody {
    fn into_body(self) -> Body {
        let chunks = stream::unfold(self, |mut body| async move {
            let chunk = body.next_chunk().await?;
            Some((chunk, body))
        });
        Body::from_stream(chunks.fuse())
    }

    async fn next_chunk(&mut self) -> Option<std::result::Result<Bytes, axum::Error>> {
        let chunk = match timeout(BODY_STALL_TIMEOUT, self.chunks.next()).await {
            Ok(chunk) => chunk,
            Err(_) => Some(Err(axum::Error::new("nothing came for too long"))),
        };

        if self.changes.has_changed().unwrap_or(false) {
            self.changes.mark_unchanged();
            let is_lost = self.credentials.access().await != self.initial;
            if is_lost && !self.is_lost.swap(true, Ordering::Relaxed) {
                return Some(Err(axum::Error::new("the credentials are lost")));
            }
        }
        chunk
    }
}
