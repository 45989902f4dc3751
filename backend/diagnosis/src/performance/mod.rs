//! Says where a job's time went, how it scales, and whether it asked for the right resources.

pub(crate) mod advice;
mod arrows;
pub(crate) mod comparison;
pub(crate) mod hot_spots;
pub(crate) mod idle_gpus;
pub(crate) mod profile;
pub(crate) mod resource_advice;
pub(crate) mod scaling;
mod scaling_laws;
#[cfg(test)]
mod simulation;
pub(crate) mod trace;
