//! The cluster's own nodes, as they connect, are lost and are drained.

pub(crate) mod draining;
pub(crate) mod membership;
pub(crate) mod status;
