//! Gives each request an id and a line in the log, and finds who is behind a proxy.

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use skep_engine::Engine;
use tracing::Instrument;

const REQUEST_ID: &str = "x-request-id";
/// What is asked for so often that only its failures are logged.
const QUIET_PATHS: [&str; 3] = ["/healthz", "/metrics", "/static/"];

/// Counts from a random number, so that ids from before a restart do not come again.
static NEXT_ID: LazyLock<AtomicU64> = LazyLock::new(|| getrandom::u64().unwrap_or_default().into());

/// Each proxy adds its own peer at the end. What comes before the first that we do not trust may be made up.
fn client(peer: IpAddr, headers: &HeaderMap, proxies: &[IpAddr]) -> IpAddr {
    let lines = headers
        .get_all("x-forwarded-for")
        .iter()
        .map(|line| line.to_str().unwrap_or_default());
    let earlier = lines
        .flat_map(|line| line.split(','))
        .rev()
        .map_while(|hop| hop.trim().parse().ok());
    let mut hops = [peer]
        .into_iter()
        .chain(earlier)
        .map(|hop: IpAddr| hop.to_canonical());
    hops.find(|hop| !proxies.contains(hop)).unwrap_or(peer)
}

pub(crate) async fn trace(
    State(engine): State<Engine>,
    mut request: Request,
    next: Next,
) -> Response {
    let began = Instant::now();
    let proxies = &engine.settings.trusted_proxies;
    let peer = request
        .extensions()
        .get::<ConnectInfo<SocketAddr>>()
        .expect("the server gives it")
        .ip();
    let from = client(peer, request.headers(), proxies);
    request
        .extensions_mut()
        .insert(ConnectInfo(SocketAddr::new(from, 0)));
    let given = request
        .headers()
        .get(REQUEST_ID)
        .filter(|_| proxies.contains(&peer.to_canonical()));
    let is_plain = |id: &&str| {
        id.len() <= 64
            && id
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let own = || format!("{:016x}", NEXT_ID.fetch_add(1, Ordering::Relaxed));
    let id = given
        .and_then(|id| id.to_str().ok())
        .filter(is_plain)
        .map_or_else(own, str::to_owned);

    // A link's secret is in its path, and every secret begins like this.
    let path = request.uri().path();
    let path = path
        .split_once("skep_")
        .map_or(path.to_owned(), |(start, _)| format!("{start}…"));
    let method = request.method().clone();
    let is_quiet = QUIET_PATHS.iter().any(|quiet| path.starts_with(quiet));
    let span = tracing::error_span!("request", id = %id);
    let mut response = next.run(request).instrument(span.clone()).await;
    if !is_quiet || response.status().is_client_error() {
        let status = response.status().as_u16();
        let ms = began.elapsed().as_millis() as u64;
        tracing::info!(parent: &span, %method, path, status, ms, %from, "Answered.");
    }
    response
        .headers_mut()
        .insert(REQUEST_ID, HeaderValue::try_from(id).expect("it is plain"));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_trusted_proxies_have_added_is_believed() {
        let behind = |peer: &str, forwarded: &'static str| {
            let headers = HeaderMap::from_iter([(
                "x-forwarded-for".parse().unwrap(),
                HeaderValue::from_static(forwarded),
            )]);
            client(
                peer.parse().unwrap(),
                &headers,
                &["10.0.0.1".parse().unwrap(), "10.0.0.2".parse().unwrap()],
            )
            .to_string()
        };
        assert_eq!(behind("10.0.0.9", "192.0.2.1"), "10.0.0.9");
        assert_eq!(
            behind("::ffff:10.0.0.1", "192.0.2.66, 192.0.2.1, 10.0.0.2"),
            "192.0.2.1"
        );
        assert_eq!(behind("10.0.0.1", "192.0.2.66, unknown"), "10.0.0.1");
    }
}
