//! Nodes, their history, and the setup.

pub(crate) mod history;
pub(crate) mod nodes;
pub(crate) mod setup;
