//! Turns what the nodes saw into findings, a profile, and one sentence on why a job ended.
//!
//! Everything here reads text and numbers that the job could have forged. They may change that
//! job's outcome and nothing else.

mod activity;
mod build;
mod deadlock;
mod deadlock_monitor;
mod excess;
mod explain;
mod failure;
mod mail;
mod marks;
mod mistakes;
mod probe;
mod profile;
mod record;
mod resource_advice;
mod run;
mod scaling;
mod signal;
mod stack;
mod world;

pub use build::{build_error_among, build_failure, build_note};
pub use deadlock_monitor::{DeadlockMonitor, STILL_MS, Step};
pub use explain::{Explanation, explain};
pub use marks::marks;
pub use probe::{
    PROBE_VARIABLE, PROBES, ProbeMarks, RECORD_VARIABLE, STRICT_VARIABLE, WORLD_SIZE_VARIABLE,
    WRAPPER_VARIABLE,
};
pub use profile::trace;
pub use record::{
    CallSiteTable, Detail, ProcessFacts, RECORD_BYTES, RawSite, RecordHeader, read_record,
    trim_rank, trim_to_fit,
};
pub use resource_advice::resource_advice;
pub use run::{blame_scripts_build, run_outcome, serial_note};
pub use scaling::{Run, scaling};
pub use stack::{StackCall, own_stack, read_addr2line};
