//! Starting jobs, listing them, and following one job.

pub(crate) mod command_line;
pub(crate) mod detail;
pub(crate) mod list;
pub(crate) mod profile;
pub(crate) mod ranks;
pub(crate) mod scaling;
pub(crate) mod submit;
pub(crate) mod templates;
pub(crate) mod waits;

use axum::Router;
use axum::routing::{get, post};
use skep_engine::Engine;

pub(super) fn routes() -> Router<Engine> {
    Router::new()
        .route("/", get(submit::home))
        .route("/jobs", get(list::list).post(submit::submit))
        .route("/jobs/plan", post(submit::plan))
        .route("/jobs/start", post(submit::start))
        .route("/jobs/command", post(command_line::write))
        .route("/jobs/many", post(list::act_on_many))
        .route("/jobs/example", post(submit::run_example))
        .route("/jobs/{id}", get(detail::show))
        .route("/jobs/{id}/profile", get(profile::show))
        .route("/jobs/{id}/cancel", post(detail::cancel))
        .route("/jobs/{id}/hold", post(detail::hold))
        .route("/jobs/{id}/collect", post(detail::collect))
        .route("/jobs/{id}/signal", post(detail::signal))
        .route("/jobs/{id}/release", post(detail::release))
        .route("/jobs/{id}/expedite", post(detail::expedite))
        .route("/jobs/{id}/change", post(detail::change))
        .route("/jobs/{id}/rerun", post(detail::rerun))
        .route("/jobs/{id}/delete", post(detail::delete))
        .route("/templates", get(templates::list).post(templates::save))
        .route("/templates/{id}/{action}", post(templates::act))
        .route("/live/jobs", get(list::live_list))
        .route("/live/jobs/{id}", get(detail::live_job))
}
