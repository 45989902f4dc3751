//! Routes to what a job printed and wrote. None of it is ever served as something a browser runs.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use skep_engine::{Engine, Error};
use skep_model::{JobId, Phase, Stream};
use skep_protocol::rest::{File, List, LiveFrame, Output};
use tokio_util::io::ReaderStream;
use utoipa::IntoParams;

use crate::caller::Caller;
use crate::extract::{Path, Query};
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
}

impl LogFilter {
    fn admits(&self, output: &Output) -> bool {
        self.rank.is_none_or(|rank| output.rank == Some(rank))
            && self.stream.is_none_or(|stream| output.stream == stream)
            && self.phase.is_none_or(|phase| output.phase == phase)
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
    let text = move |batch: Vec<Output>| {
        batch.into_iter().filter(|output| filter.admits(output)).map(|output| output.text).collect::<String>()
    };
    let body = Body::from_stream(engine.log(&user, id).await?.map_ok(text));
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
    let mut live = engine.live(&user, id, resume.offset.unwrap_or(0)).await?;
    Ok(upgrade?.serve(async move |viewer| {
        let json = |frame: LiveFrame| serde_json::to_string(&frame).expect("a frame has only string keys");
        while let Ok(frames) = live.next().await {
            if frames.is_empty() || !viewer.send(frames.into_iter().map(json)).await {
                break;
            }
        }
    }))
}

/// List a job's files
///
/// What the run wrote appears when the job ends.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/files", tag = "jobs", operation_id = "list_files", params(("id" = i64, Path)),
    responses((status = 200, description = "Every file, by path.", body = List<File>)))]
pub(crate) async fn files(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<List<File>>> {
    Ok(Json(engine.files(&user, id).await?.into()))
}

/// Download a file
#[utoipa::path(get, path = "/api/v1/jobs/{id}/files/{*path}", tag = "jobs", operation_id = "download_file",
    params(("id" = i64, Path), ("path" = String, Path, description = "It may hold slashes.")),
    responses((status = 200, description = "The file's content.", content_type = "application/octet-stream")))]
pub(crate) async fn file(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((id, path)): Path<(JobId, String)>,
) -> Result<Response> {
    attachment(&path, engine.open_file(&user, id, &path).await?).await
}

pub(crate) async fn attachment(path: &str, file: tokio::fs::File) -> Result<Response> {
    let content = download(file).await?;
    let name = path.rsplit('/').next().unwrap_or_default();
    // For clients that do not know RFC 8187.
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
    let disposition =
        format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{}", utf8_percent_encode(name, NON_ALPHANUMERIC));
    Ok(([(header::CONTENT_DISPOSITION, disposition)], content).into_response())
}

pub(crate) async fn download(file: tokio::fs::File) -> Result<Response> {
    let length = file.metadata().await.map_err(Error::from)?.len();
    let headers =
        [(header::CONTENT_TYPE, "application/octet-stream".to_owned()), (header::CONTENT_LENGTH, length.to_string())];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(file, 256 << 10))).into_response())
}
