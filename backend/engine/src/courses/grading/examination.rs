//! Puts one program through an assignment's checks.

use std::collections::{BTreeMap, HashMap};

use skep_courses::assignment::{DATA_FOLDER, StandardInput};
use skep_courses::judging::{Output, RunInput, failure, judge};
use skep_courses::{BuildFailure, Check, CheckResult, Failure, Report};
use skep_model::{Content, FilePath, Grading, Job, JobFile, ListedRun};
use skep_store::{AssignmentRecord, Lease, RunKey};

use super::Services;
use super::jobs::{Batch, GradingJobs};
use super::programs::{Program, files_in};
use crate::{Error, Result};

/// A check's standard input has this name in the run's folder, if the check gives it as text.
const INPUT_FILE: &str = ".skep-input";
const SEED_VARIABLE: &str = "SKEP_SEED";

/// One run of one check.
#[derive(Clone)]
pub(super) struct Run<'a> {
    pub check: &'a Check,
    pub input: RunInput,
}

impl Run<'_> {
    pub fn key(&self) -> RunKey {
        RunKey {
            check: self.check.name.clone(),
            ranks: self.input.ranks,
            seed: self.input.seed.unwrap_or(0),
        }
    }

    /// Returns a failure that has nothing to show but its message.
    pub fn failure(&self, message: String) -> Failure {
        Failure {
            ranks: self.input.ranks,
            args: self.input.args.clone(),
            message,
            ..Failure::default()
        }
    }
}

/// Why a check earns nothing.
pub(super) enum Setback {
    /// The program that is examined has failed.
    Failed(Box<Failure>),
    /// The solution or the checker has failed, so nothing is known about the program.
    TeachersFault(Box<Failure>),
    /// The cluster cannot time the program fairly. The text says why.
    CannotTime(String),
}

impl Setback {
    fn into_result(self, check: &Check) -> CheckResult {
        const TEACHERS_FAULT: &str = "The teacher's solution or checker did not work. Tell your teacher, who can grade it again.";
        match self {
            Self::Failed(failure) => CheckResult::failed(check, Some(*failure)),
            Self::TeachersFault(failure) => CheckResult {
                solution_failure: Some(*failure),
                ..CheckResult::not_graded(check, TEACHERS_FAULT.into())
            },
            Self::CannotTime(note) => CheckResult::not_graded(check, note),
        }
    }
}

/// The first setback of each check, by the check's name.
pub(super) type Setbacks = HashMap<String, Setback>;

pub(super) struct Examination<'a> {
    pub jobs: GradingJobs,
    pub assignment: &'a AssignmentRecord,
    /// The files of the assignment's folder.
    pub folder: &'a [JobFile],
    pub checks: Vec<&'a Check>,
    /// This holds the assignment's files, and the contents that are made on the way.
    pub lease: Lease,
    /// What the solution prints in each run.
    pub expected: HashMap<RunKey, Content>,
    /// The program that is examined is the solution, on behalf of its teacher.
    pub is_of_solution: bool,
}

pub(super) fn file_named(name: &str, content: Content) -> Result<JobFile> {
    Ok(JobFile {
        path: name.parse()?,
        digest: content.digest,
        size: content.size,
        executable: false,
        modified_at: None,
    })
}

impl<'a> Examination<'a> {
    pub fn services(&self) -> &Services {
        &self.jobs.services
    }

    pub fn solution(&self) -> Program {
        Program::of_solution(&self.assignment.definition, self.folder)
    }

    /// Each check has a seed of its own, so that a visible one does not give away a hidden one's.
    fn seed(&self, check: &Check) -> u32 {
        let parts = format!(
            "{}/{}/{}",
            self.assignment.seed_secret, self.jobs.owner.id.0, check.name
        );
        let hash = blake3::hash(parts.as_bytes());
        let first_bytes = hash.as_bytes().first_chunk().expect("a hash has 32 bytes");
        // A seed fits a C int, and is never 0.
        1 + u32::from_le_bytes(*first_bytes) % i32::MAX as u32
    }

    pub fn runs_of(&self, check: &'a Check) -> Vec<Run<'a>> {
        check
            .runs(self.seed(check))
            .into_iter()
            .map(|input| Run { check, input })
            .collect()
    }

    pub fn runs(&self) -> Vec<Run<'a>> {
        self.checks
            .iter()
            .flat_map(|check| self.runs_of(check))
            .collect()
    }

    /// `setbacks` has the checks for which the solution gave no output.
    pub async fn report_on(&self, program: &Program, mut setbacks: Setbacks) -> Result<Report> {
        let mut runs = self.runs();
        runs.retain(|run| !setbacks.contains_key(&run.check.name));
        let mut build_failure = None;
        let mut has_built = false;
        for batch in by_build(runs) {
            match self.run(program, &batch).await? {
                Ok(jobs) => {
                    has_built = true;
                    self.judge_runs(&batch, &jobs, &mut setbacks).await?;
                }
                Err(failed) => {
                    for run in &batch {
                        let failure = run.failure(failed.message.clone());
                        setbacks
                            .entry(run.check.name.clone())
                            .or_insert(Setback::Failed(failure.into()));
                    }
                    build_failure.get_or_insert(failed);
                }
            }
            if !has_built {
                return Ok(self.unbuilt(build_failure));
            }
        }

        let mut checks = Vec::new();
        for check in &self.checks {
            checks.push(match setbacks.remove(&check.name) {
                Some(setback) => setback.into_result(check),
                None if check.is_timed() => match self.time(program, check).await? {
                    Ok(speeds) => CheckResult::timed(check, speeds),
                    Err(setback) => setback.into_result(check),
                },
                None => CheckResult::passed(check),
            });
        }
        Ok(Report {
            build_failure: None,
            checks,
        })
    }

