//! The manual, the installed software, and the API reference.

mod installed;
mod manual;
pub(crate) mod reference;

use axum::Router;
use axum::routing::get;
use skep_engine::Engine;

pub(super) fn routes() -> Router<Engine> {
    Router::new()
        .route("/help", get(installed::show))
        .route("/help/manual", get(manual::contents))
        .route("/help/manual/{*path}", get(manual::show))
        .route("/help/api", get(reference::show))
}
