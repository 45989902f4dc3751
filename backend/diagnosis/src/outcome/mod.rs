//! Says why a build or a run ended, from the results that its nodes reported.

pub(crate) mod build;
pub(crate) mod error_class;
pub(crate) mod explain;
mod failed_check;
mod limits;
mod rank_failure;
pub(crate) mod run;
mod signal;
