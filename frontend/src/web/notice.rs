//! Gives every template the cluster's notice, including the templates of error pages.

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use skep_engine::Engine;

const DISK_FULL: &str = "The server's disk is full, so nothing new can be stored. \
    Deleting jobs and files makes room. ";

tokio::task_local! {
    static NOTICE: String;
}

/// This middleware makes the notice available to [`text`] while it serves the request.
pub(crate) async fn provide(
    State(engine): State<Engine>,
    request: Request,
    next: Next,
) -> Response {
    let mut notice = engine.notice.get().text;
    if engine.content.quotas.is_disk_full() {
        notice.insert_str(0, DISK_FULL);
    }
    NOTICE.scope(notice, next.run(request)).await
}

pub(crate) fn text() -> String {
    NOTICE.try_with(String::clone).unwrap_or_default()
}
