//! Adds files to a folder.
//!
//! The files are first written to a staging folder and synced, and only then renamed into place. So
//! nobody sees half a file, and a refusal or a full disk changes nothing.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::LazyLock;

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions};
use rustix::fs::Mode;
use skep_files::Amount;
use skep_model::JobFile;

use super::removing::remove_tree;
use super::{Folder, SMALL_BYTES, SYNCED_ONE_BY_ONE};
use crate::account::{Change, minus, plus};
use crate::measure::freed_by_deleting;
use crate::walk::{children, open_folder};
use crate::{Error, MAX_FILES, Result, lock, random_text};

const STAGING_PREFIX: &str = ".skep-incoming-";
/// A staging folder that does not begin so was left by a server that crashed.
static OWN_STAGING_PREFIX: LazyLock<String> =
    LazyLock::new(|| format!("{STAGING_PREFIX}{}-", random_text()));

/// A file to add. The mark of an empty folder only makes that folder.
pub struct NewFile {
    pub file: JobFile,
    /// The server's own file that has the content.
    pub content: PathBuf,
    /// Whether `file.executable` also applies when a file is replaced, which otherwise keeps its
    /// mode.
    pub is_mode_given: bool,
}

/// What happens where there is a file with other content.
pub enum IfPresent {
    Replace,
    /// The file is replaced if it has this tag. Otherwise the whole change is refused.
    ReplaceTagged(String),
    Refuse,
    /// The old file stays, and the others are added.
    Keep,
}

/// The place that one new file is to take.
struct Target {
    real: PathBuf,
    old: Option<Metadata>,
}

pub(crate) fn is_staging_name(name: &str) -> bool {
    name.starts_with(STAGING_PREFIX)
}

/// What cannot be removed counts towards the quota, and the next measurement tries again.
pub(crate) fn remove_abandoned_staging(parent: &Dir, name: &OsStr) {
    let Ok(top) = open_folder(parent, name) else {
        return;
    };
    for child in children(&top, MAX_FILES as usize).into_iter().flatten() {
        if is_staging_name(child.shown()) && !child.shown().starts_with(&*OWN_STAGING_PREFIX) {
            let _ = remove_tree(&top, &child.name, &mut Amount::default());
        }
    }
}

/// A folder that is deleted with whatever is still in it.
struct Staging<'a> {
    top: &'a Dir,
    name: String,
    dir: Dir,
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        let _ = remove_tree(self.top, self.name.as_ref(), &mut Amount::default());
    }
}

