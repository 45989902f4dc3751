//! The daemon on each node. It dials the server, stages files, starts a supervisor for each task
//! and relays its reports.
//!
//! All that matters is on disk or in the supervisors, so a new connection and a restarted worker
//! are the same case, and neither disturbs a running job.
//!
//! `daemon` runs a node of the cluster, and `slurm` runs a node of one of Slurm's allocations. Both
//! open a `node` and keep a `connection` to the server. For each task that the server starts,
//! `tasks` goes through `staging`, relays the supervisor's reports, and sends the `results`.

mod cache;
mod connection;
mod daemon;
pub mod doctor;
mod gpus;
mod health;
mod identity;
mod node;
mod options;
mod progress;
mod results;
mod retry;
mod slurm;
mod staging;
mod tasks;

pub use daemon::{Revoked, join, run, stop_signal};
pub use gpus::DeclaredGpu;
pub use identity::Membership;
pub use node::machine::host_name;
pub use options::Options;
pub use slurm::serve_one_job;

/// The most requests for files that one task has under way at once.
const MAX_TRANSFERS: usize = 4;
