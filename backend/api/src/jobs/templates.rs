//! The routes to job templates. A submission uses one by naming it in its spec.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use skep_engine::Engine;
use skep_protocol::rest::{List, NewTemplate, Template, TemplateChange};

use crate::http::caller::Caller;
use crate::http::extract::{JsonBody, Path};
use crate::http::problem::Result;

/// List your templates and the published ones.
#[utoipa::path(
    get,
    path = "/api/v1/templates",
    tag = "templates",
    operation_id = "list_templates",
    responses((status = 200, description = "The templates, by name.", body = List<Template>))
)]
pub(super) async fn list(
    State(engine): State<Engine>,
    Caller(user): Caller,
) -> Result<Json<List<Template>>> {
    Ok(Json(engine.jobs.templates.list(&user).await?.into()))
}

/// Save a template.
///
/// A job uses it by naming it as `template` in its spec.
#[utoipa::path(
    post,
    path = "/api/v1/templates",
    tag = "templates",
    operation_id = "save_template",
    request_body = NewTemplate,
    responses((status = 201, description = "The template.", body = Template))
)]
pub(super) async fn save(
    State(engine): State<Engine>,
    Caller(user): Caller,
    JsonBody(new): JsonBody<NewTemplate>,
) -> Result<(StatusCode, Json<Template>)> {
    let template = engine.jobs.templates.save(&user, new).await?;
    Ok((StatusCode::CREATED, Json(template)))
}

/// Publish a template, or withdraw it.
///
/// Only admins may do this.
#[utoipa::path(
    patch,
    path = "/api/v1/templates/{id}",
    tag = "templates",
    operation_id = "change_template",
    params(("id" = i64, Path)),
    request_body = Option<TemplateChange>,
    responses((status = 200, description = "The template.", body = Template))
)]
pub(super) async fn change(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<i64>,
    JsonBody(change): JsonBody<TemplateChange>,
) -> Result<Json<Template>> {
    let template = engine
        .jobs
        .templates
        .publish(&user, id, change.published)
        .await?;
    Ok(Json(template))
}

/// Delete a template.
#[utoipa::path(
    delete,
    path = "/api/v1/templates/{id}",
    tag = "templates",
    operation_id = "delete_template",
    params(("id" = i64, Path)),
    responses((status = 204, description = "It is gone. Jobs that were made of it stay."))
)]
pub(super) async fn delete(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<i64>,
) -> Result<StatusCode> {
    engine.jobs.templates.delete(&user, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
