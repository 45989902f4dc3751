//! The routes about queues, groups, reservations and labels.

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde_json::Value;
use skep_engine::{Engine, Error, SetupChange};
use skep_model::{Group, Queue, Reservation, User, UserName};
use skep_protocol::rest::{Changed, Force, Labels, List};

use crate::http::caller::Caller;
use crate::http::extract::{JsonBody, Path, Query};
use crate::http::problem::{Problem, Result};

type Fields = serde_json::Map<String, Value>;

/// What every change to the setup has: who wants it, the name in its path, and whether to force it.
pub(crate) struct ChangeRequest {
    engine: Engine,
    user: User,
    name: String,
    force: bool,
}

impl FromRequestParts<Engine> for ChangeRequest {
    type Rejection = Problem;
    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self> {
        let Caller(user) = Caller::from_request_parts(parts, engine).await?;
        let Path(name) = Path::from_request_parts(parts, engine).await?;
        let Query(Force { force }) = Query::from_request_parts(parts, engine).await?;
        Ok(Self {
            engine: engine.clone(),
            user,
            name,
            force,
        })
    }
}

impl ChangeRequest {
    async fn apply(&self, change: SetupChange) -> Result<Json<Changed>> {
        let setup = &self.engine.cluster.setup;
        Ok(Json(setup.configure(&self.user, change, self.force).await?))
    }

    /// Reads a queue, a group or a reservation, whose name comes from the path.
    fn parse_named<T: DeserializeOwned>(&self, mut fields: Fields) -> skep_engine::Result<T> {
        let name_in_body = fields.entry("name").or_insert(self.name.clone().into());
        if *name_in_body != self.name {
            let detail = "The name in the body is not the one in the path.";
            return Err(Error::invalid(detail));
        }

        serde_path_to_error::deserialize(Value::Object(fields)).map_err(|cause| {
            let cause = cause.to_string();
            let cause = cause.trim_end_matches('.');
            Error::invalid(format!("The body is malformed: {cause}."))
        })
    }
}

/// List queues.
#[utoipa::path(
    get,
    path = "/api/v1/queues",
    tag = "setup",
    operation_id = "list_queues",
    responses((status = 200, description = "Every queue, by name.", body = List<Queue>))
)]
pub(super) async fn queues(State(engine): State<Engine>, _: Caller) -> Json<List<Queue>> {
    Json(engine.cluster.setup.queues().into())
}

/// Make or replace a queue.
///
/// Only admins may do this. The body may leave out `name`. A change that would strand waiting jobs
/// is refused with `affects_jobs` and a list of them, unless it is forced.
#[utoipa::path(
    put,
    path = "/api/v1/queues/{name}",
    tag = "setup",
    operation_id = "put_queue",
    params(("name" = String, Path), Force),
    request_body = Option<Queue>,
    responses((status = 200, description = "The change is made.", body = Changed))
)]
pub(super) async fn put_queue(
    request: ChangeRequest,
    JsonBody(fields): JsonBody<Fields>,
) -> Result<Json<Changed>> {
    let queue = request.parse_named(fields)?;
    request.apply(SetupChange::Queue(queue)).await
}

/// Delete a queue.
///
/// Only admins may do this.
#[utoipa::path(
    delete,
    path = "/api/v1/queues/{name}",
    tag = "setup",
    operation_id = "delete_queue",
    params(("name" = String, Path), Force),
    responses((status = 200, description = "The change is made.", body = Changed))
)]
pub(super) async fn delete_queue(request: ChangeRequest) -> Result<Json<Changed>> {
    let change = SetupChange::DeleteQueue(request.name.clone());
    request.apply(change).await
}

/// List groups.
#[utoipa::path(
    get,
    path = "/api/v1/groups",
    tag = "setup",
    operation_id = "list_groups",
    responses((
        status = 200,
        description = "Your groups, or every group for an admin.",
        body = List<Group>
    ))
)]
pub(super) async fn groups(
    State(engine): State<Engine>,
    Caller(user): Caller,
) -> Json<List<Group>> {
    Json(engine.cluster.setup.groups(&user).into())
}

/// Make or replace a group.
///
/// Only admins may do this. The body may leave out `name`.
#[utoipa::path(
    put,
    path = "/api/v1/groups/{name}",
    tag = "setup",
    operation_id = "put_group",
    params(("name" = String, Path), Force),
    request_body = Option<Group>,
    responses((status = 200, description = "The change is made.", body = Changed))
)]
pub(super) async fn put_group(
    request: ChangeRequest,
    JsonBody(fields): JsonBody<Fields>,
) -> Result<Json<Changed>> {
    let group = request.parse_named(fields)?;
    request.apply(SetupChange::Group(group)).await
}

