//! The routes about nodes.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use skep_engine::Engine;
use skep_protocol::rest::{Drain, Force, JoinToken, List, NewJoinToken, Node, OpenJoinToken};

use crate::http::caller::Caller;
use crate::http::extract::{JsonBody, Path, Query};
use crate::http::problem::Result;

/// List nodes.
#[utoipa::path(
    get,
    path = "/api/v1/nodes",
    tag = "nodes",
    operation_id = "list_nodes",
    responses((status = 200, description = "Every node, by name.", body = List<Node>))
)]
pub(super) async fn list(State(engine): State<Engine>, Caller(user): Caller) -> Json<List<Node>> {
    Json(engine.cluster.nodes.list(&user).into())
}

/// Revoke a node's credential.
///
/// Only admins may do this. The node's running jobs fail, and its name is free to join again.
#[utoipa::path(
    post,
    path = "/api/v1/nodes/{name}/revoke",
    tag = "nodes",
    operation_id = "revoke_node",
    params(("name" = String, Path)),
    responses((status = 200, description = "The node.", body = Node))
)]
pub(super) async fn revoke(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
) -> Result<Json<Node>> {
    Ok(Json(engine.cluster.nodes.revoke(&user, &name).await?))
}

/// Make a join token.
///
/// Only admins may do this. A machine joins with `skep worker --server URL --join TOKEN`.
#[utoipa::path(
    post,
    path = "/api/v1/join-tokens",
    tag = "nodes",
    operation_id = "add_join_token",
    request_body = Option<NewJoinToken>,
    responses((status = 201, description = "The token.", body = JoinToken))
)]
pub(super) async fn add_join_token(
    State(engine): State<Engine>,
    Caller(user): Caller,
    JsonBody(new): JsonBody<NewJoinToken>,
) -> Result<(StatusCode, Json<JoinToken>)> {
    let token = engine.cluster.nodes.add_join_token(&user, new).await?;
    Ok((StatusCode::CREATED, Json(token)))
}

/// Show a node.
#[utoipa::path(
    get,
    path = "/api/v1/nodes/{name}",
    tag = "nodes",
    operation_id = "show_node",
    params(("name" = String, Path)),
    responses((status = 200, description = "The node.", body = Node))
)]
pub(super) async fn show(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
) -> Result<Json<Node>> {
    Ok(Json(engine.cluster.nodes.get(&user, &name)?))
}

/// Drain a node.
///
/// Only admins may do this. Its jobs go on, and it gets no more until it is resumed.
#[utoipa::path(
    post,
    path = "/api/v1/nodes/{name}/drain",
    tag = "nodes",
    operation_id = "drain_node",
    params(("name" = String, Path)),
    request_body = Drain,
    responses((status = 200, description = "The node.", body = Node))
)]
pub(super) async fn drain(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
    JsonBody(drain): JsonBody<Drain>,
) -> Result<Json<Node>> {
    let node = engine
        .cluster
        .nodes
        .drain(&user, &name, Some(&drain.reason))
        .await?;
    Ok(Json(node))
}

/// Resume a node.
///
/// Only admins may do this. It stays drained while a check fails.
#[utoipa::path(
    post,
    path = "/api/v1/nodes/{name}/resume",
    tag = "nodes",
    operation_id = "resume_node",
    params(("name" = String, Path)),
    responses((status = 200, description = "The node.", body = Node))
)]
pub(super) async fn resume(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
) -> Result<Json<Node>> {
    Ok(Json(engine.cluster.nodes.drain(&user, &name, None).await?))
}

/// Remove a node.
///
/// Only admins may do this. It must have no job. If a queue, a reservation or a waiting job would
/// be left without nodes, it is refused with `affects_jobs` unless it is forced.
#[utoipa::path(
    delete,
    path = "/api/v1/nodes/{name}",
    tag = "nodes",
    operation_id = "remove_node",
    params(("name" = String, Path), Force),
    responses((status = 204, description = "It is gone, with its credential and its history."))
)]
pub(super) async fn remove(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
    Query(Force { force }): Query<Force>,
) -> Result<StatusCode> {
    engine.cluster.nodes.remove(&user, &name, force).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List join tokens.
///
/// Only admins may do this.
#[utoipa::path(
    get,
    path = "/api/v1/join-tokens",
    tag = "nodes",
    operation_id = "list_join_tokens",
    responses((
        status = 200,
        description = "The tokens that can still be used, without their secrets.",
        body = List<OpenJoinToken>
    ))
)]
pub(super) async fn join_tokens(
    State(engine): State<Engine>,
    Caller(user): Caller,
) -> Result<Json<List<OpenJoinToken>>> {
    Ok(Json(engine.cluster.nodes.join_tokens(&user).await?.into()))
}

/// Revoke a join token.
///
/// Only admins may do this.
#[utoipa::path(
    delete,
    path = "/api/v1/join-tokens/{id}",
    tag = "nodes",
    operation_id = "revoke_join_token",
    params(("id" = i64, Path)),
    responses((status = 204, description = "No more nodes can join with it."))
)]
pub(super) async fn revoke_join_token(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<i64>,
) -> Result<StatusCode> {
    engine.cluster.nodes.revoke_join_token(&user, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