impl Folder<'_> {
    /// Adds all of the files, or none. Only a job that changes the same names at the same moment,
    /// or a folder that is closed to the user, can stop it halfway.
    pub fn add(&self, all: &[NewFile], if_present: &IfPresent) -> Result<()> {
        let by_path: BTreeMap<&str, &NewFile> = all
            .iter()
            .map(|new| (new.file.path.as_str(), new))
            .collect();
        if let Some(path) = by_path.keys().find(|path| is_staging_name(path)) {
            return Err(Error::Unreachable((*path).into()));
        }
        let paths = || all.iter().map(|new| &new.file.path);
        let folders = self.missing_folders(paths())?;
        if let Some(both) = folders.iter().find(|folder| by_path.contains_key(*folder)) {
            return Err(Error::FileAndFolder((*both).into()));
        }

        let mut files = Vec::new();
        let mut added = Amount {
            bytes: 0,
            files: folders.len() as u64,
        };
        let mut freed = Amount::default();
        for new in by_path
            .into_values()
            .filter(|new| !new.file.path.is_folder_mark())
        {
            if let Some(target) = self.target_of(&new.file, if_present)? {
                added = plus(
                    added,
                    Amount {
                        bytes: new.file.size,
                        files: 1,
                    },
                );
                freed = plus(
                    freed,
                    target
                        .old
                        .as_ref()
                        .map(freed_by_deleting)
                        .unwrap_or_default(),
                );
                files.push((new, target));
            }
        }
        let mut change = self.account.begin_change();
        change.reserve(minus(added, freed))?;
        let staging = self.stage(&files)?;

        // Staging can take long, so the folder is looked at again.
        let _exclusive = lock(&self.account.exclusive);
        let folders = self.missing_folders(paths())?;
        let mut renames = Vec::new();
        for (index, (new, _)) in files.into_iter().enumerate() {
            if let Some(target) = self.target_of(&new.file, if_present)? {
                renames.push((index, &new.file, target));
            }
        }

        let mut changed = self.make_folders(&folders, &mut change)?;
        for (index, file, target) in renames {
            self.put_in_place(&staging, index, file, &target, &mut change)?;
            changed.push(target.real);
        }
        Ok(self.sync_parents(&changed)?)
    }

    /// Returns the folders' paths on disk.
    pub(super) fn make_folders(
        &self,
        folders: &[&str],
        change: &mut Change,
    ) -> Result<Vec<PathBuf>> {
        let mut made = Vec::new();
        for folder in folders {
            let real = self.real_path(folder);
            change.added.files += u64::from(self.make_folder(&real).map_err(Error::at(folder))?);
            made.push(real);
        }
        Ok(made)
    }

    /// Returns `None` if the file is not to be added.
    fn target_of(&self, file: &JobFile, if_present: &IfPresent) -> Result<Option<Target>> {
        let path = file.path.as_str();
        let mut real = self.real_path(path);
        let mut old = match self.top.symlink_metadata(&real).map_err(Error::at(path)) {
            Err(Error::Missing(_)) if !matches!(if_present, IfPresent::ReplaceTagged(_)) => {
                return Ok(Some(Target { real, old: None }));
            }
            old => old?,
        };
        // A link that stays within the folder is written through. Any other is itself replaced.
        if old.is_symlink()
            && let Ok(linked) = self.top.canonicalize(&real)
            && let Ok(found) = self.top.symlink_metadata(&linked)
        {
            real = linked;
            old = found;
        }

        let may_replace = match if_present {
            IfPresent::Keep => return Ok(None),
            _ if old.is_dir() => return Err(Error::FileAndFolder(path.into())),
            IfPresent::Replace => true,
            IfPresent::Refuse => self.has_content(&real, file, None)?,
            IfPresent::ReplaceTagged(tag) => self.has_content(&real, file, Some(tag))?,
        };
        if !may_replace {
            return Err(Error::Exists(path.into()));
        }
        Ok(Some(Target {
            real,
            old: Some(old),
        }))
    }

    /// Whether the file at `real` has the tag, or else the very content that is to replace it.
    fn has_content(
        &self,
        real: &std::path::Path,
        new: &JobFile,
        tag: Option<&str>,
    ) -> Result<bool> {
        let Ok(old) = self.open_real(real, new.path.as_str()) else {
            return Ok(false);
        };
        if let Some(tag) = tag {
            // The file is looked at twice, and must get the same tag both times.
            self.hashing_budget.set(super::HASHING_BUDGET_BYTES);
            if tag == old.quick_tag() || tag == self.tag_of(&old)? {
                return Ok(true);
            }
        }
        Ok(old.size == new.size && self.digest_of(&old)? == new.digest)
    }

    /// Writes each file under its index in the list.
    fn stage(&self, files: &[(&NewFile, Target)]) -> io::Result<Staging<'_>> {
        let name = format!("{}{}", *OWN_STAGING_PREFIX, random_text());
        self.make_folder(name.as_ref())?;
        let staging = Staging {
            dir: open_folder(&self.top, &name)?,
            top: &self.top,
            name,
        };

        for (index, (new, target)) in files.iter().enumerate() {
            let mut content = self
                .server_files
                .open(&new.content, File::options().read(true))?;
            let mut copy = staging
                .dir
                .open_with(
                    index.to_string(),
                    OpenOptions::new().write(true).create_new(true),
                )?
                .into_std();
            io::copy(&mut content, &mut copy)?;
            rustix::fs::fchmod(&copy, Mode::from_raw_mode(self.mode_for(new, target)))?;
            if let Some(time) = new.file.modified_at {
                copy.set_modified(time.into())?;
            }
            if files.len() <= SYNCED_ONE_BY_ONE {
                copy.sync_all()?;
            }
        }
        if files.len() > SYNCED_ONE_BY_ONE {
            rustix::fs::syncfs(&self.top)?;
        }
        Ok(staging)
    }

    fn mode_for(&self, new: &NewFile, target: &Target) -> u32 {
        let (mode, is_executable) = match &target.old {
            Some(old) if old.is_file() => {
                (old.mode() & 0o777, new.file.executable && new.is_mode_given)
            }
            _ if self.is_shared => (0o660, new.file.executable),
            _ => (0o644, new.file.executable),
        };
        // Whoever may read a program may run it.
        if is_executable {
            mode | (mode & 0o444) >> 2
        } else {
            mode
        }
    }

    fn put_in_place(
        &self,
        staging: &Staging,
        index: usize,
        file: &JobFile,
        target: &Target,
        change: &mut Change,
    ) -> Result<()> {
        // A job may have deleted the old file since it was looked at, and been credited for it.
        let old = self.top.symlink_metadata(&target.real);
        staging
            .dir
            .rename(index.to_string(), &self.top, &target.real)
            .map_err(Error::at(file.path.as_str()))?;
        change.added = plus(
            change.added,
            Amount {
                bytes: file.size,
                files: 1,
            },
        );
        change.freed = plus(
            change.freed,
            old.as_ref().map(freed_by_deleting).unwrap_or_default(),
        );

        if file.size > SMALL_BYTES
            && let Ok(placed) = self.top.symlink_metadata(&target.real)
            && placed.len() == file.size
        {
            self.digests.remember(&placed, file.digest.clone());
        }
        Ok(())
    }
}
