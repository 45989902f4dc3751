//! The file manager and the storage page.

pub(crate) mod manager;
pub(crate) mod preview;
pub(crate) mod storage;

use axum::Router;
use axum::routing::{get, post};
use skep_engine::Engine;

pub(super) fn routes() -> Router<Engine> {
    Router::new()
        .route("/jobs/{id}/files", get(manager::of_job))
        .route("/jobs/{id}/save", post(manager::save_results))
        .route("/files", get(manager::at_home).post(manager::act))
        .route("/storage", get(storage::show).post(storage::free))
}
