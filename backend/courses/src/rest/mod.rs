//! What the REST API sends and takes for courses. The pages show the same values.

mod assignments;
mod courses;
mod gradebook;
mod hand_ins;
mod quizzes;

pub use assignments::*;
pub use courses::*;
pub use gradebook::*;
pub use hand_ins::*;
pub use quizzes::*;
