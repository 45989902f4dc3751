//! Repeats requests that failed for a passing reason.

use std::fmt::Display;
use std::time::Duration;

const FIRST_PAUSE_MS: u64 = 100;
const MAX_DOUBLINGS: u32 = 5;

/// Pauses between tries, longer each time, and logs a cause only when it changes.
#[derive(Default)]
pub(crate) struct Backoff {
    tries: u32,
    last_cause: String,
}

impl Backoff {
    pub async fn wait_after(&mut self, cause: &impl Display) {
        let cause = format!("{cause:#}");
        if cause != self.last_cause {
            tracing::warn!("{cause} Trying again.");
            self.last_cause = cause;
        }

        let pause_ms = FIRST_PAUSE_MS << self.tries.min(MAX_DOUBLINGS);
        tokio::time::sleep(Duration::from_millis(pause_ms)).await;
        self.tries += 1;
    }
}

/// Repeats `request` for as long as the server is unreachable or in trouble.
pub(crate) async fn retry<T, F>(mut request: impl FnMut() -> F) -> Result<T, skep_client::Error>
where
    F: Future<Output = Result<T, skep_client::Error>>,
{
    let mut backoff = Backoff::default();
    loop {
        match request().await {
            Err(error) if error.is_transient() || error.is_outdated() => {
                backoff.wait_after(&error).await;
            }
            result => return result,
        }
    }
}
