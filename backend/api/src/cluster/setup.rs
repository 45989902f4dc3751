//! Routes about queues, groups, reservations and labels.

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde_json::Value;
use skep_engine::{Engine, Error, SetupChange};
use skep_model::{Group, Queue, Reservation, User, UserName};
use skep_protocol::rest::{Changed, Force, Labels, List};

use crate::caller::Caller;
use crate::extract::{JsonBody, Path, Query};
use crate::problem::{Problem, Result};

type Fields = serde_json::Map<String, Value>;

/// What every change has: who wants it, the name in its path, and whether to force it.
pub(crate) struct Order {
    engine: Engine,
    user: User,
    name: String,
    force: bool,
}

impl FromRequestParts<Engine> for Order {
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

impl Order {
    async fn carry_out(
        self,
        change: impl FnOnce(String) -> skep_engine::Result<SetupChange>,
    ) -> Result<Json<Changed>> {
        Ok(Json(
            self.engine
                .cluster
                .setup
                .configure(&self.user, change(self.name)?, self.force)
                .await?,
        ))
    }
}

fn named<T: DeserializeOwned>(name: String, mut fields: Fields) -> skep_engine::Result<T> {
    if *fields.entry("name").or_insert(name.clone().into()) != name {
        return Err(Error::invalid(
            "The name in the body is not the one in the path.",
        ));
    }
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(|cause| {
        Error::invalid(format!(
            "The body is malformed: {}.",
            cause.to_string().trim_end_matches('.')
        ))
    })
}

/// List queues
#[utoipa::path(get, path = "/api/v1/queues", tag = "setup", operation_id = "list_queues",
    responses((status = 200, description = "Every queue, by name.", body = List<Queue>)))]
pub(crate) async fn queues(
    State(engine): State<Engine>,
    Caller(user): Caller,
) -> Json<List<Queue>> {
    Json(engine.cluster.setup.queues().into())
}

/// Make or replace a queue
///
/// For admins. The body may leave out `name`. A change that would strand waiting jobs is refused with
/// `affects_jobs` and a list of them, unless it is forced.
#[utoipa::path(put, path = "/api/v1/queues/{name}", tag = "setup", operation_id = "put_queue", params(("name" = String, Path), Force),
    request_body = Option<Queue>, responses((status = 200, description = "It is done.", body = Changed)))]
pub(crate) async fn put_queue(
    order: Order,
    JsonBody(fields): JsonBody<Fields>,
) -> Result<Json<Changed>> {
    order
        .carry_out(|name| named(name, fields).map(SetupChange::Queue))
        .await
}

/// Delete a queue
///
/// For admins.
#[utoipa::path(delete, path = "/api/v1/queues/{name}", tag = "setup", operation_id = "delete_queue", params(("name" = String, Path), Force),
    responses((status = 200, description = "It is done.", body = Changed)))]
pub(crate) async fn delete_queue(order: Order) -> Result<Json<Changed>> {
    order
        .carry_out(|name| Ok(SetupChange::DeleteQueue(name)))
        .await
}

/// List groups
#[utoipa::path(get, path = "/api/v1/groups", tag = "setup", operation_id = "list_groups",
    responses((status = 200, description = "Your groups, or every group for an admin.", body = List<Group>)))]
pub(crate) async fn groups(
    State(engine): State<Engine>,
    Caller(user): Caller,
) -> Json<List<Group>> {
    Json(engine.cluster.setup.groups(&user).into())
}

/// Make or replace a group
///
/// For admins. The body may leave out `name`.
#[utoipa::path(put, path = "/api/v1/groups/{name}", tag = "setup", operation_id = "put_group", params(("name" = String, Path), Force),
    request_body = Option<Group>, responses((status = 200, description = "It is done.", body = Changed)))]
pub(crate) async fn put_group(
    order: Order,
    JsonBody(fields): JsonBody<Fields>,
) -> Result<Json<Changed>> {
    order
        .carry_out(|name| named(name, fields).map(SetupChange::Group))
        .await
}

/// Delete a group
///
/// For admins.
#[utoipa::path(delete, path = "/api/v1/groups/{name}", tag = "setup", operation_id = "delete_group", params(("name" = String, Path), Force),
    responses((status = 200, description = "It is done.", body = Changed)))]
pub(crate) async fn delete_group(order: Order) -> Result<Json<Changed>> {
    order
        .carry_out(|name| Ok(SetupChange::DeleteGroup(name)))
        .await
}

/// Add a user to a group
///
/// For admins. The group's other members stay.
#[utoipa::path(put, path = "/api/v1/groups/{name}/members/{user}", tag = "setup", operation_id = "put_member",
    params(("name" = String, Path), ("user" = String, Path), Force),
    responses((status = 200, description = "It is done.", body = Changed)))]
pub(crate) async fn put_member(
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
    Ok(Json(
        engine
            .cluster
            .setup
            .configure(&actor, change, force)
            .await?,
    ))
}

/// Remove a user from a group
///
/// For admins.
#[utoipa::path(delete, path = "/api/v1/groups/{name}/members/{user}", tag = "setup", operation_id = "delete_member",
    params(("name" = String, Path), ("user" = String, Path), Force),
    responses((status = 200, description = "It is done.", body = Changed)))]
pub(crate) async fn delete_member(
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
    Ok(Json(
        engine
            .cluster
            .setup
            .configure(&actor, change, force)
            .await?,
    ))
}

/// List reservations
#[utoipa::path(get, path = "/api/v1/reservations", tag = "setup", operation_id = "list_reservations",
    responses((status = 200, description = "Every reservation, by name.", body = List<Reservation>)))]
pub(crate) async fn reservations(
    State(engine): State<Engine>,
    Caller(user): Caller,
) -> Json<List<Reservation>> {
    Json(engine.cluster.setup.reservations().into())
}

/// Make or replace a reservation
///
/// For admins. The body may leave out `name`. One that overlaps another is refused with `overlap`.
#[utoipa::path(put, path = "/api/v1/reservations/{name}", tag = "setup", operation_id = "put_reservation", params(("name" = String, Path), Force),
    request_body = Reservation, responses((status = 200, description = "It is done.", body = Changed)))]
pub(crate) async fn put_reservation(
    order: Order,
    JsonBody(fields): JsonBody<Fields>,
) -> Result<Json<Changed>> {
    order
        .carry_out(|name| named(name, fields).map(SetupChange::Reservation))
        .await
}

/// Delete a reservation
///
/// For admins.
#[utoipa::path(delete, path = "/api/v1/reservations/{name}", tag = "setup", operation_id = "delete_reservation", params(("name" = String, Path), Force),
    responses((status = 200, description = "It is done.", body = Changed)))]
pub(crate) async fn delete_reservation(order: Order) -> Result<Json<Changed>> {
    order
        .carry_out(|name| Ok(SetupChange::DeleteReservation(name)))
        .await
}

/// Set a node's labels
///
/// For admins.
#[utoipa::path(put, path = "/api/v1/nodes/{name}/labels", tag = "setup", operation_id = "put_labels", params(("name" = String, Path), Force),
    request_body = Labels, responses((status = 200, description = "It is done.", body = Changed)))]
pub(crate) async fn put_labels(
    order: Order,
    JsonBody(Labels { labels }): JsonBody<Labels>,
) -> Result<Json<Changed>> {
    order
        .carry_out(|name| Ok(SetupChange::Labels(vec![name.parse()?], labels)))
        .await
}
