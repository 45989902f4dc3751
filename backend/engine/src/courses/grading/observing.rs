//! Reads what an ended job printed, wrote and did, for the checks to judge.

use skep_courses::BuildFailure;
use skep_courses::judging::{MAX_OUTPUT_BYTES, NoOutput, Observed, Output, text_of};
use skep_model::{Content, FileOrigin, FilePath, Job, Launch, Phase, Role, Stream, User};
use skep_store::Lease;

use super::Services;
use super::jobs::from_top;
use crate::support::blocking;
use crate::{Error, Result};

const READ_BYTES: u64 = 256 << 10;
/// A report keeps about this much of the compiler's messages, and of a run's standard error.
const EXCERPT_BYTES: usize = 8 << 10;
const MAX_MARKS: usize = 100;

/// The owner of a job that checks a hand-in may not look at it, so the grader does as an admin would.
fn inspector(owner: &User) -> User {
    User {
        role: Role::Admin,
        ..owner.clone()
    }
}

impl Services {
    pub(super) async fn build_failure(&self, owner: &User, job: &Job) -> Result<BuildFailure> {
        let mut output = String::new();
        for (_, entry) in self.store.logs.read(job.id, 0, READ_BYTES).await? {
            if entry.attempt == job.build_attempt {
                output += &entry.chunk.text;
            }
        }
        output.truncate(output.floor_char_boundary(EXCERPT_BYTES));

        let mut marks = self.diagnosis.marks(&inspector(owner), job.id).await?;
        marks.truncate(MAX_MARKS);
        let message = job
            .outcome
            .as_ref()
            .map(|outcome| outcome.message.clone())
            .unwrap_or_default();
        Ok(BuildFailure {
            message,
            output,
            marks,
        })
    }

    /// With `output_file`, that file is the run's output in place of what it printed.
    pub(super) async fn observe(
        &self,
        owner: &User,
        job: &Job,
        output_file: Option<&FilePath>,
    ) -> Result<Observed> {
        let (mut output, errors) = self.read_log(job).await?;
        if let Some(path) = output_file {
            output = self.read_result(job, path).await?;
        }

        let inspector = inspector(owner);
        let mut marks = self.diagnosis.marks(&inspector, job.id).await?;
        marks.truncate(MAX_MARKS);
        Ok(Observed {
            outcome: job.outcome.clone().expect("the job has ended"),
            output,
            errors,
            findings: self.diagnosis.findings(&inspector, job.id).await?.findings,
            marks,
            profile: self.store.profiles(job.id).await?.pop(),
        })
    }

    /// Returns the run's standard output, and the end of its standard error.
    async fn read_log(&self, job: &Job) -> Result<(std::result::Result<Output, NoOutput>, String)> {
        // Output that has no rank is the launcher's own, unless the job is a script.
        let rank_of_script = matches!(job.plan.launch, Launch::Shell(_)).then_some(0);
        let mut output = Output::default();
        let mut output_bytes = 0;
        let mut errors = String::new();
        let mut offset = 0;
        loop {
            let entries = self.store.logs.read(job.id, offset, READ_BYTES).await?;
            let Some(&(end, _)) = entries.last() else {
                break;
            };
            offset = end;

            let of_run = entries
                .into_iter()
                .filter(|(_, entry)| entry.phase == Phase::Run && entry.attempt == job.attempt);
            for chunk in of_run.map(|(_, entry)| entry.chunk) {
                match (chunk.stream, chunk.rank.or(rank_of_script)) {
                    (Stream::Stdout, Some(rank)) if output_bytes <= MAX_OUTPUT_BYTES => {
                        output_bytes += chunk.text.len() as u64;
                        *output.0.entry(rank).or_default() += &chunk.text;
                    }
                    (Stream::Stderr, Some(_)) => errors += &chunk.text,
                    _ => {}
                }
            }
            errors.drain(..errors.floor_char_boundary(errors.len().saturating_sub(EXCERPT_BYTES)));
        }

        if output_bytes > MAX_OUTPUT_BYTES {
            return Ok((Err(NoOutput::TooLong), errors));
        }
        Ok((Ok(output), errors))
    }

    async fn read_result(
        &self,
        job: &Job,
        path: &FilePath,
    ) -> Result<std::result::Result<Output, NoOutput>> {
        let path = from_top(&job.plan, path)?;
        let Some((FileOrigin::Output, file)) = self.store.job_file(job.id, path.as_str()).await?
        else {
            return Ok(Err(NoOutput::FileMissing));
        };
        if file.size > MAX_OUTPUT_BYTES {
            return Ok(Err(NoOutput::TooLong));
        }
        let text = text_of(&self.read_content(&file.content()).await?);
        Ok(Ok(Output([(0, text)].into())))
    }

    /// A damaged content is an error, so that it is never mistaken for a wrong answer.
    pub(super) async fn read_content(&self, content: &Content) -> Result<Vec<u8>> {
        let bytes = tokio::fs::read(self.store.blobs.path(&content.digest)).await?;
        if blake3::hash(&bytes).to_hex().as_str() != content.digest.as_str() {
            return Err(Error::internal(format_args!(
                "The stored content {} is damaged.",
                content.digest
            )));
        }
        Ok(bytes)
    }

    /// Stores some bytes for as long as the lease lasts.
    pub(crate) async fn keep_content(&self, lease: &Lease, bytes: Vec<u8>) -> Result<Content> {
        let blobs = self.store.blobs.clone();
        let lease = lease.clone();
        blocking(move || {
            let content = Content {
                digest: (*blake3::hash(&bytes).as_bytes()).into(),
                size: bytes.len() as u64,
            };
            let scratch = blobs.scratch()?;
            let path = scratch.path().join("content");
            std::fs::write(&path, bytes)?;
            lease.keep([(&content.digest, path.as_path())])?;
            Ok(content)
        })
        .await
    }
}
