//! The editor, and the examples that open in it.

pub(crate) mod examples;
pub(crate) mod project;

use axum::Router;
use axum::routing::{get, post};
use skep_engine::Engine;

pub(super) fn routes() -> Router<Engine> {
    Router::new()
        .route("/jobs/{id}/edit", post(project::edit_a_copy))
        .route("/editor", get(project::show).post(project::begin))
        .route("/editor/run", post(project::run))
        .route("/examples", get(examples::gallery).post(examples::compare))
        .route("/examples/{file}", post(examples::run))
        .route("/live/editor/jobs/{id}", get(project::live))
}
