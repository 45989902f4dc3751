//! The routes about software environments. A job uses one by naming it in its spec.

use axum::Json;
use axum::extract::{Multipart, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use skep_engine::{Engine, Error, Upload};
use skep_protocol::rest::{Environment, EnvironmentChange, List, NewEnvironment};
use skep_protocol::transfer::ListedFile;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::http::caller::Caller;
use crate::http::extract::{JsonBody, Path, json_bytes};
use crate::http::multipart::{
    is_multipart, read_file, read_list, read_multipart, read_text, unreadable,
};
use crate::http::problem::Result;

pub(crate) fn routes() -> OpenApiRouter<Engine> {
    OpenApiRouter::new()
        .routes(routes!(list, create))
        .routes(routes!(show, change, delete))
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes the multipart body")]
struct EnvironmentUpload {
    environment: NewEnvironment,
    /// This part is JSON. It lists any files that are named by digest and have no part.
    manifest: Option<Vec<ListedFile>>,
    /// There is one part for each file: a `requirements.txt` or an `environment.yml`, the files
    /// that it includes, wheels, or an archive from conda-pack.
    #[schema(value_type = Option<Vec<String>>, format = Binary)]
    file: Vec<Vec<u8>>,
}

/// List your environments and those that are published to you.
#[utoipa::path(
    get, path = "/api/v1/environments", tag = "environments", operation_id = "list_environments",
    responses((status = 200, description = "The environments.", body = List<Environment>))
)]
async fn list(
    State(engine): State<Engine>,
    Caller(user): Caller,
) -> Result<Json<List<Environment>>> {
    Ok(Json(engine.environments.list(&user).await?.into()))
}

/// Build an environment.
///
/// The answer comes at once. To wait for the build or to read its log, follow its `build_job`. A
/// job uses the environment by naming it as `environment` in its spec.
#[utoipa::path(
    post, path = "/api/v1/environments", tag = "environments", operation_id = "create_environment",
    request_body(content(
        (EnvironmentUpload = "multipart/form-data"),
        (NewEnvironment = "application/json")
    )),
    responses((status = 201, description = "The environment.", body = Environment))
)]
async fn create(
    State(engine): State<Engine>,
    Caller(user): Caller,
    request: Request,
) -> Result<Response> {
    let mut upload = engine.content.uploads.begin(&user);
    let new = if is_multipart(request.headers()) {
        read_parts(read_multipart(&engine, request).await?, &mut upload).await?
    } else {
        parse_request(&json_bytes(request.into_body()).await?)?
    };

    let environment = engine.environments.create(&user, new, upload).await?;
    let location = format!(
        "{}/api/v1/environments/{}",
        engine.settings.root(),
        environment.id
    );
    Ok((
        StatusCode::CREATED,
        [(header::LOCATION, location)],
        Json(environment),
    )
        .into_response())
}

async fn read_parts(
    mut parts: Multipart,
    upload: &mut Upload,
) -> skep_engine::Result<NewEnvironment> {
    const ADVICE: &str = "Send one \"environment\", and a \"file\" for each file.";
    let mut new = None;
    let mut manifest = None;
    while let Some(part) = parts.next_field().await.map_err(unreadable)? {
        match part.name().unwrap_or_default() {
            "file" => read_file(upload, part).await?,
            "manifest" if manifest.is_none() => manifest = Some(read_list(upload, part).await?),
            "environment" if new.is_none() => {
                new = Some(parse_request(read_text(part).await?.as_bytes())?);
            }
            other => {
                return Err(Error::invalid(format!(
                    "Unexpected part \"{other}\". {ADVICE}"
                )));
            }
        }
    }

    if let Some(manifest) = manifest {
        upload.apply_list(manifest).await?;
    }
    new.ok_or_else(|| Error::invalid(format!("The environment has no name. {ADVICE}")))
}

fn parse_request(json: &[u8]) -> skep_engine::Result<NewEnvironment> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    serde_json::from_slice(json)
        .map_err(|error| Error::invalid(format!("The request is malformed: {error}.")))
}

/// Show an environment, with the exact versions of its packages.
#[utoipa::path(
    get, path = "/api/v1/environments/{id}", tag = "environments", operation_id = "get_environment",
    params(("id" = i64, Path)),
    responses((status = 200, description = "The environment.", body = Environment))
)]
async fn show(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<i64>,
) -> Result<Json<Environment>> {
    Ok(Json(engine.environments.get(&user, id).await?))
}

/// Publish an environment, or withdraw it.
///
/// An admin publishes to everybody, and a teacher to the members of their courses.
#[utoipa::path(
    patch, path = "/api/v1/environments/{id}", tag = "environments",
    operation_id = "change_environment",
    params(("id" = i64, Path)),
    request_body = EnvironmentChange,
    responses((status = 200, description = "The environment.", body = Environment))
)]
async fn change(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<i64>,
    JsonBody(change): JsonBody<EnvironmentChange>,
) -> Result<Json<Environment>> {
    Ok(Json(
        engine
            .environments
            .publish(&user, id, change.published)
            .await?,
    ))
}

/// Delete an environment.
#[utoipa::path(
    delete, path = "/api/v1/environments/{id}", tag = "environments",
    operation_id = "delete_environment",
    params(("id" = i64, Path)),
    responses((status = 204, description = "Its name is gone. Jobs that were given it keep it."))
)]
async fn delete(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<i64>,
) -> Result<StatusCode> {
    engine.environments.delete(&user, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
