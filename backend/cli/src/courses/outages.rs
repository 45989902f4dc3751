//! Repeats a request while the server is away, as it is during a restart.

use std::time::{Duration, Instant};

use skep_client::Error;

use crate::transfer::progress::is_worth_retrying;

const RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// Repeats `request` for up to `patience`, so it must be safe to repeat. The user hears of the
/// outage once, with `remark`.
pub(super) async fn through_outages<T>(
    remark: &str,
    patience: Duration,
    mut request: impl AsyncFnMut() -> Result<T, Error>,
) -> Result<T, Error> {
    let mut away_since = None;
    loop {
        let error = match request().await {
            Err(error) if is_worth_retrying(&error) => error,
            result => return result,
        };
        let since = away_since.get_or_insert_with(|| {
            eprintln!("skep: {error} {remark}; trying again.");
            Instant::now()
        });
        if since.elapsed() > patience {
            return Err(error);
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}
