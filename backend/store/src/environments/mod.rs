//! Software environments. See the table `environments` in the migrations.

pub(crate) mod building;
mod changes;
pub(crate) mod records;

/// Among an environment's files, the packed tree has this path, which no uploaded file can have.
const ARCHIVE_PATH: &str = "";
/// An environment without a name waits this long after its build for something to use it.
const UNUSED_LIFE_S: u32 = 3600;
