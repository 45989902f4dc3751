//! The routes to a job's files.

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use serde::Deserialize;
use skep_engine::Engine;
use skep_model::JobId;
use skep_protocol::rest::{File, Image, List};
use utoipa::IntoParams;

use crate::http::caller::Caller;
use crate::http::downloads;
use crate::http::extract::{Path, Query};
use crate::http::problem::Result;

/// List a job's files.
///
/// While it runs, what it has written so far is among them.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/files",
    tag = "jobs",
    operation_id = "list_files",
    params(("id" = i64, Path)),
    responses((status = 200, description = "Every file, by path.", body = List<File>))
)]
pub(super) async fn files(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<List<File>>> {
    Ok(Json(engine.jobs.files.list(&user, id).await?.into()))
}

/// Download a file.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/files/{*path}",
    tag = "jobs",
    operation_id = "download_file",
    params(
        ("id" = i64, Path),
        ("path" = String, Path, description = "The file's path, which may hold slashes."),
        (
            "Range" = Option<String>,
            Header,
            description = "One range of bytes, such as `bytes=1000-`. `If-Range` takes the `ETag`."
        )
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
    Path((id, path)): Path<(JobId, String)>,
    headers: HeaderMap,
) -> Result<Response> {
    let wanted = downloads::wanted(&headers);
    let file = engine.jobs.files.open(&user, id, &path, &wanted).await?;
    Ok(downloads::attachment(&path, file))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct ArchiveFilter {
    /// A folder of the job, or `.` for all its files. The default is all that its run wrote.
    path: Option<String>,
}

/// Download a job's results as a zip.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/archive",
    tag = "jobs",
    operation_id = "download_job_archive",
    params(("id" = i64, Path), ArchiveFilter),
    responses((
        status = 200,
        description = "One folder, with the files in it.",
        content_type = "application/zip"
    ))
)]
pub(super) async fn archive(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    Query(filter): Query<ArchiveFilter>,
) -> Result<Response> {
    let archive = engine
        .jobs
        .files
        .archive(&user, id, filter.path.as_deref())
        .await?;
    Ok(downloads::zip(archive))
}

/// List the images that a job has written.
///
/// While it runs, the list has the newest 100 images of up to 8 MiB each. They appear a second or
/// two after they were written.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/images",
    tag = "jobs",
    operation_id = "list_job_images",
    params(("id" = i64, Path)),
    responses((
        status = 200,
        description = "The images, with the newest last.",
        body = List<Image>
    ))
)]
pub(super) async fn images(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<List<Image>>> {
    Ok(Json(engine.jobs.files.images(&user, id).await?.into()))
}

/// Get an image of a job, in a form that a browser shows.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/images/{*path}",
    tag = "jobs",
    operation_id = "show_job_image",
    params(
        ("id" = i64, Path),
        ("path" = String, Path, description = "The file's path, which may hold slashes.")
    ),
    responses((
        status = 200,
        description = "The image as it is, or as PNG if it is in a Netpbm format.",
        content_type = "image/*"
    ))
)]
pub(super) async fn image(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((id, path)): Path<(JobId, String)>,
) -> Result<Response> {
    let file = engine.jobs.files.open_image(&user, id, &path).await?;
    downloads::image(&engine, &user, &path, file).await
}
