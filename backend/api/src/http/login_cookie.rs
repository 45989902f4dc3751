//! Names the login's cookie, and guards it against cookies that other pages have planted.
//!
//! A page on another port of the portal's host can set cookies for the portal, and so can one beneath
//! the same domain. With its author's login in such a cookie, the user would work in the author's
//! account. `frontend/scripts/login-guard.ts` deals with a cookie that has replaced the real one.

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use skep_engine::{Engine, Error, Settings};
use skep_model::User;
use tower_sessions::SessionStore;
use tower_sessions::cookie::Cookie;

use super::problem::Result;

/// Only this many cookies of one name are looked up.
pub(crate) const MAX_NAMESAKES: usize = 16;

pub(crate) struct Login {
    session: String,
    pub user: User,
}

/// Browsers let no other host set a cookie with the prefix `__Host-`. They allow that prefix only
/// over HTTPS, and only for a cookie of the whole host.
pub(super) fn name(settings: &Settings) -> &'static str {
    if settings.is_encrypted() && settings.root().is_empty() {
        "__Host-skep_session"
    } else {
        "skep_session"
    }
}

/// Returns a request's cookies, as they were sent.
pub(crate) fn cookies(headers: &HeaderMap) -> impl Iterator<Item = Cookie<'_>> {
    let lines = headers.get_all(header::COOKIE).iter();
    lines
        .flat_map(|line| line.as_bytes().split(|&byte| byte == b';'))
        .filter_map(|pair| Cookie::parse(str::from_utf8(pair).ok()?).ok())
}

/// Replaces a request's cookies.
pub(crate) fn set_cookies(headers: &mut HeaderMap, pairs: &[String]) {
    headers.remove(header::COOKIE);
    if !pairs.is_empty()
        && let Ok(line) = HeaderValue::try_from(pairs.join("; "))
    {
        headers.insert(header::COOKIE, line);
    }
}

/// Returns the name that a server which decodes `%5F` and the like would see.
pub(crate) fn decoded_name(cookie: &Cookie) -> String {
    percent_encoding::percent_decode_str(cookie.name())
        .decode_utf8_lossy()
        .into_owned()
}

/// Returns the good logins among a request's cookies.
pub(crate) async fn logins(
    engine: &Engine,
    headers: &HeaderMap,
) -> skep_engine::Result<Vec<Login>> {
    let name = name(&engine.settings);
    let sessions: Vec<String> = cookies(headers)
        .filter(|cookie| cookie.name() == name)
        .map(|cookie| cookie.value().into())
        .take(MAX_NAMESAKES)
        .collect();

    let mut logins = Vec::new();
    for session in sessions {
        if let Some(user) = engine.accounts.logins.user_of_session(&session).await? {
            logins.push(Login { session, user });
        }
    }
    Ok(logins)
}

/// Leaves at most one login in a request.
///
/// If a browser has the logins of several users, nothing says which is planted. All of them are then
/// ended, so that the user's next login is the only good one.
pub(super) async fn keep_one_login(
    State(engine): State<Engine>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let name = name(&engine.settings);
    // The layer of sessions decodes names, so it would take more spellings than the browser protects.
    let (namesakes, others): (Vec<_>, Vec<_>) =
        cookies(request.headers()).partition(|cookie| decoded_name(cookie) == name);
    if namesakes.len() <= 1 && namesakes.iter().all(|cookie| cookie.name() == name) {
        return Ok(next.run(request).await);
    }
    let mut kept: Vec<String> = others.iter().map(Cookie::to_string).collect();
    let is_all_read = namesakes.len() <= MAX_NAMESAKES;

    let logins = logins(&engine, request.headers()).await?;
    if logins
        .iter()
        .any(|login| login.user.id != logins[0].user.id)
    {
        tracing::warn!("A browser has sent the logins of several users, so they are all ended.");
        end_all(&engine, &logins).await?;
    } else if is_all_read {
        kept.extend(
            logins
                .last()
                .map(|login| format!("{name}={}", login.session)),
        );
    }
    set_cookies(request.headers_mut(), &kept);
    Ok(next.run(request).await)
}

async fn end_all(engine: &Engine, logins: &[Login]) -> skep_engine::Result<()> {
    let sessions = engine.accounts.logins.sessions();
    for login in logins {
        let id = login.session.parse().map_err(Error::internal)?;
        sessions.delete(&id).await.map_err(Error::internal)?;
        engine.accounts.logins.logged_out(&login.user).await;
    }
    Ok(())
}
