//! Asks the scheduler what can run and what may start, and keeps its answers for readers.

pub(crate) mod dispatch;
pub(crate) mod feasibility;
pub(crate) mod pass;
pub(crate) mod snapshot;
