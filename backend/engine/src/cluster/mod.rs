//! The cluster as a whole: its nodes, their health, the setup, the schedule and usage.

pub(crate) mod gpus;
pub(crate) mod health;
pub(crate) mod load;
pub(crate) mod monitor;
pub(crate) mod nodes;
pub(crate) mod schedule;
pub(crate) mod setup;
pub(crate) mod setup_audit;
pub(crate) mod usage;
