//! Writes the folders into a backup's tar, and takes them out again.
//!
//! Files, folders and links keep their names, modes, owners and times. Holes stay holes, and hard
//! links stay hard links, so that a job cannot make a backup larger than what it stores. Pipes and
//! sockets are left out.

pub(crate) mod pack;
pub(crate) mod unpack;

/// The key of the pax record that has a time's fraction of a second, which `make` goes by.
const EXACT_TIME: &str = "mtime";
