//! Serves the style sheets, the scripts and the icon, which are inside the binary.

use std::sync::LazyLock;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::web::extract::Path;

/// Includes a file that `build.rs` has made.
macro_rules! bundled {
    ($name:literal) => {
        include_str!(concat!(env!("OUT_DIR"), "/", $name))
    };
}

/// Includes files from `static/`, one after another.
macro_rules! static_files {
    ($($name:literal),* $(,)?) => {
        concat!($(include_str!(concat!("../../../static/", $name))),*)
    };
}

/// All style sheets are served as one. Between equal selectors, a later sheet wins.
const STYLES: &str = concat!(
    bundled!("uplot.css"),
    bundled!("xterm.css"),
    static_files!(
        "frame.css",
        "forms.css",
        "messages.css",
        "tables.css",
        "cluster.css",
        "graph.css",
        "job.css",
        "log.css",
        "profile.css",
        "speed.css",
        "editor.css",
        "terminal.css",
        "manual.css",
        "courses.css",
        "quizzes.css",
        "reference.css"
    )
);

const JAVASCRIPT: &str = "text/javascript; charset=utf-8";

struct Asset {
    name: &'static str,
    content_type: &'static str,
    content: &'static str,
}

static ASSETS: [Asset; 6] = [
    Asset {
        name: "app.js",
        content_type: JAVASCRIPT,
        content: bundled!("app.js"),
    },
    Asset {
        name: "editor.js",
        content_type: JAVASCRIPT,
        content: bundled!("editor.js"),
    },
    Asset {
        name: "terminal.js",
        content_type: JAVASCRIPT,
        content: bundled!("terminal.js"),
    },
    Asset {
        name: "reference.js",
        content_type: JAVASCRIPT,
        content: bundled!("reference.js"),
    },
    Asset {
        name: "app.css",
        content_type: "text/css; charset=utf-8",
        content: STYLES,
    },
    Asset {
        name: "icon.svg",
        content_type: "image/svg+xml",
        content: static_files!("icon.svg"),
    },
];

/// A short hash of all the assets.
static VERSION: LazyLock<String> = LazyLock::new(|| {
    let mut hasher = blake3::Hasher::new();
    for asset in &ASSETS {
        hasher.update(asset.content.as_bytes());
    }
    hasher.finalize().to_hex()[..12].to_owned()
});

/// Returns an asset's address. It changes with the content, so browsers may keep the asset for
/// good.
pub(crate) fn url(name: &str) -> String {
    format!("/static/{name}?v={}", *VERSION)
}

pub(crate) async fn serve(Path(name): Path<String>) -> Response {
    let Some(asset) = ASSETS.iter().find(|asset| asset.name == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let headers = [
        (header::CONTENT_TYPE, asset.content_type),
        (header::CACHE_CONTROL, "max-age=31536000, immutable"),
    ];
    (headers, asset.content).into_response()
}
