//! The routes that workers use. They are not in the OpenAPI document.

pub(crate) mod commands;
mod streams;
mod task_files;

use std::future::ready;

use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{any, get, post};
use axum::{Json, Router};
use futures_util::{SinkExt, StreamExt};
use skep_engine::{Engine, Error, NodeLogin};
use skep_model::NodeName;
use skep_protocol::worker::{
    CONNECT_PATH, Identity, JOIN_PATH, Join, MAX_MESSAGE_BYTES, ToServer, ToWorker, VERSION,
};

use crate::http::caller::CallingNode;

use crate::http::extract::{JsonBody, Path};
use crate::http::problem::{Problem, Result};

const READ_BUFFER_BYTES: usize = 16 << 10;

type Frame = std::result::Result<Message, axum::Error>;

pub(crate) fn routes() -> Router<Engine> {
    Router::new()
        .route(&format!("/{JOIN_PATH}"), post(join))
        .route(&format!("/{CONNECT_PATH}"), get(connect))
        .merge(task_files::routes())
        .merge(streams::routes())
        .route("/worker/{version}/{*rest}", any(other_version))
}

/// Answers a worker that asks for a route which this server lacks, usually because it speaks
/// another version of the protocol.
async fn other_version(
    State(engine): State<Engine>,
    Path((version, _)): Path<(String, String)>,
    caller: Result<CallingNode>,
) -> Problem {
    if version == VERSION {
        return Error::NotFound("such route".into()).into();
    }
    let detail = format!(
        "The worker speaks protocol {version:.8}, and the server (Skep {}) \
         speaks {VERSION}. Upgrade the older of the two.",
        env!("CARGO_PKG_VERSION")
    );
    if let Ok(CallingNode(node)) = caller {
        engine
            .workers
            .admission
            .note_other_protocol(node, detail.clone())
            .await;
    }
    Problem::new(StatusCode::BAD_REQUEST, "protocol_version", detail)
}

async fn join(
    State(engine): State<Engine>,
    JsonBody(join): JsonBody<Join>,
) -> Result<Json<Identity>> {
    Ok(Json(engine.workers.admission.join(join).await?))
}

async fn connect(
    State(engine): State<Engine>,
    CallingNode(node): CallingNode,
    upgrade: WebSocketUpgrade,
) -> Response {
    upgrade
        .read_buffer_size(READ_BUFFER_BYTES)
        .max_message_size(MAX_MESSAGE_BYTES)
        .max_frame_size(MAX_MESSAGE_BYTES)
        .max_write_buffer_size(2 * MAX_MESSAGE_BYTES)
        .on_upgrade(move |socket| serve_socket(engine, node, socket))
}

/// Turns the socket's frames into messages and back, for as long as the engine talks to the worker.
async fn serve_socket(engine: Engine, node: NodeLogin, socket: WebSocket) {
    let (sink, frames) = socket.split();
    let name = node.name.clone();
    let incoming = frames
        .take_while(|frame| ready(is_intact(&name, frame)))
        .filter_map(|frame| ready(decode(&name, frame)));
    let outgoing = sink.with(|message: ToWorker| ready(encode(&message)));
    engine
        .workers
        .sessions
        .serve(node, incoming, outgoing)
        .await;
}

/// Whether a frame has arrived. If the connection has broken instead, that is logged.
fn is_intact(node: &NodeName, frame: &Frame) -> bool {
    if let Err(error) = frame {
        tracing::info!("The connection of {node} broke: {error}");
    }
    frame.is_ok()
}

fn decode(node: &NodeName, frame: Frame) -> Option<ToServer> {
    let Ok(Message::Text(text)) = frame else {
        return None;
    };
    match serde_json::from_str(&text) {
        Ok(message) => Some(message),
        // A newer worker may say things that this server has no use for.
        Err(error) => {
            tracing::warn!("Ignoring a message from {node}: {error}");
            None
        }
    }
}

fn encode(message: &ToWorker) -> Frame {
    let json = serde_json::to_string(message).map_err(axum::Error::new)?;
    Ok(Message::text(json))
}
