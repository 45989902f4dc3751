//! The REST API, its WebSockets and the workers' routes.
//!
//! Handlers only translate between HTTP and the engine, which has the rules and decides who may do
//! what. A handler's doc comment is its description in the OpenAPI document.
//!
//! | Folder | What it holds |
//! |---|---|
//! | `http` | what all routes share: the server, the guards, extractors, errors and downloads |
//! | `jobs` | submitting, controlling and explaining jobs; their logs and files; templates |
//! | `files` | home folders, storage, and uploads in pieces |
//! | `environments` | software environments |
//! | `interactive` | shells, terminals and typed input |
//! | `notebook_proxy` | the notebooks' own origins, and the proxy into their jobs |
//! | `cluster` | nodes, health, metrics, the schedule, the setup and the notice |
//! | `courses` | courses, assignments, hand-ins, quizzes and grades |
//! | `accounts` | users, passwords, tokens, logins and the audit log |
//! | `workers` | the routes that workers use |
//!
//! The `mod.rs` of each folder with routes lists them.

mod accounts;
mod cluster;
mod courses;
mod environments;
mod files;
mod http;
mod interactive;
mod jobs;
mod notebook_proxy;
mod openapi;
mod workers;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::routing::{any, get};
use skep_engine::Engine;

pub use crate::http::caller::{SESSION_CSRF_KEY, session_user};
pub use crate::http::connections::{Connections, count_connection};
pub use crate::http::extract::{PublicUrl, read_query};
pub use crate::http::multipart::{read_file, read_list, read_multipart, read_text};
pub use crate::http::problem::Problem;
pub use crate::http::server::Server;
pub use crate::http::websocket::{Upgrade, Viewer};
pub use crate::interactive::notebook_tickets::TicketRequest;
pub use crate::openapi::document;

/// Returns the whole site, which is the portal and the notebooks. `/healthz` fails until `ready` is
/// set, and while the disk is full.
pub fn site(engine: Engine, pages: Router<Engine>, ready: Arc<AtomicBool>) -> Router {
    notebook_proxy::in_front_of(portal(engine.clone(), pages, ready), engine)
}

/// Returns this API and `pages`, behind the guards that they share.
fn portal(engine: Engine, pages: Router<Engine>, ready: Arc<AtomicBool>) -> Router {
    let root = engine.settings.root().to_owned();
    let openapi_json = (
        [(header::CONTENT_TYPE, "application/json")],
        document(&root),
    );
    let healthz = async move |State(engine): State<Engine>| liveness(&engine, &ready);

    let routes = Router::from(openapi::described_routes())
        .route("/api/v1/openapi.json", get(openapi_json))
        .route("/healthz", get(healthz))
        .merge(workers::routes())
        .method_not_allowed_fallback(wrong_method)
        .route("/api/{*rest}", any(unknown_route))
        .merge(pages);
    let site = http::guards::surround(routes, &engine).with_state(engine);
    if root.is_empty() {
        return site;
    }

    // A proxy may or may not take the root off, and the server's own worker never has it.
    Router::new()
        .nest_service(&root, site.clone())
        .fallback_service(site)
}

fn liveness(engine: &Engine, ready: &AtomicBool) -> (StatusCode, &'static str) {
    if engine.content.quotas.is_disk_full() {
        (StatusCode::SERVICE_UNAVAILABLE, "disk full\n")
    } else if ready.load(Ordering::Relaxed) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "starting\n")
    }
}

async fn wrong_method() -> Problem {
    let detail = "This route does not take that method.";
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", detail)
}

async fn unknown_route() -> Problem {
    let detail = "There is no such route. See /api/v1/openapi.json.";
    Problem::new(StatusCode::NOT_FOUND, "not_found", detail)
}
