//! The routes that lead to a terminal, and the route for typed input.

use axum::extract::State;
use axum::extract::ws::Message;
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::StreamExt;
use skep_engine::{Engine, TerminalAddress, TerminalOutput, TerminalReader, TerminalWriter};
use skep_model::JobId;
use skep_model::terminal::{MAX_MESSAGE_BYTES, TerminalMessage, TerminalOptions};
use skep_protocol::rest::TypedInput;

use crate::http::caller::Caller;
use crate::http::extract::{JsonBody, Path, Query};
use crate::http::problem::Result;
use crate::http::websocket::{Incoming, Upgrade, Viewer};

/// Attach to a shell.
///
/// This is a WebSocket. Send what is typed as binary frames. Output comes as binary frames too,
/// whose first byte is 1 for standard output and 2 for standard error. Text frames hold JSON: a
/// `ViewerMessage` from you, and a `TerminalMessage` from the terminal. If the socket closes without
/// an `exit`, attach again with `offset`.
#[utoipa::path(get, path = "/api/v1/shells/{id}/terminal", tag = "shells", operation_id = "attach_to_shell",
    params(("id" = i64, Path), TerminalOptions),
    responses((status = 101, description = "Each text frame is one of these.", body = TerminalMessage)))]
pub(super) async fn of_shell(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<i64>,
    Query(options): Query<TerminalOptions>,
    upgrade: Result<Upgrade>,
) -> Result<Response> {
    let address = engine.terminals.of_shell(&user, id, options)?;
    attach(&engine, address, upgrade?).await
}

/// Enter a running job.
///
/// This is a WebSocket like that of a shell. It leads to a shell in the job's sandbox on one of its
/// nodes. Only the job's owner gets in.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/terminal", tag = "shells", operation_id = "enter_job",
    params(("id" = i64, Path), TerminalOptions),
    responses((status = 101, description = "Each text frame is one of these.", body = TerminalMessage)))]
pub(super) async fn of_job(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    Query(options): Query<TerminalOptions>,
    upgrade: Result<Upgrade>,
) -> Result<Response> {
    let address = engine.terminals.of_job(&user, id, options).await?;
    attach(&engine, address, upgrade?).await
}

/// Type a job's input.
///
/// The job must be running, and have been submitted with `interactive`. After the status 409 or 503,
/// the job has got none of the text, and you may send it again.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/input", tag = "shells", operation_id = "type_input",
    params(("id" = i64, Path)), request_body = TypedInput,
    responses((status = 204, description = "The text is in the job's standard input.")))]
pub(super) async fn type_input(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    JsonBody(input): JsonBody<TypedInput>,
) -> Result<StatusCode> {
    engine.terminals.type_input(&user, id, input).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn attach(engine: &Engine, address: TerminalAddress, upgrade: Upgrade) -> Result<Response> {
    let (reader, writer) = engine.terminals.attach(address).await?;
    Ok(upgrade.converse(
        MAX_MESSAGE_BYTES,
        |viewer| show_output(reader, viewer),
        |incoming| pass_on_input(incoming, writer),
    ))
}

async fn show_output(mut terminal: TerminalReader, viewer: Viewer) {
    while let Some(output) = terminal.next().await {
        let is_listening = match output {
            TerminalOutput::Bytes(bytes) => viewer.send_bytes(bytes).await,
            TerminalOutput::Message(message) => {
                viewer.send(serde_json::to_string(&message).ok()).await
            }
        };
        if !is_listening {
            break;
        }
    }
}

async fn pass_on_input(mut incoming: Incoming, mut terminal: TerminalWriter) {
    while let Some(Ok(frame)) = incoming.next().await {
        // A terminal that takes no more input may still have output on its way.
        let _ = match frame {
            Message::Binary(bytes) => terminal.send_input(bytes.into()).await,
            Message::Text(text) if let Ok(message) = serde_json::from_str(&text) => {
                terminal.send_message(&message).await
            }
            _ => Ok(()),
        };
    }
}
