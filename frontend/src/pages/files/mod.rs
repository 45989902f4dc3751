//! The file manager and the storage page.

mod actions;
mod manager;
mod preview;
mod storage;

use axum::Router;
use axum::routing::{get, post};
use skep_engine::{Engine, Expected};
use skep_model::User;

pub(super) fn routes() -> Router<Engine> {
    Router::new()
        .route("/jobs/{id}/files", get(manager::show_job))
        .route("/jobs/{id}/save", post(actions::save_results))
        .route("/files", get(manager::show_home).post(actions::act))
        .route("/storage", get(storage::show).post(storage::free))
}

/// Writes a file in the user's home folder.
pub(super) async fn put_text(
    engine: &Engine,
    user: &User,
    path: &str,
    text: &'static str,
    expected: Expected,
) -> skep_engine::Result<()> {
    let content = futures_util::stream::iter([Ok(text.into())]);
    engine
        .homes
        .put(user, path, expected, Default::default(), None, content)
        .await?;
    Ok(())
}
