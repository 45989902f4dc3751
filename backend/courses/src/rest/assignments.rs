//! Assignments, as their students and their teachers see them.

use serde::{Deserialize, Serialize};
use skep_model::{Action, FilePath, Timestamp};
use utoipa::ToSchema;

use crate::{Schedule, Slug};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Assignment)]
pub struct AssignmentView {
    pub course: Slug,
    pub name: Slug,
    pub title: String,
    /// The task, in Markdown.
    pub task: String,
    /// A student gets their own schedule, with any extension.
    pub schedule: Schedule,
    pub max_points: f64,
    pub leaderboard: bool,
    pub checks: Vec<CheckView>,
    /// The files that a student begins with.
    pub starter: Vec<FilePath>,
    /// Every file of the assignment's folder. Only teachers and assistants get the list.
    pub files: Vec<FilePath>,
    /// The folder in your home folder that holds your work on it.
    pub work_folder: String,
    /// Your grade so far.
    pub points: Option<f64>,
    pub attempts_used: u32,
    /// Why you cannot hand in now, if you cannot.
    pub closed_because: Option<String>,
    pub pushed_at: Timestamp,
    /// What you may do: `change`, `delete`, `grade` and `hand_in`.
    pub actions: Vec<Action>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CheckView {
    pub name: String,
    pub points: f64,
    pub hidden: bool,
    /// Sentences on what the check runs and demands. Students get none for a hidden check.
    pub description: Vec<String>,
}

/// The answer to a push, once the solution has passed its own checks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pushed {
    pub assignment: AssignmentView,
    pub notes: Vec<String>,
    /// The checks have changed, and this many hand-ins are being graded again. No grade changes
    /// until that regrade is applied.
    pub regrading: u32,
}

/// Where a student's work on an assignment is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Started {
    /// A folder in your home folder.
    pub folder: String,
    /// The starter files that were put there. A file that was there already is left alone.
    pub added: Vec<FilePath>,
}
