//! Sends a browser to the single sign-on provider, and takes it back.

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Redirect};
use skep_api::PublicUrl;
use skep_engine::{
    CALLBACK_PATH, Callback, Engine, LOGIN_TICKET_LIFE_S, SingleSignOn, page_after_login,
};
use tower_sessions::cookie::time::Duration;
use tower_sessions::cookie::{Cookie, SameSite};

use super::login::{LoginForm, login_page, on_this_site};
use crate::web::error::no_such_page;
use crate::web::extract::{Query, cookie};
use crate::web::page::{Result, redirect};
use crate::web::root::ROOT;
use crate::web::session::Browser;

const STATE_CHARS_IN_COOKIE_NAME: usize = 12;

fn single_sign_on(engine: &Engine) -> Result<&SingleSignOn> {
    engine
        .accounts
        .single_sign_on
        .as_ref()
        .ok_or_else(no_such_page)
}

/// Each login has a cookie of its own, so that logins in two tabs do not undo each other.
///
/// Another host beneath the same domain could plant a ticket, and so log the browser in to its own
/// user's account. The prefix `__Host-` prevents that, but works only over HTTPS.
fn cookie_name(engine: &Engine, state: &str) -> String {
    let prefix = if engine.settings.is_encrypted() {
        "__Host-"
    } else {
        ""
    };
    let start: String = state.chars().take(STATE_CHARS_IN_COOKIE_NAME).collect();
    format!("{prefix}skep_login_{start}")
}

/// The browser comes back from another site, and would then not send a `Strict` cookie.
fn ticket_cookie(engine: &Engine, name: String, ticket: String) -> Cookie<'static> {
    let is_encrypted = engine.settings.is_encrypted();
    // A cookie with the prefix `__Host-` must be for the whole host.
    let path = if is_encrypted {
        "/".to_owned()
    } else {
        format!("{ROOT}{CALLBACK_PATH}")
    };
    Cookie::build((name, ticket))
        .path(path)
        .http_only(true)
        .secure(is_encrypted)
        .same_site(SameSite::Lax)
        .max_age(Duration::seconds(LOGIN_TICKET_LIFE_S.into()))
        .build()
}

/// A link leads here. The pages' content policy would stop a form's redirect to another site.
pub(super) async fn begin(
    State(engine): State<Engine>,
    PublicUrl(site): PublicUrl,
    Query(form): Query<LoginForm>,
) -> Result {
    match single_sign_on(&engine)?
        .begin(on_this_site(&form.next), &site)
        .await
    {
        Ok(login) => {
            let cookie = ticket_cookie(&engine, cookie_name(&engine, &login.state), login.ticket);
            let headers = [(header::SET_COOKIE, cookie.to_string())];
            Ok((headers, Redirect::to(login.url.as_str())).into_response())
        }
        Err(error) => login_page(&engine, &form, &error.into()).await,
    }
}

pub(super) async fn finish(
    State(engine): State<Engine>,
    PublicUrl(site): PublicUrl,
    browser: Browser,
    headers: HeaderMap,
    Query(callback): Query<Callback>,
) -> Result {
    let name = cookie_name(&engine, &callback.state);
    let ticket = cookie(&headers, &name).unwrap_or_default();
    let next = page_after_login(&ticket);

    match single_sign_on(&engine)?
        .finish(callback, &ticket, &site, browser.address)
        .await
    {
        Ok(user) => {
            browser.log_in(&user).await?;
            let mut spent = ticket_cookie(&engine, name, ticket);
            spent.make_removal();
            let headers = [(header::SET_COOKIE, spent.to_string())];
            Ok((headers, redirect(on_this_site(&next))).into_response())
        }
        Err(error) => login_page(&engine, &LoginForm::leading_to(next), &error.into()).await,
    }
}
