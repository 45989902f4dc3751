//! The routes that open, list and close shells.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use skep_engine::Engine;
use skep_protocol::rest::{List, NewShell, Shell};

use crate::http::caller::Caller;
use crate::http::extract::{JsonBody, Path};
use crate::http::problem::Result;

/// List your shells.
#[utoipa::path(get, path = "/api/v1/shells", tag = "shells", operation_id = "list_shells",
    responses((status = 200, description = "Your open shells, the oldest first.", body = List<Shell>)))]
pub(super) async fn list(
    State(engine): State<Engine>,
    Caller(user): Caller,
) -> Result<Json<List<Shell>>> {
    Ok(Json(engine.shells.list(&user).await?))
}

/// Open a shell.
///
/// The shell starts when you first attach to its terminal. It ends when it exits, or once it has
/// been idle for long.
#[utoipa::path(post, path = "/api/v1/shells", tag = "shells", operation_id = "open_shell",
    request_body = Option<NewShell>,
    responses((status = 201, description = "The shell.", body = Shell)))]
pub(super) async fn open(
    State(engine): State<Engine>,
    Caller(user): Caller,
    JsonBody(request): JsonBody<NewShell>,
) -> Result<(StatusCode, Json<Shell>)> {
    Ok((
        StatusCode::CREATED,
        Json(engine.shells.open(&user, request).await?),
    ))
}

/// Close a shell.
///
/// Everything that runs in it is killed. The jobs that it has submitted carry on.
#[utoipa::path(delete, path = "/api/v1/shells/{id}", tag = "shells", operation_id = "close_shell",
    params(("id" = i64, Path)),
    responses((status = 204, description = "The shell is gone.")))]
pub(super) async fn close(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<i64>,
) -> Result<StatusCode> {
    engine.shells.close(&user, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
