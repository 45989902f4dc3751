//! Courses: their members, their assignments and quizzes, the grading of hand-ins, and the grades.

pub(crate) mod assignments;
pub(crate) mod copies;
pub(crate) mod gradebook;
pub(crate) mod grading;
pub(crate) mod hand_ins;
pub(crate) mod lookup;
pub(crate) mod member_lists;
pub(crate) mod members;
pub(crate) mod quizzes;
pub(crate) mod regrades;
