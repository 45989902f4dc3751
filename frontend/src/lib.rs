//! The pages. They are rendered here and kept fresh by pushed fragments; `scripts/` adds only what
//! a server cannot do. Like the API, they hold no rules: every action is a call to the engine.

mod account;
mod admin;
mod assets;
mod jobs;
mod live;
mod login;
mod nodes;
mod page;
mod queue;
mod setup;
mod submit;
mod timeline;
mod typed;
mod usage;
mod visitor;

use axum::Router;
use axum::routing::{get, post};
use skep_engine::Engine;

pub fn pages() -> Router<Engine> {
    Router::new()
        .route("/", get(submit::home))
        .route("/jobs", get(jobs::list).post(submit::submit))
        .route("/jobs/plan", post(submit::plan))
        .route("/jobs/start", post(submit::start))
        .route("/jobs/example", post(submit::run_example))
        .route("/jobs/{id}", get(jobs::show))
        .route("/jobs/{id}/cancel", post(jobs::cancel))
        .route("/jobs/{id}/hold", post(jobs::hold))
        .route("/jobs/{id}/release", post(jobs::release))
        .route("/jobs/{id}/expedite", post(jobs::expedite))
        .route("/jobs/{id}/change", post(jobs::change))
        .route("/jobs/{id}/rerun", post(jobs::rerun))
        .route("/jobs/{id}/delete", post(jobs::delete))
        .route("/queue", get(queue::show))
        .route("/timeline", get(timeline::show))
        .route("/usage", get(usage::show))
        .route("/nodes", get(nodes::list))
        .route("/live/jobs", get(jobs::live_list))
        .route("/live/jobs/{id}", get(jobs::live_job))
        .route("/live/queue", get(queue::live))
        .route("/live/timeline", get(timeline::live))
        .route("/live/nodes", get(nodes::live_list))
        .route("/tokens", get(account::tokens).post(account::add_token))
        .route("/tokens/{id}/revoke", post(account::revoke_token))
        .route("/admin/users", get(admin::users).post(admin::add_user))
        .route("/admin/nodes", get(admin::nodes).post(admin::add_node))
        .route("/admin/nodes/{name}/revoke", post(admin::revoke_node))
        .route("/admin/{section}", get(setup::show).post(setup::save))
        .route("/login", get(login::form).post(login::log_in))
        .route("/logout", post(login::log_out))
        .route("/setup/{token}", get(login::setup_form).post(login::set_up))
        .route("/static/{name}", get(assets::serve))
        .fallback(page::not_found)
}
