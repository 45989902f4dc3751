//! Finds out what the solution prints, which is what a hand-in is compared with.

use skep_courses::Failure;
use skep_courses::judging::{failure, judge};
use skep_model::Content;
use skep_store::RunKey;

use super::examination::{Examination, Run, Setback, Setbacks, by_build};
use crate::{Error, Result};

impl<'a> Examination<'a> {
    pub fn runs_that_need_the_solution(&self) -> Vec<Run<'a>> {
        let mut runs = self.runs();
        runs.retain(|run| run.check.needs_solution_output());
        runs
    }

    /// Takes the outputs that are stored, and runs the solution for the others.
    pub async fn find_expectations(&mut self) -> Result<Setbacks> {
        let (seeded, common): (Vec<_>, Vec<_>) = self
            .runs_that_need_the_solution()
            .into_iter()
            .partition(|run| run.check.seeded);
        let services = self.jobs.services.clone();
        let mut setbacks = Setbacks::new();

        // A whole class may need the same outputs at once, and one run of the solution serves them
        // all. That run may wait long in the queue, so nobody waits for it who does not need it.
        let missing = self.load_stored(common).await?;
        if !missing.is_empty() {
            let _turn = services.solution_runs.lock(self.assignment.id).await;
            self.load_or_make(missing, &mut setbacks).await?;
        }

        self.load_or_make(seeded, &mut setbacks).await?;
        Ok(setbacks)
    }

    /// Returns the runs whose output is not stored.
    async fn load_stored(&mut self, runs: Vec<Run<'a>>) -> Result<Vec<Run<'a>>> {
        let store = self.services().store.clone();
        let mut missing = Vec::new();
        for run in runs {
            let stored = store.expected_output(self.assignment, &run.key()).await?;
            if let Some(content) = &stored {
                self.lease.hold(&content.digest);
            }
            match stored {
                // A content that is damaged is made again.
                Some(content) if self.services().read_content(&content).await.is_ok() => {
                    self.expected.insert(run.key(), content);
                }
                _ => missing.push(run),
            }
        }

        Ok(missing)
    }

    async fn load_or_make(&mut self, runs: Vec<Run<'a>>, setbacks: &mut Setbacks) -> Result<()> {
        let missing = self.load_stored(runs).await?;
        if !missing.is_empty() {
            let made = self.run_solution(missing, setbacks).await?;
            self.services()
                .store
                .save_expected_outputs(self.assignment, &made)
                .await?;
        }
        Ok(())
    }

    /// Adds the outputs to those that are expected, and also returns them.
    pub async fn run_solution(
        &mut self,
        runs: Vec<Run<'a>>,
        setbacks: &mut Setbacks,
    ) -> Result<Vec<(RunKey, Content)>> {
        let solution = self.solution();
        let mut made = Vec::new();
        for batch in by_build(runs) {
            let ended = self.run(&solution, &batch).await?;
            for (place, run) in batch.iter().enumerate() {
                let output = match &ended {
                    Ok(jobs) => self.keep_output(run, &jobs[place]).await?,
                    Err(failed) => Err(Failure {
                        errors: failed.output.clone(),
                        ..run.failure(failed.message.clone())
                    }),
                };
                match output {
                    Ok(content) => made.push((run.key(), content)),
                    Err(failure) => {
                        setbacks
                            .entry(run.check.name.clone())
                            .or_insert(Setback::TeachersFault(failure.into()));
                    }
                }
            }
        }
        self.expected.extend(made.iter().cloned());
        Ok(made)
    }

    async fn keep_output(
        &self,
        run: &Run<'_>,
        job: &skep_model::Job,
    ) -> Result<std::result::Result<Content, Failure>> {
        let services = self.services();
        let _permit = services
            .limits
            .comparisons
            .acquire(self.jobs.owner.id)
            .await;
        let observed = services
            .observe(&self.jobs.owner, job, run.check.output_file.as_ref())
            .await?;
        if let Some(failure) = judge(run.check, &run.input, &observed, None) {
            return Ok(Err(failure));
        }
        let Ok(output) = &observed.output else {
            return Ok(Err(failure(
                &run.input,
                &observed,
                "Its output is missing or too long.".into(),
            )));
        };
        let json = serde_json::to_vec(output).map_err(Error::internal)?;
        Ok(Ok(services.keep_content(&self.lease, json).await?))
    }
}
