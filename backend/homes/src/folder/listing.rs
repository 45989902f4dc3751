//! Lists what lies in a folder, and all the files beneath it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use cap_std::fs::{Metadata, MetadataExt};
use skep_model::{Digest, FOLDER_MARK, FilePath, Timestamp};

use super::adding::is_staging_name;
use super::{Folder, OpenFile, modified_at};
use crate::digests::Stamp;
use crate::names::joined;
use crate::walk::{Child, Walk, children};
use crate::{Error, MAX_FILES, Result};

/// One page looks at no more files than this to sum up its folders.
const MAX_SUMMED_FILES: u32 = 30_000;
/// One folder gets no more of that than this, so that it leaves some for the others.
const MAX_SUMMED_IN_ONE: u32 = 5000;
/// A listing ends after this many names, however few of them it could show.
const MAX_VISITED: u64 = 2 * MAX_FILES;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    /// It is a pipe, a socket, or a link that leads nowhere or out of the folder.
    Other,
}

/// Something that lies in a folder.
#[derive(Debug)]
pub struct Entry {
    pub name: String,
    pub kind: Kind,
    /// A folder's size is that of all its files. It is unknown if they were not all looked at.
    pub size: Option<u64>,
    pub modified_at: Timestamp,
}

/// Some of a folder's entries.
pub struct Page {
    pub entries: Vec<Entry>,
    /// The number of entries on all pages.
    pub total: u64,
}

/// A regular file, or the mark of an empty folder.
pub struct Found {
    pub path: FilePath,
    pub size: u64,
    pub executable: bool,
    pub modified_at: Timestamp,
    /// The digest is given if it is known without reading the file.
    pub digest: Option<Digest>,
    /// The number of the file's bytes that take no room on the disk.
    pub hole_bytes: u64,
    real: PathBuf,
    stamp: Stamp,
}

/// The choice of the files in a [`Tree`].
pub struct Selection<'a> {
    /// Only paths that sort after this one are listed.
    pub after: &'a str,
    pub limit: usize,
    /// Whether folders whose names begin with a dot are looked into.
    pub enters_hidden: bool,
    /// This is asked about each file, with its path and its size.
    pub wants: &'a dyn Fn(&FilePath, u64) -> bool,
}

impl Selection<'_> {
    pub fn first(limit: usize) -> Self {
        Self {
            after: "",
            limit,
            enters_hidden: true,
            wants: &|_, _| true,
        }
    }
}

#[derive(Default)]
pub struct Tree {
    /// The files are sorted by path.
    pub files: Vec<Found>,
    /// The selection has more files than its limit.
    pub has_more: bool,
    /// These are the first few things that are not regular files, or that could not be looked at.
    pub passed_over: Vec<String>,
}

impl Tree {
    fn pass_over(&mut self, path: String) {
        if self.passed_over.len() < 10 {
            self.passed_over.push(path);
        }
    }
}

fn entry(name: &str, found: &Metadata) -> Entry {
    let kind = if found.is_dir() {
        Kind::Folder
    } else if found.is_file() {
        Kind::File
    } else {
        Kind::Other
    };
    Entry {
        name: name.into(),
        kind,
        size: found.is_file().then(|| found.len()),
        modified_at: modified_at(found),
    }
}

/// Whether the server has made this for its own use, or would take it for an empty folder.
fn is_hidden(folder: &str, child: &Child) -> bool {
    child.name == FOLDER_MARK || (folder.is_empty() && is_staging_name(child.shown()))
}

