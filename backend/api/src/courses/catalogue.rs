//! The routes that list, make, copy and delete courses.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use skep_courses::rest::{Course, CourseChange, CourseCopy};
use skep_engine::Engine;
use skep_protocol::rest::List;

use crate::http::caller::Caller;
use crate::http::extract::{JsonBody, Path};
use crate::http::problem::Result;

/// List your courses and the open ones.
#[utoipa::path(
    get,
    path = "/api/v1/courses",
    tag = "courses",
    operation_id = "list_courses",
    responses((status = 200, description = "The courses.", body = List<Course>))
)]
pub(super) async fn list(
    State(engine): State<Engine>,
    Caller(user): Caller,
) -> Result<Json<List<Course>>> {
    let courses = engine.courses.lookup.list(&user).await?;
    Ok(Json(courses.into()))
}

/// Show a course.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}",
    tag = "courses",
    operation_id = "show_course",
    params(("course" = String, Path)),
    responses((status = 200, description = "The course.", body = Course))
)]
pub(super) async fn show(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(course): Path<String>,
) -> Result<Json<Course>> {
    let course = engine.courses.lookup.get(&user, &course).await?;
    Ok(Json(course))
}

/// Make a course, or change it.
///
/// Any user may make a course, and is then its teacher. Only teachers may change it. A field that
/// is left out stays as it is.
#[utoipa::path(
    put,
    path = "/api/v1/courses/{course}",
    tag = "courses",
    operation_id = "set_course",
    params(("course" = String, Path)),
    request_body = CourseChange,
    responses((status = 200, description = "The course.", body = Course))
)]
pub(super) async fn set(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(course): Path<String>,
    JsonBody(change): JsonBody<CourseChange>,
) -> Result<Json<Course>> {
    let course = engine.courses.members.set(&user, &course, change).await?;
    Ok(Json(course))
}

/// Delete a course.
///
/// Only teachers may do this.
#[utoipa::path(
    delete,
    path = "/api/v1/courses/{course}",
    tag = "courses",
    operation_id = "delete_course",
    params(("course" = String, Path)),
    responses((status = 204, description = "It is gone, with its hand-ins and its grades."))
)]
pub(super) async fn delete(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(course): Path<String>,
) -> Result<StatusCode> {
    engine.courses.members.delete(&user, &course).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Copy a course to another term.
///
/// Only teachers may do this. The copy has the assignments and the quizzes, and no students.
#[utoipa::path(
    post,
    path = "/api/v1/courses/{course}/copy",
    tag = "courses",
    operation_id = "copy_course",
    params(("course" = String, Path)),
    request_body = CourseCopy,
    responses((status = 201, description = "The new course.", body = Course))
)]
pub(super) async fn copy(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(course): Path<String>,
    JsonBody(copy): JsonBody<CourseCopy>,
) -> Result<(StatusCode, Json<Course>)> {
    let course = engine.courses.copies.copy(&user, &course, copy).await?;
    Ok((StatusCode::CREATED, Json(course)))
}

/// Add "Introduction to MPI" to a course.
///
/// This adds the assignments and the quiz that come with Skep. It makes the course if need be.
#[utoipa::path(
    post,
    path = "/api/v1/courses/{course}/introduction",
    tag = "courses",
    operation_id = "add_introduction",
    params(("course" = String, Path)),
    responses((status = 200, description = "The course.", body = Course))
)]
pub(super) async fn add_introduction(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(course): Path<String>,
) -> Result<Json<Course>> {
    let course = engine
        .courses
        .copies
        .install_introduction(&user, &course)
        .await?;
    Ok(Json(course))
}

/// Take "Introduction to MPI" by yourself.
///
/// This makes you a student of the open course that comes with Skep.
#[utoipa::path(
    post,
    path = "/api/v1/self-study",
    tag = "courses",
    operation_id = "begin_self_study",
    responses((status = 200, description = "The course.", body = Course))
)]
pub(super) async fn self_study(
    State(engine): State<Engine>,
    Caller(user): Caller,
) -> Result<Json<Course>> {
    let course = engine.courses.copies.self_study(&user).await?;
    Ok(Json(course))
}
