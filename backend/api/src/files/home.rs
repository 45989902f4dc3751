//! The routes to the caller's home folder, and to the folders of their groups.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use skep_engine::{Engine, Expected};
use skep_model::JobId;
use skep_model::home::path_in_group;
use skep_protocol::rest::{
    Added, GroupChoice, Home, HomeFile, HomeFilter, List, Move, SaveResults, Unpack,
};
use skep_protocol::transfer::{FileFacts, Wanted};

use crate::http::caller::Caller;
use crate::http::downloads;
use crate::http::extract::{JsonBody, Path, Query, announced_length, body_stream};
use crate::http::problem::Result;

/// Returns a request's path in the form in which the engine takes it.
fn chosen(choice: &GroupChoice, path: &str) -> String {
    path_in_group(choice.group.as_deref(), path)
}

/// Show how full your home folder is.
#[utoipa::path(
    get,
    path = "/api/v1/home",
    tag = "home",
    operation_id = "show_home",
    params(GroupChoice),
    responses((status = 200, description = "What it holds, and its quota.", body = Home))
)]
pub(super) async fn usage(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Query(choice): Query<GroupChoice>,
) -> Result<Json<Home>> {
    Ok(Json(
        engine.homes.summary(&user, &chosen(&choice, "")).await?,
    ))
}

/// List your files.
///
/// The list is sorted by path, and includes the files in folders.
#[utoipa::path(
    get,
    path = "/api/v1/home/files",
    tag = "home",
    operation_id = "list_home_files",
    params(HomeFilter),
    responses((status = 200, description = "Up to 1000 files.", body = List<HomeFile>))
)]
pub(super) async fn list(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Query(filter): Query<HomeFilter>,
) -> Result<Json<List<HomeFile>>> {
    Ok(Json(engine.homes.files(&user, &filter).await?))
}

/// Download a file of yours.
#[utoipa::path(
    get,
    path = "/api/v1/home/files/{*path}",
    tag = "home",
    operation_id = "download_home_file",
    params(
        ("path" = String, Path, description = "The file's path, which may hold slashes."),
        (
            "Range" = Option<String>,
            Header,
            description = "One range of bytes, such as `bytes=1000-`. `If-Range` takes the `ETag`."),
        GroupChoice
    ),
    responses((
        status = 200,
        description = "The file's content.",
        content_type = "application/octet-stream"
    ))
)]
pub(super) async fn get(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(path): Path<String>,
    Query(choice): Query<GroupChoice>,
    headers: HeaderMap,
) -> Result<Response> {
    let wanted = downloads::wanted(&headers);
    let file = engine
        .homes
        .open(&user, &chosen(&choice, &path), &wanted)
        .await?;
    Ok(downloads::attachment(&path, file))
}

/// Get an image of yours, in a form that a browser shows.
#[utoipa::path(
    get,
    path = "/api/v1/home/images/{*path}",
    tag = "home",
    operation_id = "show_home_image",
    params(("path" = String, Path, description = "The file's path, which may hold slashes."), GroupChoice),
    responses((
        status = 200,
        description = "The image as it is, or as PNG if it is in a Netpbm format.",
        content_type = "image/*"
    ))
)]
pub(super) async fn image(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(path): Path<String>,
    Query(choice): Query<GroupChoice>,
) -> Result<Response> {
    let file = engine
        .homes
        .open(&user, &chosen(&choice, &path), &Wanted::default())
        .await?;
    downloads::image(&engine, &user, &path, file).await
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct ArchiveFilter {
    /// The folder to download. The default is your whole home folder.
    path: Option<String>,
}

/// Download a folder of yours as a zip.
#[utoipa::path(
    get,
    path = "/api/v1/home/archive",
    tag = "home",
    operation_id = "download_home_archive",
    params(ArchiveFilter, GroupChoice),
    responses((
        status = 200,
        description = "That folder, with the files in it.",
        content_type = "application/zip"
    ))
)]
pub(super) async fn archive(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Query(filter): Query<ArchiveFilter>,
    Query(choice): Query<GroupChoice>,
) -> Result<Response> {
    let folder = chosen(&choice, &filter.path.unwrap_or_default());
    let archive = engine.homes.archive(&user, &folder).await?;
    Ok(downloads::zip(archive))
}

