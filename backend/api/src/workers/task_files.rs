//! The routes by which workers fetch and send the files of their tasks.

use axum::body::Body;
use axum::extract::{FromRequestParts, RawPathParams, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use skep_engine::{Engine, Error};
use skep_model::{Chunk, Digest, NodeName, TaskId};
use skep_protocol::rest::List;
use skep_protocol::transfer::{ContentOffer, MissingContent, Piece};
use skep_protocol::worker::{
    ANSWERS_PATH, Inheritance, Recovered, RecoveryTerms, SERVED_HEADER, TASKS_PATH,
};

use crate::http::caller::CallingNode;
use crate::http::downloads;
use crate::http::extract::{JsonBody, Path, Query, body_stream};
use crate::http::problem::{Problem, Result};

pub(super) fn routes() -> Router<Engine> {
    let at = |rest: &str| format!("/{TASKS_PATH}/{{task}}/{rest}");
    Router::new()
        .route(&at("contents"), post(small_contents))
        .route(&at("contents/{digest}"), get(content))
        .route(&at("uploads"), post(missing_contents))
        .route(&at("uploads/{digest}"), put(append))
        .route(&at("files"), post(receive_pack))
        .route(&at("claim"), get(begin_recovery))
        .route(&at("inheritance"), get(inheritance))
        .route(&format!("/{ANSWERS_PATH}/{{request}}"), post(take_answer))
        .route(&at("output"), post(add_output))
        .route(&at("recovered"), post(finish_recovery))
}

/// The node that is calling, and the task that the path names.
struct NodeTask {
    node: NodeName,
    task: TaskId,
}

impl FromRequestParts<Engine> for NodeTask {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self> {
        let CallingNode(node) = CallingNode::from_request_parts(parts, engine).await?;
        let params = RawPathParams::from_request_parts(parts, engine)
            .await
            .map_err(|_| Error::invalid("The path is malformed."))?;
        let (_, task) = params.iter().next().unwrap_or_default();
        Ok(Self {
            node: node.name,
            task: task.parse().map_err(Error::from)?,
        })
    }
}

async fn small_contents(
    State(engine): State<Engine>,
    NodeTask { node, task }: NodeTask,
    JsonBody(wanted): JsonBody<ContentOffer>,
) -> Result<Vec<u8>> {
    Ok(engine
        .workers
        .task_files
        .small_contents(&node, task, wanted.contents)
        .await?)
}

async fn content(
    State(engine): State<Engine>,
    NodeTask { node, task }: NodeTask,
    Path((_, digest)): Path<(String, Digest)>,
    headers: HeaderMap,
) -> Result<Response> {
    let wanted = downloads::wanted(&headers);
    let content = engine
        .workers
        .task_files
        .content(&node, task, digest, &wanted)
        .await?;
    Ok(downloads::download(content))
}

async fn missing_contents(
    State(engine): State<Engine>,
    NodeTask { node, task }: NodeTask,
    JsonBody(offer): JsonBody<ContentOffer>,
) -> Result<Json<List<MissingContent>>> {
    let missing = engine
        .workers
        .task_files
        .missing(&node, task, offer)
        .await?;
    Ok(Json(missing.into()))
}

async fn append(
    State(engine): State<Engine>,
    NodeTask { node, task }: NodeTask,
    Path((_, digest)): Path<(String, Digest)>,
    Query(piece): Query<Piece>,
    body: Body,
) -> Result<StatusCode> {
    engine
        .workers
        .task_files
        .append(&node, task, digest, piece, body_stream(body))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn receive_pack(
    State(engine): State<Engine>,
    NodeTask { node, task }: NodeTask,
    body: Body,
) -> Result<StatusCode> {
    engine
        .workers
        .task_files
        .receive_pack(&node, task, body_stream(body))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn inheritance(
    State(engine): State<Engine>,
    NodeTask { node, task }: NodeTask,
) -> Result<Json<Inheritance>> {
    let inheritance = engine.workers.task_files.inheritance(&node, task).await?;
    Ok(Json(inheritance))
}

async fn begin_recovery(
    State(engine): State<Engine>,
    NodeTask { node, task }: NodeTask,
) -> Result<Json<RecoveryTerms>> {
    Ok(Json(engine.workers.recovery.begin(&node, task).await?))
}

async fn add_output(
    State(engine): State<Engine>,
    NodeTask { node, task }: NodeTask,
    Json(chunks): Json<Vec<(u64, Chunk)>>,
) -> Result<StatusCode> {
    engine
        .workers
        .recovery
        .add_output(&node, task, chunks)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn finish_recovery(
    State(engine): State<Engine>,
    NodeTask { node, task }: NodeTask,
    JsonBody(recovered): JsonBody<Recovered>,
) -> Result<StatusCode> {
    engine
        .workers
        .recovery
        .finish(&node, task, recovered)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn take_answer(
    State(engine): State<Engine>,
    CallingNode(node): CallingNode,
    Path(request): Path<u64>,
    headers: HeaderMap,
    body: Body,
) -> StatusCode {
    let served = headers
        .get(SERVED_HEADER)
        .and_then(|served| serde_json::from_slice(served.as_bytes()).ok());
    engine
        .workers
        .node_files
        .take_answer(node.name, request, served, body_stream(body))
        .await;
    StatusCode::NO_CONTENT
}
