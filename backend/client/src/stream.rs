//! Streams of bytes between a node and the server, each over a WebSocket of its own.
//!
//! So TCP holds up a sender whose receiver is slow, and no stream can delay another or a heartbeat.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use reqwest::{Method, Upgraded};
use skep_model::TaskId;
use skep_protocol::worker::{STREAMS_PATH, TaskService};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use crate::{Client, Error};

const READ_BYTES: usize = 64 << 10;
/// Pings keep a proxy from closing a quiet stream.
const PING_INTERVAL: Duration = Duration::from_secs(20);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(600);

pub struct ByteStream(WebSocketStream<Upgraded>);

impl Client {
    /// Opens the stream that the server has asked for with this number.
    pub async fn answer_with_stream(&self, request: u64) -> Result<ByteStream, Error> {
        let request = self.request(Method::GET, &format!("{STREAMS_PATH}/{request}"));
        self.upgrade(request).await.map(ByteStream)
    }

    pub async fn open_service(
        &self,
        task: TaskId,
        service: TaskService,
    ) -> Result<ByteStream, Error> {
        let request = self.task_request(Method::GET, task, &format!("services/{service}"));
        self.upgrade(request).await.map(ByteStream)
    }
}

impl ByteStream {
    /// Carries bytes both ways until either side closes, or nothing has moved for `idle_timeout`.
    pub async fn carry(self, mut local: UnixStream, idle_timeout: Duration) {
        let (mut sink, mut messages) = self.0.split();
        let (mut reader, mut writer) = local.split();
        let activity = Notify::new();

        let to_server = async {
            loop {
                let mut bytes = Vec::with_capacity(READ_BYTES);
                let message = match timeout(PING_INTERVAL, reader.read_buf(&mut bytes)).await {
                    Ok(Ok(1..)) => Message::binary(bytes),
                    Ok(_) => break,
                    Err(_) => Message::Ping(Default::default()),
                };
                if message.is_binary() {
                    activity.notify_one();
                }
                if sink.send(message).await.is_err() {
                    return;
                }
            }
            // The server's own close ends the other direction, once it has taken all that was sent.
            let _ = sink.close().await;
            tokio::time::sleep(CLOSE_TIMEOUT).await;
        };
        let from_server = async {
            while let Some(Ok(message)) = messages.next().await {
                if let Message::Binary(bytes) = message {
                    activity.notify_one();
                    // A local side that has stopped reading may still have something to say.
                    let _ = writer.write_all(&bytes).await;
                }
            }
        };
        let until_idle =
            async { while timeout(idle_timeout, activity.notified()).await.is_ok() {} };

        tokio::select! {
            () = to_server => {}
            () = from_server => {}
            () = until_idle => {}
        }
    }
}
