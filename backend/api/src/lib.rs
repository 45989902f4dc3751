//! The REST API, its WebSockets and the workers' routes. Handlers only translate: the rules, and
//! who may do what, are the engine's.

mod audit;
mod caller;
mod connections;
mod content;
mod diagnosis;
mod downloads;
mod extract;
mod guards;
mod health;
mod home;
mod jobs;
mod linger;
mod log_text;
mod logins;
mod metrics;
mod nodes;
mod problem;
mod requests;
mod schedule;
mod serve;
mod setup;
mod socket;
mod steering;
mod storage;
mod submit;
mod task_files;
mod templates;
mod uploads;
mod users;
mod workers;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::routing::{any, get};
use skep_engine::Engine;
use skep_protocol::rest;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder};
use utoipa::{Modify, OpenApi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use caller::{SESSION_CSRF_KEY, session_user};
pub use connections::{Connections, count_connection};
pub use extract::{PublicUrl, read_query};
pub use problem::Problem;
pub use serve::Server;
pub use socket::{Upgrade, Viewer};
pub use submit::{read_file, read_list, read_multipart, read_text};

#[derive(OpenApi)]
#[openapi(
    info(title = "Skep", description = "Compile and run MPI jobs on a cluster. Ignore fields and values that you do not know."),
    components(schemas(rest::Problem, rest::LiveFrame)),
    security(("token" = []))
)]
struct Document;

/// Adds what every operation has in common.
struct Conventions;

impl Modify for Conventions {
    fn modify(&self, document: &mut utoipa::openapi::OpenApi) {
        document.info.license = None;
        let components = document.components.get_or_insert_default();
        components.add_security_scheme(
            "token",
            SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)),
        );
        let problem = ContentBuilder::new()
            .schema(Some(Ref::from_schema_name("Problem")))
            .build();
        let refusal = ResponseBuilder::new()
            .description("A refusal, with its cause.")
            .content(problem::MEDIA_TYPE, problem)
            .build();
        for item in document.paths.paths.values_mut() {
            for operation in [
                &mut item.get,
                &mut item.post,
                &mut item.put,
                &mut item.patch,
                &mut item.delete,
            ]
            .into_iter()
            .flatten()
            {
                operation
                    .responses
                    .responses
                    .insert("default".into(), refusal.clone().into());
            }
        }
    }
}

