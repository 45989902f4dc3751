//! Streams of bytes between a node and the server, each over a WebSocket of its own.
//!
//! So TCP holds up a sender whose receiver is slow, and no stream can delay another or a heartbeat.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use futures_util::{SinkExt, StreamExt};
use reqwest::{Method, Upgraded};
use skep_model::TaskId;
use skep_protocol::worker::{STREAMS_PATH, TaskService};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use crate::{Client, Error};

const READ_BYTES: usize = 64 << 10;
/// Pings keep a proxy from closing a quiet stream.
const PING_INTERVAL: Duration = Duration::from_secs(20);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(600);

pub struct ByteStream(WebSocketStream<Upgraded>);

/// When bytes last moved. Recording that wakes nobody, since a task that wakes itself has the
/// runtime wake another thread, which would slow every file call.
struct Activity(Mutex<Instant>);

impl Activity {
    fn last(&self) -> MutexGuard<'_, Instant> {
        self.0.lock().expect("no holder of this lock panics")
    }

    fn record(&self) {
        *self.last() = Instant::now();
    }

    async fn until_idle(&self, idle_timeout: Duration) {
        loop {
            let left = idle_timeout.saturating_sub(self.last().elapsed());
            if left.is_zero() {
                return;
            }
            tokio::time::sleep(left).await;
        }
    }
}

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
    pub async fn carry(self, local: impl AsyncRead + AsyncWrite, idle_timeout: Duration) {
        let (mut sink, mut messages) = self.0.split();
        let (mut reader, mut writer) = tokio::io::split(local);
        let activity = Activity(Instant::now().into());

        let to_server = async {
            let mut bytes = vec![0; READ_BYTES];
            loop {
                let message = match timeout(PING_INTERVAL, reader.read(&mut bytes)).await {
                    Ok(Ok(length @ 1..)) => Message::binary(bytes[..length].to_vec()),
                    Ok(_) => break,
                    Err(_) => Message::Ping(Default::default()),
                };
                if message.is_binary() {
                    activity.record();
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
                    activity.record();
                    // A local side that has stopped reading may still have something to say.
                    let _ = writer.write_all(&bytes).await;
                }
            }
        };

        tokio::select! {
            () = to_server => {}
            () = from_server => {}
            () = activity.until_idle(idle_timeout) => {}
        }
    }
}
