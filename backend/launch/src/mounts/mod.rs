//! The folders that are mounted for a task, beyond the system's and its own.

pub(crate) mod exports;
pub(crate) mod homes;
pub(crate) mod remote_folders;
pub(crate) mod shared_inputs;
pub(crate) mod shared_mounts;
