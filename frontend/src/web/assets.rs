//! The style sheets, scripts and icon, which are inside the binary.

use std::sync::LazyLock;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::web::extract::Path;

macro_rules! sheets {
    ($($name:literal),*) => { concat!($(include_str!(concat!("../../../static/", $name, ".css"))),*) };
}

/// Later ones win.
const STYLES: &str = sheets!(
    "frame", "forms", "messages", "tables", "cluster", "job", "log", "profile", "editor", "manual"
);

const ASSETS: [(&str, &str, &[u8]); 4] = [
    (
        "editor.js",
        "text/javascript; charset=utf-8",
        include_bytes!(concat!(env!("OUT_DIR"), "/editor.js")),
    ),
    (
        "app.js",
        "text/javascript; charset=utf-8",
        include_bytes!(concat!(env!("OUT_DIR"), "/app.js")),
    ),
    ("app.css", "text/css; charset=utf-8", STYLES.as_bytes()),
    (
        "icon.svg",
        "image/svg+xml",
        include_bytes!("../../../static/icon.svg"),
    ),
];

static VERSION: LazyLock<String> = LazyLock::new(|| {
    blake3::hash(&ASSETS.map(|(_, _, bytes)| bytes).concat()).to_hex()[..12].to_owned()
});

/// The address changes with the content, so browsers may keep it for good.
pub(crate) fn url(name: &str) -> String {
    format!("/static/{name}?v={}", *VERSION)
}

pub(crate) async fn serve(Path(wanted): Path<String>) -> Response {
    match ASSETS.into_iter().find(|(name, ..)| *name == wanted) {
        Some((_, kind, bytes)) => (
            [
                (header::CONTENT_TYPE, kind),
                (header::CACHE_CONTROL, "max-age=31536000, immutable"),
            ],
            bytes,
        )
            .into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
