//! The layers round every route: logins, the check on where a request comes from, and the headers
//! that keep a browser from running anything but our own script.

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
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
use super::login_cookie::{self, keep_one_login};
use super::origins::{has_foreign_origin, is_embedded_elsewhere, isolation_headers};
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
        .with_name(login_cookie::name(&engine.settings))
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
        .layer(from_fn_with_state(engine.clone(), keep_one_login))
        .layer(same_origin.with_rejection_response(|_| refuse_foreign_origin()))
        .layer(from_fn_with_state(
            engine.clone(),
            isolate_from_other_origins,
        ))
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

/// Checks the GETs, which the CSRF layer lets pass. A WebSocket starts as one, and any site may open
/// and read a WebSocket.
async fn isolate_from_other_origins(
    State(engine): State<Engine>,
    request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    let is_foreign_socket = headers.contains_key(header::UPGRADE)
        && has_foreign_origin(headers, engine.settings.public_url.as_ref());
    let is_refused = is_foreign_socket || is_embedded_elsewhere(headers);
    let isolation = isolation_headers(headers);

    let mut response = if is_refused {
        refuse_foreign_origin()
    } else {
        next.run(request).await
    };
    response.headers_mut().extend(isolation);
    response
}
