//! The routes to the notice that is on every page.

use axum::Json;
use axum::extract::State;
use skep_engine::Engine;
use skep_protocol::rest::Notice;

use crate::http::caller::Caller;
use crate::http::extract::JsonBody;
use crate::http::problem::Result;

/// Show the notice.
#[utoipa::path(
    get,
    path = "/api/v1/notice",
    tag = "setup",
    operation_id = "show_notice",
    security(()),
    responses((status = 200, description = "The notice.", body = Notice))
)]
pub(super) async fn notice(State(engine): State<Engine>) -> Json<Notice> {
    Json(engine.notice.get())
}

/// Put up or take down the notice.
///
/// Only admins may do this.
#[utoipa::path(
    put,
    path = "/api/v1/notice",
    tag = "setup",
    operation_id = "set_notice",
    request_body = Notice,
    responses((status = 200, description = "The notice.", body = Notice))
)]
pub(super) async fn set_notice(
    State(engine): State<Engine>,
    Caller(user): Caller,
    JsonBody(notice): JsonBody<Notice>,
) -> Result<Json<Notice>> {
    Ok(Json(engine.notice.set(&user, &notice.text).await?))
}
