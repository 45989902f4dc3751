//! The routes that make jobs.

use axum::Json;
use axum::body::Body;
use axum::extract::{Multipart, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use skep_engine::{Engine, Error, Upload};
use skep_model::{JobId, JobSpec};
use skep_protocol::rest::{Job, Plan};
use skep_protocol::transfer::ListedFile;
use utoipa::ToSchema;

use crate::http::caller::Caller;
use crate::http::extract::{Path, idempotency_key, json_bytes};
use crate::http::multipart::{
    is_multipart, read_file, read_list, read_multipart, read_text, unreadable,
};
use crate::http::problem::Result;
use crate::workers::commands::CallingShell;

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes the multipart body")]
struct JobUpload {
    spec: Option<JobSpec>,
    /// This part is JSON. It gives the times and modes of the files, and any files that are named
    /// by digest and have no part.
    manifest: Option<Vec<ListedFile>>,
    /// There is one part for each file. Its file name is its path in the job's folder.
    #[schema(value_type = Option<Vec<String>>, format = Binary)]
    file: Vec<Vec<u8>>,
}

/// Submit a job.
///
/// The answer comes once the job is safely on disk.
#[utoipa::path(
    post,
    path = "/api/v1/jobs",
    tag = "jobs",
    operation_id = "submit_job",
    params((
        "Idempotency-Key" = Option<String>,
        Header,
        description = "A repeat of a request with the same key returns the first job."
    )),
    request_body(content((JobUpload = "multipart/form-data"), (JobSpec = "application/json"))),
    responses((status = 201, description = "The job.", body = Job))
)]
pub(super) async fn submit(
    State(engine): State<Engine>,
    Caller(user): Caller,
    request: Request,
) -> Result<Response> {
    let key = idempotency_key(request.headers())?;
    let shell = request.extensions().get().copied();
    let mut upload = engine.content.uploads.begin(&user);
    let spec = read_submission(&engine, request, &mut upload).await?;
    let job = engine
        .jobs
        .submission
        .submit(&user, spec, upload, key.as_deref())
        .await?;
    if let Some(CallingShell(shell)) = shell {
        engine.shells.on_submitted(&user, shell, &job);
    }
    Ok(created(&engine, job))
}

/// Plan a job.
///
/// It takes what a submission takes, and answers with what would be built and run, or with the
/// refusal. Nothing is kept.
#[utoipa::path(
    post,
    path = "/api/v1/plans",
    tag = "jobs",
    operation_id = "plan_job",
    request_body(content((JobUpload = "multipart/form-data"), (JobSpec = "application/json"))),
    responses((status = 200, description = "The plan.", body = Plan))
)]
pub(super) async fn plan(
    State(engine): State<Engine>,
    Caller(user): Caller,
    request: Request,
) -> Result<Json<Plan>> {
    let mut upload = engine.content.uploads.begin(&user);
    let spec = read_submission(&engine, request, &mut upload).await?;
    let plan = engine.jobs.submission.plan(&user, spec, upload).await?;
    Ok(Json(plan))
}

/// Run a job again.
///
/// This makes a new job from this one's uploaded files and spec. Fields in the body replace the
/// spec's.
#[utoipa::path(
    post,
    path = "/api/v1/jobs/{id}/rerun",
    tag = "jobs",
    operation_id = "rerun_job",
    params(
        ("id" = i64, Path),
        (
            "Idempotency-Key" = Option<String>,
            Header,
            description = "A repeat of a request with the same key returns the first job."
        )
    ),
    request_body = Option<JobSpec>,
    responses((status = 201, description = "The new job.", body = Job))
)]
pub(super) async fn rerun(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    request: Request,
) -> Result<Response> {
    let key = idempotency_key(request.headers())?;
    let changes = read_spec(request.into_body()).await?;
    let job = engine
        .jobs
        .submission
        .rerun(&user, id, changes, key.as_deref())
        .await?;
    Ok(created(&engine, job))
}

/// Returns a submission's spec, and adds its files to `upload`.
async fn read_submission(
    engine: &Engine,
    request: Request,
    upload: &mut Upload,
) -> Result<JobSpec> {
    if is_multipart(request.headers()) {
        let parts = read_multipart(engine, request).await?;
        Ok(read_parts(parts, upload).await?)
    } else {
        read_spec(request.into_body()).await
    }
}

async fn read_parts(mut parts: Multipart, upload: &mut Upload) -> skep_engine::Result<JobSpec> {
    let mut spec = None;
    let mut manifest = None;
    while let Some(part) = parts.next_field().await.map_err(unreadable)? {
        match part.name().unwrap_or_default() {
            "file" => read_file(upload, part).await?,
            "manifest" if manifest.is_none() => manifest = Some(read_list(upload, part).await?),
            "spec" if spec.is_none() => {
                let json = read_text(part).await?;
                spec = Some(JobSpec::from_json(json.as_bytes())?);
            }
            other => {
                let advice = "Send one \"spec\", and a \"file\" for each file.";
                let detail = format!("Unexpected part \"{other}\". {advice}");
                return Err(Error::invalid(detail));
            }
        }
    }

    if let Some(manifest) = manifest {
        upload.apply_list(manifest).await?;
    }
    Ok(spec.unwrap_or_default())
}

async fn read_spec(body: Body) -> Result<JobSpec> {
    let json = json_bytes(body).await?;
    Ok(JobSpec::from_json(&json).map_err(Error::from)?)
}

fn created(engine: &Engine, job: Job) -> Response {
    let location = format!("{}/api/v1/jobs/{}", engine.settings.root(), job.id);
    let headers = [(header::LOCATION, location)];
    (StatusCode::CREATED, headers, Json(job)).into_response()
}
