//! The queue's data. A table's fields are private, so only its own methods can put its indexes out of step.

pub(crate) mod backlog;
pub(crate) mod jobs;
pub(crate) mod nodes;
pub(crate) mod slurm;
