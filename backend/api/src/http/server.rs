//! Accepts connections, and closes those on which nothing happens.

use std::net::{Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::serve::Listener;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::net::sockopt;
use skep_model::UserId;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::connections::{Connection, Connections, Holder};
use crate::workers::commands::CallingTask;

/// A client has this long for its handshake, and to send the head of its next request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// A client that takes none of its answer for this long is dropped. That leaves time to read in a
/// pager.
const UNREAD_TIMEOUT: Duration = Duration::from_secs(600);
/// This bounds a request's head, and so what an anonymous connection can cost.
const MAX_BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Server {
    pub site: Router,
    pub connections: Arc<Connections>,
    /// Cancelling this stops the server.
    pub stopping: CancellationToken,
}

impl Server {
    /// Returns once `stopping` is cancelled and the requests that had begun are answered.
    pub async fn serve(self, mut listener: TcpListener, tls: Option<TlsAcceptor>) {
        let mut tasks = JoinSet::new();
        loop {
            let (stream, peer) = tokio::select! {
                accepted = Listener::accept(&mut listener) => accepted,
                Some(_) = tasks.join_next() => continue,
                () = self.stopping.cancelled() => break,
            };

            let connection = self.connections.open(peer.ip());
            let evicted = connection.evicted.clone();
            let serving = self
                .clone()
                .serve_tcp(stream, peer, connection, tls.clone());
            tasks.spawn(evicted.run_until_cancelled_owned(serving));
        }

        drop(listener);
        while tasks.join_next().await.is_some() {}
    }

    async fn serve_tcp(
        self,
        stream: TcpStream,
        peer: SocketAddr,
        connection: Arc<Connection>,
        tls: Option<TlsAcceptor>,
    ) {
        // These fail only if the client has gone already.
        let _ = stream.set_nodelay(true);
        let _ = sockopt::set_tcp_user_timeout(&stream, UNREAD_TIMEOUT.as_millis() as u32);

        let Some(tls) = tls else {
            return self.serve_http(stream, peer, connection, None).await;
        };
        let handshake = tokio::time::timeout(IDLE_TIMEOUT, tls.accept(stream));
        if let Some(Ok(Ok(stream))) = self.stopping.run_until_cancelled(handshake).await {
            self.serve_http(stream, peer, connection, None).await;
        }
    }

    /// Answers the requests of a command inside a task, which its worker carries on `stream`.
    pub(crate) async fn serve_task(
        self,
        stream: DuplexStream,
        task: CallingTask,
        owner: Option<UserId>,
    ) {
        let peer = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0));
        let connection = self.connections.open(peer.ip());
        // A task that has ended has no owner, and its requests are only told so.
        if connection
            .assign_to(owner.map_or(Holder::Node, Holder::Tasks))
            .is_ok()
        {
            self.serve_http(stream, peer, connection, Some(task)).await;
        }
    }

    async fn serve_http(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: SocketAddr,
        connection: Arc<Connection>,
        task: Option<CallingTask>,
    ) {
        let site = TowerToHyperService::new(self.site.clone());
        let server = self.clone();
        let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            request.extensions_mut().insert(connection.clone());
            request.extensions_mut().insert(server.clone());
            if let Some(task) = &task {
                request.extensions_mut().insert(task.clone());
            }
            site.call(request)
        });

        let mut builder = hyper::server::conn::http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(MAX_BUFFER_BYTES);
        let mut serving = pin!(
            builder
                .serve_connection(TokioIo::new(stream), service)
                .with_upgrades()
        );

        // An error here is the client's: it has hung up, fallen silent or spoken something else.
        let ended = self.stopping.run_until_cancelled(serving.as_mut()).await;
        if ended.is_none() {
            serving.as_mut().graceful_shutdown();
            let _ = serving.await;
        }
    }
}
