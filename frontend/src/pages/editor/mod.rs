//! The editor, and the examples that open in it. `scripts/editor/` is its half in the browser.

mod examples;
mod projects;
mod report;
mod workbench;

use axum::Router;
use axum::routing::{get, post};
use skep_engine::Engine;
use skep_model::JobId;

use crate::web::page::url_with_query;

pub(super) fn routes() -> Router<Engine> {
    Router::new()
        .route("/jobs/{id}/edit", post(projects::edit_a_copy))
        .route("/editor", get(workbench::show).post(projects::create))
        .route("/editor/run", post(workbench::run))
        .route("/examples", get(examples::gallery).post(examples::compare))
        .route("/examples/{file}", post(examples::run))
        .route("/live/editor/jobs/{id}", get(report::live))
}

/// Returns the URL that opens a folder in the editor, perhaps with a job that was run from it.
fn editor_url(folder: &str, job: Option<JobId>) -> String {
    let url = url_with_query("/editor", &[("folder", folder)]);
    match job {
        Some(job) => format!("{url}&job={job}"),
        None => url,
    }
}
