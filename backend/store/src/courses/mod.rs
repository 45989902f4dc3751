//! Courses, with their members, their assignments and quizzes, and the students' work and grades.

pub(crate) mod assignments;
pub(crate) mod comments;
pub(crate) mod grades;
pub(crate) mod hand_ins;
pub(crate) mod members;
pub(crate) mod quizzes;
pub(crate) mod records;
pub(crate) mod standings;
