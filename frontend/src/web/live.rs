//! Pushes a fragment of a page over a WebSocket whenever the fragment would look different.

use std::time::Duration;

use askama::Template;
use axum::response::Response;
use skep_api::Upgrade;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

/// The least time between two renderings, so that a burst of jobs costs each viewer little.
const MIN_INTERVAL: Duration = Duration::from_millis(100);
/// A fragment that shows a running time is rendered this often, even if nothing happens.
const CLOCK_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Fragment {
    html: String,
    has_running_clock: bool,
}

impl Fragment {
    pub fn new(template: &impl Template) -> Self {
        Self {
            html: crate::web::page::render(template),
            has_running_clock: false,
        }
    }

    /// Says whether the fragment shows something that moves on with time alone.
    pub fn with_running_clock(self, has_running_clock: bool) -> Self {
        Self {
            has_running_clock,
            ..self
        }
    }
}

/// Says which signals of a watch channel make the fragment be rendered again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RenderOn {
    EverySignal,
    NewValue,
}

/// Serves a live fragment until the viewer leaves, or until `render` returns `None`.
pub(crate) fn push<T, F>(
    upgrade: Upgrade,
    mut changes: watch::Receiver<T>,
    render_on: RenderOn,
    render: impl Fn() -> F + Send + 'static,
) -> Response
where
    T: Copy + PartialEq + Send + Sync + 'static,
    F: Future<Output = Option<Fragment>> + Send,
{
    upgrade.serve(async move |viewer| {
        let mut shown = String::new();
        loop {
            let rendered_value = *changes.borrow_and_update();
            let Some(fragment) = render().await else {
                return;
            };
            if fragment.html != shown {
                let is_connected = viewer.send([fragment.html.clone()]).await;
                if !is_connected {
                    return;
                }
                shown = fragment.html;
            }
            sleep(MIN_INTERVAL).await;

            let next_change = async {
                while changes.changed().await.is_ok() {
                    if render_on == RenderOn::EverySignal || *changes.borrow() != rendered_value {
                        break;
                    }
                }
            };
            let max_wait = if fragment.has_running_clock {
                CLOCK_INTERVAL - MIN_INTERVAL
            } else {
                Duration::MAX
            };
            let _ = timeout(max_wait, next_change).await;
        }
    })
}
