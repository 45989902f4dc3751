//! One method of [`Client`](crate::Client) for each route of the server, grouped by subject.

mod assignments;
mod courses;
mod environments;
mod home;
mod jobs;
mod nodes;
mod quizzes;
mod scheduling;
mod shells;
mod storage;
mod templates;
mod users;
mod worker;

pub use assignments::{AssignmentId, FileSource};
pub use quizzes::QuizId;
pub use scheduling::Configurable;
pub use shells::{TerminalEvent, TerminalHost, TerminalReceiver, TerminalSender};
