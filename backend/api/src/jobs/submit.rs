//! Routes that make jobs, and the reading of uploads, which the pages share.

use axum::Json;
use axum::extract::multipart::{Field, MultipartError};
use axum::extract::{FromRequest, Multipart, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use skep_engine::{Engine, Error, Upload};
use skep_model::{JobId, JobSpec, User};
use skep_protocol::rest::{Job, Plan};
use skep_protocol::transfer::ListedFile;
use utoipa::ToSchema;

use crate::caller::Caller;
use crate::extract::{MAX_JSON_BYTES, Path, json_bytes};
use crate::problem::Result;

/// Room for the spec, and for each part's headers, beyond the files themselves.
const ENVELOPE_BYTES: u64 = 1 << 20;
const PART_BYTES: u64 = 600;
const MAX_LIST_BYTES: usize = 24 << 20;

fn unreadable(error: MultipartError) -> Error {
    Error::invalid(format!(
        "The upload was cut short or is malformed: {}.",
        error.body_text()
    ))
}

pub(crate) fn announced_length(headers: &HeaderMap) -> Option<u64> {
    headers
        .get(header::CONTENT_LENGTH)?
        .to_str()
        .ok()?
        .parse()
        .ok()
}

/// Refuses at once an upload that announces itself as too large.
pub async fn read_multipart(
    engine: &Engine,
    mut request: Request,
) -> skep_engine::Result<Multipart> {
    let limit = engine.settings.upload_limit()
        + ENVELOPE_BYTES
        + PART_BYTES * u64::from(engine.settings.input_file_limit());
    if announced_length(request.headers()).is_some_and(|length| length > limit) {
        return Err(engine.content.uploads.too_large());
    }
    axum::extract::DefaultBodyLimit::max(limit as usize).apply(&mut request);
    Multipart::from_request(request, &())
        .await
        .map_err(|rejection| Error::invalid(format!("{}.", rejection.body_text())))
}

pub async fn read_text(field: Field<'_>) -> skep_engine::Result<String> {
    read_text_within(field, Vec::new(), MAX_JSON_BYTES).await
}

/// Reads the part that lists the files, for [`Upload::apply_list`].
pub async fn read_list(
    upload: &mut Upload,
    mut field: Field<'_>,
) -> skep_engine::Result<Vec<ListedFile>> {
    let mut start = Vec::new();
    if !read_within(&mut field, &mut start, MAX_JSON_BYTES).await? {
        upload.acquire_permit_for_long_list().await;
    }
    serde_json::from_str(&read_text_within(field, start, MAX_LIST_BYTES).await?).map_err(|error| {
        Error::invalid(format!(
            "The part \"manifest\" is not a list of files: {error}."
        ))
    })
}

/// Adds to `text`, and returns false as soon as that is longer than `max_bytes`.
async fn read_within(
    field: &mut Field<'_>,
    text: &mut Vec<u8>,
    max_bytes: usize,
) -> skep_engine::Result<bool> {
    while text.len() <= max_bytes
        && let Some(bytes) = field.chunk().await.map_err(unreadable)?
    {
        text.extend_from_slice(&bytes);
    }
    Ok(text.len() <= max_bytes)
}

/// Reads the rest of a part that begins with `text`.
async fn read_text_within(
    mut field: Field<'_>,
    mut text: Vec<u8>,
    max_bytes: usize,
) -> skep_engine::Result<String> {
    if !read_within(&mut field, &mut text, max_bytes).await? {
        return Err(Error::TooLarge(format!(
            "A part that is not a file may have at most {} KiB.",
            max_bytes >> 10
        )));
    }
    String::from_utf8(text)
        .map_err(|_| Error::invalid("A part that is not a file must be UTF-8 text."))
}

pub async fn read_file(upload: &mut Upload, field: Field<'_>) -> skep_engine::Result<()> {
    match field.file_name().map(str::to_owned) {
        None => Err(Error::invalid(
            "A file part needs a file name. With curl, write -F file=@hello.c",
        )),
        // What a browser sends when no file was chosen.
        Some(name) if name.is_empty() => Ok(()),
        Some(name) => upload.add(&name, field.map_err(unreadable)).await,
    }
}

fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>> {
    let key = headers
        .get("idempotency-key")
        .map(|key| key.to_str().map(str::to_owned))
        .transpose();
    Ok(key.map_err(|_| Error::invalid("An Idempotency-Key must be ASCII text."))?)
}

fn created(engine: &Engine, job: Job) -> Response {
    (
        StatusCode::CREATED,
        [(
            header::LOCATION,
            format!("{}/api/v1/jobs/{}", engine.settings.root(), job.id),
        )],
        Json(job),
    )
        .into_response()
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes the multipart body")]
struct JobUpload {
    spec: Option<JobSpec>,
    /// As JSON: the times and modes of the files, and any that are named by digest and have no part.
    manifest: Option<Vec<ListedFile>>,
    /// One part for each file. Its file name is its path in the job's folder.
    #[schema(value_type = Option<Vec<String>>, format = Binary)]
    file: Vec<Vec<u8>>,
}

/// Submit a job
///
/// Answers once the job is safely on disk.
#[utoipa::path(post, path = "/api/v1/jobs", tag = "jobs", operation_id = "submit_job",
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat of a request with the same key returns the first job.")),
    request_body(content((JobUpload = "multipart/form-data"), (JobSpec = "application/json"))),
    responses((status = 201, description = "The job.", body = Job)))]
