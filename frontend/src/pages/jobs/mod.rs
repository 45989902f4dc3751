//! Starting jobs, listing them, and following one job.

mod actions;
pub(crate) mod advice;
mod arrows;
pub(crate) mod command_line;
mod comparison;
mod detail;
pub(crate) mod finding;
pub(crate) mod form;
mod list;
mod profile;
pub(crate) mod ranks;
mod scaling;
mod sharing;
pub(crate) mod source;
pub(crate) mod submit;
mod templates;
pub(crate) mod time_left;

use axum::Router;
use axum::routing::{get, post};
use skep_engine::Engine;

pub(super) fn routes() -> Router<Engine> {
    Router::new()
        .route("/", get(submit::show_form))
        .route("/jobs", get(list::show).post(submit::submit))
        .route("/jobs/plan", post(submit::plan))
        .route("/jobs/start", post(submit::estimate_start))
        .route("/jobs/command", post(command_line::write))
        .route("/jobs/many", post(list::act_on_many))
        .route("/jobs/example", post(submit::run_example))
        .route("/jobs/{id}", get(detail::show))
        .route("/jobs/{id}/profile", get(profile::show))
        .route("/jobs/{id}/source", get(source::show))
        .route("/jobs/{id}/compare", get(comparison::show))
        .route("/jobs/{id}/cancel", post(actions::cancel))
        .route("/jobs/{id}/hold", post(actions::hold))
        .route("/jobs/{id}/collect", post(actions::collect))
        .route("/jobs/{id}/signal", post(actions::signal))
        .route("/jobs/{id}/extend", post(time_left::extend))
        .route("/jobs/{id}/requeue", post(actions::requeue))
        .route("/jobs/{id}/share", post(sharing::share))
        .route("/jobs/{id}/unshare", post(sharing::unshare))
        .route("/jobs/{id}/release", post(actions::release))
        .route("/jobs/{id}/expedite", post(actions::expedite))
        .route("/jobs/{id}/change", post(actions::change))
        .route("/jobs/{id}/rerun", post(actions::rerun))
        .route("/jobs/{id}/delete", post(actions::delete))
        .route("/templates", get(templates::list).post(templates::save))
        .route("/templates/{id}/{action}", post(templates::act))
        .route("/live/jobs", get(list::live))
        .route("/live/jobs/{id}", get(detail::live))
}
