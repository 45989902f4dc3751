//! The pages. They are rendered here and kept fresh by pushed fragments; `scripts/` adds only what
//! a server cannot do. Like the API, they hold no rules: every action is a call to the engine.

mod pages;
mod web;

use axum::Router;
use skep_engine::Engine;

use crate::web::root::ROOT;
use crate::web::{once, page};

pub fn pages(engine: &Engine) -> Router<Engine> {
    ROOT.set(engine.settings.root());
    pages::routes()
        .merge(web::routes())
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
