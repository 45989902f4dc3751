//! Routes to the audit log and the notice.

use axum::Json;
use axum::extract::State;
use skep_engine::Engine;
use skep_protocol::rest::{AuditEntry, AuditFilter, List, Notice};

use crate::caller::Caller;
use crate::extract::{JsonBody, Query};
use crate::problem::Result;

/// Show the notice
#[utoipa::path(get, path = "/api/v1/notice", tag = "setup", operation_id = "show_notice", security(()),
    responses((status = 200, description = "The notice.", body = Notice)))]
pub(crate) async fn notice(State(engine): State<Engine>) -> Json<Notice> {
    Json(engine.notice.get())
}

/// Put up or take down the notice
///
/// For admins.
#[utoipa::path(put, path = "/api/v1/notice", tag = "setup", operation_id = "set_notice",
    request_body = Notice, responses((status = 200, description = "The notice.", body = Notice)))]
pub(crate) async fn set_notice(
    State(engine): State<Engine>,
    Caller(user): Caller,
    JsonBody(notice): JsonBody<Notice>,
) -> Result<Json<Notice>> {
    Ok(Json(engine.notice.set(&user, &notice.text).await?))
}

/// List the audit log
///
/// For admins.
#[utoipa::path(get, path = "/api/v1/audit", tag = "users", operation_id = "list_audit", params(AuditFilter),
    responses((status = 200, description = "One page, newest first.", body = List<AuditEntry>)))]
pub(crate) async fn list(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Query(filter): Query<AuditFilter>,
) -> Result<Json<List<AuditEntry>>> {
    Ok(Json(engine.audit.entries(&user, &filter).await?))
}
