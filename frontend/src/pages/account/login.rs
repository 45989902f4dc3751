//! Logging in and out, and the one-time pages on which a password is chosen.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use skep_engine::{Engine, Error};

use crate::web::extract::{Path, Query};
use crate::web::page::{Complaint, Result, html, see};
use crate::web::session::{Anonymous, Browser, Posted, Visitor};

#[derive(Deserialize, Default)]
#[serde(default)]
pub(crate) struct Credentials {
    name: String,
    password: String,
    /// The password again, when it is being chosen.
    repeat: String,
    next: String,
}

#[derive(Template)]
#[template(path = "account/login.html")]
struct LoginPage<'a> {
    typed: &'a Credentials,
    complaint: &'a Complaint,
    awaits_setup: bool,
}

#[derive(Template)]
#[template(path = "account/password.html")]
struct SetupPage<'a> {
    name: &'a str,
    /// The user exists, and only chooses a password.
    is_invited: bool,
    complaint: &'a Complaint,
}

async fn login_page(engine: &Engine, typed: &Credentials, complaint: &Complaint) -> Result {
    Ok(complaint.respond(&LoginPage {
        typed,
        complaint,
        awaits_setup: engine.accounts.logins.setup_token().await?.is_some(),
    }))
}

pub(crate) async fn form(State(engine): State<Engine>, Query(typed): Query<Credentials>) -> Result {
    login_page(&engine, &typed, &Complaint::default()).await
}

pub(crate) async fn log_in(
    State(engine): State<Engine>,
    browser: Browser,
    Anonymous(typed): Anonymous<Credentials>,
) -> Result {
    match engine
        .accounts
        .logins
        .log_in(&typed.name, typed.password.clone(), browser.from)
        .await
    {
        Ok(user) => Visitor::begin(&browser, &user)
            .await
            .map(|_| see(on_this_site(&typed.next))),
        Err(error) => login_page(&engine, &typed, &Complaint::about(error)).await,
    }
}

/// A link to the login page must not be able to lead to another site afterwards.
fn on_this_site(next: &str) -> &str {
    let is_plain = next
        .bytes()
        .all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && next.starts_with('/') && !next.starts_with("//") {
        next
    } else {
        "/"
    }
}

pub(crate) async fn log_out(
    State(engine): State<Engine>,
    browser: Browser,
    Posted(visitor, _): Posted,
) -> Result {
    browser.session.flush().await.map_err(Error::internal)?;
    engine.accounts.logins.logged_out(&visitor.user).await;
    Ok(see("/login"))
}

pub(crate) async fn setup_form(State(engine): State<Engine>, Path(token): Path<String>) -> Result {
    engine.accounts.logins.check_setup_token(&token).await?;
    Ok(html(&SetupPage {
        name: "",
        is_invited: false,
        complaint: &Complaint::default(),
    }))
}

pub(crate) async fn set_up(
    State(engine): State<Engine>,
    Path(token): Path<String>,
    browser: Browser,
    Anonymous(typed): Anonymous<Credentials>,
) -> Result {
    engine.accounts.logins.check_setup_token(&token).await?;
    let admin = async {
        engine
            .accounts
            .logins
            .make_first_admin(
                &token,
                &typed.name,
                typed_twice(&typed.password, &typed.repeat)?,
            )
            .await
    }
    .await;
    match admin.map_err(Complaint::about) {
        Ok(admin) => Visitor::begin(&browser, &admin).await.map(|_| see("/")),
        Err(complaint) => Ok(complaint.respond(&SetupPage {
            name: &typed.name,
            is_invited: false,
            complaint: &complaint,
        })),
    }
}

pub(crate) fn typed_twice(password: &str, repeat: &str) -> skep_engine::Result<String> {
    (password == repeat)
        .then(|| password.to_owned())
        .ok_or_else(|| Error::invalid("The two passwords differ."))
}

pub(crate) async fn welcome_form(
    State(engine): State<Engine>,
    Path(token): Path<String>,
) -> Result {
    Ok(html(&SetupPage {
        name: engine.accounts.links.user_of(&token).await?.name.as_str(),
        is_invited: true,
        complaint: &Complaint::default(),
    }))
}

pub(crate) async fn welcome(
    State(engine): State<Engine>,
    Path(token): Path<String>,
    browser: Browser,
    Anonymous(typed): Anonymous<Credentials>,
) -> Result {
    let name = engine.accounts.links.user_of(&token).await?.name;
    let user = async {
        engine
            .accounts
            .links
            .redeem(
                &token,
                typed_twice(&typed.password, &typed.repeat)?,
                browser.from,
            )
            .await
    };
    match user.await.map_err(Complaint::about) {
        Ok(user) => Visitor::begin(&browser, &user).await.map(|_| see("/")),
        Err(complaint) => Ok(complaint.respond(&SetupPage {
            name: name.as_str(),
            is_invited: true,
            complaint: &complaint,
        })),
    }
}
