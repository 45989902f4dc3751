//! Routes about users and their API tokens.

use std::net::SocketAddr;

use axum::Json;
use axum::extract::{ConnectInfo, State};
use axum::http::StatusCode;
use skep_engine::Engine;
use skep_protocol::rest::{CreatedToken, List, Login, NewToken, NewUser, Token, User};

use crate::caller::Caller;
use crate::extract::{JsonBody, Path};
use crate::problem::Result;

/// Add a user
///
/// For admins.
#[utoipa::path(post, path = "/api/v1/users", tag = "users", operation_id = "add_user", request_body = NewUser,
    responses((status = 201, description = "The user.", body = User)))]
pub(crate) async fn add(
    State(engine): State<Engine>,
    Caller(user): Caller,
    JsonBody(new): JsonBody<NewUser>,
) -> Result<(StatusCode, Json<User>)> {
    Ok((StatusCode::CREATED, Json(engine.add_user(&user, new).await?)))
}

/// List users
///
/// For admins.
#[utoipa::path(get, path = "/api/v1/users", tag = "users", operation_id = "list_users",
    responses((status = 200, description = "Every user, oldest first.", body = List<User>)))]
pub(crate) async fn list(State(engine): State<Engine>, Caller(user): Caller) -> Result<Json<List<User>>> {
    Ok(Json(engine.users(&user).await?.into()))
}

/// Show whose token this is
#[utoipa::path(get, path = "/api/v1/me", tag = "users", operation_id = "show_me",
    responses((status = 200, description = "The user.", body = User)))]
pub(crate) async fn me(Caller(user): Caller) -> Json<User> {
    Json(User { name: user.name, role: user.role })
}

/// Exchange a password for an API token
///
/// Repeated failures are throttled.
#[utoipa::path(post, path = "/api/v1/login", tag = "users", operation_id = "log_in", security(()), request_body = Login,
    responses((status = 201, description = "The token.", body = CreatedToken)))]
pub(crate) async fn login(
    State(engine): State<Engine>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    JsonBody(login): JsonBody<Login>,
) -> Result<(StatusCode, Json<CreatedToken>)> {
    let user = engine.log_in(&login.name, login.password, from.ip()).await?;
    Ok((StatusCode::CREATED, Json(engine.add_token(&user, user.name.as_str(), &login.token_name).await?)))
}

/// Make an API token
///
/// For that user, or an admin.
#[utoipa::path(post, path = "/api/v1/users/{name}/tokens", tag = "users", operation_id = "add_token", params(("name" = String, Path)),
    request_body = NewToken,
    responses((status = 201, description = "The token.", body = CreatedToken)))]
pub(crate) async fn add_token(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
    JsonBody(new): JsonBody<NewToken>,
) -> Result<(StatusCode, Json<CreatedToken>)> {
    Ok((StatusCode::CREATED, Json(engine.add_token(&user, &name, &new.name).await?)))
}

/// List a user's API tokens
#[utoipa::path(get, path = "/api/v1/users/{name}/tokens", tag = "users", operation_id = "list_tokens", params(("name" = String, Path)),
    responses((status = 200, description = "The tokens, without their secrets.", body = List<Token>)))]
pub(crate) async fn tokens(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
) -> Result<Json<List<Token>>> {
    Ok(Json(engine.tokens(&user, &name).await?.into()))
}

/// Revoke an API token
#[utoipa::path(delete, path = "/api/v1/users/{name}/tokens/{id}", tag = "users", operation_id = "revoke_token",
    params(("name" = String, Path), ("id" = i64, Path)),
    responses((status = 204, description = "The token no longer works.")))]
pub(crate) async fn revoke_token(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((name, id)): Path<(String, i64)>,
) -> Result<StatusCode> {
    engine.revoke_token(&user, &name, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
