//! Turns what a user has into a plan: what to build, what to run, with which MPI and how much.
//!
//! [`prepare`] unpacks and repairs files, and [`plan`] reads them. Whatever can be known to fail is
//! refused here with its cause, and every guess or repair becomes a note.
//!
//! | Folder | Its job |
//! |---|---|
//! | `files` | Unpacks archives, and repairs text. |
//! | `project` | Tells what each file is, and which one to start from. |
//! | `batch` | Reads PBS and Slurm scripts. |
//! | `environment` | Reads `requirements.txt` and `environment.yml`. |
//! | `builds` | Writes the build command, and finds the program that it made. |
//! | `planning` | Combines all of that with the spec into a plan. |
//! | `roster` | Reads a class list. |

mod batch;
mod builds;
mod cluster;
pub mod environment;
mod error;
mod files;
mod planning;
mod project;
mod roster;
mod shell;
#[cfg(test)]
mod tests;

pub use builds::program::{program_after_build, run_command};
pub use cluster::Cluster;
pub use error::Refusal;
pub use files::archive::unpack;
pub use files::in_place::{is_needed_for_planning, plans_from_folder, prepare_in_place};
pub use files::input::{Input, file_name};
pub use files::{Limits, Prepared, prepare, unwrap_folder};
pub use planning::change::{change, read_changes};
pub use planning::mpi::{nearest_mpi, substitute_software};
pub use planning::planner::{Planned, plan};
pub use planning::request::MAX_TIME_LIMIT_S;
pub use project::sources_only::without_launchers;
pub use project::template::prefer_own_program;
pub use roster::{MAX_ROSTER_BYTES, Person, Roster, read_roster, read_students};
