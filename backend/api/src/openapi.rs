//! The OpenAPI document, which is made from the same list of routes as the router.

use skep_engine::Engine;
use skep_protocol::rest;
use utoipa::OpenApi as _;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, OpenApi, Ref, ResponseBuilder, Server};
use utoipa_axum::router::OpenApiRouter;

use crate::http::problem;
use crate::{accounts, cluster, courses, environments, files, interactive, jobs};

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "Skep",
        description = "Compile and run MPI jobs on a cluster. \
            Ignore fields and values that you do not know."
    ),
    components(schemas(rest::Problem, rest::LiveFrame, skep_model::terminal::ViewerMessage)),
    security(("token" = []))
)]
struct Preamble;

pub(crate) fn described_routes() -> OpenApiRouter<Engine> {
    OpenApiRouter::with_openapi(Preamble::openapi())
        .merge(jobs::routes())
        .merge(files::routes())
        .merge(environments::routes())
        .merge(interactive::routes())
        .merge(cluster::routes())
        .merge(courses::routes())
        .merge(accounts::routes())
}

/// Returns the OpenAPI document as JSON, for a site that is served beneath the path `root`.
pub fn document(root: &str) -> String {
    let json = describe(root)
        .to_json()
        .expect("the document is plain data");
    without_wildcards(&json)
}

fn describe(root: &str) -> OpenApi {
    let mut document = described_routes().into_openapi();
    document.info.license = None;
    if !root.is_empty() {
        document.servers = Some(vec![Server::new(root)]);
    }

    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let components = document.components.get_or_insert_default();
    components.add_security_scheme("token", bearer);
    add_refusals(&mut document);
    document
}

/// Says of every operation that it may answer with a problem document.
fn add_refusals(document: &mut OpenApi) {
    let problem = ContentBuilder::new()
        .schema(Some(Ref::from_schema_name("Problem")))
        .build();
    let refusal = ResponseBuilder::new()
        .description("A refusal, with its cause.")
        .content(problem::MEDIA_TYPE, problem)
        .build();

    for path in document.paths.paths.values_mut() {
        let operations = [
            &mut path.get,
            &mut path.post,
            &mut path.put,
            &mut path.patch,
            &mut path.delete,
        ];
        for operation in operations.into_iter().flatten() {
            let responses = &mut operation.responses.responses;
            responses.insert("default".into(), refusal.clone().into());
        }
    }
}

/// The star is axum's sign for "the rest of the path", and it means nothing to OpenAPI.
fn without_wildcards(json: &str) -> String {
    json.replace("{*path}", "{path}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_document() {
        let mut document: serde_json::Value = serde_json::from_str(&document("")).unwrap();
        // A release should not have to change the snapshot.
        document["info"]["version"] = "[version]".into();
        document.sort_all_objects();
        insta::assert_snapshot!(serde_json::to_string_pretty(&document).unwrap());
    }
}
