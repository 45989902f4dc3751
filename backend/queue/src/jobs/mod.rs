//! A job's way through the queue, from its submission to its end.

pub(crate) mod builds;
pub(crate) mod control;
pub(crate) mod dependencies;
pub(crate) mod ending;
pub(crate) mod environments;
pub(crate) mod extension;
pub(crate) mod groups;
pub(crate) mod lifecycle;
pub(crate) mod losses;
pub(crate) mod network;
pub(crate) mod reports;
pub(crate) mod requeueing;
pub(crate) mod signals;
pub(crate) mod submission;
pub(crate) mod tasks;
mod timed_runs;
