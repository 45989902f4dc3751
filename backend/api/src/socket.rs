//! WebSockets on which the server talks and a viewer listens.

use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::response::Response;
use futures_util::stream::SplitSink;
use futures_util::{SinkExt, StreamExt};
use tokio::sync::Mutex;
use tokio::time::timeout;

/// A viewer that takes nothing for this long is dropped. It can continue from its offset.
const STALL: Duration = Duration::from_secs(60);
/// Keeps proxies from closing a quiet socket, and shows when a viewer has vanished.
const PING: Duration = Duration::from_secs(25);

#[derive(Clone)]
pub struct Viewer(std::sync::Arc<Mutex<SplitSink<WebSocket, Message>>>);

impl Viewer {
    /// False once the viewer has gone.
    pub async fn send(&self, texts: impl IntoIterator<Item = String>) -> bool {
        self.deliver(texts.into_iter().map(Message::text).collect()).await
    }

    async fn deliver(&self, messages: Vec<Message>) -> bool {
        let mut messages = futures_util::stream::iter(messages).map(Ok);
        matches!(timeout(STALL, async { self.0.lock().await.send_all(&mut messages).await }).await, Ok(Ok(())))
    }
}

/// Runs `talk` until it returns, and then closes normally, or until the viewer leaves.
pub fn serve_viewer<F>(upgrade: WebSocketUpgrade, talk: impl FnOnce(Viewer) -> F + Send + 'static) -> Response
where
    F: Future<Output = ()> + Send,
{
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
            viewer
                .deliver(vec![Message::Close(Some(CloseFrame { code: close_code::NORMAL, reason: "".into() }))])
                .await;
            // Time for the viewer's own close, which ends the listening below.
            tokio::time::sleep(STALL).await;
        };
        let ping = async {
            tokio::time::sleep(PING).await;
            while viewer.deliver(vec![Message::Ping(Default::default())]).await {
                tokio::time::sleep(PING).await;
            }
        };
        tokio::select! {
            () = talk_and_close => {}
            () = ping => {}
            () = async { while let Some(Ok(_)) = incoming.next().await {} } => {}
        }
    })
}
