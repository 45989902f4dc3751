//! The layers round every route: logins, the check on where a request comes from, and the headers
//! that keep a browser from running anything but our own script.

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state, map_request};
use axum::response::{IntoResponse, Response};
use skep_engine::Engine;
use tower_http::csrf::CsrfLayer;
use tower_http::set_header::SetResponseHeaderLayer;
use tower_sessions::cookie::SameSite;
use tower_sessions::cookie::time::Duration;
use tower_sessions::{Expiry, SessionManagerLayer};
use url::Url;

use super::credentials::guard_body;
use super::linger::linger;
use super::problem::Problem;
use super::request_log::log_request;
use crate::workers::commands::identify_task;

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; \
    frame-ancestors 'none'";
/// A login that is not used for this long ends.
const LOGIN_LIFETIME: Duration = Duration::days(14);

pub(crate) fn surround(routes: Router<Engine>, engine: &Engine) -> Router<Engine> {
    let public_url = engine.settings.public_url.as_ref();

    // The defaults are Secure and Strict. Those would break plain HTTP on a LAN, and links from a
    // course page.
    let logins = SessionManagerLayer::new(engine.accounts.logins.sessions())
        .with_name("skep_session")
        .with_secure(engine.settings.is_encrypted())
        .with_path(public_url.map_or("/", Url::path).to_owned())
        .with_same_site(SameSite::Lax)
        .with_expiry(Expiry::OnInactivity(LOGIN_LIFETIME));

    let mut same_origin = CsrfLayer::new();
    if let Some(url) = public_url {
        same_origin = same_origin
            .add_trusted_origin(url.origin().ascii_serialization())
            .expect("an HTTP URL has an origin");
    }

    // A request passes through these from the last to the first.
    routes
        .layer(from_fn_with_state(engine.clone(), guard_body))
        .layer(from_fn_with_state(engine.clone(), identify_task))
        .layer(logins)
        .layer(same_origin.with_rejection_response(|_| refuse_foreign_origin()))
        .layer(from_fn_with_state(engine.clone(), check_websocket_origin))
        .layer(map_request(linger))
        .layer(by_default(header::CONTENT_SECURITY_POLICY, CONTENT_POLICY))
        .layer(by_default(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .layer(by_default(header::REFERRER_POLICY, "same-origin"))
        .layer(by_default(header::CACHE_CONTROL, "no-store"))
        .layer(from_fn_with_state(engine.clone(), log_request))
}

/// Adds a header to every response that lacks it.
fn by_default(name: HeaderName, value: &'static str) -> SetResponseHeaderLayer<HeaderValue> {
    SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value))
}

fn refuse_foreign_origin() -> Response {
    let detail = "This request comes from another site. \
        Behind a proxy, set public_url to the address that people use.";
    Problem::new(StatusCode::FORBIDDEN, "foreign_origin", detail).into_response()
}

/// A WebSocket starts as a GET, which the CSRF layer lets pass. Yet any site may open and read one.
async fn check_websocket_origin(
    State(engine): State<Engine>,
    request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    let public_url = engine.settings.public_url.as_ref();
    if headers.contains_key(header::UPGRADE) && is_foreign(headers, public_url) {
        return refuse_foreign_origin();
    }
    next.run(request).await
}

fn is_foreign(headers: &HeaderMap, public_url: Option<&Url>) -> bool {
    let text = |name| Some(headers.get(name)?.to_str().unwrap_or_default());
    // Only browsers send an origin, and only they carry somebody's cookie unasked.
    let Some(origin) = text(header::ORIGIN) else {
        return false;
    };

    let is_public_url = public_url.is_some_and(|url| url.origin().ascii_serialization() == origin);
    let is_this_host = origin
        .split_once("://")
        .is_some_and(|(_, authority)| Some(authority) == text(header::HOST));
    !is_public_url && !is_this_host
}
