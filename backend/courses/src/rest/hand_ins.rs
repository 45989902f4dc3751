//! Hand-ins, their comments, and regrades.

use serde::{Deserialize, Serialize};
use skep_model::{FilePath, Timestamp, UserName};
use utoipa::ToSchema;

use crate::{BuildFailure, CheckResult, Slug};

/// Why a program was sent to an assignment's checks.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HandInKind {
    /// It runs every check, uses an attempt and counts towards the grade.
    HandIn,
    /// It runs only the visible checks, and counts for nothing.
    Check,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HandInState {
    Grading,
    Graded,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HandIn {
    pub id: i64,
    pub course: Slug,
    pub assignment: Slug,
    pub user: UserName,
    pub kind: HandInKind,
    /// Which of the student's attempts this is. It is null for a check.
    pub attempt: Option<u32>,
    pub handed_in_at: Timestamp,
    pub state: HandInState,
    /// A sentence on how far the grading is, or on what it waits for.
    pub progress: Option<String>,
    /// The points, less `late_penalty`. It is null until the hand-in is graded.
    pub points: Option<f64>,
    pub max_points: f64,
    /// The points that it loses for being late.
    pub late_penalty: f64,
    /// Whether this is the hand-in that gives the student's grade.
    pub counts: bool,
    pub build_failure: Option<BuildFailure>,
    pub checks: Vec<CheckResult>,
    pub files: Vec<FilePath>,
    pub comments: Vec<Comment>,
}

/// A teacher's or an assistant's remark on a line of a hand-in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = LineComment)]
pub struct Comment {
    pub id: i64,
    pub file: FilePath,
    pub line: u32,
    pub text: String,
    pub by: UserName,
    pub at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewComment {
    pub file: FilePath,
    pub line: u32,
    pub text: String,
}

/// A second grading of a class's hand-ins, whose results are held back until they are applied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Regrade {
    /// The hand-ins that have yet to be graded again.
    pub waiting: u32,
    /// The hand-ins whose new results are ready. With none of either, there is no regrade.
    pub ready: u32,
    /// The students whose grades the ready results would change.
    pub changes: Vec<RegradeChange>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RegradeChange {
    pub user: UserName,
    pub before: Option<f64>,
    pub after: Option<f64>,
}