    fn unbuilt(&self, build_failure: Option<BuildFailure>) -> Report {
        let checks = self
            .checks
            .iter()
            .map(|check| CheckResult::failed(check, None));
        Report {
            build_failure,
            checks: checks.collect(),
        }
    }

    /// Returns a run's data files. A program finds each both in `data/` and beside itself.
    pub fn data_files(&self, check: &Check) -> Result<Vec<JobFile>> {
        let mut files = files_in(DATA_FOLDER, self.folder);
        files.retain(|file| check.files.contains(&file.path));
        let mut in_folder = Vec::new();
        for file in &files {
            in_folder.push(JobFile {
                path: format!("{DATA_FOLDER}/{}", file.path).parse()?,
                ..file.clone()
            });
        }
        Ok(skep_model::overlay(files, &in_folder))
    }

    pub async fn listed_run(&self, run: &Run<'_>) -> Result<ListedRun> {
        let check = run.check;
        let mut files = self.data_files(check)?;
        let mut stdin: Option<FilePath> = None;
        if let Some(text) = &run.input.text {
            let content = self
                .services()
                .keep_content(&self.lease, text.clone().into_bytes())
                .await?;
            let file = file_named(INPUT_FILE, content)?;
            stdin = Some(file.path.clone());
            files.push(file);
        } else if let Some(StandardInput::File(path)) = &check.input {
            stdin = Some(format!("{DATA_FOLDER}/{path}").parse()?);
        }

        let seed = run
            .input
            .seed
            .map(|seed| (SEED_VARIABLE.to_owned(), seed.to_string()));
        Ok(ListedRun {
            ranks: run.input.ranks,
            nodes: check.nodes.map(|nodes| nodes.min(run.input.ranks)),
            threads: check.threads,
            gpus: check.gpus.clone(),
            time_limit_s: check.time_limit_s,
            args: run.input.args.clone(),
            env: BTreeMap::from_iter(seed),
            stdin,
            files,
        })
    }

    /// The runs must all be strict, or none of them.
    pub async fn batch<'p>(&self, program: &'p Program, runs: &[Run<'_>]) -> Result<Batch<'p>> {
        let mut listed = Vec::new();
        for run in runs {
            listed.push(self.listed_run(run).await?);
        }
        Ok(Batch {
            program,
            runs: listed,
            is_strict: runs.iter().any(|run| run.check.strict),
            purpose: Grading::Results,
            hosts: Vec::new(),
            output_files: self
                .checks
                .iter()
                .filter_map(|check| check.output_file.clone())
                .collect(),
        })
    }

    pub async fn run(&self, program: &Program, runs: &[Run<'_>]) -> Result<super::jobs::Ended> {
        self.jobs.run(self.batch(program, runs).await?).await
    }

    pub async fn expected_output(&self, run: &Run<'_>) -> Result<Option<Output>> {
        let Some(content) = self.expected.get(&run.key()) else {
            return Ok(None);
        };
        let json = self.services().read_content(content).await?;
        serde_json::from_slice(&json)
            .map(Some)
            .map_err(Error::internal)
    }

    /// Adds a setback for each check that one of these runs fails.
    pub async fn judge_runs(
        &self,
        runs: &[Run<'a>],
        jobs: &[Job],
        setbacks: &mut Setbacks,
    ) -> Result<()> {
        let services = self.services();
        let mut for_checkers = Vec::new();
        for (run, job) in runs.iter().zip(jobs) {
            if setbacks.contains_key(&run.check.name) {
                continue;
            }

            let _permit = services
                .limits
                .comparisons
                .acquire(self.jobs.owner.id)
                .await;
            let observed = services
                .observe(&self.jobs.owner, job, run.check.output_file.as_ref())
                .await?;
            let expected = self.expected_output(run).await?;
            let check = run.check.clone();
            let input = run.input.clone();
            let (observed, verdict) = crate::support::blocking(move || {
                let verdict = judge(&check, &input, &observed, expected.as_ref());
                Ok((observed, verdict))
            })
            .await?;

            if let Some(failure) = verdict {
                setbacks.insert(run.check.name.clone(), Setback::Failed(failure.into()));
            } else if run.check.checker.is_some() {
                let output = observed
                    .output
                    .as_ref()
                    .map(Output::joined)
                    .unwrap_or_default();
                let if_refused = failure(&run.input, &observed, String::new());
                for_checkers.push(self.case_for_checker(run, output, if_refused).await?);
            }
        }
        self.ask_checkers(for_checkers, setbacks).await
    }
}

/// Strict mode needs a build of its own, so its runs make a second batch.
pub(super) fn by_build(runs: Vec<Run<'_>>) -> impl Iterator<Item = Vec<Run<'_>>> {
    let (strict, plain): (Vec<_>, Vec<_>) = runs.into_iter().partition(|run| run.check.strict);
    [plain, strict]
        .into_iter()
        .filter(|batch| !batch.is_empty())
}
