//! Progress bars, and patience with a connection that breaks during a long transfer.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use skep_client::{Error, Meter};

/// A transfer that is over sooner gets no bar.
const QUIET: Duration = Duration::from_millis(400);
const REDRAW_EVERY: Duration = Duration::from_millis(100);
/// A transfer is given up after this long without getting any further.
const PATIENCE: Duration = Duration::from_secs(120);

/// It is drawn on standard error, and only if that is a terminal.
pub(crate) fn bar(label: &'static str, total_bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(
        "{msg} {wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left",
    );
    ProgressBar::new(total_bytes)
        .with_style(style.expect("the template is valid"))
        .with_message(label)
        .with_finish(ProgressFinish::AndClear)
}

/// Has `bar` follow `meter` for as long as `work` takes.
pub(crate) async fn show<T>(bar: &ProgressBar, meter: &Meter, work: impl Future<Output = T>) -> T {
    let draw = async {
        tokio::time::sleep(QUIET).await;
        loop {
            bar.set_position(meter.total());
            tokio::time::sleep(REDRAW_EVERY).await;
        }
    };
    let result = tokio::select! {
    result = work => result,
    never = draw => never,
    };
    bar.finish_and_clear();
    result
}

/// Repeats a transfer that goes on from where it broke off.
pub(crate) async fn persevere<T>(
    bar: &ProgressBar,
    meter: &Meter,
    mut transfer: impl AsyncFnMut() -> Result<T, Error>,
) -> Result<T, Error> {
    let mut furthest = None;
    let mut stuck_since = Instant::now();
    loop {
        let error = match transfer().await {
            Err(error)
                if error.is_transient()
                    && !matches!(&error, Error::Refused(problem) if problem.code == "disk_full") =>
            {
                error
            }
            result => return result,
        };
        if Some(meter.total()) > furthest {
            furthest = Some(meter.total());
            stuck_since = Instant::now();
            bar.suspend(|| {
                eprintln!(
                    "skep: {error} Trying again. If you stop, the same command goes on from here."
                )
            });
        } else if stuck_since.elapsed() > PATIENCE {
            return Err(error);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
