//! Turns what the nodes saw into one sentence on why a job ended.
//!
//! Everything here reads text and numbers that the job could have forged. They may change that
//! job's outcome and nothing else.

mod build;
mod failure;
mod probe;
mod run;
mod signal;
mod stack;
mod thrift;

pub use build::{build_failure, build_note};
pub use probe::{Marks, PROBE, PROBE_VARIABLE, SHARED_VARIABLE, WRAPPER_VARIABLE};
pub use run::{run_outcome, serial_note};
pub use stack::{Site, own_stack, read_addr2line};
pub use thrift::thrift_remarks;
