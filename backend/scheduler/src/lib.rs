//! First come, first served, as pure functions.
//!
//! [`settle`] decides once, at submission, how a job may be laid over the registered nodes.
//! [`plan`] decides, from a snapshot, which jobs start now and why the others wait.
//! No core and no memory is ever booked twice.

mod place;
mod plan;
mod settle;

use skep_model::{Mpi, NodeName, Plan};

pub use plan::{Queued, Running, Schedule, plan};
pub use settle::{NeverFits, could_hold, oversubscription_note, settle};

/// The most threads that may share one core.
pub const MAX_OVERSUBSCRIPTION: u32 = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Node {
    pub name: NodeName,
    pub cores: u32,
    pub memory_mb: u64,
    pub mpis: Vec<Mpi>,
}

impl Node {
    /// Whether it has the software for this job.
    pub fn suits(&self, request: &Request) -> bool {
        self.mpis.iter().any(|mpi| mpi.serves(request.mpi, request.needs_mpi4py))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Request<'a> {
    pub ranks: u32,
    pub nodes: Option<u32>,
    pub threads: u32,
    pub memory_mb: Option<u64>,
    pub time_limit_s: u32,
    pub mpi: &'a str,
    pub needs_mpi4py: bool,
}

impl<'a> From<&'a Plan> for Request<'a> {
    fn from(plan: &'a Plan) -> Self {
        let &Plan { ranks, nodes, threads, memory_mb, time_limit_s, ref mpi, needs_mpi4py, .. } = plan;
        Self { ranks, nodes, threads, memory_mb, time_limit_s, mpi, needs_mpi4py }
    }
}

#[cfg(test)]
mod tests;
