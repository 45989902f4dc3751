//! The routes that let other users look at a job.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use skep_engine::Engine;
use skep_model::{JobId, Share, ShareKind};
use skep_protocol::rest::List;

use crate::http::caller::Caller;
use crate::http::extract::Path;
use crate::http::problem::Result;

/// List those with whom a job is shared.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/shares",
    tag = "jobs",
    operation_id = "list_shares",
    params(("id" = i64, Path)),
    responses((status = 200, description = "The groups, and then the users.", body = List<Share>))
)]
pub(super) async fn list(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<List<Share>>> {
    Ok(Json(engine.jobs.sharing.list(&user, id).await?.into()))
}

/// Share a job with a user or a group.
///
/// They can then see the job with its log, files, findings and profile, and can do nothing to it.
/// They do not get its spec's `env`, `qsub`, `sbatch` and `mail_to`. An array is shared with all of
/// its members.
#[utoipa::path(
    put,
    path = "/api/v1/jobs/{id}/shares/{kind}/{name}",
    tag = "jobs",
    operation_id = "share_job",
    params(("id" = i64, Path), ("kind" = ShareKind, Path), ("name" = String, Path)),
    responses((status = 200, description = "All of the job's shares.", body = List<Share>))
)]
pub(super) async fn add(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((id, kind, name)): Path<(JobId, ShareKind, String)>,
) -> Result<Json<List<Share>>> {
    let shares = engine
        .jobs
        .sharing
        .add(&user, id, Share { kind, name })
        .await?;
    Ok(Json(shares.into()))
}

/// Stop sharing a job with a user or a group.
///
/// This also closes the sockets on which they follow the job.
#[utoipa::path(
    delete,
    path = "/api/v1/jobs/{id}/shares/{kind}/{name}",
    tag = "jobs",
    operation_id = "unshare_job",
    params(("id" = i64, Path), ("kind" = ShareKind, Path), ("name" = String, Path)),
    responses((status = 204, description = "The share is gone."))
)]
pub(super) async fn remove(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((id, kind, name)): Path<(JobId, ShareKind, String)>,
) -> Result<StatusCode> {
    engine
        .jobs
        .sharing
        .remove(&user, id, Share { kind, name })
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
