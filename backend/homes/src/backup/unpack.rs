//! Takes the folders out of a backup. Users chose the names and links in it, so none is trusted.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use rustix::fs::{AtFlags, Gid, Mode, Timespec, Timestamps, Uid};
use tar::EntryType;

use super::EXACT_TIME;
use crate::HOMES_FOLDER;
use crate::names::shown_name;
use crate::ownership::{can_take_users_ids, is_job_uid};
use crate::root::make_folder;
use crate::walk::open_folder;

/// Each file is unpacked under this name, and then renamed into its place.
const PARTIAL: &str = "partial-file";
/// The path of a home folder or a group's folder has this many parts in a backup.
const TOP_DEPTH: usize = 3;

/// Unpacks the entries of a backup that are beneath its folder of homes.
pub struct Unpacker {
    path: PathBuf,
    dir: Dir,
    keeps_owners: bool,
    /// Folders get their modes and times last, since those could keep their files out.
    folders: Vec<(PathBuf, Attributes)>,
    faults: Vec<String>,
}

struct Attributes {
    mode: u32,
    owner: Option<(Uid, Gid)>,
    modified: Timespec,
}

impl Unpacker {
    /// Nobody else may write to `into` meanwhile.
    pub fn new(into: &Path) -> io::Result<Self> {
        Ok(Self {
            path: into.into(),
            dir: open_folder(rustix::fs::CWD, into)?,
            keeps_owners: can_take_users_ids(),
            folders: Vec::new(),
            faults: Vec::new(),
        })
    }

    /// Whether the entry with this path is for [`Self::unpack`].
    pub fn takes(path: &Path) -> bool {
        path.starts_with(HOMES_FOLDER)
    }

    /// An entry that this file system cannot hold is a fault, and no error.
    pub fn unpack(&mut self, entry: &mut tar::Entry<impl Read>) -> io::Result<()> {
        let path = entry.path()?.into_owned();
        match self.unpack_at(entry, &path) {
            Err(error)
                if !matches!(
                    error.kind(),
                    io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
                ) =>
            {
                let shown: Vec<_> = path.iter().map(shown_name).collect();
                self.faults.push(format!(
                    "\"{}\" could not be restored: {error}.",
                    shown.join("/")
                ));
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn unpack_at(&mut self, entry: &mut tar::Entry<impl Read>, path: &Path) -> io::Result<()> {
        let attributes = self.attributes_of(entry, path)?;
        let (parent, name) = self.open_parent(path)?;
        let target = entry.link_name()?.unwrap_or_default().into_owned();

        match entry.header().entry_type() {
            EntryType::Directory => {
                if make_folder(&parent, name, 0o700)? {
                    self.folders.push((path.into(), attributes));
                }
            }
            EntryType::Symlink => {
                parent.symlink_contents(target, name)?;
                if let Some((uid, gid)) = attributes.owner {
                    rustix::fs::chownat(
                        &parent,
                        name,
                        Some(uid),
                        Some(gid),
                        AtFlags::SYMLINK_NOFOLLOW,
                    )?;
                }
            }
            EntryType::Link
                if target
                    .iter()
                    .take(TOP_DEPTH)
                    .eq(path.iter().take(TOP_DEPTH)) =>
            {
                let (first_parent, first_name) = self.open_parent(&target)?;
                first_parent.hard_link(first_name, &parent, name)?;
            }
            EntryType::Regular | EntryType::GNUSparse => {
                // The library skips a sparse file's holes only when it writes to a path.
                let partial = self.path.join(PARTIAL);
                entry.set_preserve_mtime(false);
                entry.unpack(&partial)?;
                rustix::fs::chmod(&partial, Mode::from_raw_mode(0o600))?;
                attributes.apply(&File::open(&partial)?)?;
                self.dir.rename(PARTIAL, &parent, name)?;
            }
            _ => return Err(io::ErrorKind::Unsupported.into()),
        }
        Ok(())
    }

    /// Returns the folder that is to hold an entry, and the entry's name. No link can lead it out
    /// of the home folder or the group's folder that the entry belongs to.
    fn open_parent<'p>(&self, path: &'p Path) -> io::Result<(Dir, &'p OsStr)> {
        let name = path.file_name().ok_or(io::ErrorKind::InvalidFilename)?;
        let mut parts = path.parent().unwrap_or(path).iter();
        let mut top = self.dir.try_clone()?;
        for part in parts.by_ref().take(TOP_DEPTH) {
            top = top.open_dir(part)?;
        }
        Ok((top.open_dir(Path::new(".").join(parts.as_path()))?, name))
    }

    fn attributes_of(
        &self,
        entry: &mut tar::Entry<impl Read>,
        path: &Path,
    ) -> io::Result<Attributes> {
        let mut modified = Timespec {
            tv_sec: entry.header().mtime()? as i64,
            tv_nsec: 0,
        };
        for record in entry.pax_extensions()?.into_iter().flatten().flatten() {
            if record.key() == Ok(EXACT_TIME)
                && let Some((_, fraction)) = record.value().unwrap_or_default().split_once('.')
            {
                modified.tv_nsec = fraction.parse().unwrap_or(0);
            }
        }

        let header = entry.header();
        let uid = header.uid()? as u32;
        // A top folder stays root's. The server then hands it over, with its access lists.
        let has_owner =
            self.keeps_owners && is_job_uid(uid) && path.components().count() > TOP_DEPTH;
        let gid = Gid::from_raw(header.gid()? as u32);
        Ok(Attributes {
            mode: header.mode()? & 0o777,
            owner: has_owner.then(|| (Uid::from_raw(uid), gid)),
            modified,
        })
    }

    /// Returns a sentence on each entry that could not be restored.
    pub fn finish(self) -> io::Result<Vec<String>> {
        // A file that failed may have left its start.
        let _ = self.dir.remove_file(PARTIAL);
        for (path, attributes) in self.folders.iter().rev() {
            let (parent, name) = self.open_parent(path)?;
            attributes.apply(&open_folder(parent, name)?.into_std_file())?;
        }
        Ok(self.faults)
    }
}

impl Attributes {
    fn apply(&self, file: &File) -> io::Result<()> {
        if let Some((uid, gid)) = self.owner {
            rustix::fs::fchown(file, Some(uid), Some(gid))?;
        }
        rustix::fs::fchmod(file, Mode::from_raw_mode(self.mode))?;
        let times = Timestamps {
            last_access: self.modified,
            last_modification: self.modified,
        };
        Ok(rustix::fs::futimens(file, &times)?)
    }
}
