//! The page of the user's shells. Its script opens them, so fetching the page changes nothing.

use askama::Template;
use axum::response::Response;
use serde::Deserialize;

use crate::web::extract::Query;
use crate::web::page::html_with_inline_styles;
use crate::web::session::Visitor;

#[derive(Template)]
#[template(path = "terminal/shell.html")]
struct ShellPage {
    visitor: Visitor,
    folder: String,
    environment: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ShellQuery {
    /// The folder in which a new shell starts.
    folder: String,
    /// The name of the software environment that a new shell has.
    environment: String,
}

pub(super) async fn show(visitor: Visitor, Query(query): Query<ShellQuery>) -> Response {
    html_with_inline_styles(&ShellPage {
        visitor,
        folder: query.folder,
        environment: query.environment,
    })
}
