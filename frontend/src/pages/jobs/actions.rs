//! Handles the buttons and the small forms of a job's page.

use axum::extract::State;
use axum::response::Response;
use skep_engine::{Engine, Error};
use skep_model::{JobId, SignalTarget};
use skep_protocol::rest::{Job, SendSignal};

use super::form::{self, JobForm};
use crate::web::extract::{Path, parse_job_id};
use crate::web::forms::{Posted, PostedBody};
use crate::web::once::redirect_with_message;
use crate::web::page::{Result, redirect};

pub(super) fn redirect_to_job(id: JobId) -> Response {
    redirect(&format!("/jobs/{id}"))
}

/// Leads back to the job's page, even if the job started or ended just before the click. Its page
/// then says so.
fn return_to_job(id: JobId, result: skep_engine::Result<Job>) -> Result {
    match result {
        Ok(_) | Err(Error::WrongState(_)) => Ok(redirect_to_job(id)),
        Err(error) => Err(error.into()),
    }
}

pub(super) async fn cancel(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    let id = parse_job_id(&id)?;
    return_to_job(id, engine.jobs.control.cancel(&visitor.user, id).await)
}

pub(super) async fn hold(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    let id = parse_job_id(&id)?;
    return_to_job(id, engine.jobs.control.hold(&visitor.user, id).await)
}

pub(super) async fn release(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    let id = parse_job_id(&id)?;
    return_to_job(id, engine.jobs.control.release(&visitor.user, id).await)
}

pub(super) async fn expedite(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    let id = parse_job_id(&id)?;
    return_to_job(id, engine.jobs.control.expedite(&visitor.user, id).await)
}

pub(super) async fn requeue(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    let id = parse_job_id(&id)?;
    return_to_job(id, engine.jobs.control.requeue(&visitor.user, id).await)
}

pub(super) async fn collect(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    let id = parse_job_id(&id)?;
    let job = engine.jobs.control.collect_again(&visitor.user, id).await?;
    Ok(redirect_to_job(job.id))
}

#[derive(serde::Deserialize)]
pub(super) struct SignalForm {
    #[serde(default)]
    signal: String,
    #[serde(default)]
    to: SignalTarget,
}

pub(super) async fn signal(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, form): Posted<SignalForm>,
) -> Result {
    let user = &visitor.user;
    let job = engine.jobs.lookup.get(user, parse_job_id(&id)?).await?;
    let request = SendSignal {
        signal: form.signal.parse().map_err(Error::from)?,
        to: form.to,
    };
    engine.jobs.control.signal(user, job.id, request).await?;
    Ok(redirect_to_job(job.id))
}

pub(super) async fn change(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    PostedBody(visitor, body): PostedBody,
) -> Result {
    let user = &visitor.user;
    let job = engine.jobs.lookup.get(user, parse_job_id(&id)?).await?;
    let changes = form::change::read_changes(&body, &job)?;
    engine.jobs.control.change(user, job.id, changes).await?;
    Ok(redirect_to_job(job.id))
}

pub(super) async fn rerun(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, form): Posted<JobForm>,
) -> Result {
    let changes = form.to_rerun_changes()?;
    let earlier = parse_job_id(&id)?;
    let job = engine
        .jobs
        .submission
        .rerun(&visitor.user, earlier, changes, None)
        .await?;
    Ok(redirect_to_job(job.id))
}

pub(super) async fn delete(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    engine
        .jobs
        .control
        .delete(&visitor.user, parse_job_id(&id)?)
        .await?;
    Ok(redirect_with_message("/", format!("Deleted job {id}.")))
}
