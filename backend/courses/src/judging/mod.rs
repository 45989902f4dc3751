//! Decides whether a run passes its check, and says why not.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_model::{Finding, Outcome, Profile, SourceMark};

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
