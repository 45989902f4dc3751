//! How a job ended.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{JobState, Plan};

/// Why a job ended. Later releases may add causes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Completed,
    BuildFailed,
    ExitCode,
    Signal,
    MpiAbort,
    Deadlock,
    TimeLimit,
    MemoryLimit,
    ProcessLimit,
    OutputLimit,
    FileLimit,
    DiskLimit,
    /// The program succeeded, and some of what it wrote could not be brought back.
    ResultsIncomplete,
    NodeLost,
    /// A node could not start the job, through no fault of the job.
    LaunchFailed,
    Cancelled,
    /// A job that this one waited for can no longer meet the condition.
    Dependency,
    /// Some jobs of the array did not succeed.
    ArrayFailed,
    /// Slurm did not accept the job.
    SlurmRefused,
    /// This client does not know the cause, because it is from a later release.
    #[serde(other)]
    Other,
}

/// How a job ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Outcome {
    pub cause: Cause,
    /// One sentence on what happened.
    pub message: String,
    /// The exit code that ended the job. After a signal, it is 128 plus the signal's number.
    pub exit_code: Option<i32>,
    /// This is present when the build made several programs, or when another build command may be
    /// the right one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub choices: Option<Box<Choices>>,
}

/// Something that Skep could not decide. Submit the job again with the spec's `field` set to one of
/// the `options`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Choices {
    pub field: String,
    pub options: Vec<String>,
}

impl Outcome {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self {
            cause,
            message: message.into(),
            exit_code: None,
            choices: None,
        }
    }

    /// Adds the plan's other builds as choices, if it has any.
    pub fn offering_builds(mut self, plan: &Plan) -> Self {
        if !plan.other_builds.is_empty() {
            self.message +=
                " The project can be built in other ways, and one of those may be the one for MPI.";
            self.choices = Some(Box::new(Choices {
                field: "build".into(),
                options: plan.other_builds.clone(),
            }));
        }
        self
    }

    pub fn with_code(self, code: i32) -> Self {
        Self {
            exit_code: Some(code),
            ..self
        }
    }

    pub fn state(&self) -> JobState {
        match self.cause {
            Cause::Completed => JobState::Succeeded,
            Cause::Cancelled | Cause::Dependency => JobState::Cancelled,
            _ => JobState::Failed,
        }
    }
}
