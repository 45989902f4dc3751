//! The live report beside the editor, which says how the last run is going.

use askama::Template;
use axum::extract::State;
use skep_api::Upgrade;
use skep_engine::{Engine, Error};
use skep_model::{
    Action, Finding, HotSpot, JobId, JobState, Profile, Severity, SourceMark, User, words,
};
use skep_protocol::rest::{Image, Job};

use crate::pages::environments::progress::BuildProgress;
use crate::pages::jobs::advice::AdviceList;
use crate::pages::jobs::finding::WaitGraph;
use crate::pages::jobs::ranks::RankTable;
use crate::web::extract::{Path, parse_job_id};
use crate::web::live::{Fragment, RenderOn, push};
use crate::web::marks::{MarkWithLine, with_lines};
use crate::web::page::{self, Result};
use crate::web::session::Visitor;

#[derive(Template)]
#[template(path = "editor/report.html")]
struct Report {
    job: Job,
    environment_build: Option<BuildProgress>,
    findings: Vec<Finding>,
    images: Vec<Image>,
    ranks: Option<RankTable>,
    advice: Option<AdviceList>,
    /// The marks with their lines, as JSON, for the editor's script.
    marks: String,
    /// The lines that took much of the computing, in the same form.
    hot_lines: String,
}

#[derive(serde::Serialize)]
struct HotLine {
    #[serde(flatten)]
    mark: MarkWithLine,
    /// The line's part of all computing, from 0 to 1.
    share: f64,
}

/// Returns a mark and a share for each line of the longest launch that is worth shading.
fn hot_marks(launches: &[Profile]) -> (Vec<SourceMark>, Vec<f64>) {
    const LEAST_SHARE: f64 = 0.01;

    let Some(index) = Profile::longest_of(launches) else {
        return Default::default();
    };
    let computing = &launches[index].computing;
    let mark = |spot: &HotSpot| {
        let frame = spot.frame.as_ref()?;
        let share = computing.share_of(spot);
        let mut message = format!("{} of the computing", words::percent(share));
        message.extend(spot.call.as_ref().map(|call| format!(", mostly in {call}")));
        let mark = SourceMark {
            file: frame.file.clone()?,
            line: frame.line?,
            column: None,
            severity: Severity::Warning,
            message,
        };
        (share >= LEAST_SHARE).then_some((mark, share))
    };
    computing.lines.iter().filter_map(mark).unzip()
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

        let launches = jobs.diagnosis.profiles(user, id).await?;
        let advice =
            Profile::longest_of(&launches).and_then(|index| AdviceList::of(id, &launches[index]));
        let (hot_marks, shares) = hot_marks(&launches);
        let hot_marks = with_lines(hot_marks, open).await.into_iter().zip(shares);
        let hot_lines: Vec<HotLine> = hot_marks
            .map(|(mark, share)| HotLine { mark, share })
            .collect();

        Ok(Self {
            environment_build: BuildProgress::load(engine, user, &job).await,
            job,
            findings,
            images: jobs.files.images(user, id).await?,
            ranks: RankTable::of(&ranks),
            advice,
            marks: serde_json::to_string(&marks).map_err(Error::internal)?,
            hot_lines: serde_json::to_string(&hot_lines).map_err(Error::internal)?,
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
            let is_running =
                report.job.state == JobState::Running || report.environment_build.is_some();
            Some(Fragment::new(&report).with_running_clock(is_running))
        }
    };
    Ok(push(upgrade, changes, RenderOn::NewValue, render))
}