pub(crate) async fn submit(
    State(engine): State<Engine>,
    Caller(user): Caller,
    request: Request,
) -> Result<Response> {
    let key = idempotency_key(request.headers())?;
    let (spec, upload) = read_submission(&engine, &user, request).await?;
    Ok(created(
        &engine,
        engine
            .jobs
            .submission
            .submit(&user, spec, upload, key.as_deref())
            .await?,
    ))
}

/// Plan a job
///
/// Takes what a submission takes, and answers with what would be built and run, or with the refusal.
/// Nothing is kept.
#[utoipa::path(post, path = "/api/v1/plans", tag = "jobs", operation_id = "plan_job",
    request_body(content((JobUpload = "multipart/form-data"), (JobSpec = "application/json"))),
    responses((status = 200, description = "The plan.", body = Plan)))]
pub(crate) async fn plan(
    State(engine): State<Engine>,
    Caller(user): Caller,
    request: Request,
) -> Result<Json<Plan>> {
    let (spec, upload) = read_submission(&engine, &user, request).await?;
    Ok(Json(
        engine.jobs.submission.plan(&user, spec, upload).await?,
    ))
}

async fn read_submission(
    engine: &Engine,
    user: &User,
    request: Request,
) -> Result<(JobSpec, Upload)> {
    let mut upload = engine.content.uploads.begin(user);
    let content_type = request
        .headers()
        .get(header::CONTENT_TYPE)
        .map(|value| value.as_bytes().to_ascii_lowercase());
    let mut spec = None;
    let mut list = None;
    if content_type.is_some_and(|value| value.starts_with(b"multipart/")) {
        let mut multipart = read_multipart(engine, request).await?;
        while let Some(field) = multipart.next_field().await.map_err(unreadable)? {
            match field.name().unwrap_or_default() {
                "file" => read_file(&mut upload, field).await?,
                "manifest" if list.is_none() => list = Some(read_list(&mut upload, field).await?),
                "spec" if spec.is_none() => {
                    spec = Some(
                        JobSpec::from_json(read_text(field).await?.as_bytes())
                            .map_err(Error::from)?,
                    )
                }
                other => {
                    return Err(Error::invalid(format!(
                        "Unexpected part \"{other}\". Send one \"spec\", and a \"file\" for each file."
                    ))
                    .into());
                }
            }
        }
    } else {
        spec =
            Some(JobSpec::from_json(&json_bytes(request.into_body()).await?).map_err(Error::from)?);
    }
    if let Some(list) = list {
        upload.apply_list(list).await?;
    }
    Ok((spec.unwrap_or_default(), upload))
}

/// Run a job again
///
/// Makes a new job from this one's uploaded files and spec. Fields in the body replace the spec's.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/rerun", tag = "jobs", operation_id = "rerun_job",
    params(("id" = i64, Path), ("Idempotency-Key" = Option<String>, Header, description = "As for submitting.")),
    request_body = Option<JobSpec>,
    responses((status = 201, description = "The new job.", body = Job)))]
pub(crate) async fn rerun(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    request: Request,
) -> Result<Response> {
    let key = idempotency_key(request.headers())?;
    let changes =
        JobSpec::from_json(&json_bytes(request.into_body()).await?).map_err(Error::from)?;
    Ok(created(
        &engine,
        engine
            .jobs
            .submission
            .rerun(&user, id, changes, key.as_deref())
            .await?,
    ))
}
