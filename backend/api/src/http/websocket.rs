//! The WebSockets of users. On most, the server sends and a viewer only listens.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::http::request::Parts;
use axum::response::Response;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use skep_engine::Engine;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::connections::Connection;
use super::credentials::Credentials;
use super::problem::Problem;

/// A viewer that takes nothing for this long is dropped. It can continue from its offset.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// Pings keep proxies from closing a quiet socket, and show when a viewer has vanished.
const PING_INTERVAL: Duration = Duration::from_secs(25);
/// A viewer has nothing to send but control frames.
const MAX_INCOMING_BYTES: usize = 1 << 10;
const MAX_WRITE_BUFFER_BYTES: usize = 4 << 20;

/// The receiving end of a viewer's socket.
pub(crate) type Incoming = SplitStream<WebSocket>;

/// The sending end of a viewer's socket.
#[derive(Clone)]
pub struct Viewer(Arc<Mutex<SplitSink<WebSocket, Message>>>);

impl Viewer {
    /// Sends each text as a frame. Returns false once the viewer has gone.
    pub async fn send(&self, texts: impl IntoIterator<Item = String>) -> bool {
        let messages = texts.into_iter().map(Message::text).collect();
        self.deliver(messages).await
    }

    /// Sends one binary frame. Returns false once the viewer has gone.
    pub(crate) async fn send_bytes(&self, bytes: Vec<u8>) -> bool {
        self.deliver(vec![Message::binary(bytes)]).await
    }

    async fn close(&self, code: u16) {
        let frame = CloseFrame {
            code,
            reason: "".into(),
        };
        self.deliver(vec![Message::Close(Some(frame))]).await;
    }

    async fn ping_until_gone(&self) {
        loop {
            sleep(PING_INTERVAL).await;
            if !self.deliver(vec![Message::Ping(Default::default())]).await {
                return;
            }
        }
    }

    async fn deliver(&self, messages: Vec<Message>) -> bool {
        let mut messages = futures_util::stream::iter(messages).map(Ok);
        let sending = async { self.0.lock().await.send_all(&mut messages).await };
        matches!(timeout(STALL_TIMEOUT, sending).await, Ok(Ok(())))
    }
}

/// A request for a viewer's socket.
pub struct Upgrade {
    upgrade: WebSocketUpgrade,
    credentials: Credentials,
}

impl FromRequestParts<Engine> for Upgrade {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self, Problem> {
        let upgrade = WebSocketUpgrade::from_request_parts(parts, engine)
            .await
            .map_err(|rejection| {
                let detail = "This route is a WebSocket.";
                Problem::new(rejection.status(), "not_a_websocket", detail)
            })?;
        Connection::of(parts).assign_to_viewer()?;
        let credentials = Credentials::from_request_parts(parts, engine).await?;
        Ok(Self {
            upgrade,
            credentials,
        })
    }
}

impl Upgrade {
    /// Runs `send_frames`, and then closes the socket normally. It stops early if the viewer leaves
    /// or loses their access.
    pub fn serve<F>(self, send_frames: impl FnOnce(Viewer) -> F + Send + 'static) -> Response
    where
        F: Future<Output = ()> + Send,
    {
        let ignore_all =
            async |mut incoming: Incoming| while let Some(Ok(_)) = incoming.next().await {};
        self.converse(MAX_INCOMING_BYTES, send_frames, ignore_all)
    }

    /// Does as [`Self::serve`] does, for a viewer who talks too. `listen` must return when the viewer
    /// has closed the socket, and not before.
    pub(crate) fn converse<F, L>(
        self,
        max_incoming_bytes: usize,
        send_frames: impl FnOnce(Viewer) -> F + Send + 'static,
        listen: impl FnOnce(Incoming) -> L + Send + 'static,
    ) -> Response
    where
        F: Future<Output = ()> + Send,
        L: Future<Output = ()> + Send,
    {
        let Self {
            upgrade,
            credentials,
        } = self;
        let upgrade = upgrade
            .read_buffer_size(MAX_INCOMING_BYTES)
            .max_message_size(max_incoming_bytes)
            .max_frame_size(max_incoming_bytes)
            .max_write_buffer_size(MAX_WRITE_BUFFER_BYTES);

        upgrade.on_upgrade(async |socket| {
            let (sink, incoming) = socket.split();
            let viewer = Viewer(Arc::new(Mutex::new(sink)));
            let send_and_close = async {
                send_frames(viewer.clone()).await;
                viewer.close(close_code::NORMAL).await;
                // This leaves time for the viewer's own close, which ends the listening below.
                sleep(STALL_TIMEOUT).await;
            };

            tokio::select! {
                () = send_and_close => {}
                () = listen(incoming) => {}
                () = viewer.ping_until_gone() => {}
                () = credentials.wait_until_lost() => viewer.close(close_code::POLICY).await,
            }
        })
    }
}
