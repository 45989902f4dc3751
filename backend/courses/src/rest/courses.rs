//! Courses and their members.

use serde::{Deserialize, Serialize};
use skep_model::{Action, Timestamp, UserName};
use utoipa::ToSchema;

use crate::Slug;

/// What somebody is in a course.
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
pub enum CourseRole {
    Teacher,
    Assistant,
    Student,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Course {
    pub name: Slug,
    pub title: String,
    /// Anybody may join an open course, for self-study.
    pub open: bool,
    /// Your role. It is null if you are no member.
    pub role: Option<CourseRole>,
    pub teachers: Vec<UserName>,
    pub assistants: Vec<UserName>,
    /// The members of these groups are students. Only teachers and assistants get the list.
    pub groups: Vec<String>,
    /// The path of the link with which students join. Only teachers get it.
    pub join_path: Option<String>,
    /// Your name on the course's leaderboards. Without one, you are not on them.
    pub nickname: Option<String>,
    pub created_at: Timestamp,
    /// What you may do: `change`, `delete`, `grade` and `hand_in`.
    pub actions: Vec<Action>,
}

/// Makes a course or changes it. A field that is left out stays as it is, and a list replaces the
/// earlier one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CourseChange {
    pub title: Option<String>,
    /// Only an admin may open a course to everybody.
    pub open: Option<bool>,
    pub teachers: Option<Vec<UserName>>,
    pub assistants: Option<Vec<UserName>>,
    pub students: Option<Vec<UserName>>,
    pub groups: Option<Vec<String>>,
    /// True makes a new join link, and false withdraws it. Either ends the earlier link.
    pub join_link: Option<bool>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CourseMember {
    pub user: UserName,
    pub role: CourseRole,
    /// This is false until somebody has an account of this name.
    pub has_account: bool,
    /// The group through which they are a student, if they are not named themselves.
    pub group: Option<String>,
}

/// A student's name on the leaderboards of a course.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Nickname {
    /// Null takes you off the leaderboards.
    pub nickname: Option<String>,
}

/// What a class list did to a course.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Enrolment {
    pub added: Vec<UserName>,
    pub already_members: Vec<UserName>,
    /// These are among `added`, and get in once they have an account.
    pub without_account: Vec<UserName>,
}

/// Makes a new course with another's assignments and quizzes, and none of its students.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CourseCopy {
    pub name: Slug,
    pub title: Option<String>,
    /// Every date of the copy is this many days later.
    #[serde(default)]
    pub shift_days: u32,
}

/// Whether a piece of work is an assignment or a quiz.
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
pub enum WorkKind {
    Assignment,
    Quiz,
}

/// An assignment or a quiz that a student can still work on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DueWork {
    pub course: Slug,
    pub course_title: String,
    pub kind: WorkKind,
    pub name: Slug,
    pub title: String,
    pub due: Option<Timestamp>,
    pub points: Option<f64>,
    pub max_points: f64,
}
