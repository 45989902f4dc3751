//! Deletes files and trees.

use std::ffi::OsStr;
use std::io;

use cap_std::fs::Dir;
use skep_files::Amount;
use skep_model::FilePath;

use super::{Folder, parent_of};
use crate::account::plus;
use crate::measure::freed_by_deleting;
use crate::walk::{Step, TO_EMPTY, Walk};
use crate::{Error, Result};

/// A walk can miss a part of a tree that is changing or huge, so it is repeated this often.
const ROUNDS: u32 = 8;

/// Deletes a file, a link or an empty folder.
fn remove_one(parent: &Dir, name: &OsStr, freed: &mut Amount) -> io::Result<()> {
    let found = parent.symlink_metadata(name)?;
    if found.is_dir() {
        parent.remove_dir(name)?;
    } else {
        parent.remove_file(name)?;
    }
    *freed = plus(*freed, freed_by_deleting(&found));
    Ok(())
}

/// Deletes whatever has this name, with all that is in it, and adds that to `freed`.
pub(crate) fn remove_tree(parent: &Dir, name: &OsStr, freed: &mut Amount) -> io::Result<()> {
    for _ in 0..ROUNDS {
        match remove_one(parent, name, freed) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
            outcome => return outcome,
        }

        let mut walk = Walk::new(parent, name, TO_EMPTY)?;
        let mut refusal = None;
        while let Some(step) = walk.step() {
            let outcome = match step {
                Step::Found(child) if child.is_folder => walk.enter(&child),
                Step::Found(child) => remove_one(walk.dir(), &child.name, freed),
                Step::Left(name) => remove_one(walk.dir(), &name, freed),
            };
            if let Err(error) = outcome
                && error.kind() == io::ErrorKind::PermissionDenied
            {
                refusal = Some(error);
            }
        }
        if let Some(refusal) = refusal {
            return Err(refusal);
        }
    }
    remove_one(parent, name, freed)
}

impl Folder<'_> {
    /// A folder is deleted with all that is in it. Of a link, only the link is.
    pub fn delete(&self, path: &FilePath) -> Result<()> {
        let real = self.real_path(path.as_str());
        let mut change = self.account.begin_change();
        let removed = self.top.open_dir(parent_of(&real)).and_then(|parent| {
            remove_tree(
                &parent,
                real.file_name().unwrap_or_default(),
                &mut change.freed,
            )
        });
        match removed {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {
                Err(Error::Busy(path.to_string()))
            }
            removed => {
                removed.map_err(Error::at(path.as_str()))?;
                Ok(self.sync_parents([&real])?)
            }
        }
    }
}
