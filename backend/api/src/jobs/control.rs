//! The routes that act on a job. On an array, those for waiting jobs act on the members that have
//! not started.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use skep_engine::Engine;
use skep_model::{JobId, JobSpec};
use skep_protocol::rest::{Extension, Job, SendSignal};

use crate::http::caller::Caller;
use crate::http::extract::{JsonBody, Path};
use crate::http::problem::Result;

/// Change a waiting job.
///
/// The body may have `name`, `ranks`, `nodes`, `threads`, `time_limit_s`, `memory_mb`, `queue`,
/// `exclusive`, `labels`, `hosts`, `reservation`, `group`, `earliest_start` and `depends_on`, or
/// `qsub` options for those. An empty value, or 0 for `nodes` or `memory_mb`, takes that request
/// away. A job that grows or changes its queue begins its wait again.
#[utoipa::path(
    patch,
    path = "/api/v1/jobs/{id}",
    tag = "jobs",
    operation_id = "change_job",
    params(("id" = i64, Path)),
    request_body = Option<JobSpec>,
    responses((status = 200, description = "The job.", body = Job))
)]
pub(super) async fn change(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    JsonBody(changes): JsonBody<JobSpec>,
) -> Result<Json<Job>> {
    Ok(Json(engine.jobs.control.change(&user, id, changes).await?))
}

/// Hold a job.
///
/// It is still built, and does not start until it is released.
#[utoipa::path(
    post,
    path = "/api/v1/jobs/{id}/hold",
    tag = "jobs",
    operation_id = "hold_job",
    params(("id" = i64, Path)),
    responses((status = 200, description = "The job.", body = Job))
)]
pub(super) async fn hold(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<Job>> {
    Ok(Json(engine.jobs.control.hold(&user, id).await?))
}

/// Release a job.
///
/// Only an admin may release what an admin has held.
#[utoipa::path(
    post,
    path = "/api/v1/jobs/{id}/release",
    tag = "jobs",
    operation_id = "release_job",
    params(("id" = i64, Path)),
    responses((status = 200, description = "The job.", body = Job))
)]
pub(super) async fn release(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<Job>> {
    Ok(Json(engine.jobs.control.release(&user, id).await?))
}

/// Put a job first.
///
/// Only admins may do this. It ends the job's hold, earliest start and dependencies, and passes its
/// owner's limit. No running job is stopped.
#[utoipa::path(
    post,
    path = "/api/v1/jobs/{id}/expedite",
    tag = "jobs",
    operation_id = "expedite_job",
    params(("id" = i64, Path)),
    responses((status = 200, description = "The job.", body = Job))
)]
pub(super) async fn expedite(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<Job>> {
    Ok(Json(engine.jobs.control.expedite(&user, id).await?))
}

/// Cancel a job.
///
/// A running job gets SIGTERM, and is killed a few seconds later. It is `stopping` until then.
#[utoipa::path(
    post,
    path = "/api/v1/jobs/{id}/cancel",
    tag = "jobs",
    operation_id = "cancel_job",
    params(("id" = i64, Path)),
    responses((status = 200, description = "The job.", body = Job))
)]
pub(super) async fn cancel(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<Job>> {
    Ok(Json(engine.jobs.control.cancel(&user, id).await?))
}

/// Delete a job that has ended.
#[utoipa::path(
    delete,
    path = "/api/v1/jobs/{id}",
    tag = "jobs",
    operation_id = "delete_job",
    params(("id" = i64, Path)),
    responses((status = 204, description = "The job is gone, with its log and its files."))
)]
pub(super) async fn delete(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<StatusCode> {
    engine.jobs.control.delete(&user, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Send a signal to a running job.
///
/// If the job is an array, each running member gets the signal.
#[utoipa::path(
    post,
    path = "/api/v1/jobs/{id}/signal",
    tag = "jobs",
    operation_id = "signal_job",
    params(("id" = i64, Path)),
    request_body = SendSignal,
    responses((status = 200, description = "The job.", body = Job))
)]
pub(super) async fn signal(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    JsonBody(request): JsonBody<SendSignal>,
) -> Result<Json<Job>> {
    Ok(Json(engine.jobs.control.signal(&user, id, request).await?))
}

/// Collect a job's results again.
///
/// The job must have `folder_kept_until`. The request is answered at once. The job gets a note when
/// its node has tried again.
#[utoipa::path(
    post,
    path = "/api/v1/jobs/{id}/collect",
    tag = "jobs",
    operation_id = "collect_results",
    params(("id" = i64, Path)),
    responses((status = 200, description = "The job.", body = Job))
)]
pub(super) async fn collect(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<Job>> {
    Ok(Json(engine.jobs.control.collect_again(&user, id).await?))
}

/// Give a running job more time.
///
/// The time is granted only if it delays no waiting job, reaches into no reservation, and keeps the
/// job within its queue's limit. Otherwise the answer is 409, and says how much is possible.
#[utoipa::path(
    post,
    path = "/api/v1/jobs/{id}/extend",
    tag = "jobs",
    operation_id = "extend_job",
    params(("id" = i64, Path)),
    request_body = Extension,
    responses((status = 200, description = "The job.", body = Job))
)]
pub(super) async fn extend(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    JsonBody(request): JsonBody<Extension>,
) -> Result<Json<Job>> {
    let job = engine
        .jobs
        .control
        .extend(&user, id, request.seconds)
        .await?;
    Ok(Json(job))
}

/// Requeue a running job.
///
/// The job is stopped as a cancelled one is, and then waits for another attempt under the same id.
/// If the job is an array, each running member is requeued.
#[utoipa::path(
    post,
    path = "/api/v1/jobs/{id}/requeue",
    tag = "jobs",
    operation_id = "requeue_job",
    params(("id" = i64, Path)),
    responses((status = 200, description = "The job.", body = Job))
)]
pub(super) async fn requeue(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<Job>> {
    Ok(Json(engine.jobs.control.requeue(&user, id).await?))
}
