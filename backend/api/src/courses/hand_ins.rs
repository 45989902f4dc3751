//! The routes about hand-ins and the comments on them.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use skep_courses::rest::{Comment, HandIn, HandInKind, NewComment};
use skep_engine::{Engine, Error};
use skep_protocol::rest::List;
use utoipa::IntoParams;

use super::upload::{FolderUpload, read_upload};
use crate::http::caller::Caller;
use crate::http::credentials::Credentials;
use crate::http::downloads;
use crate::http::extract::{JsonBody, Path, Query, idempotency_key, read_wait};
use crate::http::problem::Result;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
// A misspelt `check` must not cost an attempt.
#[serde(deny_unknown_fields)]
pub(crate) struct HandInOptions {
    /// Only the visible checks are run. That uses no attempt, and counts for nothing.
    #[serde(default)]
    check: bool,
    /// This folder of your home folder is handed in, instead of uploaded files.
    folder: Option<String>,
}

/// Hand in a program.
///
/// The answer comes once the hand-in is safely on disk. It is then graded in the background.
#[utoipa::path(
    post,
    path = "/api/v1/courses/{course}/assignments/{assignment}/hand-ins",
    tag = "hand-ins",
    operation_id = "hand_in",
    params(
        ("course" = String, Path),
        ("assignment" = String, Path),
        HandInOptions,
        (
            "Idempotency-Key" = Option<String>,
            Header,
            description = "A repeat of a request with the same key returns the first hand-in."
        ),
    ),
    request_body(content = Option<FolderUpload>, content_type = "multipart/form-data"),
    responses((status = 201, description = "The hand-in.", body = HandIn))
)]
pub(super) async fn submit(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment)): Path<(String, String)>,
    Query(options): Query<HandInOptions>,
    request: Request,
) -> Result<Response> {
    let key = idempotency_key(request.headers())?;
    let kind = if options.check {
        HandInKind::Check
    } else {
        HandInKind::HandIn
    };
    let upload = read_upload(&engine, &user, request).await?;
    if options.folder.is_some() && upload.file_count() > 0 {
        return Err(Error::invalid("Hand in either files or a folder of your home folder.").into());
    }
    let hand_in = engine
        .courses
        .hand_ins
        .submit(
            &user,
            &course,
            &assignment,
            kind,
            upload,
            options.folder.as_deref(),
            key.as_deref(),
        )
        .await?;

    let location = format!("{}/api/v1/hand-ins/{}", engine.settings.root(), hand_in.id);
    let headers = [(header::LOCATION, location)];
    Ok((StatusCode::CREATED, headers, Json(hand_in)).into_response())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct HandInFilter {
    /// Teachers and assistants may name a student. The default is the caller.
    user: Option<String>,
}

/// List somebody's hand-ins to an assignment.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}/assignments/{assignment}/hand-ins",
    tag = "hand-ins",
    operation_id = "list_hand_ins",
    params(("course" = String, Path), ("assignment" = String, Path), HandInFilter),
    responses((status = 200, description = "The hand-ins, newest first.", body = List<HandIn>))
)]
pub(super) async fn list(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment)): Path<(String, String)>,
    Query(filter): Query<HandInFilter>,
) -> Result<Json<List<HandIn>>> {
    let hand_ins = engine
        .courses
        .hand_ins
        .list(&user, &course, &assignment, filter.user.as_deref())
        .await?;
    Ok(Json(hand_ins.into()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct WaitForGrade {
    /// Answer when it is graded, or after this many seconds. More than 3600 counts as 3600.
    #[param(minimum = 0)]
    wait: Option<f64>,
}

/// Show a hand-in.
#[utoipa::path(
    get,
    path = "/api/v1/hand-ins/{id}",
    tag = "hand-ins",
    operation_id = "show_hand_in",
    params(("id" = i64, Path), WaitForGrade),
    responses((status = 200, description = "The hand-in, with its results.", body = HandIn))
)]
pub(super) async fn show(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<i64>,
    Query(query): Query<WaitForGrade>,
    credentials: Credentials,
) -> Result<Json<HandIn>> {
    let max_wait = read_wait(query.wait)?;
    let waiting = engine.courses.hand_ins.wait(&user, id, max_wait);
    Ok(Json(credentials.while_waiting(max_wait, waiting).await?))
}

/// Download a file of a hand-in.
#[utoipa::path(
    get,
    path = "/api/v1/hand-ins/{id}/files/{*path}",
    tag = "hand-ins",
    operation_id = "download_hand_in_file",
    params(
        ("id" = i64, Path),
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
    Path((id, path)): Path<(i64, String)>,
    headers: HeaderMap,
) -> Result<Response> {
    let wanted = downloads::wanted(&headers);
    let file = engine
        .courses
        .hand_ins
        .file(&user, id, &path, &wanted)
        .await?;
    Ok(downloads::attachment(&path, file))
}

/// Download all hand-ins to an assignment as a zip.
///
/// Only teachers and assistants may do this.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}/assignments/{assignment}/archive",
    tag = "hand-ins",
    operation_id = "download_hand_ins",
    params(("course" = String, Path), ("assignment" = String, Path)),
    responses((
        status = 200,
        description = "A folder for each student.",
        content_type = "application/zip"
    ))
)]
pub(super) async fn archive(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment)): Path<(String, String)>,
) -> Result<Response> {
    let archive = engine
        .courses
        .gradebook
        .archive(&user, &course, &assignment)
        .await?;
    Ok(downloads::zip(archive))
}

/// Comment on a line of a hand-in.
///
/// Only teachers and assistants may do this.
#[utoipa::path(
    post,
    path = "/api/v1/hand-ins/{id}/comments",
    tag = "hand-ins",
    operation_id = "add_comment",
    params(("id" = i64, Path)),
    request_body = NewComment,
    responses((status = 201, description = "The comment.", body = Comment))
)]
pub(super) async fn comment(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<i64>,
    JsonBody(new): JsonBody<NewComment>,
) -> Result<(StatusCode, Json<Comment>)> {
    let comment = engine.courses.gradebook.comment(&user, id, new).await?;
    Ok((StatusCode::CREATED, Json(comment)))
}

/// Delete a comment.
///
/// Only teachers and assistants may do this.
#[utoipa::path(
    delete,
    path = "/api/v1/hand-ins/{id}/comments/{comment}",
    tag = "hand-ins",
    operation_id = "delete_comment",
    params(("id" = i64, Path), ("comment" = i64, Path)),
    responses((status = 204, description = "It is gone."))
)]
pub(super) async fn delete_comment(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((id, comment)): Path<(i64, i64)>,
) -> Result<StatusCode> {
    engine
        .courses
        .gradebook
        .delete_comment(&user, id, comment)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
