//! The pages that only admins may open.

mod audit;
mod group;
mod import;
mod nodes;
mod notice;
mod setup;
mod users;

use axum::Router;
use axum::routing::{get, post};
use skep_engine::Engine;

use crate::web::page::redirect;

pub(super) fn routes() -> Router<Engine> {
    Router::new()
        .route("/admin", get(async || redirect("/admin/users")))
        .route("/admin/users", get(users::list).post(users::add))
        .route("/admin/import", post(import::preview))
        .route("/admin/import/confirm", post(import::confirm))
        .route("/admin/audit", get(audit::list))
        .route("/admin/notice", get(notice::show).post(notice::save))
        .route("/admin/nodes", get(nodes::show).post(nodes::add_token))
        .route("/admin/join-tokens/{id}/revoke", post(nodes::revoke_token))
        .route("/admin/groups/{name}", get(group::show).post(group::change))
        .route("/admin/{section}", get(setup::show).post(setup::save))
}
