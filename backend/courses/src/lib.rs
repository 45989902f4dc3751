//! The rules of courses: what an assignment asks, whether a run passes, and what that is worth.
//!
//! Nothing here does I/O or reads a clock. The engine runs the jobs and keeps the records.
//!
//! | Module | Its job |
//! |---|---|
//! | `assignment` | Reads an assignment's folder. |
//! | `judging` | Decides whether a run passes its check, and says why not. |
//! | `calls` | Knows the MPI calls that a check can require or forbid. |
//! | `report` | Holds the results of one hand-in's checks. |
//! | `grades` | Makes a grade from hand-ins, deadlines and adjustments. |
//! | `exports` | Writes grades for spreadsheets, Canvas and Moodle. |
//! | `spreadsheet` | Writes tables that are safe to open in a spreadsheet. |
//! | `quiz` | Reads and writes GIFT, and marks answers. |
//! | `shipped` | Holds the course that comes with Skep. |
//! | `rest` | Declares what the REST API sends and takes. |
//!
//! [`Assignment`] and [`Report`] are stored as JSON, so their field names are a released format.

pub mod assignment;
mod calls;
pub mod exports;
pub mod grades;
pub mod judging;
pub mod quiz;
mod report;
pub mod rest;
pub mod shipped;
mod slug;
pub mod spreadsheet;
#[cfg(test)]
mod tests;

pub use assignment::{Assignment, Check, Schedule};
pub use report::{BuildFailure, CheckResult, CheckStatus, Difference, Failure, Report, Speed};
pub use slug::Slug;
