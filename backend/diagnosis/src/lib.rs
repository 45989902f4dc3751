//! Turns what the nodes saw into findings, a profile, and one sentence on why a job ended.
//!
//! The probe (`probe/`, in C) is preloaded into every rank. It writes marks, which [`ProbeMarks`]
//! reads, and keeps a record of the rank's MPI calls, which [`read_record`] turns into a snapshot.
//! The server joins the snapshots of all nodes into a `World`, in which it looks for deadlocks and
//! mistakes.
//!
//! Everything here reads text and numbers that the job could have forged. They may change that
//! job's outcome and nothing else.

mod activity;
mod boilerplate;
pub mod build_checks;
mod contexts;
mod deadlock;
mod findings;
mod messages;
mod mistakes;
mod outcome;
mod performance;
mod probe;
mod races;
mod record;
mod source_marks;
mod stall;
#[cfg(test)]
mod tests;
mod variables;
mod world;

pub use boilerplate::is_boilerplate;
pub use deadlock::monitor::{DeadlockMonitor, DeadlockedLaunch, STILL_MS, Step};
pub use outcome::build::{build_failure, build_note, find_build_error};
pub use outcome::explain::{Explanation, explain};
pub use outcome::run::{blame_scripts_build, run_outcome, serial_note};
pub use performance::advice::RunConditions;
pub use performance::comparison::compare;
pub use performance::idle_gpus::{GpuLoad, idle_gpu_advice};
pub use performance::resource_advice::{SeenLaunch, resource_advice};
pub use performance::scaling::{Run, scaling};
pub use performance::trace::trace;
pub use probe::marks::{ProbeMarks, PythonFrame};
pub use probe::stack::{StackCall, read_addr2line, user_stack};
pub use probe::{
    PROBE_VARIABLE, PROBES, RECORD_VARIABLE, STRICT_VARIABLE, WATCHER_VARIABLE,
    WORLD_SIZE_VARIABLE, WRAPPER_VARIABLE,
};
pub use races::{SENDER_ORDER_VARIABLE, Source, Trial, TrialOutput, changed_result, is_alike};
pub use record::{
    CallSiteTable, Detail, ProcessFacts, RECORD_BYTES, RawSite, RecordHeader, SampledCode,
    read_record, trim_rank, trim_to_fit,
};
pub use source_marks::marks;
pub use stall::LONG_STALL;
