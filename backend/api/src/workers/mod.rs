//! The routes that workers use. They are not in the OpenAPI document.

use std::future::ready;

use axum::extract::State;
use axum::extract::ws::{Message, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{any, get, post};
use axum::{Json, Router};
use futures_util::{SinkExt, StreamExt, TryStreamExt};
use skep_engine::{Engine, Error};

use skep_protocol::worker::{
    CONNECT_PATH, Identity, JOIN_PATH, Join, MAX_MESSAGE_BYTES, ToWorker, VERSION,
};

use crate::caller::CallingNode;

use crate::extract::{JsonBody, Path};
use crate::problem::{Problem, Result};

pub(crate) fn routes() -> Router<Engine> {
    Router::new()
        .route(&format!("/{JOIN_PATH}"), post(join))
        .route(&format!("/{CONNECT_PATH}"), get(connect))
        .merge(crate::task_files::routes())
        .route("/worker/{version}/{*rest}", any(other_version))
}

async fn other_version(
    State(engine): State<Engine>,
    Path((version, _)): Path<(String, String)>,
    caller: Result<CallingNode>,
) -> Problem {
    if version == VERSION {
        return Error::NotFound("such route".into()).into();
    }
    let detail = format!(
        "The worker speaks protocol {version:.8}, and the server (Skep {}) speaks {VERSION}. Upgrade the older of the two.",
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
    let upgrade = upgrade
        .read_buffer_size(16 << 10)
        .max_message_size(MAX_MESSAGE_BYTES)
        .max_frame_size(MAX_MESSAGE_BYTES)
        .max_write_buffer_size(2 * MAX_MESSAGE_BYTES);
    upgrade.on_upgrade(async move |socket| {
        let (sink, stream) = socket.split();
        let name = node.name.clone();
        let peer = node.name.clone();
        let stream = stream
            .inspect_err(move |error| tracing::info!("The connection of {peer} broke: {error}"));
        let incoming = stream
            .take_while(|frame| ready(frame.is_ok()))
            .filter_map(move |frame| {
                let Ok(Message::Text(text)) = frame else {
                    return ready(None);
                };
                // A newer worker may say things that this server has no use for.
                ready(
                    serde_json::from_str(&text)
                        .inspect_err(|error| {
                            tracing::warn!("Ignoring a message from {name}: {error}")
                        })
                        .ok(),
                )
            });
        let outgoing = sink.with(|message: ToWorker| {
            ready(
                serde_json::to_string(&message)
                    .map(Message::text)
                    .map_err(axum::Error::new),
            )
        });
        engine
            .workers
            .sessions
            .serve(node, incoming, outgoing)
            .await;
    })
}
