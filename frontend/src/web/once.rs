//! Makes each form act once, however often it is sent.
//!
//! The forms of every page carry a random value that belongs to that page. A form that arrives
//! again with the same contents gets the first one's response. That response is always a redirect,
//! so reloading repeats nothing. An action may have something to show, either a message or a whole
//! page with a secret. That outcome is kept here, and the redirect leads to it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use skep_engine::{Engine, Error, new_secret};
use url::form_urlencoded;

use crate::web::forms::malformed;
use crate::web::page::{Result, redirect, render};
use crate::web::session::Visitor;

/// The query parameter that names a kept outcome.
pub(crate) const OUTCOME_PARAMETER: &str = "done";
const MAX_AGE: Duration = Duration::from_secs(600);
const MAX_ENTRIES: usize = 2000;
const MAX_OUTCOME_BYTES: usize = 32 << 20;

/// The thing that an action leaves for the next page to show.
#[derive(Clone)]
enum Outcome {
    Message(String),
    Page(Bytes),
}

impl Outcome {
    fn size(&self) -> usize {
        match self {
            Self::Message(text) => text.len(),
            Self::Page(page) => page.len(),
        }
    }
}

/// Redirects to `url`, where the page begins with `message`.
pub(crate) fn redirect_with_message(url: &str, message: impl Into<String>) -> Response {
    let mut response = redirect(url);
    response
        .extensions_mut()
        .insert(Outcome::Message(message.into()));
    response
}

/// Redirects to `url`, where `page` is shown in place of the usual page for a few minutes.
pub(crate) fn redirect_to_page(url: &str, page: &impl askama::Template) -> Response {
    let mut response = redirect(url);
    response
        .extensions_mut()
        .insert(Outcome::Page(render(page).into()));
    response
}

tokio::task_local! {
    static MESSAGE: String;
}

/// Returns the message of the action that led to this page. It is empty on any other page.
pub(crate) fn message() -> String {
    MESSAGE.try_with(String::clone).unwrap_or_default()
}

/// Makes a page that begins with `message`.
pub(crate) async fn with_message<T>(
    message: impl Into<String>,
    page: impl Future<Output = T>,
) -> T {
    MESSAGE.scope(message.into(), page).await
}

/// A response that can be given to several requests.
#[derive(Clone)]
struct BufferedResponse {
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
}

/// The response of an action that may still be running. It is `None` if the action panicked.
type PendingResponse = Shared<BoxFuture<'static, Option<BufferedResponse>>>;

struct Remembered<T> {
    created_at: Instant,
    value: T,
}

impl<T> Remembered<T> {
    fn new(value: T) -> Self {
        Self {
            created_at: Instant::now(),
            value,
        }
    }

    fn is_fresh(&self) -> bool {
        self.created_at.elapsed() < MAX_AGE
    }
}

#[derive(PartialEq, Eq, Hash)]
struct OutcomeKey {
    /// The login's CSRF token, which keeps one login from seeing another's outcome.
    login: String,
    name: String,
}

#[derive(Default)]
struct Cache {
    /// The key is a hash of the whole request, which includes its login's CSRF token.
    responses: HashMap<blake3::Hash, Remembered<PendingResponse>>,
    outcomes: HashMap<OutcomeKey, Remembered<Outcome>>,
}

impl Cache {
    fn evict(&mut self) {
        self.responses.retain(|_, entry| entry.is_fresh());
        self.outcomes.retain(|_, entry| entry.is_fresh());

        if self.responses.len() > MAX_ENTRIES {
            remove_oldest(&mut self.responses);
        }
        while self.outcomes.len() > MAX_ENTRIES || self.outcome_bytes() > MAX_OUTCOME_BYTES {
            remove_oldest(&mut self.outcomes);
        }
    }

    fn outcome_bytes(&self) -> usize {
        self.outcomes.values().map(|entry| entry.value.size()).sum()
    }
}

fn remove_oldest<K, T>(entries: &mut HashMap<K, Remembered<T>>) {
    let oldest = entries.values().map(|entry| entry.created_at).min();
    entries.retain(|_, entry| Some(entry.created_at) != oldest);
}

/// The state of the [`act_once`] middleware.
#[derive(Clone)]
pub(crate) struct RecentActions {
    engine: Engine,
    cache: Arc<Mutex<Cache>>,
}

impl RecentActions {
    pub fn new(engine: Engine) -> Self {
        Self {
            engine,
            cache: Arc::default(),
        }
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().expect("no holder of this lock panics")
    }

