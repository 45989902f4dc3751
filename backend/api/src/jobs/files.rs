//! Routes to what a job printed and wrote.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use skep_engine::Engine;
use skep_model::{JobId, Phase, Stream};
use skep_protocol::rest::{File, Image, List, LiveFrame, Output};
use utoipa::IntoParams;

use crate::caller::Caller;
use crate::downloads;
use crate::extract::{Path, Query};
use crate::log_text::LogText;
use crate::problem::Result;
use crate::socket::Upgrade;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct LogFilter {
    rank: Option<u32>,
    #[param(inline)]
    stream: Option<Stream>,
    #[param(inline)]
    phase: Option<Phase>,
    /// Of a job that was requeued, only this attempt at its run.
    attempt: Option<u32>,
}

impl LogFilter {
    fn admits(&self, output: &Output) -> bool {
        self.rank.is_none_or(|rank| output.rank == Some(rank))
            && self.stream.is_none_or(|stream| output.stream == stream)
            && self.phase.is_none_or(|phase| output.phase == phase)
            && self
                .attempt
                .is_none_or(|attempt| (output.phase, output.attempt) == (Phase::Run, attempt))
    }
}

/// Read a job's log
///
/// What its build and its run have printed so far; for an array, each member's in turn. Bytes that are not UTF-8 appear as U+FFFD.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/log", tag = "jobs", operation_id = "read_log", params(("id" = i64, Path), LogFilter),
    responses((status = 200, description = "The output.", body = String, content_type = "text/plain")))]
pub(crate) async fn log(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    Query(filter): Query<LogFilter>,
) -> Result<Response> {
    let mut joiner = LogText::default();
    let batches = engine
        .jobs
        .logs
        .read(&user, id)
        .await?
        .map_ok(Some)
        .chain(stream::iter([Ok(None)]));
    let body = Body::from_stream(batches.map_ok(move |batch| {
        let mut text = String::new();
        match batch {
            Some(batch) => batch
                .into_iter()
                .filter(|output| filter.admits(output))
                .for_each(|output| joiner.add(output, &mut text)),
            None => joiner.finish(&mut text),
        }
        text
    }));
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], body).into_response())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Resume {
    /// The `offset` of the last output frame that you have.
    offset: Option<u64>,
}

/// Follow a job
///
/// A WebSocket of JSON text frames: the past, then new output and changes of state. It closes
/// after the frame that has the job's final state.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/live", tag = "jobs", operation_id = "follow_job", params(("id" = i64, Path), Resume),
    responses((status = 101, description = "Each frame is one of these.", body = LiveFrame)))]
pub(crate) async fn live(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    Query(resume): Query<Resume>,
    upgrade: Result<Upgrade>,
) -> Result<Response> {
    let mut live = engine
        .jobs
        .logs
        .follow(&user, id, resume.offset.unwrap_or(0))
        .await?;
    Ok(upgrade?.serve(async move |viewer| {
        let json =
            |frame: LiveFrame| serde_json::to_string(&frame).expect("a frame has only string keys");
        while let Ok(frames) = live.next().await {
            if frames.is_empty() || !viewer.send(frames.into_iter().map(json)).await {
                break;
            }
        }
    }))
}

/// List a job's files
///
/// While it runs, what it has written so far is among them.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/files", tag = "jobs", operation_id = "list_files", params(("id" = i64, Path)),
    responses((status = 200, description = "Every file, by path.", body = List<File>)))]
pub(crate) async fn files(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<List<File>>> {
    Ok(Json(engine.jobs.files.list(&user, id).await?.into()))
}

/// Download a file
#[utoipa::path(get, path = "/api/v1/jobs/{id}/files/{*path}", tag = "jobs", operation_id = "download_file",
    params(("id" = i64, Path), ("path" = String, Path, description = "It may hold slashes."),
        ("Range" = Option<String>, Header, description = "One range of bytes, such as `bytes=1000-`. `If-Range` takes the `ETag`.")),
    responses((status = 200, description = "The file's content.", content_type = "application/octet-stream")))]
pub(crate) async fn file(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((id, path)): Path<(JobId, String)>,
    headers: HeaderMap,
) -> Result<Response> {
    let file = engine
        .jobs
        .files
        .open(&user, id, &path, &downloads::wanted(&headers))
        .await?;
    Ok(downloads::attachment(&path, file))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Part {
    /// A folder of the job, or `.` for all its files. Default: all that its run wrote.
    path: Option<String>,
}

/// Download a job's results as a zip
#[utoipa::path(get, path = "/api/v1/jobs/{id}/archive", tag = "jobs", operation_id = "download_job_archive", params(("id" = i64, Path), Part),
    responses((status = 200, description = "One folder, with the files in it.", content_type = "application/zip")))]
pub(crate) async fn archive(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    Query(part): Query<Part>,
) -> Result<Response> {
    Ok(downloads::zip(
        engine
            .jobs
            .files
            .archive(&user, id, part.path.as_deref())
            .await?,
    ))
}

/// List the images that a job has written
///
/// While it runs, the newest 100 of up to 8 MiB each, a second or two after they were written.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/images", tag = "jobs", operation_id = "list_job_images", params(("id" = i64, Path)),
    responses((status = 200, description = "The newest is last.", body = List<Image>)))]
pub(crate) async fn images(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<List<Image>>> {
    Ok(Json(engine.jobs.files.images(&user, id).await?.into()))
}

/// Get an image of a job, in a form that a browser shows
#[utoipa::path(get, path = "/api/v1/jobs/{id}/images/{*path}", tag = "jobs", operation_id = "show_job_image",
    params(("id" = i64, Path), ("path" = String, Path, description = "It may hold slashes.")),
    responses((status = 200, description = "As it is, or as PNG if it is in a Netpbm format.", content_type = "image/*")))]
pub(crate) async fn image(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((id, path)): Path<(JobId, String)>,
) -> Result<Response> {
    downloads::image(
        &engine,
        &user,
        &path,
        engine.jobs.files.open_image(&user, id, &path).await?,
    )
    .await
}
