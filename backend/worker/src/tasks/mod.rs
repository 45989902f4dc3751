//! Sees each task through from its start to the report of its end.

pub(crate) mod follow;
pub(crate) mod recovery;
mod relay;
mod services;
pub(crate) mod streams;
