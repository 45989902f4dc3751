//! First come, first served, as pure functions.
//!
//! [`settle`] decides once, at submission, how a job may be laid over the registered nodes.
//! [`plan`] decides, from a snapshot, which jobs start now and why the others wait.
//! No core and no memory is ever booked twice.

mod place;
mod plan;
mod settle;

use skep_model::{NodeName, Plan};

pub use plan::{Queued, Running, Schedule, plan};
pub use settle::{NeverFits, could_hold, oversubscription_note, settle};

/// The most threads that may share one core.
pub const MAX_OVERSUBSCRIPTION: u32 = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Node {
    pub name: NodeName,
    pub cores: u32,
    pub memory_mb: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Request {
    pub ranks: u32,
    pub nodes: Option<u32>,
    pub threads: u32,
    pub memory_mb: Option<u64>,
    pub time_limit_s: u32,
}

impl From<&Plan> for Request {
    fn from(plan: &Plan) -> Self {
        let &Plan { ranks, nodes, threads, memory_mb, time_limit_s, .. } = plan;
        Self { ranks, nodes, threads, memory_mb, time_limit_s }
    }
}

#[cfg(test)]
mod tests;
