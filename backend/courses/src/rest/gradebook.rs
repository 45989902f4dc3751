//! Grades, their history, and how a class is doing.

use serde::{Deserialize, Serialize};
use skep_model::{FindingKind, Timestamp, UserName};
use utoipa::ToSchema;

use super::WorkKind;
use crate::grades::Extension;
use crate::{CheckStatus, Slug};

/// One student's grade for one assignment or quiz.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Grade)]
pub struct GradeRow {
    pub user: UserName,
    /// The name of the assignment or of the quiz.
    pub assignment: Slug,
    pub kind: WorkKind,
    pub title: String,
    /// This is 0 while nothing has been graded.
    pub points: f64,
    pub max_points: f64,
    /// Whether anything has been graded, or the points have been adjusted.
    pub graded: bool,
    pub attempts: u32,
    /// The hand-in that counts.
    pub hand_in: Option<i64>,
    pub late_penalty: f64,
    pub adjustment: f64,
}

/// How a class is doing on one assignment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ClassProgress {
    pub students: Vec<StudentProgress>,
    /// The checks, with those that most students fail first.
    pub checks: Vec<CheckProgress>,
    /// The commonest come first.
    pub findings: Vec<CommonFinding>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StudentProgress {
    pub grade: GradeRow,
    /// The student's newest hand-in.
    pub latest: Option<i64>,
    pub latest_at: Option<Timestamp>,
    /// Whether a hand-in of theirs is being graded.
    pub grading: bool,
    /// How the hand-in that counts did in each check.
    pub checks: Vec<(String, CheckStatus)>,
    pub extension: Option<Extension>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CheckProgress {
    pub name: String,
    pub passed: u32,
    pub failed: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CommonFinding {
    pub kind: FindingKind,
    pub students: u32,
    /// The message of one such finding.
    pub example: String,
}

/// Gives some students more time or more attempts. With neither, it takes their extension back.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct NewExtension {
    pub users: Vec<UserName>,
    pub due: Option<Timestamp>,
    pub extra_attempts: u32,
}

/// Adds points to a student's grade, or takes some away.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAdjustment {
    pub user: UserName,
    pub points: f64,
    pub reason: String,
}

/// One entry in the history of a grade.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GradeChange {
    pub at: Timestamp,
    pub user: UserName,
    pub assignment: Slug,
    pub before: Option<f64>,
    pub after: Option<f64>,
    /// This is null if the change came from grading a hand-in.
    pub by: Option<UserName>,
    pub reason: String,
}

/// One place on a leaderboard. The fastest comes first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LeaderboardEntry {
    pub nickname: String,
    /// The program's speed as a share of the solution's.
    pub speed: f64,
    pub is_you: bool,
}

/// A form in which grades can be exported.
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
pub enum GradeFormat {
    Csv,
    Canvas,
    Moodle,
}
