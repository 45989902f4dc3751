//! Pushes a fragment of a page whenever it would look different.

use std::time::Duration;

use axum::response::Response;
use skep_api::Upgrade;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

/// The least time between two looks, so that a burst of jobs costs each viewer little.
const REST: Duration = Duration::from_millis(100);
/// Running times move on though nothing happens.
const TICK: Duration = Duration::from_secs(1);

pub(crate) struct Fragment {
    pub html: String,
    /// It shows a running time.
    pub ticks: bool,
}

/// `render` gives `None` once there is nothing more to show. `is_news` compares the value in
/// `changes` before and after a signal.
pub(crate) fn push<T, F>(
    upgrade: Upgrade,
    mut changes: watch::Receiver<T>,
    is_news: fn(&T, &T) -> bool,
    render: impl Fn() -> F + Send + 'static,
) -> Response
where
    T: Copy + Send + Sync + 'static,
    F: Future<Output = Option<Fragment>> + Send,
{
    upgrade.serve(async move |viewer| {
        let mut shown = String::new();
        loop {
            let seen = *changes.borrow_and_update();
            let Some(Fragment { html, ticks }) = render().await else {
                return;
            };
            if html != shown && !viewer.send([html.clone()]).await {
                return;
            }
            shown = html;
            sleep(REST).await;
            let news = async {
                while changes.changed().await.is_ok() && !is_news(&seen, &changes.borrow()) {}
            };
            let _ = timeout(if ticks { TICK - REST } else { Duration::MAX }, news).await;
        }
    })
}