fn described_routes() -> OpenApiRouter<Engine> {
    OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(submit::submit, jobs::list))
        .routes(routes!(jobs::show, jobs::delete, steering::change))
        .routes(routes!(jobs::history))
        .routes(routes!(diagnosis::findings))
        .routes(routes!(diagnosis::ranks))
        .routes(routes!(diagnosis::profile))
        .routes(routes!(diagnosis::trace))
        .routes(routes!(diagnosis::scaling))
        .routes(routes!(diagnosis::scaling_csv))
        .routes(routes!(steering::hold))
        .routes(routes!(steering::release))
        .routes(routes!(steering::expedite))
        .routes(routes!(jobs::cancel))
        .routes(routes!(jobs::collect))
        .routes(routes!(jobs::signal))
        .routes(routes!(submit::rerun))
        .routes(routes!(submit::plan))
        .routes(routes!(uploads::offer))
        .routes(routes!(uploads::append))
        .routes(routes!(storage::show))
        .routes(routes!(storage::free))
        .routes(routes!(home::usage))
        .routes(routes!(home::list))
        .routes(routes!(home::get, home::put, home::delete))
        .routes(routes!(home::rename))
        .routes(routes!(home::unpack))
        .routes(routes!(home::save_results))
        .routes(routes!(content::log))
        .routes(routes!(content::live))
        .routes(routes!(content::files))
        .routes(routes!(content::file))
        .routes(routes!(content::archive))
        .routes(routes!(content::images))
        .routes(routes!(content::image))
        .routes(routes!(diagnosis::marks))
        .routes(routes!(home::archive))
        .routes(routes!(home::image))
        .routes(routes!(templates::list, templates::save))
        .routes(routes!(templates::change, templates::delete))
        .routes(routes!(schedule::summary))
        .routes(routes!(schedule::timeline))
        .routes(routes!(schedule::usage))
        .routes(routes!(schedule::usage_csv))
        .routes(routes!(setup::queues))
        .routes(routes!(setup::put_queue, setup::delete_queue))
        .routes(routes!(setup::groups))
        .routes(routes!(setup::put_group, setup::delete_group))
        .routes(routes!(setup::put_member, setup::delete_member))
        .routes(routes!(setup::reservations))
        .routes(routes!(setup::put_reservation, setup::delete_reservation))
        .routes(routes!(setup::put_labels))
        .routes(routes!(nodes::list))
        .routes(routes!(nodes::revoke))
        .routes(routes!(nodes::show, nodes::remove))
        .routes(routes!(nodes::drain))
        .routes(routes!(nodes::resume))
        .routes(routes!(nodes::add_join_token, nodes::join_tokens))
        .routes(routes!(nodes::revoke_join_token))
        .routes(routes!(health::overview))
        .routes(routes!(health::cluster_history))
        .routes(routes!(health::node_history))
        .routes(routes!(health::node_events))
        .routes(routes!(health::job_metrics))
        .routes(routes!(metrics::metrics))
        .routes(routes!(audit::list))
        .routes(routes!(audit::notice, audit::set_notice))
        .routes(routes!(users::add, users::list))
        .routes(routes!(users::me))
        .routes(routes!(users::show, users::change, users::delete))
        .routes(routes!(users::import))
        .routes(routes!(logins::login))
        .routes(routes!(logins::add_token, logins::tokens))
        .routes(routes!(logins::revoke_token))
        .routes(routes!(logins::set_password))
        .routes(routes!(logins::add_link))
        .routes(routes!(logins::logins))
        .routes(routes!(logins::end_login))
}

/// The OpenAPI document, as JSON.
pub fn document(root: &str) -> String {
    let mut document = described_routes().into_openapi();
    document.servers = (!root.is_empty()).then(|| vec![utoipa::openapi::Server::new(root)]);
    Conventions.modify(&mut document);
    // The star is axum's sign for "the rest of the path", and means nothing to OpenAPI.
    document
        .to_json()
        .expect("the document is plain data")
        .replace("{*path}", "{path}")
}

/// The whole site: this API and `pages`, behind the guards that they share. `/healthz` fails until
/// `ready` is set, and while the disk is full.
pub fn site(engine: Engine, pages: Router<Engine>, ready: Arc<AtomicBool>) -> Router {
    let health = async move |State(engine): State<Engine>| {
        if engine.content.quotas.is_disk_full() {
            (StatusCode::SERVICE_UNAVAILABLE, "disk full\n")
        } else if ready.load(Ordering::Relaxed) {
            (StatusCode::OK, "ok\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "starting\n")
        }
    };
    let root = engine.settings.root().to_owned();
    let routes = Router::from(described_routes())
        .route(
            "/api/v1/openapi.json",
            get((
                [(header::CONTENT_TYPE, "application/json")],
                document(&root),
            )),
        )
        .route("/healthz", get(health))
        .merge(workers::routes())
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "method_not_allowed",
                "This route does not take that method.",
            )
        })
        .route(
            "/api/{*rest}",
            any(async || {
                Problem::new(
                    StatusCode::NOT_FOUND,
                    "not_found",
                    "There is no such route. See /api/v1/openapi.json.",
                )
            }),
        )
        .merge(pages);
    let site = guards::surround(routes, &engine).with_state(engine);
    // A proxy may or may not take the root off, and the server's own worker never has it.
    if root.is_empty() {
        site
    } else {
        Router::new()
            .nest_service(&root, site.clone())
            .fallback_service(site)
    }
}
