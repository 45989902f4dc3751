//! The live report beside the editor, which says how the last run is going.

use askama::Template;
use axum::extract::State;
use skep_api::Upgrade;
use skep_engine::{Engine, Error};
use skep_model::{Action, Finding, JobId, JobState, User};
use skep_protocol::rest::{Image, Job};

use crate::pages::jobs::finding::WaitGraph;
use crate::pages::jobs::ranks::RankTable;
use crate::web::extract::{Path, parse_job_id};
use crate::web::live::{Fragment, RenderOn, push};
use crate::web::marks::with_lines;
use crate::web::page::{self, Result};
use crate::web::session::Visitor;

#[derive(Template)]
#[template(path = "editor/report.html")]
struct Report {
    job: Job,
    findings: Vec<Finding>,
    images: Vec<Image>,
    ranks: Option<RankTable>,
    /// The marks with their lines, as JSON, for the editor's script.
    marks: String,
}

impl Report {
    async fn load(engine: &Engine, user: &User, id: JobId) -> skep_engine::Result<Self> {
        let jobs = &engine.jobs;
        let job = jobs.lookup.get(user, id).await?;
        let findings = jobs.diagnosis.findings(user, id).await?.findings;
        let ranks = jobs.diagnosis.ranks(user, id).await?;

        let mut marks = Vec::new();
        if job.state.is_final() || !findings.is_empty() {
            marks = jobs.diagnosis.marks(user, id).await?;
        }
        let open = |path: String| async move {
            jobs.files.open(user, id, &path, &Default::default()).await
        };
        let marks = with_lines(marks, open).await;

        Ok(Self {
            job,
            findings,
            images: jobs.files.images(user, id).await?,
            ranks: RankTable::of(&ranks),
            marks: serde_json::to_string(&marks).map_err(Error::internal)?,
        })
    }
}

pub(super) async fn live(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<String>,
    upgrade: Upgrade,
) -> Result {
    let job = engine
        .jobs
        .lookup
        .get(&visitor.user, parse_job_id(&id)?)
        .await?;
    let id = job.id;
    let changes = engine.jobs.lookup.watch(id);
    let render = move || {
        let engine = engine.clone();
        let user = visitor.user.clone();
        async move {
            let report = Report::load(&engine, &user, id).await.ok()?;
            let is_running = report.job.state == JobState::Running;
            Some(Fragment::new(&report).with_running_clock(is_running))
        }
    };
    Ok(push(upgrade, changes, RenderOn::NewValue, render))
}
