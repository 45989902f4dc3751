//! Routes that explain a job.

use axum::Json;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use skep_engine::Engine;
use skep_model::{JobId, RankActivity, Scaling, SourceMark};
use skep_protocol::rest::{Diagnosis, List, Profiles};

use crate::caller::Caller;
use crate::extract::Path;
use crate::problem::Result;

/// Show what went wrong in a job, and where
///
/// A running job's `no_progress` goes away if the job moves on.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/diagnosis", tag = "jobs", operation_id = "show_job_diagnosis", params(("id" = i64, Path)),
    responses((status = 200, description = "Its findings so far, if any.", body = Diagnosis)))]
pub(crate) async fn findings(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<Diagnosis>> {
    Ok(Json(engine.jobs.diagnosis.findings(&user, id).await?))
}

/// Show what each rank of a running job is doing
#[utoipa::path(get, path = "/api/v1/jobs/{id}/ranks", tag = "jobs", operation_id = "list_job_ranks", params(("id" = i64, Path)),
    responses((status = 200, description = "As of the last second. Empty while no MPI program runs.", body = List<RankActivity>)))]
pub(crate) async fn ranks(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<List<RankActivity>>> {
    Ok(Json(engine.jobs.diagnosis.ranks(&user, id).await?.into()))
}

/// Show where a job's time went
#[utoipa::path(get, path = "/api/v1/jobs/{id}/profile", tag = "jobs", operation_id = "show_job_profile", params(("id" = i64, Path)),
    responses((status = 200, description = "It has no launches until the job has ended.", body = Profiles)))]
pub(crate) async fn profile(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<Profiles>> {
    Ok(Json(Profiles {
        launches: engine.jobs.diagnosis.profiles(&user, id).await?,
    }))
}

/// Download a job's timeline
#[utoipa::path(get, path = "/api/v1/jobs/{id}/trace", tag = "jobs", operation_id = "download_job_trace", params(("id" = i64, Path)),
    responses((status = 200, description = "In the Trace Event Format, which Perfetto opens.", body = Object)))]
pub(crate) async fn trace(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<impl IntoResponse> {
    let name = format!("attachment; filename=\"job-{id}.trace.json\"");
    Ok((
        [(CONTENT_DISPOSITION, name)],
        Json(engine.jobs.diagnosis.trace_events(&user, id).await?),
    ))
}

/// Show a scaling study's results
///
/// A study is a job whose spec has `scaling`.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/scaling", tag = "jobs", operation_id = "show_job_scaling", params(("id" = i64, Path)),
    responses((status = 200, description = "Those of the runs that have ended.", body = Scaling)))]
pub(crate) async fn scaling(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<Scaling>> {
    Ok(Json(engine.jobs.scaling.results(&user, id).await?))
}

/// Download a scaling study's results as CSV
#[utoipa::path(get, path = "/api/v1/jobs/{id}/scaling.csv", tag = "jobs", operation_id = "download_job_scaling", params(("id" = i64, Path)),
    responses((status = 200, description = "A line for each size.", body = String, content_type = "text/csv")))]
pub(crate) async fn scaling_csv(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<impl IntoResponse> {
    let name = format!("attachment; filename=\"job-{id}.scaling.csv\"");
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (CONTENT_DISPOSITION, name),
    ];
    Ok((
        headers,
        skep_engine::scaling_csv(&engine.jobs.scaling.results(&user, id).await?),
    ))
}

/// List what is to be said beside a job's source lines
///
/// The compiler's errors and warnings, a Python exception, and the findings.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/marks", tag = "jobs", operation_id = "list_job_marks", params(("id" = i64, Path)),
    responses((status = 200, description = "Up to 200, errors first.", body = List<SourceMark>)))]
pub(crate) async fn marks(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<List<SourceMark>>> {
    Ok(Json(engine.jobs.diagnosis.marks(&user, id).await?.into()))
}
