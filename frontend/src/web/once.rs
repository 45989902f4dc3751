//! Makes each form act once, however often it is sent.
//!
//! Every page's forms carry a random value of that page's own. A form that arrives again with the same
//! contents gets the first one's answer. That answer is always a redirect, so reloading repeats nothing. What
//! the action has to show, a sentence or a whole page with a secret, is kept here for the redirect to lead to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use skep_engine::{Engine, Error, new_secret};

use crate::web::page::{Result, see};
use crate::web::session::{Visitor, malformed};

/// The part of an address that names a kept result.
const RESULT_PARAMETER: &str = "done";
const LIFE: Duration = Duration::from_secs(600);
const MAX_KEPT: usize = 2000;
const MAX_KEPT_BYTES: usize = 32 << 20;

/// What an action leaves for the page that follows it.
#[derive(Clone)]
enum Outcome {
    Sentence(String),
    Page(Bytes),
}

/// Redirects to `address`, where the page begins with `sentence`.
pub(crate) fn see_and_say(address: &str, sentence: impl Into<String>) -> Response {
    let mut response = see(address);
    response
        .extensions_mut()
        .insert(Outcome::Sentence(sentence.into()));
    response
}

/// Redirects to `address`, where `page` is shown in place of the usual one for a few minutes.
pub(crate) fn see_once(address: &str, page: &impl askama::Template) -> Response {
    let mut response = see(address);
    response
        .extensions_mut()
        .insert(Outcome::Page(crate::web::page::fragment(page).into()));
    response
}

tokio::task_local! {
    static SENTENCE: String;
}

/// What the action that led to this page has to say. It is empty on any other page.
pub(crate) fn sentence() -> String {
    SENTENCE.try_with(String::clone).unwrap_or_default()
}

/// Makes a page that begins with `sentence`.
pub(crate) async fn saying<T>(sentence: impl Into<String>, page: impl Future<Output = T>) -> T {
    SENTENCE.scope(sentence.into(), page).await
}

/// A response that can be given to several requests.
#[derive(Clone)]
struct Answer {
    status: StatusCode,
    headers: axum::http::HeaderMap,
    body: Bytes,
}

struct Kept<T> {
    since: Instant,
    value: T,
}

struct Store {
    /// By a hash of the whole request, which includes its login's secret.
    answers: HashMap<blake3::Hash, Kept<Shared<BoxFuture<'static, Option<Answer>>>>>,
    /// By the login's secret and the result's name.
    outcomes: HashMap<(String, String), Kept<Outcome>>,
}

impl Store {
    fn drop_old(&mut self) {
        self.answers.retain(|_, kept| kept.since.elapsed() < LIFE);
        self.outcomes.retain(|_, kept| kept.since.elapsed() < LIFE);
        if self.answers.len() > MAX_KEPT {
            drop_oldest(&mut self.answers);
        }
        let bytes = |kept: &Kept<Outcome>| match &kept.value {
            Outcome::Sentence(text) => text.len(),
            Outcome::Page(page) => page.len(),
        };
        while self.outcomes.len() > MAX_KEPT
            || self.outcomes.values().map(bytes).sum::<usize>() > MAX_KEPT_BYTES
        {
            drop_oldest(&mut self.outcomes);
        }
    }
}

fn drop_oldest<K, T>(all: &mut HashMap<K, Kept<T>>) {
    let oldest = all.values().map(|kept| kept.since).min();
    all.retain(|_, kept| Some(kept.since) != oldest);
}

#[derive(Clone)]
pub(crate) struct Actions {
    engine: Engine,
    store: Arc<Mutex<Store>>,
}

impl Actions {
    pub fn new(engine: Engine) -> Self {
        let store = Store {
            answers: HashMap::new(),
            outcomes: HashMap::new(),
        };
        Self {
            engine,
            store: Arc::new(Mutex::new(store)),
        }
    }

    fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().expect("no holder of this lock panics")
    }

    /// Keeps what the action has left to show, and makes its redirect lead there.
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
        let redirect = Redirect::to(&format!("{location}{separator}{RESULT_PARAMETER}={name}"));

        let mut store = self.store();
        store.outcomes.insert(
            (login.to_owned(), name),
            Kept {
                since: Instant::now(),
                value: outcome,
            },
        );
        store.drop_old();
        redirect.into_response()
    }

    /// The action runs in a task of its own, because a second click makes the browser drop the first request.
    fn start(
        &self,
        key: blake3::Hash,
        login: String,
        action: impl Future<Output = Response> + Send + 'static,
    ) -> Shared<BoxFuture<'static, Option<Answer>>> {
        let actions = self.clone();
        let task = tokio::spawn(async move {
            let (parts, body) = actions.keep_outcome(&login, action.await).into_parts();
            if !parts.status.is_redirection() {
                // The form was refused, and may be sent again.
                actions.store().answers.remove(&key);
            }
            let body = axum::body::to_bytes(body, usize::MAX).await.ok()?;
            Some(Answer {
                status: parts.status,
                headers: parts.headers,
                body,
            })
        });
        task.map(|answer| answer.ok().flatten()).boxed().shared()
    }

    async fn act(&self, login: String, request: Request, next: Next) -> Result {
        let content_type = request.headers().get(header::CONTENT_TYPE);
        if content_type.is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/")) {
            // An upload is too large to hold. The one that makes a job gives its page's value as the idempotency key.
            return Ok(self.keep_outcome(&login, next.run(request).await));
        }

        let (parts, body) = request.into_parts();
        let body = Bytes::from_request(Request::new(body), &())
            .await
            .map_err(malformed)?;
        let has_page_value = url::form_urlencoded::parse(&body).any(|(name, _)| name == "once");
        let key = blake3::Hasher::new()
            .update(login.as_bytes())
            .update(parts.uri.to_string().as_bytes())
            .update(&body)
            .finalize();
        let request = Request::from_parts(parts, Body::from(body));
        if !has_page_value {
            return Ok(self.keep_outcome(&login, next.run(request).await));
        }

        let answer = {
            let mut store = self.store();
            store.drop_old();
            let first = || Kept {
                since: Instant::now(),
                value: self.start(key, login, next.run(request)),
            };
            store.answers.entry(key).or_insert_with(first).value.clone()
        };
        let Answer {
            status,
            headers,
            body,
        } = answer
            .await
            .ok_or_else(|| Error::internal("an action has panicked"))?;
        Ok((status, headers, body).into_response())
    }

    async fn show(&self, login: String, name: String, request: Request, next: Next) -> Response {
        let outcome = self
            .store()
            .outcomes
            .get(&(login, name))
            .filter(|kept| kept.since.elapsed() < LIFE)
            .map(|kept| kept.value.clone());
        match outcome {
            Some(Outcome::Page(page)) => Html(page).into_response(),
            Some(Outcome::Sentence(sentence)) => saying(sentence, next.run(request)).await,
            None => next.run(request).await,
        }
    }
}

pub(crate) async fn act_once(
    State(actions): State<Actions>,
    request: Request,
    next: Next,
) -> Result {
    let mut query =
        url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let result_name = query
        .find(|(name, _)| name == RESULT_PARAMETER)
        .map(|(_, value)| value.into_owned());
    let is_action = request.method() == Method::POST;
    if !is_action && result_name.is_none() {
        return Ok(next.run(request).await);
    }

    let (mut parts, body) = request.into_parts();
    let visitor = Visitor::from_request_parts(&mut parts, &actions.engine).await;
    let request = Request::from_parts(parts, body);
    // Without a login, the page itself knows what to do.
    let Ok(visitor) = visitor else {
        return Ok(next.run(request).await);
    };

    match result_name {
        Some(name) if !is_action => Ok(actions
            .show(visitor.proof.secret, name, request, next)
            .await),
        _ => actions.act(visitor.proof.secret, request, next).await,
    }
}
