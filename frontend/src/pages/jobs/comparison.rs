//! The page that compares the profiles of two jobs.

use askama::Template;
use axum::extract::State;
use skep_engine::{Engine, Error};
use skep_model::{Comparison, JobId};
use skep_protocol::rest::Job;

use crate::web::extract::{Path, Query, parse_job_id};
use crate::web::forms::parse;
use crate::web::page::{Result, html};
use crate::web::session::Visitor;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct OtherJob {
    with: String,
}

#[derive(Template)]
#[template(path = "jobs/comparison.html")]
struct ComparisonPage {
    visitor: Visitor,
    job: Job,
    other: Option<JobId>,
    /// The ids and the names of the visitor's newest jobs that have a profile.
    choices: Vec<(JobId, String)>,
    /// Without a comparison, this says why there is none.
    comparison: std::result::Result<Comparison, String>,
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<String>,
    Query(query): Query<OtherJob>,
) -> Result {
    let user = &visitor.user;
    let diagnosis = &engine.jobs.diagnosis;
    let job = engine.jobs.lookup.get(user, parse_job_id(&id)?).await?;
    let other = match parse::given(&query.with) {
        Some(other) => Some(parse_job_id(other)?),
        None => diagnosis.suggested_comparison(user, job.id).await?,
    };
    let comparison = match diagnosis.comparison(user, job.id, other).await {
        Err(problem @ Error::Invalid(_)) => Err(problem.to_string()),
        comparison => Ok(comparison?),
    };

    let mut choices = diagnosis.comparable_jobs(user).await?;
    choices.retain(|(choice, _)| *choice != job.id);
    Ok(html(&ComparisonPage {
        visitor,
        job,
        other,
        choices,
        comparison,
    }))
}
