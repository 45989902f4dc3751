//! Notices mistakes that a job often survives in silence, and explains them in the job's notes.

pub(crate) mod missing_input;
pub(crate) mod refused_writes;
pub(crate) mod script_errors;
