//! Turns what the nodes saw into findings, a profile, and one sentence on why a job ended.
//!
//! Everything here reads text and numbers that the job could have forged. They may change that
//! job's outcome and nothing else.

mod activity;
mod build;
mod deadlock;
mod excess;
mod explain;
mod failure;
mod mail;
mod marks;
mod mistakes;
mod probe;
mod profile;
mod record;
mod run;
mod scaling;
mod signal;
mod stack;
mod thrift;
mod vigil;
mod world;

pub use build::{build_error_among, build_failure, build_note};
pub use explain::{Explanation, explain};
pub use marks::marks;
pub use probe::{
    Marks, PROBE_VARIABLE, PROBES, RECORD_VARIABLE, STRICT_VARIABLE, WORLD_SIZE_VARIABLE,
    WRAPPER_VARIABLE,
};
pub use profile::trace;
pub use record::{
    Circumstances, Detail, Legend, Pulse, RECORD_BYTES, RawSite, read_record, trim_rank,
    trim_to_fit,
};
pub use run::{blame_scripts_build, run_outcome, serial_note};
pub use scaling::{Run, scaling};
pub use stack::{Site, own_stack, read_addr2line};
pub use thrift::thrift_remarks;
pub use vigil::{STILL_MS, Step, Vigil};
