//! Tells whether a request comes from another origin's page. The portal and the notebooks both ask.
//!
//! `SameSite` cookies do not settle that. A notebook on another port, or beneath the same domain, is
//! the same site as the portal, so the browser sends the login with its requests.

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use url::Url;

use super::extract::header_text;

/// Browsers send this header only over HTTPS and to loopback.
pub(crate) const FETCH_SITE: &str = "sec-fetch-site";
pub(crate) const RESOURCE_POLICY: HeaderName =
    HeaderName::from_static("cross-origin-resource-policy");
const OPENER_POLICY: HeaderName = HeaderName::from_static("cross-origin-opener-policy");
pub(crate) const SAME_ORIGIN: HeaderValue = HeaderValue::from_static("same-origin");

/// Whether the request names an origin that is neither the one that it is sent to, nor `trusted`.
pub(crate) fn has_foreign_origin(headers: &HeaderMap, trusted: Option<&Url>) -> bool {
    // Only browsers send an origin, and only they carry somebody's cookie unasked.
    if !headers.contains_key(header::ORIGIN) {
        return false;
    }
    let origin = header_text(headers, header::ORIGIN);
    let is_trusted = trusted.is_some_and(|url| url.origin().ascii_serialization() == origin);
    let is_this_host = origin
        .split_once("://")
        .is_some_and(|(_, authority)| authority == header_text(headers, header::HOST));
    !is_trusted && !is_this_host
}

/// Whether another origin's page asks for this as a frame, an image, a script or the like. Such a
/// page may only lead the browser here, as a link does.
pub(crate) fn is_embedded_elsewhere(headers: &HeaderMap) -> bool {
    matches!(header_text(headers, FETCH_SITE), "same-site" | "cross-site")
        && header_text(headers, "sec-fetch-dest") != "document"
}

/// Returns the headers that keep other origins from using the response to this request, and from
/// keeping a handle on its window.
pub(crate) fn isolation_headers(request: &HeaderMap) -> HeaderMap {
    let mut headers = HeaderMap::from_iter([(RESOURCE_POLICY, SAME_ORIGIN)]);
    // Anywhere else, browsers ignore this policy and log an error about it.
    if request.contains_key(FETCH_SITE) {
        headers.insert(OPENER_POLICY, SAME_ORIGIN);
    }
    headers
}
