//! Logging in and out, and the one-time pages on which a password is chosen.

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use serde::Deserialize;
use skep_engine::{Engine, Error};

use crate::web::error::FormError;
use crate::web::extract::{Path, Query};
use crate::web::forms::{Posted, PostedAnonymously};
use crate::web::page::{Result, redirect, url_with_query};
use crate::web::root::ROOT;
use crate::web::session::Browser;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct LoginForm {
    name: String,
    password: String,
    /// The URL to go to after the login.
    pub next: String,
}

impl LoginForm {
    pub fn leading_to(next: String) -> Self {
        Self {
            next,
            ..Self::default()
        }
    }
}

/// The link that begins a login through single sign-on.
struct ProviderLink<'a> {
    label: &'a str,
    url: String,
}

impl<'a> ProviderLink<'a> {
    /// The provider sends the browser back to `public_url`. The login must begin there too, or its
    /// cookie would belong to another host.
    fn new(engine: &'a Engine, next: &str) -> Option<Self> {
        let settings = &engine.settings;
        let origin = settings
            .public_url
            .as_ref()
            .map(|url| url.origin().ascii_serialization());
        let path = url_with_query("/login/sso", &[("next", on_this_site(next))]);
        Some(Self {
            label: &settings.oidc.as_ref()?.label,
            url: format!("{}{ROOT}{path}", origin.unwrap_or_default()),
        })
    }
}

#[derive(Template)]
#[template(path = "account/login.html")]
struct LoginPage<'a> {
    form: &'a LoginForm,
    form_error: &'a FormError,
    awaits_setup: bool,
    provider: Option<ProviderLink<'a>>,
}

pub(super) async fn login_page(
    engine: &Engine,
    form: &LoginForm,
    form_error: &FormError,
) -> Result {
    let awaits_setup = engine.accounts.logins.setup_token().await?.is_some();
    Ok(form_error.respond(&LoginPage {
        form,
        form_error,
        awaits_setup,
        provider: ProviderLink::new(engine, &form.next),
    }))
}

pub(super) async fn login_form(
    State(engine): State<Engine>,
    Query(form): Query<LoginForm>,
) -> Result {
    login_page(&engine, &form, &FormError::NONE).await
}

pub(super) async fn log_in(
    State(engine): State<Engine>,
    browser: Browser,
    PostedAnonymously(form): PostedAnonymously<LoginForm>,
) -> Result {
    let logins = &engine.accounts.logins;
    match logins
        .log_in(&form.name, form.password.clone(), browser.address)
        .await
    {
        Ok(user) => {
            browser.log_in(&user).await?;
            Ok(redirect(on_this_site(&form.next)))
        }
        Err(error) => login_page(&engine, &form, &error.into()).await,
    }
}

/// Returns `next` if it is a path on this site, and otherwise the first page. A link to the login
/// page must not be able to lead to another site afterwards.
pub(super) fn on_this_site(next: &str) -> &str {
    let is_plain = next
        .bytes()
        .all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && next.starts_with('/') && !next.starts_with("//") {
        next
    } else {
        "/"
    }
}

pub(super) async fn log_out(
    State(engine): State<Engine>,
    browser: Browser,
    Posted(visitor, _): Posted,
) -> Result {
    browser.session.flush().await.map_err(Error::internal)?;
    engine.accounts.logins.logged_out(&visitor.user).await;
    Ok(redirect("/login"))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct NewLoginForm {
    name: String,
    password: String,
    repeat: String,
}

/// Returns the new password, if it was typed the same both times.
pub(super) fn confirmed_password(password: &str, repeat: &str) -> skep_engine::Result<String> {
    if password == repeat {
        Ok(password.to_owned())
    } else {
        Err(Error::invalid("The two passwords differ."))
    }
}

#[derive(Template)]
#[template(path = "account/password.html")]
struct PasswordPage<'a> {
    name: &'a str,
    /// The user exists, and only chooses a password. Otherwise, the page makes the first admin.
    is_invited: bool,
    form_error: &'a FormError,
}

fn first_admin_page(name: &str, form_error: &FormError) -> Response {
    form_error.respond(&PasswordPage {
        name,
        is_invited: false,
        form_error,
    })
}

fn welcome_page(name: &str, form_error: &FormError) -> Response {
    form_error.respond(&PasswordPage {
        name,
        is_invited: true,
        form_error,
    })
}

pub(super) async fn setup_form(State(engine): State<Engine>, Path(token): Path<String>) -> Result {
    engine.accounts.logins.check_setup_token(&token).await?;
    Ok(first_admin_page("", &FormError::NONE))
}

pub(super) async fn set_up(
    State(engine): State<Engine>,
    Path(token): Path<String>,
    browser: Browser,
    PostedAnonymously(form): PostedAnonymously<NewLoginForm>,
) -> Result {
    let logins = &engine.accounts.logins;
    logins.check_setup_token(&token).await?;

    let admin = async {
        let password = confirmed_password(&form.password, &form.repeat)?;
        logins.make_first_admin(&token, &form.name, password).await
    };
    match admin.await {
        Ok(admin) => {
            browser.log_in(&admin).await?;
            Ok(redirect("/"))
        }
        Err(error) => Ok(first_admin_page(&form.name, &error.into())),
    }
}

pub(super) async fn welcome_form(
    State(engine): State<Engine>,
    Path(token): Path<String>,
) -> Result {
    let invited = engine.accounts.links.user_of(&token).await?;
    Ok(welcome_page(invited.name.as_str(), &FormError::NONE))
}

pub(super) async fn welcome(
    State(engine): State<Engine>,
    Path(token): Path<String>,
    browser: Browser,
    PostedAnonymously(form): PostedAnonymously<NewLoginForm>,
) -> Result {
    let links = &engine.accounts.links;
    let invited = links.user_of(&token).await?;

    let user = async {
        let password = confirmed_password(&form.password, &form.repeat)?;
        links.redeem(&token, password, browser.address).await
    };
    match user.await {
        Ok(user) => {
            browser.log_in(&user).await?;
            Ok(redirect("/"))
        }
        Err(error) => Ok(welcome_page(invited.name.as_str(), &error.into())),
    }
}
