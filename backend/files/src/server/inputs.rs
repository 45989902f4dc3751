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
    /// Its path within the export.
    pub path: PathBuf,
    /// The file name of the clients' copies.
    pub copy: String,
}

/// What tells one state of one file from any other.
#[derive(PartialEq, Eq, Hash)]
struct Version {
    inode: u64,
    size: i64,
    modified: (i64, u64),
    changed: (i64, u64),
}

impl From<Stat> for Version {
    fn from(stat: Stat) -> Self {
        Self {
            inode: stat.st_ino,
            size: stat.st_size,
            modified: (stat.st_mtime, stat.st_mtime_nsec),
            changed: (stat.st_ctime, stat.st_ctime_nsec),
        }
    }
}

pub(super) struct Inputs(HashMap<Version, String>);

impl Inputs {
    pub fn note(root: &OwnedFd, inputs: &[Input]) -> Self {
        let mut copies = HashMap::new();
        for input in inputs {
            if let Ok(stat) = rustix::fs::statat(root, &input.path, AtFlags::SYMLINK_NOFOLLOW) {
                copies.insert(stat.into(), input.copy.clone());
            }
        }
        Self(copies)
    }

    /// The name of the clients' copy of this open file, if the file is still the same as that copy.
    pub fn copy_of(&self, file: impl AsFd) -> Option<&str> {
        let version = rustix::fs::fstat(file).ok()?.into();
        self.0.get(&version).map(String::as_str)
    }
}
