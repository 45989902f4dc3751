//! The routes about who is in a course.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use skep_courses::rest::{Course, CourseMember, Enrolment, Nickname};
use skep_engine::{Engine, MAX_ROSTER_BYTES};
use skep_protocol::rest::List;

use crate::http::caller::Caller;
use crate::http::extract::{JsonBody, Path, read_body};
use crate::http::problem::Result;

/// List a course's members.
///
/// Only teachers and assistants may do this.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}/members",
    tag = "courses",
    operation_id = "list_course_members",
    params(("course" = String, Path)),
    responses((
        status = 200,
        description = "The teachers, assistants and students.",
        body = List<CourseMember>
    ))
)]
pub(super) async fn list(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(course): Path<String>,
) -> Result<Json<List<CourseMember>>> {
    let members = engine.courses.members.list(&user, &course).await?;
    Ok(Json(members.into()))
}

/// Add the students of a class list.
///
/// Only teachers may do this. The body is a CSV file with a column `username` or `email`.
#[utoipa::path(
    post,
    path = "/api/v1/courses/{course}/members",
    tag = "courses",
    operation_id = "add_class_list",
    params(("course" = String, Path)),
    request_body(content = String, content_type = "text/csv"),
    responses((status = 200, description = "Who was added.", body = Enrolment))
)]
pub(super) async fn add_class_list(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(course): Path<String>,
    body: Body,
) -> Result<Json<Enrolment>> {
    let list = read_body(body, "list", MAX_ROSTER_BYTES).await?;
    let enrolment = engine
        .courses
        .members
        .add_class_list(&user, &course, list.into())
        .await?;
    Ok(Json(enrolment))
}

/// Take somebody out of a course.
#[utoipa::path(
    delete,
    path = "/api/v1/courses/{course}/members/{user}",
    tag = "courses",
    operation_id = "remove_course_member",
    params(("course" = String, Path), ("user" = String, Path)),
    responses((status = 204, description = "They are no longer a member."))
)]
pub(super) async fn remove(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, member)): Path<(String, String)>,
) -> Result<StatusCode> {
    engine
        .courses
        .members
        .remove(&user, &course, &member)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Join an open course.
#[utoipa::path(
    post,
    path = "/api/v1/courses/{course}/join",
    tag = "courses",
    operation_id = "join_open_course",
    params(("course" = String, Path)),
    responses((status = 200, description = "The course.", body = Course))
)]
pub(super) async fn join_open(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(course): Path<String>,
) -> Result<Json<Course>> {
    let course = engine.courses.members.join_open(&user, &course).await?;
    Ok(Json(course))
}

/// Show the course that a join link leads to.
#[utoipa::path(
    get,
    path = "/api/v1/join/{secret}",
    tag = "courses",
    operation_id = "show_invitation",
    params(("secret" = String, Path, description = "The last part of a join link.")),
    responses((status = 200, description = "The course.", body = Course))
)]
pub(super) async fn invitation(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(secret): Path<String>,
) -> Result<Json<Course>> {
    let course = engine.courses.members.invitation(&user, &secret).await?;
    Ok(Json(course))
}

/// Join a course through its link.
#[utoipa::path(
    post,
    path = "/api/v1/join/{secret}",
    tag = "courses",
    operation_id = "join_course",
    params(("secret" = String, Path, description = "The last part of a join link.")),
    responses((status = 200, description = "The course.", body = Course))
)]
pub(super) async fn join(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(secret): Path<String>,
) -> Result<Json<Course>> {
    let course = engine.courses.members.join(&user, &secret).await?;
    Ok(Json(course))
}

/// Choose your name on a course's leaderboards.
#[utoipa::path(
    put,
    path = "/api/v1/courses/{course}/nickname",
    tag = "courses",
    operation_id = "set_nickname",
    params(("course" = String, Path)),
    request_body = Nickname,
    responses((status = 200, description = "The course.", body = Course))
)]
pub(super) async fn set_nickname(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(course): Path<String>,
    JsonBody(choice): JsonBody<Nickname>,
) -> Result<Json<Course>> {
    let course = engine
        .courses
        .members
        .set_nickname(&user, &course, choice.nickname)
        .await?;
    Ok(Json(course))
}
