//! The pages that only admins may open.

pub(crate) mod audit;
pub(crate) mod group;
pub(crate) mod import;
pub(crate) mod nodes;
pub(crate) mod setup;
pub(crate) mod users;

use axum::Router;
use axum::routing::{get, post};
use skep_engine::Engine;

pub(super) fn routes() -> Router<Engine> {
    Router::new()
        .route(
            "/admin",
            get(async || crate::web::page::see("/admin/users")),
        )
        .route("/admin/users", get(users::list).post(users::add))
        .route("/admin/import", post(import::preview))
        .route("/admin/import/confirm", post(import::confirm))
        .route("/admin/audit", get(audit::list))
        .route("/admin/notice", get(audit::notice).post(audit::set_notice))
        .route("/admin/nodes", get(nodes::show).post(nodes::add_token))
        .route("/admin/join-tokens/{id}/revoke", post(nodes::revoke_token))
        .route("/admin/groups/{name}", get(group::show).post(group::change))
        .route("/admin/{section}", get(setup::show).post(setup::save))
}
