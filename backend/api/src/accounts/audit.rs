//! The route to the audit log.

use axum::Json;
use axum::extract::State;
use skep_engine::Engine;
use skep_protocol::rest::{AuditEntry, AuditFilter, List};

use crate::http::caller::Caller;
use crate::http::extract::Query;
use crate::http::problem::Result;

/// List the audit log.
///
/// Only admins may do this.
#[utoipa::path(
    get,
    path = "/api/v1/audit",
    tag = "users",
    operation_id = "list_audit",
    params(AuditFilter),
    responses((
        status = 200,
        description = "One page of entries, newest first.",
        body = List<AuditEntry>
    ))
)]
pub(super) async fn list(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Query(filter): Query<AuditFilter>,
) -> Result<Json<List<AuditEntry>>> {
    Ok(Json(engine.audit.entries(&user, &filter).await?))
}
