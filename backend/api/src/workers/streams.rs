//! The WebSockets on which workers carry streams of bytes, and the routes about home folders.

use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use futures_util::{SinkExt, StreamExt};
use skep_engine::{Engine, Error, NodeStream};
use skep_model::TaskId;
use skep_model::home::FolderQuota;
use skep_protocol::worker::{HOMES_PATH, HomesLocation, STREAMS_PATH, TASKS_PATH, TaskService};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::commands::CallingTask;
use crate::http::caller::CallingNode;
use crate::http::extract::Path;
use crate::http::problem::Result;
use crate::http::server::Server;

/// Most messages are a keystroke or a small file call, so an idle stream should cost little.
const SMALL_BUFFER_BYTES: usize = 4 << 10;
const LARGE_BUFFER_BYTES: usize = 64 << 10;
const MAX_MESSAGE_BYTES: usize = 256 << 10;

pub(super) fn routes() -> Router<Engine> {
    Router::new()
        .route(&format!("/{HOMES_PATH}"), get(homes_location))
        .route(&format!("/{STREAMS_PATH}/{{request}}"), get(answer))
        .route(
            &format!("/{TASKS_PATH}/{{task}}/services/{{service}}"),
            get(open_service),
        )
        .route(
            &format!("/{TASKS_PATH}/{{task}}/homes"),
            post(prepare_homes),
        )
        .route(
            &format!("/{TASKS_PATH}/{{task}}/home-writes"),
            post(note_home_writes),
        )
}

async fn homes_location(State(engine): State<Engine>, _: CallingNode) -> Json<HomesLocation> {
    Json(engine.task_services.mounts.location())
}

async fn prepare_homes(
    State(engine): State<Engine>,
    CallingNode(node): CallingNode,
    Path(task): Path<String>,
) -> Result<Json<Vec<FolderQuota>>> {
    let mounts = &engine.task_services.mounts;
    Ok(Json(
        mounts
            .prepare_for_binding(&node.name, parse_task(&task)?)
            .await?,
    ))
}

async fn note_home_writes(
    State(engine): State<Engine>,
    CallingNode(node): CallingNode,
    Path(task): Path<String>,
) -> Result<StatusCode> {
    engine
        .task_services
        .mounts
        .note_writes(&node.name, parse_task(&task)?)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

fn parse_task(text: &str) -> skep_engine::Result<TaskId> {
    Ok(text.parse()?)
}

async fn answer(
    State(engine): State<Engine>,
    CallingNode(node): CallingNode,
    Path(request): Path<u64>,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    let stream = engine.terminals.accept_stream(node.name, request);
    Ok(carry(
        upgrade,
        stream.ok_or(Error::NotFound("such request".into()))?,
    ))
}

async fn open_service(
    State(engine): State<Engine>,
    CallingNode(node): CallingNode,
    Path((task, service)): Path<(String, TaskService)>,
    Extension(server): Extension<Server>,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    let task = parse_task(&task)?;
    let services = &engine.task_services;
    if service == TaskService::Homes {
        return Ok(carry(
            upgrade,
            services.mounts.connect(node.name, task).await?,
        ));
    }

    let closed = services.owners.until_node_is_gone(&node.name)?;
    let owner = services.owners.id_of(&node.name, task).await?;
    let (stream, servers_end) = tokio::io::duplex(LARGE_BUFFER_BYTES);
    tokio::spawn(server.serve_task(
        servers_end,
        CallingTask {
            node: node.name,
            task,
        },
        owner,
    ));
    Ok(carry(upgrade, NodeStream { stream, closed }))
}

fn carry(
    upgrade: WebSocketUpgrade,
    end: NodeStream<impl AsyncRead + AsyncWrite + Send + 'static>,
) -> Response {
    let upgrade = upgrade
        .read_buffer_size(SMALL_BUFFER_BYTES)
        .max_message_size(MAX_MESSAGE_BYTES)
        .max_frame_size(MAX_MESSAGE_BYTES);
    upgrade.on_upgrade(async move |socket| {
        end.closed
            .run_until_cancelled(copy_both_ways(socket, end.stream))
            .await;
    })
}

/// Returns when either side has closed, once all that it had sent has been passed on.
async fn copy_both_ways(socket: WebSocket, local: impl AsyncRead + AsyncWrite) {
    let (mut sink, mut messages) = socket.split();
    let (mut reader, mut writer) = tokio::io::split(local);

    let to_node = async {
        let mut capacity = SMALL_BUFFER_BYTES;
        loop {
            let mut bytes = Vec::with_capacity(capacity);
            let Ok(length @ 1..) = reader.read_buf(&mut bytes).await else {
                break;
            };
            capacity = if length < SMALL_BUFFER_BYTES {
                SMALL_BUFFER_BYTES
            } else {
                LARGE_BUFFER_BYTES
            };
            if sink.send(Message::binary(bytes)).await.is_err() {
                break;
            }
        }
        // The worker's own close ends the other direction.
        let _ = sink.close().await;
        std::future::pending::<()>().await;
    };
    let from_node = async {
        while let Some(Ok(message)) = messages.next().await {
            if let Message::Binary(bytes) = message {
                // If nobody reads any more, the other direction finds that out and closes.
                let _ = writer.write_all(&bytes).await;
            }
        }
    };
    tokio::select! {
        () = to_node => {}
        () = from_node => {}
    }
}
