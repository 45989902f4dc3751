//! Combines a spec, a job's files and the cluster into a plan.

pub(crate) mod change;
mod environment;
mod gpu_spread;
mod in_place;
mod interaction;
mod launch;
pub(crate) mod mpi;
mod nvcc;
mod placement;
pub(crate) mod planner;
pub(crate) mod request;
mod scaling;

/// Treats a field that holds only blanks as not given.
fn non_blank(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}
