//! Serves the notebooks, each on an origin of its own. Nothing of the portal is served there, and
//! none of its layers applies.
//!
//! A request is checked in this file, and its pass is found by `passes`. `forward` then sends it to
//! the job on a connection from the `pool`, with only the `headers` that may cross. Where the job
//! cannot answer, a `status_page` does. The proxy also tells the notebook its `time_left`.

mod forward;
mod headers;
mod passes;
mod pool;
mod status_page;
mod time_left;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{Method, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use skep_engine::{Destination, Engine, Error, NotebookSite, OpenedPort};
use tokio_rustls::TlsAcceptor;

use self::pool::Pool;
use self::status_page::{Refusal, StatusPage};
use crate::http::extract::header_text;
use crate::http::origins::{has_foreign_origin, is_embedded_elsewhere, isolation_headers};
use crate::http::server::Server;

#[derive(Clone)]
struct Proxy {
    engine: Engine,
    pool: Arc<Pool>,
}

/// Returns a site that serves the notebooks at their host names, and `portal` at all others.
pub(crate) fn in_front_of(portal: Router, engine: Engine) -> Router {
    let proxy = Proxy {
        engine,
        pool: Pool::start(),
    };
    Router::new()
        .fallback_service(portal)
        .layer(from_fn_with_state(proxy, divert))
}

async fn divert(State(proxy): State<Proxy>, request: Request, portal: Next) -> Response {
    let host = header_text(request.headers(), header::HOST);
    match proxy.engine.notebook_gateway.destination(host) {
        Destination::Portal => portal.run(request).await,
        Destination::Notebook(site) => proxy.answer(Some(site), request).await,
        Destination::Vacant => proxy.answer(None, request).await,
    }
}

impl Server {
    /// Serves the ports that the engine opens for notebooks, until `stopping` is cancelled.
    pub async fn serve_notebook_ports(self, engine: Engine, tls: Option<TlsAcceptor>) {
        let proxy = Proxy {
            engine,
            pool: Pool::start(),
        };
        let ports = &proxy.engine.notebook_gateway.ports;
        while let Some(opened) = self.stopping.run_until_cancelled(ports.next_opened()).await {
            let OpenedPort {
                port,
                listener,
                closed,
            } = opened;
            let server = Self {
                site: proxy.clone().site_at_port(port),
                connections: self.connections.clone(),
                stopping: closed,
            };
            let serving = server.serve(listener, tls.clone());
            tokio::spawn(self.stopping.clone().run_until_cancelled_owned(serving));
        }
    }
}

impl Proxy {
    fn site_at_port(self, port: u16) -> Router {
        Router::new().fallback(async move |request: Request| {
            let host = header_text(request.headers(), header::HOST);
            let site = match self.engine.notebook_gateway.destination_at_port(port, host) {
                Destination::Notebook(site) => Some(site),
                Destination::Portal | Destination::Vacant => None,
            };
            self.answer(site, request).await
        })
    }

    async fn answer(&self, site: Option<NotebookSite>, request: Request) -> Response {
        let status_page = StatusPage::new(site.as_ref(), request.headers());
        let isolation = isolation_headers(request.headers());
        let answer = match &site {
            Some(site) => self.check_and_answer(site, request).await,
            None => Err(Error::NotFound("notebook at this address any more".into()).into()),
        };

        let mut response = answer.unwrap_or_else(|refusal| status_page.showing(refusal));
        response.headers_mut().extend(isolation);
        response
    }

    async fn check_and_answer(
        &self,
        site: &NotebookSite,
        request: Request,
    ) -> Result<Response, Refusal> {
        let headers = request.headers();
        if has_foreign_origin(headers, None) || is_embedded_elsewhere(headers) {
            return Err(
                Error::Forbidden("Only a notebook's own pages may send it requests.").into(),
            );
        }
        // A service worker would outlive the notebook, and see the next one on its origin.
        if headers.contains_key("service-worker") || request.method() == Method::CONNECT {
            return Err(
                Error::Forbidden("A notebook can have no service worker and no tunnel.").into(),
            );
        }

        let ticket_path = self.engine.notebook_gateway.ticket_path();
        match request.uri().path().strip_prefix(&ticket_path) {
            Some(ticket) if request.method() == Method::GET => {
                Ok(passes::redeem(&self.engine, site, ticket, headers).await?)
            }
            Some(_) => Err(Error::Forbidden("Follow a ticket with a GET.").into()),
            None if request.uri().path() == time_left::PATH => self.time_left(site, headers).await,
            None => self.forward(site, request).await,
        }
    }
}
