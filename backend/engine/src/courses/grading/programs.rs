//! The programs that grading runs: a hand-in, the solution and the teacher's checkers.

use skep_courses::Assignment;
use skep_courses::assignment::{CHECKER_FOLDER, SOLUTION_FOLDER};
use skep_intake::Input;
use skep_intake::environment::NO_ENVIRONMENT;
use skep_model::words::join;
use skep_model::{FilePath, JobFile, JobSpec, Launch, User};

use crate::content::upload::Upload;
use crate::jobs::drafts::{Draft, Drafts};
use crate::support::blocking;
use crate::{Error, Result};

/// Stored files, and how to build them.
#[derive(Clone)]
pub(crate) struct Program {
    pub files: Vec<JobFile>,
    pub spec: JobSpec,
    /// The id of the assignment's environment.
    pub environment: Option<i64>,
    /// A checker may be a script. Any other program is built from source, and Skep starts its ranks.
    pub may_be_script: bool,
}

/// Returns the files beneath a folder, with paths that start from it.
pub(crate) fn files_in(folder: &str, files: &[JobFile]) -> Vec<JobFile> {
    let moved = |file: &JobFile| {
        Some(JobFile {
            path: file.path.beneath(folder)?.parse().ok()?,
            ..file.clone()
        })
    };
    files.iter().filter_map(moved).collect()
}

/// Returns the `environment` of a spec for this assignment. It is always set, so that a hand-in's own
/// `requirements.txt` counts for nothing. The name is never looked up.
pub(crate) fn environment_word(assignment: &Assignment) -> String {
    match assignment.setup.environment_id {
        Some(_) => "assignment".into(),
        None => NO_ENVIRONMENT.into(),
    }
}

impl Program {
    /// `main` is used unless the program has the main file that the assignment names.
    pub fn of_hand_in(assignment: &Assignment, files: Vec<JobFile>, main: &str) -> Self {
        let setup = &assignment.setup;
        let is_present = |name: &&str| files.iter().any(|file| file.path.as_str() == *name);
        let main = setup.main.as_deref().filter(is_present).unwrap_or(main);
        let spec = JobSpec {
            main: Some(main.to_owned()),
            build: setup.build.clone(),
            mpi: setup.mpi.clone(),
            queue: setup.queue.clone(),
            environment: Some(environment_word(assignment)),
            ..JobSpec::default()
        };
        Self {
            files,
            spec,
            environment: setup.environment_id,
            may_be_script: false,
        }
    }

    pub fn of_solution(assignment: &Assignment, folder: &[JobFile]) -> Self {
        Self::of_hand_in(assignment, files_in(SOLUTION_FOLDER, folder), "")
    }

    pub fn of_checker(assignment: &Assignment, folder: &[JobFile], main: &FilePath) -> Self {
        let spec = JobSpec {
            main: Some(main.to_string()),
            queue: assignment.setup.queue.clone(),
            environment: Some(environment_word(assignment)),
            watch: Some(false),
            ..JobSpec::default()
        };
        Self {
            files: files_in(CHECKER_FOLDER, folder),
            spec,
            environment: assignment.setup.environment_id,
            may_be_script: true,
        }
    }
}

/// Unpacks and repairs the upload's files, as for any job.
pub(crate) async fn prepare_files(
    drafts: &Drafts,
    owner: &User,
    mut upload: Upload,
    may_be_script: bool,
) -> Result<(Upload, Vec<Input>)> {
    upload.acquire_permit_to_plan().await;
    let limits = drafts.quotas.unpacking_limits(owner.id).await?;
    blocking(move || {
        let sent = std::mem::take(&mut upload.inputs);
        let mut spec = JobSpec {
            main: Some(String::new()),
            ..JobSpec::default()
        };
        let mut inputs = skep_intake::prepare(&mut spec, sent, &upload.scratch()?, limits)?.inputs;
        if !may_be_script {
            inputs = skep_intake::without_launchers(inputs)?;
        }
        Ok((upload, inputs))
    })
    .await
}

pub(crate) const NO_SOURCE: &str = "There is no program's source among these files. A hand-in or a solution is C, C++, \
    Fortran or Python, with a makefile if it needs one. Compiled programs and job scripts do not count.";

/// A planned job, or a sentence on why its files make no program.
pub(crate) type Drafted = std::result::Result<Draft, String>;

/// Tells a program's own faults from the other reasons for which planning can fail.
pub(crate) fn as_program(planned: Result<Draft>, may_be_script: bool) -> Result<Drafted> {
    let draft = match planned {
        Ok(draft) => draft,
        // A job's owner can answer such a question with a field of the spec, which a student cannot.
        Err(Error::Ambiguous(_, choices)) => {
            let options = join(&choices.options);
            return Ok(Err(format!(
                "Skep cannot tell which of these is the program: {options}. Keep only one of them."
            )));
        }
        Err(error) => return Err(error),
    };

    let plan = &draft.planned.plan;
    let is_from_source = match plan.launch {
        Launch::Python(_) => true,
        Launch::Program(_) | Launch::Built => plan.build.is_some(),
        Launch::Shell(_) => false,
    };
    if !is_from_source && !may_be_script {
        return Ok(Err(NO_SOURCE.into()));
    }
    Ok(Ok(draft))
}
