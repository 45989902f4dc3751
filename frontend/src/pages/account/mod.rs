//! Logging in, a user's own page, and API tokens.

mod login;
mod single_sign_on;
mod tokens;
mod user;

use axum::Router;
use axum::routing::{get, post};
use skep_engine::Engine;

pub(super) fn routes() -> Router<Engine> {
    Router::new()
        .route("/users/{name}", get(user::show))
        .route("/users/{name}/{action}", post(user::act))
        .route("/confirm/{token}", get(user::confirm_address))
        .route("/tokens", get(tokens::list).post(tokens::add))
        .route("/tokens/{id}/revoke", post(tokens::revoke))
        .route("/login", get(login::login_form).post(login::log_in))
        .route("/login/sso", get(single_sign_on::begin))
        .route("/login/sso/callback", get(single_sign_on::finish))
        .route("/logout", post(login::log_out))
        .route("/setup/{token}", get(login::setup_form).post(login::set_up))
        .route(
            "/welcome/{token}",
            get(login::welcome_form).post(login::welcome),
        )
}
