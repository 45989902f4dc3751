//! The routes about users.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use skep_engine::{Engine, MAX_ROSTER_BYTES};
use skep_protocol::rest::{Import, ImportOptions, List, NewIdentity, NewUser, User, UserChange};

use crate::http::caller::Caller;
use crate::http::extract::{JsonBody, Path, PublicUrl, Query, read_body};
use crate::http::problem::Result;

/// Add a user.
///
/// Only admins may do this.
#[utoipa::path(
    post,
    path = "/api/v1/users",
    tag = "users",
    operation_id = "add_user",
    request_body = NewUser,
    responses((status = 201, description = "The user.", body = User))
)]
pub(super) async fn add(
    State(engine): State<Engine>,
    Caller(user): Caller,
    PublicUrl(site): PublicUrl,
    JsonBody(new): JsonBody<NewUser>,
) -> Result<(StatusCode, Json<User>)> {
    let account = engine.accounts.users.add(&user, new, &site).await?;
    Ok((StatusCode::CREATED, Json(account)))
}

/// List users.
///
/// Only admins may do this.
#[utoipa::path(
    get,
    path = "/api/v1/users",
    tag = "users",
    operation_id = "list_users",
    responses((status = 200, description = "Every user, oldest first.", body = List<User>))
)]
pub(super) async fn list(
    State(engine): State<Engine>,
    Caller(user): Caller,
) -> Result<Json<List<User>>> {
    Ok(Json(engine.accounts.users.list(&user).await?.into()))
}

/// Show whose token this is.
#[utoipa::path(
    get,
    path = "/api/v1/me",
    tag = "users",
    operation_id = "show_me",
    responses((status = 200, description = "The user.", body = User))
)]
pub(super) async fn me(State(engine): State<Engine>, Caller(user): Caller) -> Result<Json<User>> {
    let account = engine.accounts.users.get(&user, user.name.as_str()).await?;
    Ok(Json(account))
}

/// Show a user.
///
/// Only that user or an admin may do this.
#[utoipa::path(
    get,
    path = "/api/v1/users/{name}",
    tag = "users",
    operation_id = "show_user",
    params(("name" = String, Path)),
    responses((status = 200, description = "The user.", body = User))
)]
pub(super) async fn show(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
) -> Result<Json<User>> {
    Ok(Json(engine.accounts.users.get(&user, &name).await?))
}

/// Change a user.
///
/// Users may change their own address, and only admins may change anything else. The last admin
/// cannot be disabled or made a user.
#[utoipa::path(
    patch,
    path = "/api/v1/users/{name}",
    tag = "users",
    operation_id = "change_user",
    params(("name" = String, Path)),
    request_body = Option<UserChange>,
    responses((status = 200, description = "The user.", body = User))
)]
pub(super) async fn change(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
    PublicUrl(site): PublicUrl,
    JsonBody(change): JsonBody<UserChange>,
) -> Result<Json<User>> {
    let account = engine
        .accounts
        .users
        .change(&user, &name, change, &site)
        .await?;
    Ok(Json(account))
}

/// Link a user to single sign-on.
///
/// Only admins may do this. The user's password and browser logins end. To undo it, change the user
/// with `unlink`.
#[utoipa::path(put, path = "/api/v1/users/{name}/identity", tag = "users",
    operation_id = "link_user", params(("name" = String, Path)), request_body = Option<NewIdentity>,
    responses((status = 200, description = "The user.", body = User)))]
pub(super) async fn link(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
    JsonBody(new): JsonBody<NewIdentity>,
) -> Result<Json<User>> {
    Ok(Json(engine.accounts.users.link(&user, &name, &new).await?))
}

/// Delete a user who has had no jobs.
///
/// Only admins may do this.
#[utoipa::path(
    delete,
    path = "/api/v1/users/{name}",
    tag = "users",
    operation_id = "delete_user",
    params(("name" = String, Path)),
    responses((status = 204, description = "The user is gone, with their home folder."))
)]
pub(super) async fn delete(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
) -> Result<StatusCode> {
    engine.accounts.users.delete(&user, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Add users from a list.
///
/// Only admins may do this. The body is a CSV file, whose first row has titles: `username` or
/// `email`, and any of `groups`, `role`, `password`, `shares` and `quota`. If any row is bad,
/// nobody is added.
#[utoipa::path(
    post,
    path = "/api/v1/user-imports",
    tag = "users",
    operation_id = "import_users",
    params(ImportOptions),
    request_body(content = String, content_type = "text/csv"),
    responses((status = 200, description = "What was done, or would be.", body = Import))
)]
pub(super) async fn import(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Query(options): Query<ImportOptions>,
    PublicUrl(site): PublicUrl,
    body: Body,
) -> Result<Json<Import>> {
    let csv = read_body(body, "list", MAX_ROSTER_BYTES).await?;
    let import = engine
        .accounts
        .import
        .run(&user, &csv, &options, &site)
        .await?;
    Ok(Json(import))
}
