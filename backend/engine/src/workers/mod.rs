//! All that the nodes' workers call, and the ways in which the server asks them.

pub(crate) mod admission;
mod environment_results;
pub(crate) mod health_alerts;
pub(crate) mod links;
pub(crate) mod node_files;
pub(crate) mod recovery;
pub(crate) mod session;
pub(crate) mod shell_tasks;
pub(crate) mod task_files;
