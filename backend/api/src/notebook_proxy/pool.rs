//! Keeps idle connections to notebooks, since a new one has to be dialled by the job's worker.
//!
//! A connection is used only with the pass that opened it, because it ends with that pass.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::HeaderValue;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::DuplexStream;

/// A browser opens six connections to an origin.
const MAX_IDLE_PER_PASS: usize = 6;
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// This bounds a response's head, and what is held of its body.
const MAX_BUFFER_BYTES: usize = 128 << 10;

/// An HTTP connection to the application in a job.
pub(super) struct Upstream {
    pub sender: SendRequest<Body>,
    pub authorization: HeaderValue,
}

impl Upstream {
    /// Returns `None` if the token cannot go into a header.
    pub async fn over(stream: DuplexStream, token: &str) -> Option<Self> {
        let mut authorization = HeaderValue::try_from(format!("token {token}")).ok()?;
        authorization.set_sensitive(true);
        let (sender, connection) = Builder::new()
            .max_buf_size(MAX_BUFFER_BYTES)
            .handshake(TokioIo::new(stream))
            .await
            .ok()?;
        // An error of the connection also reaches the request that is under way.
        tokio::spawn(connection.with_upgrades());
        Some(Self {
            sender,
            authorization,
        })
    }
}

struct Idle {
    upstream: Upstream,
    since: Instant,
}

#[derive(Default)]
pub(super) struct Pool(Mutex<HashMap<String, Vec<Idle>>>);

impl Pool {
    pub fn start() -> Arc<Self> {
        let pool = Arc::new(Self::default());
        tokio::spawn(keep_closing_idle(Arc::downgrade(&pool)));
        pool
    }

    pub fn take(&self, pass: &str) -> Option<Upstream> {
        let mut by_pass = self.lock();
        let idle = by_pass.get_mut(pass)?;
        idle.retain(|idle| !idle.upstream.sender.is_closed());
        idle.pop().map(|idle| idle.upstream)
    }

    /// Takes a connection back once its response has been read to the end.
    pub fn give_back(self: &Arc<Self>, pass: String, mut upstream: Upstream) {
        let pool = self.clone();
        tokio::spawn(async move {
            if upstream.sender.ready().await.is_err() {
                return;
            }
            let mut by_pass = pool.lock();
            let idle = by_pass.entry(pass).or_default();
            if idle.len() < MAX_IDLE_PER_PASS {
                idle.push(Idle {
                    upstream,
                    since: Instant::now(),
                });
            }
        });
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Vec<Idle>>> {
        self.0.lock().expect("no holder of this lock panics")
    }
}

async fn keep_closing_idle(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(IDLE_TIMEOUT).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.lock().retain(|_, idle| {
            idle.retain(|idle| idle.since.elapsed() < IDLE_TIMEOUT);
            !idle.is_empty()
        });
    }
}
