//! Jobs, and all that is stored with them.

pub(crate) mod files;
pub(crate) mod group_files;
pub(crate) mod inheritance;
pub(crate) mod leftovers;
pub(crate) mod logs;
pub(crate) mod profiles;
pub(crate) mod read;
pub(crate) mod scan;
pub(crate) mod shares;
pub(crate) mod templates;
pub(crate) mod traces;
pub(crate) mod unmade_members;
pub(crate) mod usage;
