//! Moves files and folders, and merges folders.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::{Metadata, MetadataExt};
use skep_model::FilePath;

use super::Folder;
use super::adding::is_staging_name;
use crate::account::{Change, plus};
use crate::measure::freed_by_deleting;
use crate::names::joined;
use crate::walk::{Walk, children};
use crate::{Error, Result, lock, random_text};

const MAX_PATH_BYTES: usize = 1024;

/// The regular files that a move has taken along.
#[derive(Default)]
pub struct Moved {
    pub files: u64,
    pub bytes: u64,
}

/// The steps of a move, none of which will lose a file that is to stay.
#[derive(Default)]
struct Plan {
    /// Each is a source and its destination.
    renames: Vec<(PathBuf, PathBuf)>,
    /// These folders are empty once the renames are done. The outermost is first.
    emptied: Vec<PathBuf>,
}

fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

impl Folder<'_> {
    /// With `replace`, files that are in the way are replaced, and folders are merged.
    pub fn rename(&self, from: &FilePath, to: &FilePath, replace: bool) -> Result<Moved> {
        if to.beneath(from.as_str()).is_some() {
            return Err(Error::IntoItself(from.to_string()));
        }
        if is_staging_name(to.as_str()) {
            return Err(Error::Unreachable(to.to_string()));
        }
        let mut change = self.account.begin_change();
        let _exclusive = lock(&self.account.exclusive);
        let source = self.real_path(from.as_str());
        let moved = self.extent(&source, from, to)?;
        if from.beneath(to.as_str()).is_none() {
            return self
                .move_to(&source, to, replace, &mut change)
                .map(|()| moved);
        }

        // When a folder moves up into its parent, a new path may be one that has yet to move. The
        // name that it waits under is not hidden, so that nothing seems lost after a crash.
        let parked = PathBuf::from(format!("being-moved-{}", random_text()));
        self.top
            .rename(&source, &self.top, &parked)
            .map_err(Error::at(from.as_str()))?;
        let outcome = self.move_to(&parked, to, replace, &mut change);
        if outcome.is_err() {
            self.top
                .rename(&parked, &self.top, &source)
                .map_err(Error::at(from.as_str()))?;
        }
        outcome.map(|()| moved)
    }

    /// Counts what is to move. It refuses to make a path too long to be named.
    fn extent(&self, source: &Path, from: &FilePath, to: &FilePath) -> Result<Moved> {
        let found = self
            .top
            .symlink_metadata(source)
            .map_err(Error::at(from.as_str()))?;
        if !found.is_dir() {
            return Ok(Moved {
                files: 1,
                bytes: found.len(),
            });
        }

        let mut moved = Moved::default();
        let Ok(mut walk) = self.walk(source) else {
            return Ok(moved);
        };
        while let Some(child) = walk.next_child() {
            let fits_beneath =
                |folder: &FilePath| folder.as_str().len() + walk.shown().len() < MAX_PATH_BYTES;
            if fits_beneath(from) && !fits_beneath(to) {
                return Err(Error::PathTooLong);
            }
            if child.is_folder {
                // A folder that cannot be looked into moves all the same.
                let _ = walk.enter(&child);
            } else if let Ok(found) = walk.metadata(&child)
                && found.is_file()
            {
                moved.files += 1;
                moved.bytes = moved.bytes.saturating_add(found.len());
            }
        }
        Ok(moved)
    }

    fn walk(&self, real: &Path) -> io::Result<Walk> {
        Walk::new(&self.top.open_dir(real)?, ".".as_ref(), 0)
    }

    fn move_to(
        &self,
        source: &Path,
        to: &FilePath,
        replace: bool,
        change: &mut Change,
    ) -> Result<()> {
        let folders = self.missing_folders([to].into_iter())?;
        let plan = self.plan(source, to, replace)?;

        let mut changed = self.make_folders(&folders, change)?;
        for (source, destination) in plan.renames {
            let old = self.top.symlink_metadata(&destination);
            match self.top.rename(&source, &self.top, &destination) {
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                    return Err(Error::IntoItself(to.to_string()));
                }
                outcome => outcome.map_err(Error::at(to.as_str()))?,
            }
            // Nothing happens between two names of one file, and then the source is still there.
            if let Ok(old) = old
                && self.top.symlink_metadata(&source).is_err()
            {
                change.freed = plus(change.freed, freed_by_deleting(&old));
            }
            changed.extend([source, destination]);
        }
        for folder in plan.emptied.iter().rev() {
            // What a job has put there meanwhile stays.
            change.freed.files += u64::from(self.top.remove_dir(folder).is_ok());
        }
        Ok(self.sync_parents(&changed)?)
    }

    fn plan(&self, source: &Path, to: &FilePath, replace: bool) -> Result<Plan> {
        let shown = to.as_str();
        let destination = self.real_path(shown);
        let new = self
            .top
            .symlink_metadata(source)
            .map_err(Error::at(shown))?;

        let is_free = match self
            .top
            .symlink_metadata(&destination)
            .map_err(Error::at(shown))
        {
            Err(Error::Missing(_)) => true,
            Err(error) => return Err(error),
            Ok(old) if is_same_file(&old, &new) => return Ok(Plan::default()),
            Ok(old) if old.is_dir() != new.is_dir() => {
                return Err(Error::FileAndFolder(shown.into()));
            }
            Ok(old) if old.is_dir() => {
                let inside = self
                    .top
                    .open_dir(&destination)
                    .and_then(|dir| children(&dir, 1));
                inside.map_err(Error::at(shown))?.is_empty()
            }
            Ok(_) => replace || self.have_same_content(source, &destination),
        };

        if is_free {
            Ok(Plan {
                renames: vec![(source.into(), destination)],
                emptied: Vec::new(),
            })
        } else if !new.is_dir() {
            Err(Error::Exists(shown.into()))
        } else if replace {
            self.plan_merge(source, &destination, shown)
        } else {
            Err(Error::FolderExists(shown.into()))
        }
    }

    fn plan_merge(
        &self,
        source: &Path,
        destination: &Path,
        shown_destination: &str,
    ) -> Result<Plan> {
        let mut plan = Plan {
            renames: Vec::new(),
            emptied: vec![source.into()],
        };
        let mut walk = self.walk(source).map_err(Error::at(shown_destination))?;
        while let Some(child) = walk.next_child() {
            let shown = joined(shown_destination, walk.shown());
            let from = source.join(walk.path());
            let to = destination.join(walk.path());

            match self.top.symlink_metadata(&to).map_err(Error::at(&shown)) {
                Ok(old) if old.is_dir() != child.is_folder => {
                    return Err(Error::FileAndFolder(shown));
                }
                Ok(old) if old.is_dir() => {
                    walk.enter(&child).map_err(Error::at(&shown))?;
                    plan.emptied.push(from);
                }
                Ok(_) | Err(Error::Missing(_)) => plan.renames.push((from, to)),
                Err(error) => return Err(error),
            }
        }
        Ok(plan)
    }

    /// Links never count as the same, since one may lead to the very file that it would replace.
    fn have_same_content(&self, one: &Path, other: &Path) -> bool {
        let tag = |real: &Path| {
            if !self.top.symlink_metadata(real).ok()?.is_file() {
                return None;
            }
            self.tag_of(&self.open_real(real, "").ok()?).ok()
        };
        tag(one).is_some_and(|one| Some(one) == tag(other))
    }
}
