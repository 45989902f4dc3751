//! The countdown of a running job, with the form that asks for more time. Any page may show it.

use std::time::{Duration, SystemTime};

use askama::Template;
use axum::extract::State;
use skep_engine::{Engine, Error};
use skep_model::{Action, JobId, parse_duration, words};
use skep_protocol::rest::Job;

use crate::web::extract::{Path, parse_job_id};
use crate::web::forms::Posted;
use crate::web::once::redirect_with_message;
use crate::web::page::Result;
use crate::web::session::FormTokens;

#[derive(Template)]
#[template(path = "jobs/time_left.html")]
pub(crate) struct TimeLeft {
    job: JobId,
    pub left: Duration,
    may_extend: bool,
    form_tokens: FormTokens,
}

impl TimeLeft {
    /// Returns `None` unless the job is running towards a time limit of its own.
    pub fn of(job: &Job, form_tokens: &FormTokens) -> Option<Self> {
        Some(Self {
            job: job.id,
            left: job.time_limit_at()?.since(SystemTime::now().into()),
            may_extend: job.actions.contains(&Action::Extend),
            form_tokens: form_tokens.clone(),
        })
    }

    /// Writes the time as `countdown.ts` does, which takes over from here.
    pub fn clock(&self) -> String {
        let seconds = self.left.as_secs();
        format!(
            "{}:{:02}:{:02}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        )
    }
}

#[derive(serde::Deserialize)]
pub(super) struct ExtensionForm {
    #[serde(default)]
    time: String,
}

pub(super) async fn extend(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, form): Posted<ExtensionForm>,
) -> Result {
    let user = &visitor.user;
    let id = engine.jobs.lookup.get(user, parse_job_id(&id)?).await?.id;
    let extra_s = parse_duration(&form.time).map_err(Error::from)?;
    let job = engine.jobs.control.extend(user, id, extra_s).await?;

    let limit = words::seconds(job.time_limit_s);
    Ok(redirect_with_message(
        &format!("/jobs/{id}"),
        format!("Job {id} now has a time limit of {limit}."),
    ))
}
