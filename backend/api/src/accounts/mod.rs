//! The routes about users, their credentials and the audit log.

mod audit;
mod logins;
mod users;

use skep_engine::Engine;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) fn routes() -> OpenApiRouter<Engine> {
    OpenApiRouter::new()
        .routes(routes!(users::add, users::list))
        .routes(routes!(users::me))
        .routes(routes!(users::show, users::change, users::delete))
        .routes(routes!(users::link))
        .routes(routes!(users::import))
        .routes(routes!(logins::login))
        .routes(routes!(logins::add_token, logins::tokens))
        .routes(routes!(logins::revoke_token))
        .routes(routes!(logins::set_password))
        .routes(routes!(logins::add_link))
        .routes(routes!(logins::logins))
        .routes(routes!(logins::end_login))
        .routes(routes!(audit::list))
}
