//! The pages. They are rendered here and kept fresh by pushed fragments; `scripts/` adds only what
//! a server cannot do. Like the API, they hold no rules: every action is a call to the engine.

mod account;
mod assets;
mod audit;
mod commands;
mod editor;
mod examples;
mod extract;
mod files;
mod graph;
mod group;
mod import;
mod installed;
mod job_list;
mod jobs;
mod joining;
mod live;
mod login;
mod node;
mod nodes;
mod once;
mod page;
mod pager;
mod preview;
mod profile;
mod queue;
mod ranks;
mod reference;
mod root;
mod scaling;
mod setup;
mod storage;
mod submit;
mod templates;
mod timeline;
mod tokens;
mod typed;
mod usage;
mod users;
mod visitor;
mod waits;

use axum::Router;
use axum::routing::{get, post};
use skep_engine::Engine;

use crate::root::ROOT;

pub fn pages(engine: &Engine) -> Router<Engine> {
    ROOT.set(engine.settings.root());
    Router::new()
        .route("/", get(submit::home))
        .route("/jobs", get(job_list::list).post(submit::submit))
        .route("/jobs/plan", post(submit::plan))
        .route("/jobs/start", post(submit::start))
        .route("/jobs/command", post(commands::write))
        .route("/jobs/many", post(job_list::act_on_many))
        .route("/jobs/example", post(submit::run_example))
        .route("/jobs/{id}", get(jobs::show))
        .route("/jobs/{id}/profile", get(profile::show))
        .route("/jobs/{id}/cancel", post(jobs::cancel))
        .route("/jobs/{id}/hold", post(jobs::hold))
        .route("/jobs/{id}/collect", post(jobs::collect))
        .route("/jobs/{id}/signal", post(jobs::signal))
        .route("/jobs/{id}/release", post(jobs::release))
        .route("/jobs/{id}/expedite", post(jobs::expedite))
        .route("/jobs/{id}/change", post(jobs::change))
        .route("/jobs/{id}/rerun", post(jobs::rerun))
        .route("/jobs/{id}/delete", post(jobs::delete))
        .route("/jobs/{id}/edit", post(editor::edit_a_copy))
        .route("/jobs/{id}/files", get(files::of_job))
        .route("/jobs/{id}/save", post(files::save_results))
        .route("/editor", get(editor::show).post(editor::begin))
        .route("/editor/run", post(editor::run))
        .route("/files", get(files::at_home).post(files::act))
        .route("/examples", get(examples::gallery).post(examples::compare))
        .route("/examples/{file}", post(examples::run))
        .route("/templates", get(templates::list).post(templates::save))
        .route("/templates/{id}/{action}", post(templates::act))
        .route("/help", get(installed::show))
        .route("/help/api", get(reference::show))
        .route("/nodes/{name}", get(node::show))
        .route("/queue", get(queue::show))
        .route("/timeline", get(timeline::show))
        .route("/storage", get(storage::show).post(storage::free))
        .route("/usage", get(usage::show))
        .route("/nodes", get(nodes::list))
        .route("/live/jobs", get(job_list::live_list))
        .route("/live/jobs/{id}", get(jobs::live_job))
        .route("/live/editor/jobs/{id}", get(editor::live))
        .route("/live/queue", get(queue::live))
        .route("/live/timeline", get(timeline::live))
        .route("/live/nodes", get(nodes::live_list))
        .route("/live/nodes/{name}", get(node::live))
        .route("/users/{name}", get(account::show))
        .route("/users/{name}/{action}", post(account::act))
        .route("/confirm/{token}", get(account::confirm_address))
        .route("/tokens", get(tokens::list).post(tokens::add))
        .route("/tokens/{id}/revoke", post(tokens::revoke))
        .route("/admin", get(async || page::see("/admin/users")))
        .route("/admin/users", get(users::list).post(users::add))
        .route("/admin/import", post(import::preview))
        .route("/admin/import/confirm", post(import::confirm))
        .route("/admin/audit", get(audit::list))
        .route("/admin/notice", get(audit::notice).post(audit::set_notice))
        .route("/admin/nodes", get(joining::show).post(joining::add_token))
        .route("/admin/nodes/{name}/{action}", post(node::act))
        .route(
            "/admin/join-tokens/{id}/revoke",
            post(joining::revoke_token),
        )
        .route("/admin/groups/{name}", get(group::show).post(group::change))
        .route("/admin/{section}", get(setup::show).post(setup::save))
        .route("/login", get(login::form).post(login::log_in))
        .route("/logout", post(login::log_out))
        .route("/setup/{token}", get(login::setup_form).post(login::set_up))
        .route(
            "/welcome/{token}",
            get(login::welcome_form).post(login::welcome),
        )
        .route("/static/{name}", get(assets::serve))
        .fallback(page::not_found)
        .method_not_allowed_fallback(page::wrong_method)
        .layer(axum::middleware::from_fn_with_state(
            engine.clone(),
            page::with_notice,
        ))
        .layer(axum::middleware::from_fn_with_state(
            once::Actions::new(engine.clone()),
            once::act_once,
        ))
}