impl Folder<'_> {
    /// Describes what a link leads to, or else the link itself.
    fn followed(&self, real: &Path) -> std::io::Result<Metadata> {
        self.top
            .metadata(real)
            .or_else(|_| self.top.symlink_metadata(real))
    }

    /// Describes what is at a path. The top is the empty path.
    pub fn entry(&self, path: &str) -> Result<Entry> {
        let found = self
            .followed(&self.real_path(path))
            .map_err(Error::at(path))?;
        Ok(entry(path.rsplit('/').next().unwrap_or_default(), &found))
    }

    /// Lists what lies directly in a folder, with the folders first.
    pub fn entries(&self, folder: &str, skipped: usize, limit: usize) -> Result<Page> {
        let real = self.real_path(folder);
        let dir = self.top.open_dir(&real).map_err(Error::at(folder))?;
        let mut all = children(&dir, MAX_FILES as usize).map_err(Error::at(folder))?;
        all.retain(|child| !is_hidden(folder, child));
        all.sort_by_cached_key(|child| {
            (
                !child.is_folder,
                child.shown().to_ascii_lowercase(),
                child.name.clone(),
            )
        });

        let mut entries = Vec::new();
        let mut budget = MAX_SUMMED_FILES;
        for child in all.iter().skip(skipped).take(limit) {
            let Ok(found) = self.followed(&real.join(&child.name)) else {
                continue;
            };
            let mut entry = entry(child.shown(), &found);
            if child.is_folder
                && budget > 0
                && let Ok(walk) = Walk::new(&dir, &child.name, 0)
            {
                sum_up(walk, &mut entry, &mut budget);
            }
            entries.push(entry);
        }
        Ok(Page {
            entries,
            total: all.len() as u64,
        })
    }

    /// Returns the names of up to `limit` things that lie directly in a folder, without looking at them.
    pub fn names(&self, folder: &str, limit: usize) -> Result<Vec<String>> {
        let dir = self
            .top
            .open_dir(self.real_path(folder))
            .map_err(Error::at(folder))?;
        let all = children(&dir, limit).map_err(Error::at(folder))?;
        Ok(all.iter().map(|child| child.shown().to_owned()).collect())
    }

    /// Lists the file at `top`, or the files beneath it. Links to folders are passed over, since
    /// they could make the tree endless.
    pub fn tree(&self, top: &str, selection: &Selection) -> Result<Tree> {
        let real = self.real_path(top);
        let mut tree = Tree::default();
        let found = self.top.metadata(&real).map_err(Error::at(top))?;
        if !found.is_dir() {
            self.select(&mut tree, selection, top.into(), real, &found);
            return Ok(tree);
        }

        let dir = self.top.open_dir(&real).map_err(Error::at(top))?;
        let mut walk = Walk::new(&dir, ".".as_ref(), 0).map_err(Error::at(top))?;
        let mut visited = 0;
        while let Some(child) = walk.next_child() {
            let path = joined(top, walk.shown());
            let is_skipped_folder =
                child.is_folder && !selection.enters_hidden && child.shown().starts_with('.');
            if is_skipped_folder
                || is_listed_already(&path, &child, selection.after)
                || is_hidden(path.rsplit_once('/').unwrap_or_default().0, &child)
            {
                continue;
            }
            visited += 1;
            if tree.files.len() > selection.limit || visited > MAX_VISITED {
                tree.has_more = true;
                break;
            }
            self.visit(&mut tree, selection, &mut walk, &child, path, &real);
        }

        tree.has_more |= tree.files.len() > selection.limit;
        tree.files.truncate(selection.limit);
        // Two names on disk may be shown alike.
        let mut seen = HashSet::new();
        tree.files.retain(|file| seen.insert(file.path.clone()));
        Ok(tree)
    }

    fn visit(
        &self,
        tree: &mut Tree,
        selection: &Selection,
        walk: &mut Walk,
        child: &Child,
        path: String,
        top: &Path,
    ) {
        let real = top.join(walk.path());
        let Ok(mut found) = walk.metadata(child) else {
            return;
        };
        if found.is_symlink()
            && let Ok(target) = self.top.metadata(&real)
            && target.is_file()
        {
            found = target;
        }

        if !found.is_dir() {
            self.select(tree, selection, path, real, &found);
        } else if path.parse::<FilePath>().is_err() || walk.enter(child).is_err() {
            tree.pass_over(path);
        } else if walk.is_folder_done() {
            self.select(tree, selection, joined(&path, FOLDER_MARK), real, &found);
        }
    }

    fn select(
        &self,
        tree: &mut Tree,
        selection: &Selection,
        path: String,
        real: PathBuf,
        found: &Metadata,
    ) {
        let size = if found.is_file() { found.len() } else { 0 };
        let path = match path.parse::<FilePath>() {
            Ok(path) if found.is_file() || found.is_dir() => path,
            _ => return tree.pass_over(path),
        };
        if path.as_str() > selection.after && (selection.wants)(&path, size) {
            tree.files.push(Found {
                path,
                size,
                real,
                executable: found.is_file() && found.mode() & 0o100 != 0,
                modified_at: modified_at(found),
                digest: self.digests.known(found),
                hole_bytes: size.saturating_sub(found.blocks() * 512),
                stamp: Stamp::of(found),
            });
        }
    }

    /// Opens a file that was listed. It is read no further than it went then, so that a job cannot
    /// make it outgrow the limits that the listing was checked against.
    pub fn open_found(&self, found: &Found) -> Result<OpenFile> {
        let mut open = self.open_real(&found.real, found.path.as_str())?;
        open.size = open.size.min(found.size);
        Ok(open)
    }

    /// Returns what [`Self::tag_of`] does. A file that cannot be read has a tag too.
    pub fn tag_of_found(&self, found: &Found) -> String {
        let open = self.open_real(&found.real, found.path.as_str());
        open.and_then(|open| self.tag_of(&open))
            .unwrap_or_else(|_| found.stamp.tag())
    }

    /// Returns an inode number for the file, if it still has this size and time.
    pub fn inode_if_unchanged(&self, path: &FilePath, size: u64, time: Timestamp) -> Option<u64> {
        let found = self.top.metadata(self.real_path(path.as_str())).ok()?;
        (found.is_file() && found.len() == size && modified_at(&found) == time).then(|| found.ino())
    }
}

/// Whether this file, or all that is in this folder, sorts no later than `after`.
fn is_listed_already(path: &str, child: &Child, after: &str) -> bool {
    if child.is_folder {
        let prefix = format!("{path}/");
        *prefix < *after && !after.starts_with(&prefix)
    } else {
        path <= after
    }
}

/// Gives a folder's entry the size of its files, and the time of the latest.
fn sum_up(mut walk: Walk, entry: &mut Entry, budget: &mut u32) {
    let mut size = 0u64;
    let mut latest = None;
    let least_left = budget.saturating_sub(MAX_SUMMED_IN_ONE);
    while let Some(child) = walk.next_child() {
        if *budget == least_left {
            return;
        }
        *budget -= 1;

        if child.is_folder {
            // What the user cannot look into is left out of the sum.
            let _ = walk.enter(&child);
        } else if let Ok(found) = walk.metadata(&child)
            && found.is_file()
        {
            size = size.saturating_add(found.len());
            latest = latest.max(Some(modified_at(&found)));
        }
    }
    entry.size = Some(size);
    entry.modified_at = latest.unwrap_or(entry.modified_at);
}