    /// Keeps the outcome that the action has left, if any, and makes its redirect lead there.
    fn keep_outcome(&self, login: &str, mut response: Response) -> Response {
        let Some(outcome) = response.extensions_mut().remove::<Outcome>() else {
            return response;
        };

        let location = response
            .headers()
            .get(header::LOCATION)
            .and_then(|location| location.to_str().ok())
            .unwrap_or("/");
        let name = new_secret("done");
        let separator = if location.contains('?') { '&' } else { '?' };
        let url = format!("{location}{separator}{OUTCOME_PARAMETER}={name}");

        let key = OutcomeKey {
            login: login.to_owned(),
            name,
        };
        let mut cache = self.cache();
        cache.outcomes.insert(key, Remembered::new(outcome));
        cache.evict();
        Redirect::to(&url).into_response()
    }

    /// Runs the action in a task of its own, because a second click makes the browser drop the
    /// first request.
    fn spawn(
        &self,
        key: blake3::Hash,
        login: String,
        action: impl Future<Output = Response> + Send + 'static,
    ) -> PendingResponse {
        let actions = self.clone();
        let task = tokio::spawn(async move {
            let (parts, body) = actions.keep_outcome(&login, action.await).into_parts();
            if !parts.status.is_redirection() {
                // The form was refused, so it may be sent again.
                actions.cache().responses.remove(&key);
            }
            let body = axum::body::to_bytes(body, usize::MAX).await.ok()?;
            Some(BufferedResponse {
                status: parts.status,
                headers: parts.headers,
                body,
            })
        });
        task.map(|response| response.ok().flatten())
            .boxed()
            .shared()
    }

    async fn act(&self, login: String, request: Request, next: Next) -> Result {
        let content_type = request.headers().get(header::CONTENT_TYPE);
        if content_type.is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/")) {
            // An upload is too large to hold. The one that makes a job gives its page's random
            // value to the engine as the idempotency key.
            return Ok(self.keep_outcome(&login, next.run(request).await));
        }

        let (parts, body) = request.into_parts();
        let body = Bytes::from_request(Request::new(body), &())
            .await
            .map_err(malformed)?;
        let has_page_token = form_urlencoded::parse(&body).any(|(name, _)| name == "once");
        let key = blake3::Hasher::new()
            .update(login.as_bytes())
            .update(parts.uri.to_string().as_bytes())
            .update(&body)
            .finalize();
        let request = Request::from_parts(parts, Body::from(body));
        if !has_page_token {
            return Ok(self.keep_outcome(&login, next.run(request).await));
        }

        let pending = {
            let mut cache = self.cache();
            cache.evict();
            let start = || Remembered::new(self.spawn(key, login, next.run(request)));
            cache
                .responses
                .entry(key)
                .or_insert_with(start)
                .value
                .clone()
        };
        let response = pending
            .await
            .ok_or_else(|| Error::internal("an action has panicked"))?;
        Ok((response.status, response.headers, response.body).into_response())
    }

    async fn show_outcome(&self, key: OutcomeKey, request: Request, next: Next) -> Response {
        let outcome = self
            .cache()
            .outcomes
            .get(&key)
            .filter(|entry| entry.is_fresh())
            .map(|entry| entry.value.clone());
        match outcome {
            Some(Outcome::Page(page)) => Html(page).into_response(),
            Some(Outcome::Message(message)) => with_message(message, next.run(request)).await,
            None => next.run(request).await,
        }
    }
}

pub(crate) async fn act_once(
    State(actions): State<RecentActions>,
    request: Request,
    next: Next,
) -> Result {
    let query = request.uri().query().unwrap_or_default();
    let outcome_name = form_urlencoded::parse(query.as_bytes())
        .find(|(name, _)| name == OUTCOME_PARAMETER)
        .map(|(_, value)| value.into_owned());
    let is_action = request.method() == Method::POST;
    if !is_action && outcome_name.is_none() {
        return Ok(next.run(request).await);
    }

    let (mut parts, body) = request.into_parts();
    let visitor = Visitor::from_request_parts(&mut parts, &actions.engine).await;
    let request = Request::from_parts(parts, body);
    let Ok(visitor) = visitor else {
        // Without a login, the page itself knows what to do.
        return Ok(next.run(request).await);
    };

    let login = visitor.form_tokens.csrf;
    match outcome_name {
        Some(name) if !is_action => Ok(actions
            .show_outcome(OutcomeKey { login, name }, request, next)
            .await),
        _ => actions.act(login, request, next).await,
    }
}
