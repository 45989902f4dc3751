//! Routes that act on a job which has not started, or on the members of an array that have not.

use axum::Json;
use axum::extract::State;
use skep_engine::Engine;
use skep_model::{JobId, JobSpec};
use skep_protocol::rest::Job;

use crate::caller::Caller;
use crate::extract::{JsonBody, Path};
use crate::problem::Result;

/// Change a waiting job
///
/// Takes `name`, `ranks`, `nodes`, `threads`, `time_limit_s`, `memory_mb`, `queue`, `exclusive`, `labels`, `hosts`,
/// `reservation`, `group`, `earliest_start` and `depends_on`, or `qsub` options for those. An empty value, or 0 for
/// `nodes` or `memory_mb`, takes that request away. A job that grows or changes its queue begins its wait again.
#[utoipa::path(patch, path = "/api/v1/jobs/{id}", tag = "jobs", operation_id = "change_job", params(("id" = i64, Path)),
    request_body = Option<JobSpec>, responses((status = 200, description = "The job.", body = Job)))]
pub(crate) async fn change(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    JsonBody(changes): JsonBody<JobSpec>,
) -> Result<Json<Job>> {
    Ok(Json(engine.jobs.control.change(&user, id, changes).await?))
}

/// Hold a job
///
/// It is still built, and does not start until it is released.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/hold", tag = "jobs", operation_id = "hold_job", params(("id" = i64, Path)),
    responses((status = 200, description = "The job.", body = Job)))]
pub(crate) async fn hold(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<Job>> {
    Ok(Json(engine.jobs.control.hold(&user, id).await?))
}

/// Release a job
///
/// Only an admin may release what an admin has held.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/release", tag = "jobs", operation_id = "release_job", params(("id" = i64, Path)),
    responses((status = 200, description = "The job.", body = Job)))]
pub(crate) async fn release(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<Job>> {
    Ok(Json(engine.jobs.control.release(&user, id).await?))
}

/// Put a job first
///
/// For admins. It ends the job's hold, earliest start and dependencies, and passes its owner's limit. No running job is stopped.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/expedite", tag = "jobs", operation_id = "expedite_job", params(("id" = i64, Path)),
    responses((status = 200, description = "The job.", body = Job)))]
pub(crate) async fn expedite(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<Job>> {
    Ok(Json(engine.jobs.control.expedite(&user, id).await?))
}
