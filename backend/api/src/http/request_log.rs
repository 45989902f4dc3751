//! Gives each request an id and a line in the log, and finds out who is behind a proxy.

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
const MAX_ID_BYTES: usize = 64;
/// These are asked for so often that only their refusals are logged.
const QUIET_PATHS: [&str; 3] = ["/healthz", "/metrics", "/static/"];

/// Ids count from a random number, so that those from before a restart do not come again.
static NEXT_ID: LazyLock<AtomicU64> = LazyLock::new(|| getrandom::u64().unwrap_or_default().into());

pub(super) async fn log_request(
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

    // Handlers see the client's address in place of the proxy's.
    let from = client_address(peer, request.headers(), proxies);
    request
        .extensions_mut()
        .insert(ConnectInfo(SocketAddr::new(from, 0)));

    let is_from_proxy = proxies.contains(&peer.to_canonical());
    let id = match given_id(request.headers()) {
        Some(id) if is_from_proxy => id.to_owned(),
        _ => format!("{:016x}", NEXT_ID.fetch_add(1, Ordering::Relaxed)),
    };
    let method = request.method().clone();
    let path = without_secret(request.uri().path());

    let span = tracing::error_span!("request", id = %id);
    let mut response = next.run(request).instrument(span.clone()).await;

    let is_quiet = QUIET_PATHS.iter().any(|quiet| path.starts_with(quiet));
    if !is_quiet || response.status().is_client_error() {
        let status = response.status().as_u16();
        let ms = began.elapsed().as_millis() as u64;
        tracing::info!(parent: &span, %method, path, status, ms, %from, "Answered.");
    }
    let id = HeaderValue::try_from(id).expect("it is plain");
    response.headers_mut().insert(REQUEST_ID, id);
    response
}

/// Returns the nearest address on the request's way that is not a trusted proxy. Each proxy adds
/// its own peer at the end of `X-Forwarded-For`, so what comes before that address may be made up.
fn client_address(peer: IpAddr, headers: &HeaderMap, proxies: &[IpAddr]) -> IpAddr {
    let forwarded = headers
        .get_all("x-forwarded-for")
        .iter()
        .flat_map(|line| line.to_str().unwrap_or_default().split(','));
    let earlier_hops = forwarded.rev().map_while(|hop| hop.trim().parse().ok());
    std::iter::once(peer)
        .chain(earlier_hops)
        .map(|hop| hop.to_canonical())
        .find(|hop| !proxies.contains(hop))
        .unwrap_or(peer)
}

/// Returns the id that the request carries, if that is plain enough for the log.
fn given_id(headers: &HeaderMap) -> Option<&str> {
    let id = headers.get(REQUEST_ID)?.to_str().ok()?;
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    (id.len() <= MAX_ID_BYTES && id.bytes().all(is_plain)).then_some(id)
}

/// A link's secret is in its path, and every secret begins with `skep_`.
fn without_secret(path: &str) -> String {
    match path.split_once("skep_") {
        Some((start, _)) => format!("{start}…"),
        None => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client_behind(peer: &str, forwarded: &'static str) -> String {
        let proxies = ["10.0.0.1".parse().unwrap(), "10.0.0.2".parse().unwrap()];
        let mut headers = HeaderMap::new();
        headers.insert("x-forwarded-for", HeaderValue::from_static(forwarded));
        client_address(peer.parse().unwrap(), &headers, &proxies).to_string()
    }

    #[test]
    fn a_peer_that_is_not_a_trusted_proxy_is_not_believed() {
        assert_eq!(client_behind("10.0.0.9", "192.0.2.1"), "10.0.0.9");
    }

    #[test]
    fn only_what_trusted_proxies_have_added_is_believed() {
        let forwarded = "192.0.2.66, 192.0.2.1, 10.0.0.2";
        assert_eq!(client_behind("::ffff:10.0.0.1", forwarded), "192.0.2.1");
    }

    #[test]
    fn nothing_before_an_unreadable_hop_is_believed() {
        assert_eq!(client_behind("10.0.0.1", "192.0.2.66, unknown"), "10.0.0.1");
    }
}
