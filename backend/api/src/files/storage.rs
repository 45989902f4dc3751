//! The routes to what a user stores.

use axum::Json;
use axum::extract::State;
use skep_engine::Engine;
use skep_protocol::rest::{FreeStorage, Freed, Storage};

use crate::http::caller::Caller;
use crate::http::extract::{JsonBody, Query};
use crate::http::problem::Result;

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct StorageFilter {
    /// An admin may name another user.
    user: Option<String>,
}

/// Show what you store, and your quota.
#[utoipa::path(
    get,
    path = "/api/v1/storage",
    tag = "home",
    operation_id = "show_storage",
    params(StorageFilter),
    responses((status = 200, description = "Its parts, and the largest jobs.", body = Storage))
)]
pub(super) async fn show(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Query(filter): Query<StorageFilter>,
) -> Result<Json<Storage>> {
    let storage = engine.storage.get(&user, filter.user.as_deref()).await?;
    Ok(Json(storage))
}

/// Delete your old jobs.
///
/// Their logs and files go with them. Your home folder stays as it is.
#[utoipa::path(
    post,
    path = "/api/v1/storage/free",
    tag = "home",
    operation_id = "free_storage",
    request_body = FreeStorage,
    responses((status = 200, description = "What was deleted.", body = Freed))
)]
pub(super) async fn free(
    State(engine): State<Engine>,
    Caller(user): Caller,
    JsonBody(request): JsonBody<FreeStorage>,
) -> Result<Json<Freed>> {
    Ok(Json(engine.storage.free(&user, request).await?))
}
