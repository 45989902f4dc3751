//! The results of one hand-in's checks. They stand alone, since the jobs behind them are deleted.

use serde::{Deserialize, Serialize};
use skep_model::{Finding, SourceMark};
use utoipa::ToSchema;

use crate::Check;
use crate::grades::rounded;
use crate::judging::{reaches_best_band, speed_points, too_slow};

/// What the checks made of one program.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = CheckReport)]
pub struct Report {
    /// This is present if the program could not be built. Every check has then failed.
    pub build_failure: Option<BuildFailure>,
    pub checks: Vec<CheckResult>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BuildFailure {
    pub message: String,
    /// The start of what the compiler printed.
    pub output: String,
    pub marks: Vec<SourceMark>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckStatus {
    Passed,
    /// The program is right, but too slow for all of the check's points.
    Partial,
    Failed,
    /// The check could not be made, through no fault of the program. A regrade tries again.
    NotGraded,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CheckResult {
    pub name: String,
    pub hidden: bool,
    pub status: CheckStatus,
    /// Whether `status` is `passed`.
    pub passed: bool,
    pub points: f64,
    pub max_points: f64,
    /// The run with the fewest ranks that failed. Students do not get it for a hidden check.
    pub failure: Option<Failure>,
    /// The times of a timed check, for each number of ranks. Students do not get them for a hidden
    /// check.
    pub speeds: Vec<Speed>,
    /// Why the check was not graded. It tells nothing of the check or of the solution.
    pub note: Option<String>,
    /// How the solution failed, if that is why. Only teachers and assistants get it.
    pub solution_failure: Option<Failure>,
}

/// Why one run did not pass.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = CheckFailure)]
pub struct Failure {
    pub ranks: u32,
    /// A sentence that names the number of ranks, and says what went wrong.
    pub message: String,
    pub args: Vec<String>,
    /// The start of the run's standard input.
    pub input: Option<String>,
    pub difference: Option<Difference>,
    pub findings: Vec<Finding>,
    /// The lines of the program's own source that the failure is about.
    pub marks: Vec<SourceMark>,
    /// The start of the output that was compared.
    pub output: String,
    /// The end of the run's standard error.
    pub errors: String,
}

/// The first line at which the output is not what was expected.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// This is set if each rank's output is compared by itself.
    pub rank: Option<u32>,
    /// The line's number in the program's output. It is null for a line that may be anywhere and
    /// is missing.
    pub line: Option<u32>,
    /// This is null if the program printed a line too many.
    pub expected: Option<String>,
    /// This is null if the line is missing.
    pub actual: Option<String>,
}

/// The median times of a program and of the solution, from their start to their end.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Speed {
    pub ranks: u32,
    pub seconds: f64,
    pub solution_seconds: f64,
}

impl CheckResult {
    pub fn passed(check: &Check) -> Self {
        Self::new(check, CheckStatus::Passed, check.points)
    }

    /// There is no `failure` if the program never ran, because it could not be built.
    pub fn failed(check: &Check, failure: Option<Failure>) -> Self {
        Self {
            failure,
            ..Self::new(check, CheckStatus::Failed, 0.0)
        }
    }

    /// Gives the result of a timed check whose runs were all right. A program that is too slow for
    /// any band fails, with a failure that says so.
    pub fn timed(check: &Check, speeds: Vec<Speed>) -> Self {
        let points = speed_points(check, &speeds);
        let result = if reaches_best_band(check, &speeds) {
            Self::passed(check)
        } else if points > 0.0 {
            Self::new(check, CheckStatus::Partial, points)
        } else {
            Self::failed(check, too_slow(check, &speeds))
        };
        Self { speeds, ..result }
    }

    pub fn not_graded(check: &Check, note: String) -> Self {
        Self {
            note: Some(note),
            ..Self::new(check, CheckStatus::NotGraded, 0.0)
        }
    }

    fn new(check: &Check, status: CheckStatus, points: f64) -> Self {
        Self {
            name: check.name.clone(),
            hidden: check.hidden,
            status,
            passed: status == CheckStatus::Passed,
            points,
            max_points: check.points,
            failure: None,
            speeds: Vec::new(),
            note: None,
            solution_failure: None,
        }
    }
}

impl Speed {
    /// Returns the program's speed as a share of the solution's. Above 1, the program is faster.
    pub fn share(&self) -> f64 {
        self.solution_seconds / self.seconds
    }
}

impl Report {
    pub fn points(&self) -> f64 {
        rounded(self.checks.iter().map(|check| check.points).sum())
    }

    pub fn max_points(&self) -> f64 {
        rounded(self.checks.iter().map(|check| check.max_points).sum())
    }

    /// Takes out all that a student may not see. Every report passes through here on its way to one.
    pub fn for_student(mut self) -> Self {
        for check in &mut self.checks {
            check.solution_failure = None;
            if check.hidden {
                check.failure = None;
                check.speeds.clear();
            }
        }
        self
    }
}
