//! The routes that list jobs, and show one with its history.

use axum::Json;
use axum::extract::State;

use serde::Deserialize;
use skep_engine::Engine;
use skep_model::JobId;
use skep_protocol::rest::{Job, JobEvent, JobFilter, JobRecord, List, RecordFilter};
use utoipa::IntoParams;

use crate::http::caller::Caller;
use crate::http::credentials::Credentials;
use crate::http::extract::{Path, Query, read_wait};
use crate::http::problem::Result;

/// List jobs.
#[utoipa::path(
    get,
    path = "/api/v1/jobs",
    tag = "jobs",
    operation_id = "list_jobs",
    params(JobFilter),
    responses((status = 200, description = "One page of jobs.", body = List<Job>))
)]
pub(super) async fn list(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Query(filter): Query<JobFilter>,
) -> Result<Json<List<Job>>> {
    Ok(Json(engine.jobs.lookup.list(&user, &filter).await?))
}

/// List many jobs briefly.
///
/// A page has up to 10,000 records, the oldest first. An array is listed as its members.
#[utoipa::path(get, path = "/api/v1/job-records", tag = "jobs", operation_id = "list_job_records", params(RecordFilter),
    responses((status = 200, description = "One page of records.", body = List<JobRecord>)))]
pub(super) async fn records(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Query(filter): Query<RecordFilter>,
) -> Result<Json<List<JobRecord>>> {
    Ok(Json(engine.jobs.lookup.records(&user, &filter).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Wait {
    /// Answer when the job ends, or after this many seconds. More than 3600 counts as 3600.
    #[param(minimum = 0)]
    wait: Option<f64>,
}

/// Show a job.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}",
    tag = "jobs",
    operation_id = "show_job",
    params(("id" = i64, Path), Wait),
    responses((status = 200, description = "The job.", body = Job))
)]
pub(super) async fn show(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    Query(query): Query<Wait>,
    credentials: Credentials,
) -> Result<Json<Job>> {
    let max_wait = read_wait(query.wait)?;
    let waiting = engine.jobs.lookup.wait_for_end(&user, id, max_wait);
    Ok(Json(credentials.while_waiting(max_wait, waiting).await?))
}

/// List a job's events.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/events",
    tag = "jobs",
    operation_id = "list_events",
    params(("id" = i64, Path)),
    responses((
        status = 200,
        description = "Its whole history, oldest first.",
        body = List<JobEvent>
    ))
)]
pub(super) async fn history(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<List<JobEvent>>> {
    Ok(Json(engine.jobs.lookup.history(&user, id).await?.into()))
}
