//! WebSockets on which the server talks and a viewer listens.

use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::http::request::Parts;
use axum::response::Response;
use futures_util::stream::SplitSink;
use futures_util::{SinkExt, StreamExt};
use skep_engine::Engine;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::Problem;
use crate::caller::Pass;
use crate::connections::Connection;

/// A viewer that takes nothing for this long is dropped. It can continue from its offset.
const STALL: Duration = Duration::from_secs(60);
/// Keeps proxies from closing a quiet socket, and shows when a viewer has vanished.
const PING: Duration = Duration::from_secs(25);

#[derive(Clone)]
pub struct Viewer(std::sync::Arc<Mutex<SplitSink<WebSocket, Message>>>);

impl Viewer {
    /// False once the viewer has gone.
    pub async fn send(&self, texts: impl IntoIterator<Item = String>) -> bool {
        self.deliver(texts.into_iter().map(Message::text).collect())
            .await
    }

    async fn close(&self, code: u16) {
        self.deliver(vec![Message::Close(Some(CloseFrame {
            code,
            reason: "".into(),
        }))])
        .await;
    }

    async fn deliver(&self, messages: Vec<Message>) -> bool {
        let mut messages = futures_util::stream::iter(messages).map(Ok);
        matches!(
            timeout(STALL, async {
                self.0.lock().await.send_all(&mut messages).await
            })
            .await,
            Ok(Ok(()))
        )
    }
}

/// A request for a viewer's socket.
pub struct Upgrade(WebSocketUpgrade, Pass);

impl FromRequestParts<Engine> for Upgrade {
    type Rejection = Problem;
    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self, Problem> {
        let upgrade = WebSocketUpgrade::from_request_parts(parts, engine).await;
        let upgrade = upgrade.map_err(|rejection| {
            Problem::new(
                rejection.status(),
                "not_a_websocket",
                "This route is a WebSocket.",
            )
        })?;
        Connection::of(parts).pass_to_viewer()?;
        Ok(Self(
            upgrade,
            Pass::from_request_parts(parts, engine).await?,
        ))
    }
}

impl Upgrade {
    /// Runs `talk` until it returns, and then closes normally; or until the viewer leaves, or may no longer look.
    pub fn serve<F>(self, talk: impl FnOnce(Viewer) -> F + Send + 'static) -> Response
    where
        F: Future<Output = ()> + Send,
    {
        let Self(upgrade, pass) = self;
        let upgrade = upgrade
            .read_buffer_size(1 << 10)
            .max_message_size(1 << 10)
            .max_frame_size(1 << 10)
            .max_write_buffer_size(4 << 20);
        upgrade.on_upgrade(async |socket| {
            let (sink, mut incoming) = socket.split();
            let viewer = Viewer(Mutex::new(sink).into());
            let talk_and_close = async {
                talk(viewer.clone()).await;
                viewer.close(close_code::NORMAL).await;
                // Time for the viewer's own close, which ends the listening below.
                tokio::time::sleep(STALL).await;
            };
            let ping = async {
                tokio::time::sleep(PING).await;
                while viewer
                    .deliver(vec![Message::Ping(Default::default())])
                    .await
                {
                    tokio::time::sleep(PING).await;
                }
            };
            tokio::select! {
                () = talk_and_close => {}
                () = ping => {}
                () = pass.lost() => viewer.close(close_code::POLICY).await,
                () = async { while let Some(Ok(_)) = incoming.next().await {} } => {}
            }
        })
    }
}
