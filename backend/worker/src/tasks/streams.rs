//! Connects the server to the terminals in a task's sandbox.

use std::time::Duration;

use skep_client::Client;
use skep_launch::TaskFolder;
use skep_protocol::worker::ToServer;
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep};

/// A stream waits this long for a task whose files are still arriving.
const START_TIMEOUT: Duration = Duration::from_secs(10);
const START_POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Answers the server's `request` for a stream. `follower` is the future that starts the task.
pub(crate) async fn answer(
    client: Client,
    request: u64,
    folder: TaskFolder,
    follower: Option<AbortHandle>,
    server: mpsc::Sender<ToServer>,
) {
    let deadline = Instant::now() + START_TIMEOUT;
    let is_followed = || {
        follower
            .as_ref()
            .is_some_and(|follower| !follower.is_finished())
    };
    while is_followed() && !folder.spool().exists() && Instant::now() < deadline {
        sleep(START_POLL_INTERVAL).await;
    }

    if let Ok(local) = folder.connect_to_terminals().and_then(UnixStream::from_std)
        && let Ok(stream) = client.answer_with_stream(request).await
    {
        stream.carry(local, Duration::MAX).await;
    } else {
        let _ = server.send(ToServer::StreamRefused { request }).await;
    }
}
