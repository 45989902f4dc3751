//! The one task that owns the queue, the commands that reach it, and what it publishes.

pub(crate) mod clock_watch;
pub(crate) mod commands;
mod environments;
pub(crate) mod feed;
pub(crate) mod restore;
pub(crate) mod task;
