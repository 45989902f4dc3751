//! Decides which headers cross between a browser and a job.
//!
//! Only those that are listed do. A proxy in front of Skep may add credentials to a request under any
//! name, and it obeys response headers such as `X-Accel-Redirect`. Browsers apply others to the whole
//! host, as they do `Strict-Transport-Security` and `Clear-Site-Data`.

use axum::http::{HeaderMap, HeaderValue, header};
use skep_engine::CookieScope;
use tower_sessions::cookie::Cookie;

use crate::http::login_cookie::{cookies, decoded_name, set_cookies};
use crate::http::origins::SAME_ORIGIN;

/// The length of a body is not among these, since hyper states that itself.
const TO_JOB: [&str; 21] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "cache-control",
    "content-encoding",
    "content-range",
    "content-type",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "if-unmodified-since",
    "last-event-id",
    "range",
    "sec-websocket-extensions",
    "sec-websocket-key",
    "sec-websocket-protocol",
    "sec-websocket-version",
    "user-agent",
    "x-requested-with",
    "x-xsrftoken",
];

const TO_BROWSER: [&str; 19] = [
    "accept-ranges",
    "allow",
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-range",
    "content-security-policy",
    "content-type",
    "etag",
    "expires",
    "last-modified",
    "location",
    "retry-after",
    "sec-websocket-accept",
    "sec-websocket-extensions",
    "sec-websocket-protocol",
    "vary",
    "x-content-type-options",
];

/// Jupyter Server before 2.20 serves a notebook that it has turned into HTML from here as an ordinary
/// page. A script in a notebook from somebody else could then run code as the user.
const RENDERED_NOTEBOOKS: &str = "/nbconvert/";

/// Returns the headers that the job gets, apart from its token.
pub(super) fn to_job(request: &HeaderMap, scope: CookieScope) -> HeaderMap {
    let mut headers = only(&TO_JOB, request);
    headers.insert(header::HOST, HeaderValue::from_static("localhost"));

    // On a shared host, the cookies are those of every site there. JupyterLab needs none of its own,
    // since it gets its token with every request.
    if scope == CookieScope::Own {
        let pairs: Vec<String> = cookies(request)
            .filter(|cookie| !is_skeps(cookie))
            .map(|cookie| cookie.to_string())
            .collect();
        set_cookies(&mut headers, &pairs);
    }
    headers
}

/// Returns the headers that the browser gets with the job's answer for `path`.
pub(super) fn to_browser(response: &HeaderMap, scope: CookieScope, path: &str) -> HeaderMap {
    let mut headers = only(&TO_BROWSER, response);
    if scope == CookieScope::Own {
        for cookie in response
            .get_all(header::SET_COOKIE)
            .iter()
            .filter_map(own_cookie)
        {
            headers.append(header::SET_COOKIE, cookie);
        }
    }

    // A browser enforces every policy that it gets, so the job cannot loosen these.
    let policy = if path.starts_with(RENDERED_NOTEBOOKS) {
        "frame-ancestors 'self'; sandbox allow-scripts allow-downloads"
    } else {
        "frame-ancestors 'self'"
    };
    headers.append(
        header::CONTENT_SECURITY_POLICY,
        HeaderValue::from_static(policy),
    );
    headers.append(header::CACHE_CONTROL, HeaderValue::from_static("private"));
    headers.insert(header::REFERRER_POLICY, SAME_ORIGIN);
    headers
}

/// Adds the headers with which both sides agree on a WebSocket.
pub(super) fn add_upgrade(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

fn only(names: &[&str], headers: &HeaderMap) -> HeaderMap {
    headers
        .iter()
        .filter(|(name, _)| names.contains(&name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// Returns a cookie that the job may set. It is written afresh, so that a browser cannot find a
/// domain in it that our parser has missed.
fn own_cookie(line: &HeaderValue) -> Option<HeaderValue> {
    let cookie = Cookie::parse(line.to_str().ok()?).ok()?;
    if cookie.domain().is_some() || is_skeps(&cookie) {
        return None;
    }
    cookie.to_string().try_into().ok()
}

fn is_skeps(cookie: &Cookie) -> bool {
    let name = decoded_name(cookie).to_ascii_lowercase();
    ["skep_", "__host-skep_", "__secure-skep_"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderName;

    use super::*;

    fn headers(lines: &[(&'static str, &'static str)]) -> HeaderMap {
        lines
            .iter()
            .map(|&(name, value)| {
                (
                    HeaderName::from_static(name),
                    HeaderValue::from_static(value),
                )
            })
            .collect()
    }

    #[test]
    fn a_job_gets_no_credential_and_only_its_own_cookies() {
        let request = headers(&[
            ("accept", "*/*"),
            ("authorization", "Bearer secret"),
            ("oidc_access_token", "secret"),
            ("x-csrf-token", "secret"),
            (
                "cookie",
                "skep_session=secret; _xsrf=1; __Host-skep_notebook_7=secret",
            ),
        ]);
        let plain = [("accept", "*/*"), ("host", "localhost")];

        assert_eq!(
            to_job(&request, CookieScope::SharedWithPortal),
            headers(&plain)
        );
        assert_eq!(
            to_job(&request, CookieScope::Own),
            headers(&[plain[0], plain[1], ("cookie", "_xsrf=1")])
        );
    }

    #[test]
    fn a_job_sets_nothing_beyond_its_own_origin() {
        let response = headers(&[
            ("set-cookie", "_xsrf=1; Path=/"),
            ("set-cookie", "wide=1; dOmAiN = example.org"),
            ("set-cookie", "skep%5Fsession=1"),
            ("set-cookie", "__HOST-skep_session=1; Secure"),
            ("set-cookie", "=skep_session=1"),
            ("clear-site-data", "\"cookies\""),
            ("x-accel-redirect", "/private"),
            ("access-control-allow-origin", "*"),
        ]);
        let mut expected = headers(&[
            ("content-security-policy", "frame-ancestors 'self'"),
            ("cache-control", "private"),
            ("referrer-policy", "same-origin"),
        ]);

        assert_eq!(
            to_browser(&response, CookieScope::SharedWithNotebooks, "/"),
            expected
        );
        expected.extend(headers(&[("set-cookie", "_xsrf=1; Path=/")]));
        assert_eq!(to_browser(&response, CookieScope::Own, "/"), expected);
    }
}
