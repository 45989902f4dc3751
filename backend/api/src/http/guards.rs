//! What surrounds every route: logins, the check on where a request comes from, and the headers
//! that keep a browser from running anything but our own script.

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use skep_engine::Engine;
use tower_http::csrf::CsrfLayer;
use tower_http::set_header::SetResponseHeaderLayer;
use tower_sessions::cookie::SameSite;
use tower_sessions::{Expiry, SessionManagerLayer, cookie};
use url::Url;

use crate::{Problem, caller, linger, requests};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const LOGIN_LIFE: cookie::time::Duration = cookie::time::Duration::days(14);

pub(crate) fn surround(routes: Router<Engine>, engine: &Engine) -> Router<Engine> {
    let public_url = engine.settings.public_url.as_ref();
    // Secure and Strict, the defaults, would break plain HTTP on a LAN and links from a course page.
    let logins = SessionManagerLayer::new(engine.accounts.logins.sessions())
        .with_name("skep_session")
        .with_secure(engine.settings.is_encrypted())
        .with_path(public_url.map_or("/", Url::path).to_owned())
        .with_same_site(SameSite::Lax)
        .with_expiry(Expiry::OnInactivity(LOGIN_LIFE));
    let mut same_origin = CsrfLayer::new();
    if let Some(url) = public_url {
        same_origin = same_origin
            .add_trusted_origin(url.origin().ascii_serialization())
            .expect("an HTTP URL has an origin");
    }
    let always =
        |name, value| SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value));
    routes
        .layer(middleware::from_fn_with_state(
            engine.clone(),
            caller::guard_body,
        ))
        .layer(logins)
        .layer(same_origin.with_rejection_response(|_| foreign_origin()))
        .layer(middleware::from_fn_with_state(
            engine.clone(),
            check_socket_origin,
        ))
        .layer(middleware::map_request(linger::linger))
        .layer(always(header::CONTENT_SECURITY_POLICY, POLICY))
        .layer(always(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .layer(always(header::REFERRER_POLICY, "same-origin"))
        .layer(always(header::CACHE_CONTROL, "no-store"))
        .layer(middleware::from_fn_with_state(
            engine.clone(),
            requests::trace,
        ))
}

fn foreign_origin() -> Response {
    let detail = "This request comes from another site. Behind a proxy, set public_url to the address that people use.";
    Problem::new(StatusCode::FORBIDDEN, "foreign_origin", detail).into_response()
}

/// A WebSocket starts as a GET, which the CSRF layer lets pass, yet any site may open and read one.
async fn check_socket_origin(
    State(engine): State<Engine>,
    request: Request,
    next: Next,
) -> Response {
    if request.headers().contains_key(header::UPGRADE)
        && is_foreign(request.headers(), engine.settings.public_url.as_ref())
    {
        return foreign_origin();
    }
    next.run(request).await
}

/// Only browsers send an origin, and only they carry somebody's cookie unasked.
fn is_foreign(headers: &HeaderMap, public_url: Option<&Url>) -> bool {
    let text = |name| {
        headers
            .get(name)
            .map(|value: &HeaderValue| value.to_str().unwrap_or_default())
    };
    text(header::ORIGIN).is_some_and(|origin| {
        let is_public = public_url.is_some_and(|url| url.origin().ascii_serialization() == origin);
        let is_this_host = origin
            .split_once("://")
            .is_some_and(|(_, authority)| Some(authority) == text(header::HOST));
        !is_public && !is_this_host
    })
}
