//! Writes the command that builds a job, and finds the program that the build made.

pub(crate) mod alternatives;
pub(crate) mod build_files;
pub(crate) mod compile;
pub(crate) mod cuda;
mod cuda_callers;
mod overrides;
pub(crate) mod program;
