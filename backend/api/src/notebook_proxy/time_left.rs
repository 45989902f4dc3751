//! Tells a notebook's time left, in a small page that JupyterLab shows as a frame in its menu bar.
//!
//! The proxy answers this itself, so looking at the clock does not keep a notebook from being idle.

use std::time::SystemTime;

use askama::Template;
use axum::http::{HeaderMap, header};
use axum::response::{Html, IntoResponse, Response};
use skep_engine::NotebookSite;
use skep_model::words::seconds;

use super::status_page::Refusal;
use super::{Proxy, passes};

/// The sandbox's `jupyter_config.py` names this path too.
pub(super) const PATH: &str = "/skep-time-left";
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'";
const WARNING_MINUTES: u32 = 5;

#[derive(Template)]
#[template(path = "notebook_time_left.html")]
struct Page {
    /// This is `None` once the job is ending.
    minutes_left: Option<u32>,
    job_url: Option<String>,
}

impl Page {
    fn text(&self) -> String {
        match self.minutes_left {
            None => "This notebook has ended".into(),
            Some(0) => "Time left: under 1 min".into(),
            Some(minutes) => format!("Time left: {}", seconds(minutes * 60)),
        }
    }

    fn is_urgent(&self) -> bool {
        self.minutes_left
            .is_none_or(|minutes| minutes < WARNING_MINUTES)
    }
}

impl Proxy {
    pub(super) async fn time_left(
        &self,
        site: &NotebookSite,
        request: &HeaderMap,
    ) -> Result<Response, Refusal> {
        let offered = passes::offered(site, request);
        let admitted = self
            .engine
            .notebook_gateway
            .admit(site.job, &offered)
            .await?;
        let job = self
            .engine
            .jobs
            .lookup
            .get(&admitted.owner, site.job)
            .await?;

        let left = job
            .time_limit_at()
            .map(|end| end.since(SystemTime::now().into()));
        let page = Page {
            minutes_left: left.map(|left| (left.as_secs() / 60) as u32),
            job_url: site
                .portal
                .as_ref()
                .map(|portal| format!("{portal}jobs/{}", site.job)),
        };
        let headers = [
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::CACHE_CONTROL, "no-store"),
        ];
        Ok((headers, Html(page.render().expect("text always displays"))).into_response())
    }
}
