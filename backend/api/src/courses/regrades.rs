//! The routes that grade a class's hand-ins again.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use skep_courses::rest::Regrade;
use skep_engine::Engine;

use crate::http::caller::Caller;
use crate::http::extract::Path;
use crate::http::problem::Result;

/// Start a regrade.
///
/// Only teachers may do this. No grade changes until the regrade is applied. A push that changes
/// the checks starts one by itself.
#[utoipa::path(
    post,
    path = "/api/v1/courses/{course}/assignments/{assignment}/regrade",
    tag = "grades",
    operation_id = "start_regrade",
    params(("course" = String, Path), ("assignment" = String, Path)),
    responses((status = 200, description = "The regrade.", body = Regrade))
)]
pub(super) async fn start(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment)): Path<(String, String)>,
) -> Result<Json<Regrade>> {
    let regrade = engine
        .courses
        .regrades
        .start(&user, &course, &assignment)
        .await?;
    Ok(Json(regrade))
}

/// Show how far a regrade is, and whose grades it would change.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}/assignments/{assignment}/regrade",
    tag = "grades",
    operation_id = "show_regrade",
    params(("course" = String, Path), ("assignment" = String, Path)),
    responses((status = 200, description = "The regrade.", body = Regrade))
)]
pub(super) async fn show(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment)): Path<(String, String)>,
) -> Result<Json<Regrade>> {
    let regrade = engine
        .courses
        .regrades
        .get(&user, &course, &assignment)
        .await?;
    Ok(Json(regrade))
}

/// Apply a regrade.
///
/// Only teachers may do this.
#[utoipa::path(
    post,
    path = "/api/v1/courses/{course}/assignments/{assignment}/regrade/apply",
    tag = "grades",
    operation_id = "apply_regrade",
    params(("course" = String, Path), ("assignment" = String, Path)),
    responses((status = 200, description = "What was applied.", body = Regrade))
)]
pub(super) async fn apply(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment)): Path<(String, String)>,
) -> Result<Json<Regrade>> {
    let regrade = engine
        .courses
        .regrades
        .apply(&user, &course, &assignment)
        .await?;
    Ok(Json(regrade))
}

/// Discard a regrade.
///
/// Only teachers may do this.
#[utoipa::path(
    delete,
    path = "/api/v1/courses/{course}/assignments/{assignment}/regrade",
    tag = "grades",
    operation_id = "discard_regrade",
    params(("course" = String, Path), ("assignment" = String, Path)),
    responses((status = 204, description = "The grades stay as they were."))
)]
pub(super) async fn discard(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment)): Path<(String, String)>,
) -> Result<StatusCode> {
    engine
        .courses
        .regrades
        .discard(&user, &course, &assignment)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
