//! One home folder or group's folder, open for a user's request.
//!
//! Paths come in as users see them. Links are followed as long as they stay within the folder.

pub(crate) mod adding;
pub(crate) mod listing;
pub(crate) mod moving;
pub(crate) mod removing;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::{Mode, OFlags};
use skep_model::{Digest, FilePath, Timestamp};

use crate::digests::{Digests, Stamp};
use crate::names::may_stand_for_another;
use crate::ownership::ServerFiles;
use crate::root::make_folder;
use crate::walk::{children, open_folder};
use crate::{Account, Error, MAX_FILES, Result};

/// One request reads no more than this of large files, just to name their contents.
const HASHING_BUDGET_BYTES: u64 = 2 << 30;
/// A file up to this size is always hashed. It is read too quickly to be worth more care.
const SMALL_BYTES: u64 = 1 << 20;
/// Up to this many files or folders are synced one by one. With more, it is quicker to sync the
/// whole file system.
const SYNCED_ONE_BY_ONE: usize = 32;

pub struct Folder<'a> {
    top: Dir,
    /// Several users' ids work here, so what is made must be open to their common group.
    is_shared: bool,
    account: &'a Account,
    digests: &'a Digests,
    server_files: &'a ServerFiles,
    hashing_budget: std::cell::Cell<u64>,
    /// Some files are shown under another name than they have on disk. This maps each shown name to
    /// the name on disk, for every folder that has been searched.
    odd_names: RefCell<HashMap<PathBuf, HashMap<String, OsString>>>,
}

/// A regular file that is open for reading.
pub struct OpenFile {
    pub file: File,
    /// No more than this is read, even if the file grows.
    pub size: u64,
    pub(crate) metadata: Metadata,
}

impl OpenFile {
    /// Returns a tag that changes with the file, and costs no reading.
    pub fn quick_tag(&self) -> String {
        Stamp::of(&self.metadata).tag()
    }
}

/// A job can give a file any time, also one that no calendar has.
fn modified_at(found: &Metadata) -> Timestamp {
    const LAST_SECOND: i64 = 250_000_000_000;
    Timestamp::from_millis(
        found.mtime().clamp(0, LAST_SECOND) * 1000 + found.mtime_nsec() / 1_000_000,
    )
}

/// Returns the folder that holds a path, in a form that can be opened.
fn parent_of(real: &Path) -> &Path {
    real.parent()
        .filter(|parent| *parent != Path::new(""))
        .unwrap_or(Path::new("."))
}

impl<'a> Folder<'a> {
    pub(crate) fn new(
        top: Dir,
        is_shared: bool,
        account: &'a Account,
        digests: &'a Digests,
        server_files: &'a ServerFiles,
    ) -> Self {
        Self {
            top,
            is_shared,
            account,
            digests,
            server_files,
            hashing_budget: HASHING_BUDGET_BYTES.into(),
            odd_names: RefCell::default(),
        }
    }

    /// Returns the path on disk that a shown path stands for. It begins with `.`, which is all
    /// that there is for the top.
    pub fn real_path(&self, shown: &str) -> PathBuf {
        let mut real = PathBuf::from(".");
        for part in shown.split('/').filter(|part| !part.is_empty()) {
            let is_literal =
                !may_stand_for_another(part) || self.top.symlink_metadata(real.join(part)).is_ok();
            let other = if is_literal {
                None
            } else {
                self.odd_name(&real, part)
            };
            real.push(other.unwrap_or_else(|| part.into()));
        }
        real
    }

    fn odd_name(&self, folder: &Path, shown: &str) -> Option<OsString> {
        let mut odd_names = self.odd_names.borrow_mut();
        let names = odd_names.entry(folder.into()).or_insert_with(|| {
            let all = self
                .top
                .open_dir(folder)
                .and_then(|dir| children(&dir, MAX_FILES as usize));
            let odd = all
                .into_iter()
                .flatten()
                .filter(|child| child.name != child.shown());
            odd.map(|child| (child.shown().to_owned(), child.name))
                .collect()
        });
        names.get(shown).cloned()
    }

    pub fn open(&self, path: &FilePath) -> Result<OpenFile> {
        self.open_real(&self.real_path(path.as_str()), path.as_str())
    }