/// Returns what a client expects to be at the path that it writes to.
fn expected_content(headers: &HeaderMap) -> Expected {
    if let Some(tag) = headers.get(header::IF_MATCH) {
        let tag = String::from_utf8_lossy(tag.as_bytes());
        // A proxy that compresses marks the tag as weak.
        let digest = tag.trim_start_matches("W/").trim_matches('"');
        Expected::Content(digest.to_owned())
    } else if headers.contains_key(header::IF_NONE_MATCH) {
        Expected::Nothing
    } else {
        Expected::Anything
    }
}

/// Upload a file.
///
/// The body is its content. It replaces any file of that name, and folders come into being as
/// needed.
#[utoipa::path(
    put,
    path = "/api/v1/home/files/{*path}",
    tag = "home",
    operation_id = "upload_home_file",
    params(
        ("path" = String, Path, description = "The file's path, which may hold slashes."),
        (
            "If-Match" = Option<String>,
            Header,
            description = "The `ETag` of the file that it replaces. If that has changed, it \
                is refused with `changed`."
        ),
        (
            "If-None-Match" = Option<String>,
            Header,
            description = "With `*`, it replaces no other content."
        ),
        FileFacts,
        GroupChoice
    ),
    request_body(content_type = "application/octet-stream"),
    responses((status = 200, description = "The file is safely on disk.", body = Added))
)]
pub(super) async fn put(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(path): Path<String>,
    Query(facts): Query<FileFacts>,
    Query(choice): Query<GroupChoice>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Added>> {
    let expected = expected_content(&headers);
    let length = announced_length(&headers);
    let path = chosen(&choice, &path);
    let added = engine
        .homes
        .put(&user, &path, expected, facts, length, body_stream(body))
        .await?;
    Ok(Json(added))
}

/// Delete a file, or a folder with all that is in it.
#[utoipa::path(
    delete,
    path = "/api/v1/home/files/{*path}",
    tag = "home",
    operation_id = "delete_home_file",
    params(("path" = String, Path, description = "The file's path, which may hold slashes."), GroupChoice),
    responses((status = 204, description = "It is gone."))
)]
pub(super) async fn delete(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(path): Path<String>,
    Query(choice): Query<GroupChoice>,
) -> Result<StatusCode> {
    engine.homes.delete(&user, &chosen(&choice, &path)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Move a file or a folder.
#[utoipa::path(
    post,
    path = "/api/v1/home/move",
    tag = "home",
    operation_id = "move_home_file",
    params(GroupChoice),
    request_body = Move,
    responses((status = 200, description = "Where it is now.", body = Added))
)]
pub(super) async fn rename(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Query(choice): Query<GroupChoice>,
    JsonBody(mut request): JsonBody<Move>,
) -> Result<Json<Added>> {
    request.from = chosen(&choice, &request.from);
    request.to = chosen(&choice, &request.to);
    Ok(Json(engine.homes.rename(&user, request).await?))
}

/// Unpack an archive.
#[utoipa::path(
    post,
    path = "/api/v1/home/unpack",
    tag = "home",
    operation_id = "unpack_home_file",
    params(GroupChoice),
    request_body = Unpack,
    responses((status = 200, description = "What came out of it.", body = Added))
)]
pub(super) async fn unpack(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Query(choice): Query<GroupChoice>,
    JsonBody(mut request): JsonBody<Unpack>,
) -> Result<Json<Added>> {
    request.path = chosen(&choice, &request.path);
    request.to = request.to.map(|folder| chosen(&choice, &folder));
    Ok(Json(engine.homes.unpack(&user, request).await?))
}

/// Copy a job's results to your home folder.
#[utoipa::path(
    post,
    path = "/api/v1/jobs/{id}/save",
    tag = "home",
    operation_id = "save_results",
    params(("id" = i64, Path), GroupChoice),
    request_body = Option<SaveResults>,
    responses((status = 200, description = "What was copied.", body = Added))
)]
pub(super) async fn save_results(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    Query(choice): Query<GroupChoice>,
    JsonBody(mut request): JsonBody<SaveResults>,
) -> Result<Json<Added>> {
    request.to = Some(chosen(
        &choice,
        &request.to.unwrap_or_else(|| format!("job-{id}")),
    ));
    let added = engine.jobs.files.save_results(&user, id, request).await?;
    Ok(Json(added))
}
