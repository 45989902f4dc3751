//! Has the teacher's own checker judge an output. It runs as a job of its own, so the student's
//! program never shares a sandbox with it or with the expected output.

use std::collections::BTreeMap;

use skep_courses::Failure;
use skep_courses::judging::Output;
use skep_model::words::count;
use skep_model::{Cause, FilePath, Grading, Job, ListedRun, overlay};

use super::examination::{Examination, Run, Setback, Setbacks, file_named};
use super::jobs::Batch;
use super::programs::Program;
use crate::Result;

const OUTPUT_FILE: &str = "output.txt";
const EXPECTED_FILE: &str = "expected.txt";
const INPUT_FILE: &str = "input.txt";
const RANKS_VARIABLE: &str = "SKEP_CHECK_RANKS";
/// A checker may take this long, or as long as the program may if that is longer.
const TIME_LIMIT_S: u32 = 60;
const MAX_FEEDBACK_CHARS: usize = 1000;

/// One output that a checker is to judge.
pub(super) struct Case<'a> {
    run: Run<'a>,
    checkers_run: ListedRun,
    /// The feedback if the checker refuses the output, apart from its message.
    if_refused: Failure,
}

impl<'a> Examination<'a> {
    pub async fn case_for_checker(
        &self,
        run: &Run<'a>,
        output: String,
        if_refused: Failure,
    ) -> Result<Case<'a>> {
        let expected = match &run.check.expect {
            Some(text) => text.clone(),
            None => self
                .expected_output(run)
                .await?
                .unwrap_or_default()
                .joined(),
        };
        let mut texts = vec![(OUTPUT_FILE, output), (EXPECTED_FILE, expected)];
        texts.extend(run.input.text.clone().map(|text| (INPUT_FILE, text)));
        let mut files = Vec::new();
        for (name, text) in texts {
            let content = self
                .services()
                .keep_content(&self.lease, text.into_bytes())
                .await?;
            files.push(file_named(name, content)?);
        }

        let programs_run = self.listed_run(run).await?;
        let mut env = programs_run.env;
        env.insert(RANKS_VARIABLE.into(), run.input.ranks.to_string());
        let checkers_run = ListedRun {
            ranks: 1,
            nodes: None,
            threads: 1,
            gpus: None,
            time_limit_s: TIME_LIMIT_S.max(run.check.time_limit_s),
            args: [OUTPUT_FILE.into(), EXPECTED_FILE.into()]
                .into_iter()
                .chain(programs_run.args)
                .collect(),
            env,
            stdin: None,
            files: overlay(programs_run.files, &files),
        };
        Ok(Case {
            run: run.clone(),
            checkers_run,
            if_refused,
        })
    }

    pub async fn ask_checkers(&self, cases: Vec<Case<'a>>, setbacks: &mut Setbacks) -> Result<()> {
        let mut by_checker: BTreeMap<&FilePath, Vec<Case>> = BTreeMap::new();
        for case in cases {
            if let Some(checker) = &case.run.check.checker {
                by_checker.entry(checker).or_default().push(case);
            }
        }

        for (checker, cases) in by_checker {
            let batch = Batch {
                program: &Program::of_checker(&self.assignment.definition, self.folder, checker),
                runs: cases.iter().map(|case| case.checkers_run.clone()).collect(),
                is_strict: false,
                purpose: Grading::Results,
                hosts: Vec::new(),
                output_files: Vec::new(),
            };
            let ended = self.jobs.run(batch).await?;
            for (place, case) in cases.into_iter().enumerate() {
                let name = case.run.check.name.clone();
                let setback = match &ended {
                    Ok(jobs) => self.verdict_of(&jobs[place], case).await?,
                    Err(failed) => {
                        let failure = case.run.failure(format!(
                            "The checker {checker} was not built. {}",
                            failed.message
                        ));
                        Some(Setback::TeachersFault(
                            Failure {
                                errors: failed.output.clone(),
                                ..failure
                            }
                            .into(),
                        ))
                    }
                };
                if let Some(setback) = setback {
                    setbacks.entry(name).or_insert(setback);
                }
            }
        }
        Ok(())
    }

    /// An output that crashes the checker is refused like any other. The checker's standard error
    /// is not passed on, since a traceback quotes its source.
    async fn verdict_of(&self, job: &Job, case: Case<'_>) -> Result<Option<Setback>> {
        let observed = self.services().observe(&self.jobs.owner, job, None).await?;
        if observed.outcome.cause == Cause::Completed {
            return Ok(None);
        }

        let printed = observed
            .output
            .as_ref()
            .map(Output::joined)
            .unwrap_or_default();
        let feedback: String = printed.trim().chars().take(MAX_FEEDBACK_CHARS).collect();
        let ranks = count(case.run.input.ranks, "rank");
        let mut failure = case.if_refused;
        failure.message =
            format!("With {ranks}, the checker did not accept the output. {feedback}")
                .trim_end()
                .into();
        if self.is_of_solution {
            failure.errors = observed.errors;
        }
        Ok(Some(Setback::Failed(failure.into())))
    }
}
