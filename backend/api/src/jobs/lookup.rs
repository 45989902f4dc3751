//! The routes that list jobs, and show one with its history.

use std::time::Duration;

use axum::Json;
use axum::extract::State;

use serde::Deserialize;
use skep_engine::{Engine, Error};
use skep_model::JobId;
use skep_protocol::rest::{Job, JobEvent, JobFilter, JobRecord, List, RecordFilter};
use utoipa::IntoParams;

use crate::http::caller::Caller;
use crate::http::credentials::Credentials;
use crate::http::extract::{Path, Query};
use crate::http::problem::Result;

const MAX_WAIT_S: f64 = 3600.0;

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
    let wait_s = query.wait.unwrap_or(0.0).min(MAX_WAIT_S);
    let max_wait = Duration::try_from_secs_f64(wait_s)
        .map_err(|_| Error::invalid("wait is a number of seconds, and cannot be negative."))?;

    tokio::select! {
        job = engine.jobs.lookup.wait_for_end(&user, id, max_wait) => Ok(Json(job?)),
        () = credentials.wait_until_lost(), if !max_wait.is_zero() => {
            Err(Error::Unauthenticated("The token or the login has just ended.").into())
        }
    }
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
