//! The routes about getting in: API tokens, passwords and browser logins.

use std::net::SocketAddr;

use axum::Json;
use axum::extract::{ConnectInfo, State};
use axum::http::StatusCode;
use skep_engine::Engine;
use skep_protocol::rest::{
    BrowserLogin, CreatedToken, List, Login, NewPassword, NewToken, PasswordLink, Token,
};

use crate::http::caller::{Bearer, Caller};
use crate::http::extract::{JsonBody, Path, PublicUrl};
use crate::http::problem::Result;

/// Exchange a password for an API token.
///
/// Repeated failures are throttled.
#[utoipa::path(
    post,
    path = "/api/v1/login",
    tag = "users",
    operation_id = "log_in",
    security(()),
    request_body = Login,
    responses((status = 201, description = "The token.", body = CreatedToken))
)]
pub(super) async fn login(
    State(engine): State<Engine>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    JsonBody(login): JsonBody<Login>,
) -> Result<(StatusCode, Json<CreatedToken>)> {
    let user = engine
        .accounts
        .logins
        .log_in(&login.name, login.password, from.ip())
        .await?;
    let request = NewToken {
        name: login.token_name,
        expires_in_s: login.expires_in_s,
    };
    let token = engine
        .accounts
        .tokens
        .add(&user, user.name.as_str(), &request)
        .await?;
    Ok((StatusCode::CREATED, Json(token)))
}

/// Make an API token.
///
/// Only that user or an admin may do this. It expires no later than the token that asks for it.
#[utoipa::path(
    post,
    path = "/api/v1/users/{name}/tokens",
    tag = "users",
    operation_id = "add_token",
    params(("name" = String, Path)),
    request_body = NewToken,
    responses((status = 201, description = "The token.", body = CreatedToken))
)]
pub(super) async fn add_token(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
    Bearer(own_token): Bearer,
    JsonBody(mut new): JsonBody<NewToken>,
) -> Result<(StatusCode, Json<CreatedToken>)> {
    if let Some(own_token) = own_token {
        engine
            .accounts
            .tokens
            .limit_to_life_of(&own_token, &mut new)
            .await?;
    }
    let token = engine.accounts.tokens.add(&user, &name, &new).await?;
    Ok((StatusCode::CREATED, Json(token)))
}

/// List a user's API tokens.
#[utoipa::path(
    get,
    path = "/api/v1/users/{name}/tokens",
    tag = "users",
    operation_id = "list_tokens",
    params(("name" = String, Path)),
    responses((
        status = 200,
        description = "The tokens, without their secrets.",
        body = List<Token>
    ))
)]
pub(super) async fn tokens(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
) -> Result<Json<List<Token>>> {
    let tokens = engine.accounts.tokens.list(&user, &name).await?;
    Ok(Json(tokens.into()))
}

/// Revoke an API token.
#[utoipa::path(
    delete,
    path = "/api/v1/users/{name}/tokens/{id}",
    tag = "users",
    operation_id = "revoke_token",
    params(("name" = String, Path), ("id" = i64, Path)),
    responses((status = 204, description = "The token no longer works."))
)]
pub(super) async fn revoke_token(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((name, id)): Path<(String, i64)>,
) -> Result<StatusCode> {
    engine.accounts.tokens.revoke(&user, &name, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Set a password.
///
/// Only that user or an admin may do this. It ends the user's browser logins, and leaves their
/// tokens.
#[utoipa::path(
    put,
    path = "/api/v1/users/{name}/password",
    tag = "users",
    operation_id = "set_password",
    params(("name" = String, Path)),
    request_body = NewPassword,
    responses((status = 204, description = "The password is set."))
)]
pub(super) async fn set_password(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    JsonBody(new): JsonBody<NewPassword>,
) -> Result<StatusCode> {
    engine
        .accounts
        .users
        .set_password(&user, &name, new, from.ip())
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Make a link with which a user chooses a password.
///
/// Only admins may do this. It replaces any earlier link.
#[utoipa::path(
    post,
    path = "/api/v1/users/{name}/password-link",
    tag = "users",
    operation_id = "add_password_link",
    params(("name" = String, Path)),
    responses((status = 201, description = "The link.", body = PasswordLink))
)]
pub(super) async fn add_link(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
    PublicUrl(site): PublicUrl,
) -> Result<(StatusCode, Json<PasswordLink>)> {
    let link = engine.accounts.links.add(&user, &name, &site).await?;
    Ok((StatusCode::CREATED, Json(link)))
}

/// List a user's browser logins.
#[utoipa::path(
    get,
    path = "/api/v1/users/{name}/logins",
    tag = "users",
    operation_id = "list_logins",
    params(("name" = String, Path)),
    responses((status = 200, description = "The logins, oldest first.", body = List<BrowserLogin>))
)]
pub(super) async fn logins(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
) -> Result<Json<List<BrowserLogin>>> {
    let logins = engine.accounts.logins.list(&user, &name, None).await?;
    Ok(Json(logins.into()))
}

/// End a browser login.
#[utoipa::path(
    delete,
    path = "/api/v1/users/{name}/logins/{id}",
    tag = "users",
    operation_id = "end_login",
    params(("name" = String, Path), ("id" = i64, Path)),
    responses((status = 204, description = "That browser is logged out."))
)]
pub(super) async fn end_login(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((name, id)): Path<(String, i64)>,
) -> Result<StatusCode> {
    engine.accounts.logins.end(&user, &name, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
