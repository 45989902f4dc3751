//! The web pages. They are rendered here, and kept fresh by fragments that are pushed to the
//! browser. `scripts/` adds only what a server cannot do.
//!
//! Like the API, the pages hold no rules: every action is a call to the engine. To add a page, add
//! its handler and route to a folder of `pages/`, and its template to that folder of `templates/`.

mod pages;
mod web;

use axum::Router;
use axum::middleware::from_fn_with_state;
use skep_engine::Engine;

// Templates use these two.
use crate::web::manual_link::{FindingLink, ManualLink};
use crate::web::root::ROOT;
use crate::web::{error, notice, once};

/// Returns the routes of all pages and of their assets.
pub fn pages(engine: &Engine) -> Router<Engine> {
    ROOT.set(engine.settings.root());
    let recent_actions = once::RecentActions::new(engine.clone());

    pages::routes()
        .merge(web::routes())
        .fallback(async || error::no_such_page())
        .method_not_allowed_fallback(error::wrong_method)
        .layer(from_fn_with_state(engine.clone(), notice::provide))
        .layer(from_fn_with_state(recent_actions, once::act_once))
}
