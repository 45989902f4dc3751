//! Progress bars, and retries for a connection that breaks during a long transfer.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use skep_client::{Error, TransferMeter};

/// A transfer that is over sooner than this gets no bar.
const BAR_DELAY: Duration = Duration::from_millis(400);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// A transfer is given up after this long without getting any further.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);

/// Makes a bar that is drawn on standard error, and only if that is a terminal.
pub(crate) fn progress_bar(label: &'static str, total_bytes: u64) -> ProgressBar {
    let template = "{msg} {wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left";
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::new(total_bytes)
        .with_style(style)
        .with_message(label)
        .with_finish(ProgressFinish::AndClear)
}

/// Has `bar` follow `meter` for as long as `work` takes.
pub(crate) async fn with_progress<T>(
    bar: &ProgressBar,
    meter: &TransferMeter,
    work: impl Future<Output = T>,
) -> T {
    let draw = async {
        tokio::time::sleep(BAR_DELAY).await;
        loop {
            bar.set_position(meter.total());
            tokio::time::sleep(REDRAW_INTERVAL).await;
        }
    };
    let result = tokio::select! {
        result = work => result,
        never = draw => never,
    };
    bar.finish_and_clear();
    result
}

/// Repeats a transfer until it succeeds or stalls. Each try must go on from where the last one
/// broke off.
pub(crate) async fn with_retries<T>(
    bar: &ProgressBar,
    meter: &TransferMeter,
    mut transfer: impl AsyncFnMut() -> Result<T, Error>,
) -> Result<T, Error> {
    let mut furthest = None;
    let mut stalled_since = Instant::now();
    loop {
        let error = match transfer().await {
            Err(error) if is_worth_retrying(&error) => error,
            result => return result,
        };

        if Some(meter.total()) > furthest {
            furthest = Some(meter.total());
            stalled_since = Instant::now();
            let advice = "If you stop, the same command goes on from here.";
            bar.suspend(|| eprintln!("skep: {error} Trying again. {advice}"));
        } else if stalled_since.elapsed() > STALL_TIMEOUT {
            return Err(error);
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}

pub(crate) fn is_worth_retrying(error: &Error) -> bool {
    let is_disk_full = matches!(error, Error::Refused(problem) if problem.code == "disk_full");
    error.is_transient() && !is_disk_full
}
