//! Routes that list, show and end jobs.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use skep_engine::{Engine, Error};
use skep_model::JobId;
use skep_protocol::rest::{Job, JobEvent, JobFilter, List, SendSignal};
use utoipa::IntoParams;

use crate::caller::{Caller, Pass};
use crate::extract::{JsonBody, Path, Query};
use crate::problem::Result;

const MAX_WAIT_S: f64 = 3600.0;

/// List jobs
#[utoipa::path(get, path = "/api/v1/jobs", tag = "jobs", operation_id = "list_jobs", params(JobFilter),
    responses((status = 200, description = "One page of jobs.", body = List<Job>)))]
pub(crate) async fn list(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Query(filter): Query<JobFilter>,
) -> Result<Json<List<Job>>> {
    Ok(Json(engine.jobs.lookup.list(&user, &filter).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Wait {
    /// Answer when the job ends, or after this many seconds. More than 3600 counts as 3600.
    #[param(minimum = 0)]
    wait: Option<f64>,
}

/// Show a job
#[utoipa::path(get, path = "/api/v1/jobs/{id}", tag = "jobs", operation_id = "show_job", params(("id" = i64, Path), Wait),
    responses((status = 200, description = "The job.", body = Job)))]
pub(crate) async fn show(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    Query(query): Query<Wait>,
    pass: Pass,
) -> Result<Json<Job>> {
    let patience = Duration::try_from_secs_f64(query.wait.unwrap_or(0.0).min(MAX_WAIT_S));
    let patience = patience
        .map_err(|_| Error::invalid("wait is a number of seconds, and cannot be negative."))?;
    tokio::select! {
        job = engine.jobs.lookup.wait_for_end(&user, id, patience) => Ok(Json(job?)),
        () = pass.lost(), if !patience.is_zero() => Err(Error::Unauthenticated("The token or the login has just ended.").into()),
    }
}

/// List a job's events
#[utoipa::path(get, path = "/api/v1/jobs/{id}/events", tag = "jobs", operation_id = "list_events", params(("id" = i64, Path)),
    responses((status = 200, description = "Its whole history, oldest first.", body = List<JobEvent>)))]
pub(crate) async fn history(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<List<JobEvent>>> {
    Ok(Json(engine.jobs.lookup.history(&user, id).await?.into()))
}

/// Cancel a job
///
/// A running job gets SIGTERM, and is killed a few seconds later. It is `stopping` until then.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/cancel", tag = "jobs", operation_id = "cancel_job", params(("id" = i64, Path)),
    responses((status = 200, description = "The job.", body = Job)))]
pub(crate) async fn cancel(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<Job>> {
    Ok(Json(engine.jobs.control.cancel(&user, id).await?))
}

/// Delete a job that has ended
#[utoipa::path(delete, path = "/api/v1/jobs/{id}", tag = "jobs", operation_id = "delete_job", params(("id" = i64, Path)),
    responses((status = 204, description = "The job is gone, with its log and its files.")))]
pub(crate) async fn delete(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<StatusCode> {
    engine.jobs.control.delete(&user, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Send a signal to a running job
///
/// If the job is an array, each running member gets the signal.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/signal", tag = "jobs", operation_id = "signal_job", params(("id" = i64, Path)),
    request_body = SendSignal, responses((status = 200, description = "The job.", body = Job)))]
pub(crate) async fn signal(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    JsonBody(request): JsonBody<SendSignal>,
) -> Result<Json<Job>> {
    Ok(Json(engine.jobs.control.signal(&user, id, request).await?))
}

/// Collect a job's results again
///
/// The job must have `folder_kept_until`. The request is answered at once. The job gets a note when its
/// node has tried again.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/collect", tag = "jobs", operation_id = "collect_results", params(("id" = i64, Path)),
    responses((status = 200, description = "The job.", body = Job)))]
pub(crate) async fn collect(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<Job>> {
    Ok(Json(engine.jobs.control.collect_again(&user, id).await?))
}
