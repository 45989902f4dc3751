//! Logging in and out, and the one-time page that makes the first admin.

use std::net::SocketAddr;

use askama::Template;
use axum::extract::{ConnectInfo, Path, Query, State};
use serde::Deserialize;
use skep_engine::{Engine, Error};
use tower_sessions::Session;

use crate::page::{Complaint, Result, html, see};
use crate::visitor::{Anonymous, Posted, Visitor};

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
#[template(path = "login.html")]
struct LoginPage<'a> {
    typed: &'a Credentials,
    complaint: &'a Complaint,
    awaits_setup: bool,
}

#[derive(Template)]
#[template(path = "setup.html")]
struct SetupPage<'a> {
    name: &'a str,
    complaint: &'a Complaint,
}

async fn login_page(engine: &Engine, typed: &Credentials, complaint: &Complaint) -> Result {
    Ok(complaint.respond(&LoginPage { typed, complaint, awaits_setup: engine.setup_token().await?.is_some() }))
}

pub(crate) async fn form(State(engine): State<Engine>, Query(typed): Query<Credentials>) -> Result {
    login_page(&engine, &typed, &Complaint::default()).await
}

pub(crate) async fn log_in(
    State(engine): State<Engine>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    session: Session,
    Anonymous(typed): Anonymous<Credentials>,
) -> Result {
    match engine.log_in(&typed.name, typed.password.clone(), from.ip()).await {
        Ok(user) => Visitor::begin(&session, &user).await.map(|()| see(on_this_site(&typed.next))),
        Err(error) => login_page(&engine, &typed, &Complaint::about(error)).await,
    }
}

/// A link to the login page must not be able to lead to another site afterwards.
fn on_this_site(next: &str) -> &str {
    let is_plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && next.starts_with('/') && !next.starts_with("//") { next } else { "/" }
}

pub(crate) async fn log_out(session: Session, _: Posted) -> Result {
    session.flush().await.map_err(Error::internal)?;
    Ok(see("/login"))
}

pub(crate) async fn setup_form(State(engine): State<Engine>, Path(token): Path<String>) -> Result {
    engine.check_setup_token(&token).await?;
    Ok(html(&SetupPage { name: "", complaint: &Complaint::default() }))
}

pub(crate) async fn set_up(
    State(engine): State<Engine>,
    Path(token): Path<String>,
    session: Session,
    Anonymous(typed): Anonymous<Credentials>,
) -> Result {
    engine.check_setup_token(&token).await?;
    let admin = match typed.password == typed.repeat {
        true => engine.set_up(&token, &typed.name, typed.password).await,
        false => Err(Error::invalid("The two passwords differ.")),
    };
    match admin.map_err(Complaint::about) {
        Ok(admin) => Visitor::begin(&session, &admin).await.map(|()| see("/")),
        Err(complaint) => Ok(complaint.respond(&SetupPage { name: &typed.name, complaint: &complaint })),
    }
}