    fn open_real(&self, real: &Path, shown: &str) -> Result<OpenFile> {
        let require_file = |found: Metadata| {
            if found.is_dir() {
                Err(Error::IsFolder(shown.into()))
            } else if found.is_file() {
                Ok(found)
            } else {
                Err(Error::Special(shown.into()))
            }
        };
        // Opening a pipe would wake a job that waits at its other end.
        require_file(self.top.metadata(real).map_err(Error::at(shown))?)?;

        // It may have become a pipe since, which must not make this thread wait.
        let mut options = OpenOptions::new();
        options
            .read(true)
            .custom_flags(OFlags::NONBLOCK.bits() as i32);
        let file = self
            .top
            .open_with(real, &options)
            .map_err(Error::at(shown))?
            .into_std();
        let metadata = require_file(Metadata::from_file(&file)?)?;
        Ok(OpenFile {
            file,
            size: metadata.len(),
            metadata,
        })
    }

    fn digest_of(&self, open: &OpenFile) -> io::Result<Digest> {
        match self.digests.known(&open.metadata) {
            Some(digest) => Ok(digest),
            None => self.digests.read(open, &mut io::sink()),
        }
    }

    /// Returns the file's digest. If working that out would take too long, it returns other text
    /// that changes whenever the file does.
    pub fn tag_of(&self, open: &OpenFile) -> Result<String> {
        if open.size > SMALL_BYTES && self.digests.known(&open.metadata).is_none() {
            match self.hashing_budget.get().checked_sub(open.size) {
                Some(left) => self.hashing_budget.set(left),
                None => return Ok(open.quick_tag()),
            }
        }
        Ok(self.digest_of(open)?.to_string())
    }

    /// Copies a file's content, and returns the digest of what was copied.
    pub fn copy(&self, open: &OpenFile, to: &mut dyn io::Write) -> Result<Digest> {
        Ok(self.digests.read(open, to)?)
    }

    /// Creates a file outside the folder, with the server's own rights.
    pub fn create_servers_file(&self, path: &Path) -> Result<File> {
        Ok(self
            .server_files
            .open(path, File::options().write(true).create_new(true))?)
    }

    /// Returns the folders that must be made before these paths can exist, the outermost first.
    fn missing_folders<'p>(
        &self,
        paths: impl Iterator<Item = &'p FilePath>,
    ) -> Result<Vec<&'p str>> {
        let mut missing = Vec::new();
        for folder in BTreeSet::from_iter(paths.flat_map(FilePath::folders)) {
            let real = self.real_path(folder);
            // One look must decide for a real folder, since another upload may be making it just now.
            let mut found = match self.top.symlink_metadata(&real).map_err(Error::at(folder)) {
                Err(Error::Missing(_)) => {
                    missing.push(folder);
                    continue;
                }
                found => found,
            };
            if found.as_ref().is_ok_and(Metadata::is_symlink) {
                found = self.top.metadata(&real).map_err(Error::at(folder));
            }
            match found {
                Ok(found) if found.is_dir() => {}
                Ok(_) | Err(Error::Missing(_)) => return Err(Error::FileAndFolder(folder.into())),
                Err(error) => return Err(error),
            }
        }
        Ok(missing)
    }

    /// Returns whether the folder is new. Its parent must exist.
    fn make_folder(&self, real: &Path) -> io::Result<bool> {
        let parent = self.top.open_dir(parent_of(real))?;
        let name = real.file_name().unwrap_or_default();
        let is_new = make_folder(&parent, name, 0o755)?;
        if is_new && self.is_shared {
            rustix::fs::fchmod(open_folder(&parent, name)?, Mode::from_raw_mode(0o2770))?;
        }
        Ok(is_new)
    }

    /// Makes the names in the folders that hold these paths safe on disk.
    fn sync_parents<'p>(&self, paths: impl IntoIterator<Item = &'p PathBuf>) -> io::Result<()> {
        let parents = BTreeSet::from_iter(paths.into_iter().map(|path| parent_of(path)));
        if parents.len() > SYNCED_ONE_BY_ONE {
            return Ok(rustix::fs::syncfs(&self.top)?);
        }
        for parent in parents {
            // A job may have moved or closed the folder already.
            if let Ok(dir) = self
                .top
                .open_dir(parent)
                .and_then(|dir| open_folder(dir, "."))
            {
                rustix::fs::fsync(dir)?;
            }
        }
        Ok(())
    }
}
