//! Watches the node's health: repeated checks, and samples of the machine and its jobs.

pub(crate) mod checks;
mod counters;
pub(crate) mod sampler;
mod task_usage;
mod temperature;
