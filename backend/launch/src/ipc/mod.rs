//! How the worker, the supervisor and their helper processes talk to each other.

pub(crate) mod messages;
pub(crate) mod socket;
