//! Keeps the data folder whole through upgrades, backups and restores.

pub(crate) mod backup;
pub(crate) mod check;
pub(crate) mod ids;
pub(crate) mod schema;
