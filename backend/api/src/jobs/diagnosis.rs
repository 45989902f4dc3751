//! The routes that explain a job.

use axum::Json;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use skep_engine::Engine;
use skep_model::{Comparison, JobId, RankActivity, Scaling, SourceMark};
use skep_protocol::rest::{Diagnosis, List, Profiles};

use crate::http::caller::Caller;
use crate::http::extract::{Path, Query};
use crate::http::problem::Result;

/// Show what went wrong in a job, and where.
///
/// A running job's `no_progress` finding goes away if the job moves on.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/diagnosis",
    tag = "jobs",
    operation_id = "show_job_diagnosis",
    params(("id" = i64, Path)),
    responses((status = 200, description = "Its findings so far, if any.", body = Diagnosis))
)]
pub(super) async fn findings(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<Diagnosis>> {
    Ok(Json(engine.jobs.diagnosis.findings(&user, id).await?))
}

/// Show what each rank of a running job is doing.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/ranks",
    tag = "jobs",
    operation_id = "list_job_ranks",
    params(("id" = i64, Path)),
    responses((
        status = 200,
        description = "The ranks as of the last second. The list is empty while no MPI \
            program runs.",
        body = List<RankActivity>
    ))
)]
pub(super) async fn ranks(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<List<RankActivity>>> {
    Ok(Json(engine.jobs.diagnosis.ranks(&user, id).await?.into()))
}

/// Show where a job's time went.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/profile",
    tag = "jobs",
    operation_id = "show_job_profile",
    params(("id" = i64, Path)),
    responses((
        status = 200,
        description = "The profile, which has no launches until the job has ended.",
        body = Profiles
    ))
)]
pub(super) async fn profile(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<Profiles>> {
    let launches = engine.jobs.diagnosis.profiles(&user, id).await?;
    Ok(Json(Profiles { launches }))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct OtherJob {
    /// The job to compare with. The default is the job that this one was rerun from, or else your
    /// last earlier job of the same name.
    with: Option<i64>,
}

/// Compare a job's profile with another's.
///
/// The job is `after` in the answer, and the other is `before`. You must be able to see both.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/comparison",
    tag = "jobs",
    operation_id = "compare_job_profiles",
    params(("id" = i64, Path), OtherJob),
    responses((status = 200, description = "The two profiles, side by side.", body = Comparison))
)]
pub(super) async fn comparison(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    Query(other): Query<OtherJob>,
) -> Result<Json<Comparison>> {
    Ok(Json(
        engine
            .jobs
            .diagnosis
            .comparison(&user, id, other.with.map(JobId))
            .await?,
    ))
}

/// Download a job's timeline.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/trace",
    tag = "jobs",
    operation_id = "download_job_trace",
    params(("id" = i64, Path)),
    responses((
        status = 200,
        description = "The timeline in the Trace Event Format, which Perfetto opens.",
        body = Object
    ))
)]
pub(super) async fn trace(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<impl IntoResponse> {
    let events = engine.jobs.diagnosis.trace_events(&user, id).await?;
    let disposition = format!("attachment; filename=\"job-{id}.trace.json\"");
    Ok(([(CONTENT_DISPOSITION, disposition)], Json(events)))
}

/// Show a scaling study's results.
///
/// A study is a job whose spec has `scaling`.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/scaling",
    tag = "jobs",
    operation_id = "show_job_scaling",
    params(("id" = i64, Path)),
    responses((
        status = 200,
        description = "The results of the runs that have ended.",
        body = Scaling
    ))
)]
pub(super) async fn scaling(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<Scaling>> {
    Ok(Json(engine.jobs.scaling.results(&user, id).await?))
}

/// Download a scaling study's results as CSV.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/scaling.csv",
    tag = "jobs",
    operation_id = "download_job_scaling",
    params(("id" = i64, Path)),
    responses((
        status = 200,
        description = "A line for each size.",
        body = String,
        content_type = "text/csv"
    ))
)]
pub(super) async fn scaling_csv(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<impl IntoResponse> {
    let results = engine.jobs.scaling.results(&user, id).await?;
    let disposition = format!("attachment; filename=\"job-{id}.scaling.csv\"");
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (CONTENT_DISPOSITION, disposition),
    ];
    Ok((headers, skep_engine::scaling_csv(&results)))
}

/// List the marks beside a job's source lines.
///
/// The marks are the compiler's errors and warnings, a Python exception, and the findings.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/marks",
    tag = "jobs",
    operation_id = "list_job_marks",
    params(("id" = i64, Path)),
    responses((
        status = 200,
        description = "Up to 200 marks, errors first.",
        body = List<SourceMark>
    ))
)]
pub(super) async fn marks(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<List<SourceMark>>> {
    Ok(Json(engine.jobs.diagnosis.marks(&user, id).await?.into()))
}
