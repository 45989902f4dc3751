//! The page that shows one of a job's source files as it ran, so that other pages can link to a line.

use askama::Template;
use axum::extract::State;
use skep_engine::Engine;
use skep_model::{Frame, JobId};
use skep_protocol::rest::Job;

use crate::web::extract::{Path, Query, parse_job_id};
use crate::web::page::{Result, html, url_with_query};
use crate::web::session::Visitor;

const MAX_SOURCE_BYTES: u64 = 2 << 20;
const MAX_LINES: usize = 50_000;

#[derive(serde::Deserialize)]
pub(super) struct FileChoice {
    file: String,
}

#[derive(Template)]
#[template(path = "jobs/source.html")]
struct SourcePage {
    visitor: Visitor,
    job: Job,
    path: String,
    /// This is `None` if the file is too large, or is not text.
    text: Option<String>,
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<String>,
    Query(choice): Query<FileChoice>,
) -> Result {
    let user = &visitor.user;
    let job = engine.jobs.lookup.get(user, parse_job_id(&id)?).await?;
    let file = engine
        .jobs
        .files
        .open(user, job.id, &choice.file, &Default::default())
        .await?;
    let bytes = file.read(MAX_SOURCE_BYTES).await?;
    let text = String::from_utf8_lossy(&bytes);
    let is_shown = (bytes.len() as u64) < MAX_SOURCE_BYTES
        && !text.contains('\0')
        && text.lines().count() <= MAX_LINES;
    Ok(html(&SourcePage {
        text: is_shown.then(|| text.trim_start_matches('\u{feff}').to_owned()),
        visitor,
        job,
        path: choice.file,
    }))
}

/// Returns the address of a frame's line, if its file is one of the job's own.
pub(crate) fn line_url(job: JobId, frame: &Frame) -> Option<String> {
    let file = frame
        .file
        .as_deref()
        .filter(|file| !file.starts_with('/'))?;
    let page = url_with_query(&format!("/jobs/{job}/source"), &[("file", file)]);
    Some(format!("{page}#L{}", frame.line?))
}
