//! Routes about users.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use skep_engine::{Engine, Error, MAX_ROSTER_BYTES};
use skep_protocol::rest::{Import, ImportOptions, List, NewUser, User, UserChange};

use crate::caller::Caller;
use crate::extract::{JsonBody, Path, PublicUrl, Query};
use crate::problem::Result;

/// Add a user
///
/// For admins.
#[utoipa::path(post, path = "/api/v1/users", tag = "users", operation_id = "add_user", request_body = NewUser,
    responses((status = 201, description = "The user.", body = User)))]
pub(crate) async fn add(
    State(engine): State<Engine>,
    Caller(user): Caller,
    PublicUrl(site): PublicUrl,
    JsonBody(new): JsonBody<NewUser>,
) -> Result<(StatusCode, Json<User>)> {
    Ok((
        StatusCode::CREATED,
        Json(engine.accounts.users.add(&user, new, &site).await?),
    ))
}

/// List users
///
/// For admins.
#[utoipa::path(get, path = "/api/v1/users", tag = "users", operation_id = "list_users",
    responses((status = 200, description = "Every user, oldest first.", body = List<User>)))]
pub(crate) async fn list(
    State(engine): State<Engine>,
    Caller(user): Caller,
) -> Result<Json<List<User>>> {
    Ok(Json(engine.accounts.users.list(&user).await?.into()))
}

/// Show whose token this is
#[utoipa::path(get, path = "/api/v1/me", tag = "users", operation_id = "show_me",
    responses((status = 200, description = "The user.", body = User)))]
pub(crate) async fn me(State(engine): State<Engine>, Caller(user): Caller) -> Result<Json<User>> {
    Ok(Json(
        engine.accounts.users.get(&user, user.name.as_str()).await?,
    ))
}

/// Show a user
///
/// For that user, or an admin.
#[utoipa::path(get, path = "/api/v1/users/{name}", tag = "users", operation_id = "show_user", params(("name" = String, Path)),
    responses((status = 200, description = "The user.", body = User)))]
pub(crate) async fn show(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
) -> Result<Json<User>> {
    Ok(Json(engine.accounts.users.get(&user, &name).await?))
}

/// Change a user
///
/// For admins, but for your own address. The last admin cannot be disabled or made a user.
#[utoipa::path(patch, path = "/api/v1/users/{name}", tag = "users", operation_id = "change_user", params(("name" = String, Path)),
    request_body = Option<UserChange>, responses((status = 200, description = "The user.", body = User)))]
pub(crate) async fn change(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
    PublicUrl(site): PublicUrl,
    JsonBody(change): JsonBody<UserChange>,
) -> Result<Json<User>> {
    Ok(Json(
        engine
            .accounts
            .users
            .change(&user, &name, change, &site)
            .await?,
    ))
}

/// Delete a user who has had no jobs
///
/// For admins.
#[utoipa::path(delete, path = "/api/v1/users/{name}", tag = "users", operation_id = "delete_user", params(("name" = String, Path)),
    responses((status = 204, description = "The user is gone, with their home folder.")))]
pub(crate) async fn delete(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
) -> Result<StatusCode> {
    engine.accounts.users.delete(&user, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Add users from a list
///
/// For admins. The body is a CSV file, whose first row has titles: `username` or `email`, and any of `groups`, `role`,
/// `password`, `shares` and `quota`. If any row is bad, nobody is added.
#[utoipa::path(post, path = "/api/v1/user-imports", tag = "users", operation_id = "import_users", params(ImportOptions),
    request_body(content = String, content_type = "text/csv"),
    responses((status = 200, description = "What was done, or would be.", body = Import)))]
pub(crate) async fn import(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Query(options): Query<ImportOptions>,
    PublicUrl(site): PublicUrl,
    request: Request,
) -> Result<Json<Import>> {
    let too_large = |_| {
        Error::TooLarge(format!(
            "The list was cut short, or is larger than the {} KiB allowed.",
            MAX_ROSTER_BYTES >> 10
        ))
    };
    let csv = axum::body::to_bytes(request.into_body(), MAX_ROSTER_BYTES)
        .await
        .map_err(too_large)?;
    Ok(Json(
        engine
            .accounts
            .import
            .run(&user, &csv, &options, &site)
            .await?,
    ))
}
