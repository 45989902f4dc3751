//! The routes about assignments and their files.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use serde::Deserialize;
use skep_courses::Schedule;
use skep_courses::rest::{AssignmentView, Pushed, Started};
use skep_engine::{Engine, Error};
use skep_protocol::rest::List;
use utoipa::IntoParams;

use super::upload::{FolderUpload, read_upload};
use crate::http::caller::Caller;
use crate::http::downloads;
use crate::http::extract::{JsonBody, Path, Query};
use crate::http::problem::Result;

/// List a course's assignments.
///
/// Students get only those that have opened.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}/assignments",
    tag = "assignments",
    operation_id = "list_assignments",
    params(("course" = String, Path)),
    responses((status = 200, description = "The assignments.", body = List<AssignmentView>))
)]
pub(super) async fn list(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(course): Path<String>,
) -> Result<Json<List<AssignmentView>>> {
    let assignments = engine.courses.assignments.list(&user, &course).await?;
    Ok(Json(assignments.into()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Viewpoint {
    /// A teacher or an assistant gets only what a student would.
    #[serde(default)]
    as_student: bool,
}

/// Show an assignment.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}/assignments/{assignment}",
    tag = "assignments",
    operation_id = "show_assignment",
    params(("course" = String, Path), ("assignment" = String, Path), Viewpoint),
    responses((status = 200, description = "The assignment.", body = AssignmentView))
)]
pub(super) async fn show(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment)): Path<(String, String)>,
    Query(query): Query<Viewpoint>,
) -> Result<Json<AssignmentView>> {
    let assignment = engine
        .courses
        .assignments
        .get(&user, &course, &assignment, query.as_student)
        .await?;
    Ok(Json(assignment))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct PushOptions {
    /// This folder of your home folder is pushed, instead of uploaded files.
    folder: Option<String>,
    /// The uploaded files are laid over the assignment's present ones.
    #[serde(default)]
    keep_other_files: bool,
}

/// Push an assignment's folder.
///
/// Only teachers may do this. The answer comes once the solution has passed its own checks. A push
/// that is refused changes nothing.
#[utoipa::path(
    put,
    path = "/api/v1/courses/{course}/assignments/{assignment}",
    tag = "assignments",
    operation_id = "push_assignment",
    params(("course" = String, Path), ("assignment" = String, Path), PushOptions),
    request_body(content = Option<FolderUpload>, content_type = "multipart/form-data"),
    responses((status = 200, description = "The assignment, with any notes.", body = Pushed))
)]
pub(super) async fn push(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment)): Path<(String, String)>,
    Query(options): Query<PushOptions>,
    request: Request,
) -> Result<Json<Pushed>> {
    let upload = read_upload(&engine, &user, request).await?;
    let assignments = &engine.courses.assignments;
    let pushed = match options.folder {
        None => {
            assignments
                .push(
                    &user,
                    &course,
                    &assignment,
                    upload,
                    options.keep_other_files,
                )
                .await?
        }
        Some(_) if upload.file_count() > 0 || options.keep_other_files => {
            let detail = "A push from your home folder takes neither files nor keep_other_files.";
            return Err(Error::invalid(detail).into());
        }
        Some(folder) => {
            assignments
                .push_from_home(&user, &course, &assignment, &folder)
                .await?
        }
    };
    Ok(Json(pushed))
}

/// Replace an assignment's schedule.
///
/// Only teachers may do this. A field that is left out no longer applies.
#[utoipa::path(
    put,
    path = "/api/v1/courses/{course}/assignments/{assignment}/schedule",
    tag = "assignments",
    operation_id = "reschedule_assignment",
    params(("course" = String, Path), ("assignment" = String, Path)),
    request_body = Schedule,
    responses((status = 200, description = "The assignment.", body = AssignmentView))
)]
pub(super) async fn reschedule(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment)): Path<(String, String)>,
    JsonBody(schedule): JsonBody<Schedule>,
) -> Result<Json<AssignmentView>> {
    let assignment = engine
        .courses
        .assignments
        .reschedule(&user, &course, &assignment, schedule)
        .await?;
    Ok(Json(assignment))
}

/// Delete an assignment.
///
/// Only teachers may do this.
#[utoipa::path(
    delete,
    path = "/api/v1/courses/{course}/assignments/{assignment}",
    tag = "assignments",
    operation_id = "delete_assignment",
    params(("course" = String, Path), ("assignment" = String, Path)),
    responses((status = 204, description = "It is gone, with its hand-ins and its grades."))
)]
pub(super) async fn delete(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment)): Path<(String, String)>,
) -> Result<StatusCode> {
    engine
        .courses
        .assignments
        .delete(&user, &course, &assignment)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Download a file of an assignment.
///
/// Students get only the files beneath `starter/`.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}/assignments/{assignment}/files/{*path}",
    tag = "assignments",
    operation_id = "download_assignment_file",
    params(
        ("course" = String, Path),
        ("assignment" = String, Path),
        ("path" = String, Path, description = "The file's path, which may hold slashes."),
    ),
    responses((
        status = 200,
        description = "The file's content.",
        content_type = "application/octet-stream"
    ))
)]
pub(super) async fn file(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment, path)): Path<(String, String, String)>,
    headers: HeaderMap,
) -> Result<Response> {
    let wanted = downloads::wanted(&headers);
    let file = engine
        .courses
        .assignments
        .file(&user, &course, &assignment, &path, &wanted)
        .await?;
    Ok(downloads::attachment(&path, file))
}

/// Put the starter files in your home folder.
///
/// A file that is there already is left alone.
#[utoipa::path(
    post,
    path = "/api/v1/courses/{course}/assignments/{assignment}/start",
    tag = "assignments",
    operation_id = "start_assignment",
    params(("course" = String, Path), ("assignment" = String, Path)),
    responses((status = 200, description = "Where they are.", body = Started))
)]
pub(super) async fn start(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment)): Path<(String, String)>,
) -> Result<Json<Started>> {
    let started = engine
        .courses
        .assignments
        .start(&user, &course, &assignment)
        .await?;
    Ok(Json(started))
}

/// Copy an assignment's whole folder to your home folder.
///
/// Only teachers and assistants may do this.
#[utoipa::path(
    post,
    path = "/api/v1/courses/{course}/assignments/{assignment}/copy-to-home",
    tag = "assignments",
    operation_id = "copy_assignment_to_home",
    params(("course" = String, Path), ("assignment" = String, Path)),
    responses((status = 200, description = "Where it is.", body = Started))
)]
pub(super) async fn copy_to_home(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment)): Path<(String, String)>,
) -> Result<Json<Started>> {
    let copied = engine
        .courses
        .assignments
        .copy_to_home(&user, &course, &assignment)
        .await?;
    Ok(Json(copied))
}