/// Delete a group.
///
/// Only admins may do this.
#[utoipa::path(
    delete,
    path = "/api/v1/groups/{name}",
    tag = "setup",
    operation_id = "delete_group",
    params(("name" = String, Path), Force),
    responses((status = 200, description = "The change is made.", body = Changed))
)]
pub(super) async fn delete_group(request: ChangeRequest) -> Result<Json<Changed>> {
    let change = SetupChange::DeleteGroup(request.name.clone());
    request.apply(change).await
}

/// Add a user to a group.
///
/// Only admins may do this. The group's other members stay.
#[utoipa::path(
    put,
    path = "/api/v1/groups/{name}/members/{user}",
    tag = "setup",
    operation_id = "put_member",
    params(("name" = String, Path), ("user" = String, Path), Force),
    responses((status = 200, description = "The change is made.", body = Changed))
)]
pub(super) async fn put_member(
    State(engine): State<Engine>,
    Caller(actor): Caller,
    Path((group, user)): Path<(String, UserName)>,
    Query(Force { force }): Query<Force>,
) -> Result<Json<Changed>> {
    let change = SetupChange::Members {
        group,
        added: vec![user],
        removed: Vec::new(),
    };
    let changed = engine
        .cluster
        .setup
        .configure(&actor, change, force)
        .await?;
    Ok(Json(changed))
}

/// Remove a user from a group.
///
/// Only admins may do this.
#[utoipa::path(
    delete,
    path = "/api/v1/groups/{name}/members/{user}",
    tag = "setup",
    operation_id = "delete_member",
    params(("name" = String, Path), ("user" = String, Path), Force),
    responses((status = 200, description = "The change is made.", body = Changed))
)]
pub(super) async fn delete_member(
    State(engine): State<Engine>,
    Caller(actor): Caller,
    Path((group, user)): Path<(String, UserName)>,
    Query(Force { force }): Query<Force>,
) -> Result<Json<Changed>> {
    let change = SetupChange::Members {
        group,
        added: Vec::new(),
        removed: vec![user],
    };
    let changed = engine
        .cluster
        .setup
        .configure(&actor, change, force)
        .await?;
    Ok(Json(changed))
}

/// List reservations.
#[utoipa::path(
    get,
    path = "/api/v1/reservations",
    tag = "setup",
    operation_id = "list_reservations",
    responses((
        status = 200,
        description = "Every reservation, by name.",
        body = List<Reservation>
    ))
)]
pub(super) async fn reservations(
    State(engine): State<Engine>,
    _: Caller,
) -> Json<List<Reservation>> {
    Json(engine.cluster.setup.reservations().into())
}

/// Make or replace a reservation.
///
/// Only admins may do this. The body may leave out `name`. One that overlaps another is refused
/// with `overlap`.
#[utoipa::path(
    put,
    path = "/api/v1/reservations/{name}",
    tag = "setup",
    operation_id = "put_reservation",
    params(("name" = String, Path), Force),
    request_body = Reservation,
    responses((status = 200, description = "The change is made.", body = Changed))
)]
pub(super) async fn put_reservation(
    request: ChangeRequest,
    JsonBody(fields): JsonBody<Fields>,
) -> Result<Json<Changed>> {
    let reservation = request.parse_named(fields)?;
    request.apply(SetupChange::Reservation(reservation)).await
}

/// Delete a reservation.
///
/// Only admins may do this.
#[utoipa::path(
    delete,
    path = "/api/v1/reservations/{name}",
    tag = "setup",
    operation_id = "delete_reservation",
    params(("name" = String, Path), Force),
    responses((status = 200, description = "The change is made.", body = Changed))
)]
pub(super) async fn delete_reservation(request: ChangeRequest) -> Result<Json<Changed>> {
    let change = SetupChange::DeleteReservation(request.name.clone());
    request.apply(change).await
}

/// Set a node's labels.
///
/// Only admins may do this.
#[utoipa::path(
    put,
    path = "/api/v1/nodes/{name}/labels",
    tag = "setup",
    operation_id = "put_labels",
    params(("name" = String, Path), Force),
    request_body = Labels,
    responses((status = 200, description = "The change is made.", body = Changed))
)]
pub(super) async fn put_labels(
    request: ChangeRequest,
    JsonBody(Labels { labels }): JsonBody<Labels>,
) -> Result<Json<Changed>> {
    let node = request.name.parse().map_err(Error::from)?;
    request.apply(SetupChange::Labels(vec![node], labels)).await
}
