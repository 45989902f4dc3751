//! An assignment: when it is open, how its programs are built, and its checks.

mod checks;
mod data;
mod describe;
mod document;
mod folder;
mod rules;
mod runs;
mod schedule;
mod skeleton;

use serde::{Deserialize, Serialize};
use skep_model::{FilePath, Timestamp};
use utoipa::ToSchema;

use crate::grades::rounded;

pub use folder::{Folder, ReadAssignment, read_folder};
pub use schedule::with_schedule;
pub use skeleton::skeleton;

/// The file that defines an assignment.
pub const DEFINITION_FILE: &str = "assignment.toml";
/// The file that holds the task, in Markdown.
pub const TASK_FILE: &str = "README.md";
pub const STARTER_FOLDER: &str = "starter";
pub const SOLUTION_FOLDER: &str = "solution";
pub const DATA_FOLDER: &str = "data";
pub const CHECKER_FOLDER: &str = "checker";

/// What an assignment's folder says, with every default filled in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub title: String,
    /// The task, in Markdown.
    pub task: String,
    pub schedule: Schedule,
    /// Whether students may compare their speed, under nicknames.
    pub leaderboard: bool,
    pub setup: JobSetup,
    pub checks: Vec<Check>,
}

/// When an assignment takes hand-ins, and which of them counts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = AssignmentSchedule)]
pub struct Schedule {
    /// Students see nothing of the assignment before this time.
    pub opens: Option<Timestamp>,
    pub due: Option<Timestamp>,
    /// A late hand-in loses this many percent of its points for each day that has begun. Without
    /// it, a late hand-in is refused.
    pub late_penalty: Option<f64>,
    /// Even a late hand-in is refused after this time.
    pub closes: Option<Timestamp>,
    /// The most hand-ins that a student may make.
    pub attempts: Option<u32>,
    #[serde(default)]
    pub counts: Counting,
}

/// Which of a student's hand-ins gives their grade.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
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
pub enum Counting {
    #[default]
    Best,
    Last,
}

/// The fields of a job's spec that hold for the solution and for every hand-in.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct JobSetup {
    pub main: Option<String>,
    pub build: Option<String>,
    pub mpi: Option<String>,
    pub queue: Option<String>,
    /// The name of a software environment, a file of the folder, or `none`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    /// The server has pinned the assignment to this environment when it was pushed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment_id: Option<i64>,
}

/// One thing that a hand-in must do to earn some points.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub points: f64,
    /// Students see only the check's name, and whether it passed.
    pub hidden: bool,

    /// The check must pass with each of these numbers of ranks. They are in rising order.
    pub ranks: Vec<u32>,
    /// A run's ranks are spread over this many nodes, or over one for each if they are fewer.
    pub nodes: Option<u32>,
    pub threads: u32,
    /// A run has these cards on each of its nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<skep_model::GpuRequest>,
    pub time_limit_s: u32,
    pub strict: bool,
    pub args: Vec<String>,
    pub input: Option<StandardInput>,
    /// The files of the data folder that its runs get, relative to that folder.
    pub files: Vec<FilePath>,
    /// Its runs differ from student to student, by a number that Skep derives for each.
    pub seeded: bool,

    /// This file is compared, instead of standard output.
    pub output_file: Option<FilePath>,
    /// This is the expected output, instead of the solution's.
    pub expect: Option<String>,
    pub order: Order,
    pub tolerance: Option<f64>,
    /// This file of the checker folder is the program that judges the output.
    pub checker: Option<FilePath>,

    pub rules: Rules,
    /// A check with bands is timed against the solution. The best band comes first.
    pub speed: Vec<SpeedBand>,
}

/// What rank 0 reads.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StandardInput {
    Text(String),
    /// This is one of the check's `files`.
    File(FilePath),
}

/// How the lines of the output are lined up with the expected ones.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Rank 0's lines come first, then rank 1's, and so on.
    #[default]
    Exact,
    Any,
    /// Each rank must print what the same rank of the solution prints.
    ByRank,
}

/// What a run must do in MPI, whatever it prints.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    /// One call of each inner list must be made.
    pub require: Vec<Vec<String>>,
    pub forbid: Vec<String>,
    pub max_messages: Option<u64>,
    pub max_bytes: Option<u64>,
    pub pattern: Option<Pattern>,
    /// Every rank must take part in the communication.
    pub all_ranks: bool,
    pub no_findings: bool,
}

/// Which ranks send messages to which.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Pattern {
    Ring,
    Chain,
    Star,
    Tree,
    AllToAll,
}

/// A program that reaches this share of the solution's speed earns these points.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct SpeedBand {
    pub at_least: f64,
    pub points: f64,
}

impl Assignment {
    pub fn max_points(&self) -> f64 {
        rounded(self.checks.iter().map(|check| check.points).sum())
    }
}

impl Check {
    pub fn is_timed(&self) -> bool {
        !self.speed.is_empty()
    }
}
