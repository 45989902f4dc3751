//! What all pages share: sessions, forms, rendering and assets. Nothing here imports a page.

pub(crate) mod assets;
pub(crate) mod error;
pub(crate) mod extract;
pub(crate) mod forms;
pub(crate) mod graph;
pub(crate) mod live;
pub(crate) mod manual_link;
pub(crate) mod markdown;
pub(crate) mod marks;
pub(crate) mod notice;
pub(crate) mod once;
pub(crate) mod page;
pub(crate) mod pager;
pub(crate) mod root;
pub(crate) mod session;

use axum::Router;
use axum::routing::get;
use skep_engine::Engine;

pub(crate) fn routes() -> Router<Engine> {
    Router::new().route("/static/{name}", get(assets::serve))
}
