//! Routes about nodes.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use skep_engine::Engine;
use skep_protocol::rest::{JoinToken, List, NewJoinToken, Node};

use crate::caller::Caller;
use crate::extract::{JsonBody, Path};
use crate::problem::Result;

/// List nodes
#[utoipa::path(get, path = "/api/v1/nodes", tag = "nodes", operation_id = "list_nodes",
    responses((status = 200, description = "Every node, by name.", body = List<Node>)))]
pub(crate) async fn list(State(engine): State<Engine>, Caller(user): Caller) -> Json<List<Node>> {
    Json(engine.nodes(&user).into())
}

/// Revoke a node's credential
///
/// For admins. The node's running jobs fail, and its name is free to join again.
#[utoipa::path(post, path = "/api/v1/nodes/{name}/revoke", tag = "nodes", operation_id = "revoke_node", params(("name" = String, Path)),
    responses((status = 200, description = "The node.", body = Node)))]
pub(crate) async fn revoke(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
) -> Result<Json<Node>> {
    Ok(Json(engine.revoke_node(&user, &name).await?))
}

/// Make a join token
///
/// For admins. A machine joins with `skep worker --server URL --join TOKEN`.
#[utoipa::path(post, path = "/api/v1/join-tokens", tag = "nodes", operation_id = "add_join_token", request_body = NewJoinToken,
    responses((status = 201, description = "The token.", body = JoinToken)))]
pub(crate) async fn add_join_token(
    State(engine): State<Engine>,
    Caller(user): Caller,
    JsonBody(new): JsonBody<NewJoinToken>,
) -> Result<(StatusCode, Json<JoinToken>)> {
    Ok((StatusCode::CREATED, Json(engine.add_join_token(&user, new).await?)))
}
