//! Decides whether a run passes its check, and says why not.

mod any_order;
mod comparison;
mod excerpts;
mod numbers;
mod patterns;
mod rules;
mod speed;
mod traffic;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_model::words::{bytes, count};
use skep_model::{Cause, Finding, Outcome, Profile, SourceMark};

use crate::{Check, Failure};

pub(crate) use excerpts::start_of;
pub use excerpts::{failure, text_of};
pub use speed::speed_points;
pub(crate) use speed::{reaches_best_band, too_slow};

/// A check compares at most this much output.
pub const MAX_OUTPUT_BYTES: u64 = 4 << 20;

/// What a run printed, by rank. A file's text is filed under rank 0.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output(pub BTreeMap<u32, String>);

/// Why a run has no output to compare.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoOutput {
    /// The program did not write the check's file.
    FileMissing,
    TooLong,
}

/// One run of a check, with the placeholders in its arguments and its input filled in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunInput {
    pub ranks: u32,
    pub args: Vec<String>,
    /// The standard input, if the check gives it as text.
    pub text: Option<String>,
    /// This is set only for a seeded check.
    pub seed: Option<u32>,
}

/// All that Skep saw of a run that has ended.
#[derive(Debug, Clone)]
pub struct Observed {
    pub outcome: Outcome,
    pub output: Result<Output, NoOutput>,
    /// The end of the run's standard error.
    pub errors: String,
    pub findings: Vec<Finding>,
    pub marks: Vec<SourceMark>,
    /// A program that never called `MPI_Init` has none.
    pub profile: Option<Profile>,
}

/// Returns why a run does not pass its check, or `None` if it passes.
///
/// The run must succeed, have the right output, and keep the rules, in that order. The right output
/// is the check's `expect`, or else `expected`. With neither, or with a checker, any output will do.
pub fn judge(
    check: &Check,
    run: &RunInput,
    observed: &Observed,
    expected: Option<&Output>,
) -> Option<Failure> {
    let fail = |cause: &str| {
        failure(
            run,
            observed,
            format!("With {}, {cause}", count(run.ranks, "rank")),
        )
    };

    if observed.outcome.cause != Cause::Completed {
        return Some(fail(&format!(
            "the run failed. {}",
            observed.outcome.message
        )));
    }
    let output = match &observed.output {
        Ok(output) => output,
        Err(reason) => return Some(fail(&reason.cause(check))),
    };

    let given = check.expect.clone().map(|text| Output([(0, text)].into()));
    if check.checker.is_none()
        && let Some(expected) = given.as_ref().or(expected)
        && let Some(mismatch) = comparison::compare(check, output, expected)
    {
        return Some(Failure {
            difference: Some(mismatch.difference),
            ..fail(&mismatch.cause)
        });
    }

    let violation = rules::first_violation(check, run.ranks, observed)?;
    let mut failure = fail(&violation.cause);
    failure.marks.splice(..0, violation.marks);
    Some(failure)
}

impl NoOutput {
    fn cause(self, check: &Check) -> String {
        let limit = bytes(MAX_OUTPUT_BYTES);
        match (self, &check.output_file) {
            (Self::FileMissing, Some(path)) => {
                format!("the program did not write the file {path}.")
            }
            (Self::FileMissing, None) => "the program left no output.".into(),
            (Self::TooLong, Some(path)) => {
                format!("the file {path} is larger than the {limit} that a check compares.")
            }
            (Self::TooLong, None) => {
                format!("the program printed more than the {limit} that a check compares.")
            }
        }
    }
}

impl Output {
    /// Returns the ranks' output as one text, with rank 0's first.
    pub fn joined(&self) -> String {
        let mut joined = String::new();
        for text in self.0.values() {
            joined += text;
            if !text.is_empty() && !text.ends_with('\n') {
                joined.push('\n');
            }
        }
        joined
    }
}
