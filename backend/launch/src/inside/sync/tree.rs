//! The state of a folder, in enough detail to see what has changed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Entry {
    Folder,
    Link(OsString),
    File {
        size: u64,
        modified: SystemTime,
        mode: u32,
    },
}

impl Entry {
    pub fn modified(&self) -> Option<SystemTime> {
        if let Self::File { modified, .. } = self {
            Some(*modified)
        } else {
            None
        }
    }
}

/// By relative path, so a folder comes before what is in it.
pub(super) type Tree = BTreeMap<PathBuf, Entry>;

/// `None` for what is missing, and for sockets and pipes.
pub(super) fn entry(path: &Path) -> Option<Entry> {
    let found = fs::symlink_metadata(path).ok()?;
    match found.file_type() {
        kind if kind.is_dir() => Some(Entry::Folder),
        kind if kind.is_symlink() => Some(Entry::Link(fs::read_link(path).ok()?.into())),
        kind if kind.is_file() => Some(Entry::File {
            size: found.len(),
            modified: found.modified().ok()?,
            mode: found.mode() & 0o777,
        }),
        _ => None,
    }
}

/// The script may be changing the folder meanwhile, so what cannot be read is passed over.
pub(super) fn scan(root: &Path) -> Tree {
    let mut tree = Tree::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(root.join(&folder))
            .into_iter()
            .flatten()
            .flatten()
            .map(|found| folder.join(found.file_name()))
        {
            let Some(entry) = entry(&root.join(&path)) else {
                continue;
            };
            if entry == Entry::Folder {
                folders.push(path.clone());
            }
            tree.insert(path, entry);
        }
    }
    tree
}

pub(super) fn remove(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

pub(super) fn have_same_content(a: &Path, b: &Path) -> bool {
    match (entry(a), entry(b)) {
        (Some(Entry::File { .. }), Some(Entry::File { .. })) => Command::new("cmp")
            .arg("--silent")
            .args([a, b])
            .status()
            .is_ok_and(|status| status.success()),
        (a, b) => a == b,
    }
}
