//! The folders that every sandbox has.

use std::path::Path;

pub const WORK_DIR: &str = "/job";
pub const SCRATCH_DIR: &str = "/scratch";
/// The home folder of a job that works on a copy. It is a link to [`WORK_DIR`].
pub const HOME: &str = "/home/skep";

// These two folders are in memory, and end with the sandbox.
pub const TEMPORARY_DIR: &str = "/tmp";
pub const RUN_DIR: &str = "/run/skep";

/// Returns false for a folder that would cover, or be lost in, one of the sandbox's own.
pub fn can_be_mounted(folder: &Path) -> bool {
    let would_be_lost = ["/dev", "/etc", "/proc", "/run", "/sys", HOME, WORK_DIR]
        .iter()
        .any(|own| folder.starts_with(own));
    let would_cover = ["/tmp", "/usr", HOME]
        .iter()
        .any(|own| Path::new(own).starts_with(folder));
    !would_be_lost && !would_cover
}
