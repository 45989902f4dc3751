//! Answers in a notebook's place: with a page for a browser, and with a problem document for others.

use askama::Template;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use skep_engine::{Error, NotebookSite};

use crate::http::extract::header_text;
use crate::http::problem::Problem;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";

/// The reason why a request has got no answer from the job.
pub(super) enum Refusal {
    NotYet(String),
    Ended(String),
    /// The application has hung up, or has said something that is not HTTP.
    BadAnswer,
    Other(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// What is needed to answer one request with a refusal.
pub(super) struct StatusPage {
    wants_page: bool,
    /// The address of the job's page on the portal.
    job_url: Option<String>,
}

#[derive(Template)]
#[template(path = "notebook_status.html")]
struct Page<'a> {
    title: &'a str,
    detail: &'a str,
    /// The page loads itself again, until the notebook answers in its place.
    reloads: bool,
    job_url: Option<&'a str>,
}

pub(super) fn wants_page(request: &HeaderMap) -> bool {
    header_text(request, header::ACCEPT).contains("text/html")
}

impl StatusPage {
    pub fn new(site: Option<&NotebookSite>, request: &HeaderMap) -> Self {
        Self {
            wants_page: wants_page(request),
            job_url: site
                .and_then(|site| Some(format!("{}jobs/{}", site.portal.as_ref()?, site.job))),
        }
    }

    pub fn showing(&self, refusal: Refusal) -> Response {
        let reloads = matches!(refusal, Refusal::NotYet(_));
        let (title, problem) = match refusal {
            Refusal::NotYet(reason) => (
                "Your notebook is starting",
                Problem::new(StatusCode::SERVICE_UNAVAILABLE, "notebook_starting", reason),
            ),
            Refusal::Ended(cause) => (
                "This notebook has ended",
                Problem::new(StatusCode::GONE, "notebook_ended", cause),
            ),
            Refusal::BadAnswer => {
                // JupyterLab's page tries again after this status. After 502, it takes its kernel for dead.
                let detail = "JupyterLab has broken the connection off. Try again.";
                (
                    "The notebook did not answer",
                    Problem::new(StatusCode::SERVICE_UNAVAILABLE, "notebook_failed", detail),
                )
            }
            Refusal::Other(error) => ("This notebook cannot be opened", error.into()),
        };

        let headers = [
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::CACHE_CONTROL, "no-store"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        if !self.wants_page {
            return (headers, problem).into_response();
        }
        let page = Page {
            title,
            detail: &problem.detail,
            reloads,
            job_url: self.job_url.as_deref(),
        };
        let html = page.render().expect("text always displays");
        (problem.status, headers, Html(html)).into_response()
    }
}
