//! The live report beside the editor, which says how the last run is going.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::State;
use skep_api::Upgrade;
use skep_engine::{Engine, Error};
use skep_model::{Action, Finding, JobId, JobState, SourceMark, User};
use skep_protocol::rest::{Image, Job};

use crate::pages::jobs::finding::WaitGraph;
use crate::pages::jobs::ranks::RankTable;
use crate::web::extract::{Path, parse_job_id};
use crate::web::live::{Fragment, RenderOn, push};
use crate::web::page::{self, Result};
use crate::web::session::Visitor;

const MAX_SOURCES_READ: usize = 20;
const MAX_SOURCE_BYTES: u64 = 2 << 20;
const MAX_LINE_CHARS: usize = 1000;

#[derive(Template)]
#[template(path = "editor/report.html")]
struct Report {
    job: Job,
    findings: Vec<Finding>,
    images: Vec<Image>,
    ranks: Option<RankTable>,
    /// A list of [`MarkWithLine`] as JSON, for the editor's script.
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
        let marks = with_lines(engine, user, id, marks).await;

        Ok(Self {
            job,
            findings,
            images: jobs.files.images(user, id).await?,
            ranks: RankTable::of(&ranks),
            marks: serde_json::to_string(&marks).map_err(Error::internal)?,
        })
    }
}

/// A mark, with its line as that was when the job ran. The editor's file may have changed since.
#[derive(serde::Serialize)]
struct MarkWithLine {
    #[serde(flatten)]
    mark: SourceMark,
    text: Option<String>,
    lines_in_file: usize,
}

async fn with_lines(
    engine: &Engine,
    user: &User,
    id: JobId,
    marks: Vec<SourceMark>,
) -> Vec<MarkWithLine> {
    let mut sources: BTreeMap<String, String> = BTreeMap::new();
    let mut marks_with_lines = Vec::new();
    for mark in marks {
        if sources.len() < MAX_SOURCES_READ && !sources.contains_key(&mark.file) {
            let source = read_source(engine, user, id, &mark.file).await;
            sources.insert(mark.file.clone(), source.unwrap_or_default());
        }

        let source = sources.get(&mark.file).map_or("", String::as_str);
        let line = source.lines().nth((mark.line as usize).saturating_sub(1));
        marks_with_lines.push(MarkWithLine {
            text: line.map(|line| line.chars().take(MAX_LINE_CHARS).collect()),
            lines_in_file: source.split('\n').count(),
            mark,
        });
    }
    marks_with_lines
}

async fn read_source(engine: &Engine, user: &User, id: JobId, path: &str) -> Option<String> {
    let file = engine
        .jobs
        .files
        .open(user, id, path, &Default::default())
        .await
        .ok()?;
    let bytes = file.read(MAX_SOURCE_BYTES).await.ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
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
