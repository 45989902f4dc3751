//! Turns what the nodes saw into findings, a profile, and one sentence on why a job ended.
//!
//! Everything here reads text and numbers that the job could have forged. They may change that
//! job's outcome and nothing else.

mod activity;
mod deadlock;
mod messages;
mod mistakes;
mod outcome;
mod performance;
mod probe;
mod record;
mod source_marks;
mod world;

pub use deadlock::monitor::{DeadlockMonitor, STILL_MS, Step};
pub use outcome::build::{build_error_among, build_failure, build_note};
pub use outcome::explain::{Explanation, explain};
pub use outcome::run::{blame_scripts_build, run_outcome, serial_note};
pub use performance::profile::trace;
pub use performance::resource_advice::resource_advice;
pub use performance::scaling::{Run, scaling};
pub use probe::stack::{StackCall, own_stack, read_addr2line};
pub use probe::{
    PROBE_VARIABLE, PROBES, ProbeMarks, RECORD_VARIABLE, STRICT_VARIABLE, WORLD_SIZE_VARIABLE,
    WRAPPER_VARIABLE,
};
pub use record::{
    CallSiteTable, Detail, ProcessFacts, RECORD_BYTES, RawSite, RecordHeader, read_record,
    trim_rank, trim_to_fit,
};
pub use source_marks::marks;
