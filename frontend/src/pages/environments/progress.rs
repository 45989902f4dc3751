//! Shows how an environment's build is going, beside a job that waits for it.

use std::collections::VecDeque;
use std::pin::pin;

use askama::Template;
use futures_util::TryStreamExt;
use skep_engine::Engine;
use skep_model::{JobId, User};
use skep_protocol::rest::Job;

const LINES_SHOWN: usize = 12;
/// A package's own code may print without end, and this is read again each second.
const MAX_READ_BYTES: u64 = 1 << 20;

/// The last lines of the log of a job's unbuilt environment.
#[derive(Template)]
#[template(path = "environments/progress.html")]
pub(crate) struct BuildProgress {
    build_job: JobId,
    text: String,
}

impl BuildProgress {
    /// Returns `None` unless the job waits for a build whose log the user may read.
    pub async fn load(engine: &Engine, user: &User, job: &Job) -> Option<Self> {
        let build_job = job.awaited_environment()?;
        let mut outputs = pin!(engine.jobs.logs.read(user, build_job).await.ok()?);

        let mut lines = VecDeque::new();
        let mut offset = 0;
        while offset < MAX_READ_BYTES
            && let Some(part) = outputs.try_next().await.ok()?
        {
            for output in part {
                lines.extend(output.text.lines().map(str::to_owned));
                lines.drain(..lines.len().saturating_sub(LINES_SHOWN));
                offset = output.offset;
            }
        }
        Some(Self {
            build_job,
            text: Vec::from(lines).join("\n"),
        })
    }
}
