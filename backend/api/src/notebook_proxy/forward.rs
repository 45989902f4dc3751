//! Sends a request on to a job, and its answer back. Bodies and WebSockets are streamed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, Uri, header};
use axum::response::Response;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use skep_engine::{Admitted, NotebookSite, Reached};
use tokio::io::{copy, split};

use super::pool::Upstream;
use super::status_page::{Refusal, wants_page};
use super::{Proxy, headers, passes};
use crate::http::connections::{Connection, Holder};
use crate::http::extract::header_text;

/// A request that is not for a page waits this long for a notebook that is starting.
const START_PATIENCE: Duration = Duration::from_secs(30);
const START_POLL_INTERVAL: Duration = Duration::from_millis(250);

impl Proxy {
    pub(super) async fn forward(
        &self,
        site: &NotebookSite,
        request: Request,
    ) -> Result<Response, Refusal> {
        let (mut parts, body) = request.into_parts();
        let offered = passes::offered(site, &parts.headers);
        let admitted = self
            .engine
            .notebook_gateway
            .admit(site.job, &offered)
            .await?;
        let connection = Connection::of(&parts).clone();
        connection.assign_to(Holder::Notebooks(admitted.owner.id))?;

        let is_websocket =
            header_text(&parts.headers, header::UPGRADE).eq_ignore_ascii_case("websocket");
        let browsers_upgrade = parts.extensions.remove::<OnUpgrade>();
        let mut outgoing = request_for_job(site, &parts, body);
        if is_websocket {
            headers::add_upgrade(outgoing.headers_mut());
        }
        let patience = if wants_page(&parts.headers) {
            Duration::ZERO
        } else {
            START_PATIENCE
        };
        let mut answer = self.send(site, admitted, outgoing, patience).await?;

        if answer.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Ok(response_for_browser(site, &parts, answer));
        }
        let (true, Some(browsers_upgrade)) = (is_websocket, browsers_upgrade) else {
            return Err(Refusal::BadAnswer);
        };
        tokio::spawn(join(
            browsers_upgrade,
            hyper::upgrade::on(&mut answer),
            connection,
        ));
        let mut response = response_for_browser(site, &parts, answer);
        headers::add_upgrade(response.headers_mut());
        Ok(response)
    }

    async fn send(
        &self,
        site: &NotebookSite,
        admitted: Admitted,
        mut request: Request,
        patience: Duration,
    ) -> Result<hyper::Response<Incoming>, Refusal> {
        let pass = admitted.pass.clone();
        while let Some(upstream) = self.pool.take(&pass) {
            match self.send_on(upstream, &pass, request).await {
                Ok(answer) => return Ok(answer),
                Err(unsent) => request = *unsent.ok_or(Refusal::BadAnswer)?,
            }
        }

        let upstream = self.connect(site, admitted, patience).await?;
        self.send_on(upstream, &pass, request)
            .await
            .map_err(|_| Refusal::BadAnswer)
    }

    /// The error holds the request, if the connection had closed before any of that was sent.
    async fn send_on(
        &self,
        mut upstream: Upstream,
        pass: &str,
        mut request: Request,
    ) -> Result<hyper::Response<Incoming>, Option<Box<Request>>> {
        request
            .headers_mut()
            .insert(header::AUTHORIZATION, upstream.authorization.clone());
        let sent = upstream.sender.try_send_request(request).await;
        let answer = sent.map_err(|mut error| error.take_message().map(Box::new))?;
        self.pool.give_back(pass.into(), upstream);
        Ok(answer)
    }

    async fn connect(
        &self,
        site: &NotebookSite,
        mut admitted: Admitted,
        patience: Duration,
    ) -> Result<Upstream, Refusal> {
        let gateway = &self.engine.notebook_gateway;
        let began = Instant::now();
        loop {
            match gateway.connect(&admitted).await? {
                Reached::Application { stream, token } => {
                    return Upstream::over(stream, &token)
                        .await
                        .ok_or(Refusal::BadAnswer);
                }
                Reached::Ended(cause) => return Err(Refusal::Ended(cause)),
                Reached::NotYet(reason) if began.elapsed() >= patience => {
                    return Err(Refusal::NotYet(reason));
                }
                Reached::NotYet(_) => tokio::time::sleep(START_POLL_INTERVAL).await,
            }
            admitted = gateway.admit(site.job, &[admitted.pass]).await?;
        }
    }
}

fn request_for_job(site: &NotebookSite, browsers: &Parts, body: Body) -> Request {
    let mut request = Request::new(body);
    *request.method_mut() = browsers.method.clone();
    *request.uri_mut() = browsers
        .uri
        .path_and_query()
        .cloned()
        .map(Uri::from)
        .unwrap_or_default();
    *request.headers_mut() = headers::to_job(&browsers.headers, site.cookies);
    request
}

fn response_for_browser(
    site: &NotebookSite,
    request: &Parts,
    answer: hyper::Response<Incoming>,
) -> Response {
    let (jobs, body) = answer.into_parts();
    let mut response = Response::new(Body::new(body));
    *response.status_mut() = jobs.status;
    *response.headers_mut() = headers::to_browser(&jobs.headers, site.cookies, request.uri.path());

    // This is the only answer whose length cannot be told from its body.
    if request.method == Method::HEAD
        && let Ok(length) = header_text(&jobs.headers, header::CONTENT_LENGTH).parse::<u64>()
    {
        response
            .headers_mut()
            .insert(header::CONTENT_LENGTH, length.into());
    }
    response
}

/// Carries a WebSocket until either side closes. Its connection counts against its user meanwhile.
async fn join(browser: OnUpgrade, job: OnUpgrade, _connection: Arc<Connection>) {
    let Ok((browser, job)) = tokio::try_join!(browser, job) else {
        return;
    };
    let (mut from_browser, mut to_browser) = split(TokioIo::new(browser));
    let (mut from_job, mut to_job) = split(TokioIo::new(job));
    tokio::select! {
        _ = copy(&mut from_browser, &mut to_job) => {}
        _ = copy(&mut from_job, &mut to_browser) => {}
    }
}
