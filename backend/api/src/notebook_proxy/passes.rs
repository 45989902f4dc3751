//! The cookie that holds a browser's pass to a notebook.

use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Redirect, Response};
use skep_engine::{CookieScope, Engine, Error, NotebookSite, Result};
use skep_model::UserId;
use tower_sessions::cookie::time::Duration;
use tower_sessions::cookie::{Cookie, SameSite};

use crate::http::extract::header_text;
use crate::http::login_cookie::{MAX_NAMESAKES, cookies, logins};
use crate::http::origins::FETCH_SITE;

/// No job runs for longer than this.
const COOKIE_LIFETIME: Duration = Duration::days(7);

/// The name has the job's id, because the notebooks on one host's ports share their cookies.
fn cookie_name(site: &NotebookSite) -> String {
    let prefix = if site.is_encrypted { "__Host-" } else { "" };
    format!("{prefix}skep_notebook_{}", site.job)
}

/// Returns what a request offers as its pass.
pub(super) fn offered(site: &NotebookSite, headers: &HeaderMap) -> Vec<String> {
    let name = cookie_name(site);
    cookies(headers)
        .filter(|cookie| cookie.name() == name)
        .map(|cookie| cookie.value().into())
        .take(MAX_NAMESAKES)
        .collect()
}

/// Whether this may be a browser that follows another site's link. Over plain HTTP, a browser does
/// not say where it comes from.
fn may_have_been_led_here(headers: &HeaderMap) -> bool {
    match header_text(headers, FETCH_SITE) {
        "" => header_text(headers, header::USER_AGENT).starts_with("Mozilla/"),
        site => site == "cross-site",
    }
}

/// Exchanges a ticket for the cookie, and leads on to the notebook's first page.
pub(super) async fn redeem(
    engine: &Engine,
    site: &NotebookSite,
    ticket: &str,
    headers: &HeaderMap,
) -> Result<Response> {
    let logins = logins(engine, headers).await?;
    let logged_in: Vec<UserId> = logins.iter().map(|login| login.user.id).collect();
    // Another site must not lead a stranger to a page that can set the portal's cookies.
    if site.cookies == CookieScope::SharedWithPortal
        && logged_in.is_empty()
        && may_have_been_led_here(headers)
    {
        return Err(Error::Forbidden(
            "Log in to Skep in this browser, and then open the notebook from its job's page.",
        ));
    }
    let pass = engine
        .notebook_gateway
        .redeem_ticket(site.job, ticket, &logged_in)
        .await?;
    tracing::info!("Opened the notebook of job {}.", site.job);

    let cookie = Cookie::build((cookie_name(site), pass))
        .path("/")
        .http_only(true)
        .secure(site.is_encrypted)
        .same_site(SameSite::Lax)
        .max_age(COOKIE_LIFETIME);
    let cookie_headers = [
        (header::SET_COOKIE, cookie.to_string()),
        (header::CACHE_CONTROL, "no-store".into()),
    ];
    let is_first_visit = offered(site, headers).is_empty();
    let clearing = (site.is_reused && is_first_visit)
        .then_some([("clear-site-data", r#""cache", "storage""#)]);
    Ok((cookie_headers, clearing, Redirect::to("/")).into_response())
}
