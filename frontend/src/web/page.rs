//! Renders templates, makes URLs and redirects, and words the values that many pages show.

use std::time::SystemTime;

use askama::Template;
use axum::http::header;
use axum::response::{Html, IntoResponse, Redirect, Response};
use serde::Serialize;
use skep_model::{Name, words};
use skep_protocol::rest::Job;

use crate::web::error::PageError;
use crate::web::root::ROOT;

pub(crate) type Result<T = Response> = std::result::Result<T, PageError>;

pub(crate) fn render(template: &impl Template) -> String {
    template
        .render()
        .expect("no value in a template fails to display")
}

pub(crate) fn html(template: &impl Template) -> Response {
    Html(render(template)).into_response()
}

/// Answers with a page that has a terminal. Its policy is that of all other pages, except that
/// xterm.js needs inline styles.
pub(crate) fn html_with_inline_styles(template: &impl Template) -> Response {
    const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; \
        img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; \
        frame-ancestors 'none'";
    ([(header::CONTENT_SECURITY_POLICY, POLICY)], html(template)).into_response()
}

pub(crate) fn redirect(url: &str) -> Response {
    Redirect::to(&format!("{ROOT}{url}")).into_response()
}

/// Encodes the fields of a struct, or a list of pairs, as `a=b&c=d`.
pub(crate) fn query_string(fields: impl Serialize) -> String {
    serde_urlencoded::to_string(fields).unwrap_or_default()
}

pub(crate) fn url_with_query(path: &str, query: &[(&str, &str)]) -> String {
    format!("{path}?{}", query_string(query))
}

/// Says what an action did to several things, as in `Deleted 3 of 4 jobs`, with the refusals.
pub(crate) fn summary(verb: &str, chosen: usize, noun: &str, refusals: &[String]) -> String {
    const MAX_REFUSALS_SHOWN: usize = 5;

    let all = words::count(chosen as u64, noun);
    if refusals.is_empty() {
        return format!("{verb} {all}.");
    }
    let succeeded = chosen - refusals.len();
    let causes = refusals[..refusals.len().min(MAX_REFUSALS_SHOWN)].join(" ");
    format!("{verb} {succeeded} of {all}. {causes}")
}

pub(crate) fn percent(fraction: &f64) -> String {
    format!("{:.0}%", fraction * 100.0)
}

pub(crate) fn run_time(job: &Job) -> String {
    job.run_time(SystemTime::now().into())
        .map(words::duration)
        .unwrap_or_default()
}

pub(crate) fn node_names(job: &Job) -> String {
    words::join(&job.nodes)
}

/// Describes the nodes of a queue or a reservation. One that names no nodes has them all.
pub(crate) fn node_choice(names: &[Name]) -> String {
    if names.is_empty() {
        "all".into()
    } else {
        words::join(names)
    }
}

pub(crate) fn size(bytes: &u64) -> String {
    words::bytes(*bytes)
}

pub(crate) fn mebibytes(count: &u64) -> String {
    words::mebibytes(*count)
}
