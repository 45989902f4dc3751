//! Handles the forms that share a job, and that take a share back.

use axum::extract::State;
use skep_engine::Engine;
use skep_model::{Share, ShareKind};

use crate::web::extract::{Path, parse_job_id};
use crate::web::forms::Posted;
use crate::web::once::redirect_with_message;
use crate::web::page::Result;

#[derive(serde::Deserialize)]
pub(super) struct ShareForm {
    kind: Option<ShareKind>,
    #[serde(default)]
    name: String,
}

impl From<ShareForm> for Share {
    fn from(form: ShareForm) -> Self {
        Self {
            kind: form.kind.unwrap_or(ShareKind::User),
            name: form.name,
        }
    }
}

pub(super) async fn share(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, form): Posted<ShareForm>,
) -> Result {
    let id = parse_job_id(&id)?;
    let share = Share::from(form);
    let message = format!("Job {id} is shared with {share}.");
    engine.jobs.sharing.add(&visitor.user, id, share).await?;
    Ok(redirect_with_message(&format!("/jobs/{id}"), message))
}

pub(super) async fn unshare(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, form): Posted<ShareForm>,
) -> Result {
    let id = parse_job_id(&id)?;
    let share = Share::from(form);
    let message = format!("Job {id} is no longer shared with {share}.");
    engine.jobs.sharing.remove(&visitor.user, id, share).await?;
    Ok(redirect_with_message(&format!("/jobs/{id}"), message))
}
