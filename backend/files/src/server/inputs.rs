//! Recognises inputs that have not changed, which clients can read from copies of their own.
//!
//! Without this, every node of a wide job would pull the program and its data through the server.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{AtFlags, Stat};
use serde::{Deserialize, Serialize};

/// A file of the export that every client has a copy of.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Input {
    /// The file's path within the export.
    pub path: PathBuf,
    /// The file name of the clients' copies.
    pub copy: String,
}

/// The facts that tell one state of one file from any other.
#[derive(PartialEq, Eq, Hash)]
struct Version {
    inode: u64,
    size: i64,
    modified_s: i64,
    modified_ns: u64,
    changed_s: i64,
    changed_ns: u64,
}

impl From<Stat> for Version {
    fn from(stat: Stat) -> Self {
        Self {
            inode: stat.st_ino,
            size: stat.st_size,
            modified_s: stat.st_mtime,
            modified_ns: stat.st_mtime_nsec,
            changed_s: stat.st_ctime,
            changed_ns: stat.st_ctime_nsec,
        }
    }
}

/// The names of the clients' copies, by the version of the file that each is a copy of.
pub(super) struct Inputs(HashMap<Version, String>);

impl Inputs {
    pub fn record(root: &OwnedFd, inputs: &[Input]) -> Self {
        let mut copies = HashMap::new();
        for input in inputs {
            if let Ok(stat) = rustix::fs::statat(root, &input.path, AtFlags::SYMLINK_NOFOLLOW) {
                copies.insert(stat.into(), input.copy.clone());
            }
        }
        Self(copies)
    }

    /// Returns the name of the clients' copy of this open file, if the file is still the same as
    /// that copy.
    pub fn copy_of(&self, file: impl AsFd) -> Option<&str> {
        let version = rustix::fs::fstat(file).ok()?.into();
        self.0.get(&version).map(String::as_str)
    }
}
