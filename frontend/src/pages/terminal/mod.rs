//! Terminals in shells and in jobs. `scripts/terminal/` is their half in the browser.

mod allocation;
mod job;
mod shell;

use axum::Router;
use axum::routing::get;
use skep_engine::Engine;

pub(super) fn routes() -> Router<Engine> {
    Router::new()
        .route("/terminal", get(shell::show))
        .route(
            "/terminal/allocation",
            get(allocation::show_form).post(allocation::submit),
        )
        .route("/jobs/{id}/terminal", get(job::show))
        .route("/live/jobs/{id}/terminal", get(job::live))
}
