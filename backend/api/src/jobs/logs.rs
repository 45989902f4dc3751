//! The routes to what a job has printed.

use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use skep_engine::Engine;
use skep_model::{JobId, Phase, Stream};
use skep_protocol::rest::{LiveFrame, Output};
use utoipa::IntoParams;

use super::log_text::LogText;
use crate::http::caller::Caller;
use crate::http::extract::{Path, Query};
use crate::http::problem::Result;
use crate::http::websocket::Upgrade;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct LogFilter {
    /// This keeps only one rank's output.
    rank: Option<u32>,
    /// This keeps only standard output, or only standard error.
    #[param(inline)]
    stream: Option<Stream>,
    /// This keeps only the build's output, or only the run's.
    #[param(inline)]
    phase: Option<Phase>,
    /// This keeps only one attempt at the run, for a job that was requeued.
    attempt: Option<u32>,
}

impl LogFilter {
    fn admits(&self, output: &Output) -> bool {
        self.rank.is_none_or(|rank| output.rank == Some(rank))
            && self.stream.is_none_or(|stream| output.stream == stream)
            && self.phase.is_none_or(|phase| output.phase == phase)
            && self
                .attempt
                .is_none_or(|attempt| output.phase == Phase::Run && output.attempt == attempt)
    }
}

/// Read a job's log.
///
/// The log is what the job's build and run have printed so far. An array's log has each member's in
/// turn. Bytes that are not UTF-8 appear as U+FFFD.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/log",
    tag = "jobs",
    operation_id = "read_log",
    params(("id" = i64, Path), LogFilter),
    responses((
        status = 200,
        description = "The output.",
        body = String,
        content_type = "text/plain"
    ))
)]
pub(super) async fn log(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    Query(filter): Query<LogFilter>,
) -> Result<Response> {
    let batches = engine.jobs.logs.read(&user, id).await?;

    // A final `None` marks the end, at which the unfinished lines are passed on too.
    let batches = batches.map_ok(Some).chain(stream::iter([Ok(None)]));
    let mut log = LogText::default();
    let body = Body::from_stream(batches.map_ok(move |batch| {
        match batch {
            Some(batch) => {
                for output in batch {
                    if filter.admits(&output) {
                        log.add(output);
                    }
                }
            }
            None => log.finish(),
        }
        log.take()
    }));
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], body).into_response())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Resume {
    /// The `offset` of the last output frame that you have.
    offset: Option<u64>,
}

/// Follow a job.
///
/// This is a WebSocket of JSON text frames. It sends the past, and then new output and changes of
/// state. It closes after the frame that has the job's final state.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/live",
    tag = "jobs",
    operation_id = "follow_job",
    params(("id" = i64, Path), Resume),
    responses((status = 101, description = "Each frame is one of these.", body = LiveFrame))
)]
pub(super) async fn live(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    Query(resume): Query<Resume>,
    upgrade: Result<Upgrade>,
) -> Result<Response> {
    let offset = resume.offset.unwrap_or(0);
    let mut live = engine.jobs.logs.follow(&user, id, offset).await?;
    Ok(upgrade?.serve(async move |viewer| {
        while let Ok(frames) = live.next().await
            && !frames.is_empty()
        {
            let is_listening = viewer.send(frames.into_iter().map(to_json)).await;
            if !is_listening {
                break;
            }
        }
    }))
}

fn to_json(frame: LiveFrame) -> String {
    serde_json::to_string(&frame).expect("a frame has only string keys")
}
