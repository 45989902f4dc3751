//! Unpacks zip and tar archives. No name from an archive is ever used as a path on this machine:
//! contents go to files with names of our own.

mod sparse;
mod tar;
mod zip;

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use skep_model::{FOLDER_MARK, FilePath, Timestamp};

use super::input::create_scratch_file;
use crate::error::{Result, listed, refuse};
use crate::{Input, Limits, Refusal, file_name};

const EXTENSIONS: [&str; 11] = [
    ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst", ".7z",
    ".rar",
];
/// The most links that are followed one after another.
const MAX_LINK_DEPTH: usize = 8;

/// Archives are recognised by name, since many data formats are zip files inside.
pub(crate) fn has_archive_name(path: &FilePath) -> bool {
    let name = path.as_str().to_lowercase();
    // A second download of "work.tar.gz" is saved as "work.tar (1).gz".
    EXTENSIONS.iter().any(|extension| name.ends_with(extension))
        || (name.ends_with(".gz") && name.contains(".tar"))
}

/// Returns whether `path` is something that a file manager, an editor or version control adds.
pub(crate) fn is_junk(path: &str) -> bool {
    let junk = [
        "__MACOSX",
        ".DS_Store",
        "Thumbs.db",
        "desktop.ini",
        ".git",
        ".svn",
        ".hg",
        "__pycache__",
        ".ipynb_checkpoints",
        ".venv",
        ".vscode",
        ".idea",
        ".vs",
    ];
    path.split('/')
        .any(|part| part.starts_with("._") || junk.contains(&part))
}

enum ArchiveEntry<'a> {
    File {
        content: &'a mut dyn Read,
        size: u64,
        executable: bool,
        modified_at: Option<Timestamp>,
    },
    Folder,
    /// A link to this path from the archive's top.
    Link(String),
}

/// A link and its target, both as paths from the archive's top.
struct Link {
    path: String,
    target: String,
}

struct Unpacker<'a> {
    archive: &'a FilePath,
    scratch: &'a Path,
    limits: Limits,
    entries: usize,
    bytes: u64,
    /// A later entry replaces an earlier of the same name, as when an archive is appended to.
    files: BTreeMap<FilePath, Input>,
    folders: Vec<String>,
    links: Vec<Link>,
    /// The names that were not UTF-8, as they were read.
    recoded_names: Vec<String>,
    /// The bytes of each name in a tar that lost characters when it was read.
    lossy_names: BTreeMap<String, Vec<u8>>,
    has_junk: bool,
}

/// Unpacks `archive` into `scratch`, and returns its files.
pub fn unpack(
    archive: &Input,
    scratch: &Path,
    limits: Limits,
    notes: &mut Vec<String>,
) -> Result<Vec<Input>> {
    let name = &archive.path;
    let mut unpacker = Unpacker {
        archive: name,
        scratch,
        limits,
        entries: 0,
        bytes: 0,
        files: BTreeMap::new(),
        folders: Vec::new(),
        links: Vec::new(),
        recoded_names: Vec::new(),
        lossy_names: BTreeMap::new(),
        has_junk: false,
    };
    unpacker.read(archive)?;
    unpacker.copy_links(notes)?;
    unpacker.mark_empty_folders()?;
    if unpacker.files.is_empty() {
        return refuse(format!("The archive \"{name}\" has no files in it."));
    }
    if !unpacker.recoded_names.is_empty() {
        notes.push(format!(
            "Some names in \"{name}\" are not UTF-8, and were read as: {}.",
            listed(&unpacker.recoded_names)
        ));
    }
    if unpacker.has_junk {
        notes.push(format!(
            "What a file manager, an editor or version control had added to \"{name}\" was left \
             out."
        ));
    }
    Ok(unpacker.files.into_values().collect())
}

/// Resolves `.` and `..` in a path from the archive's top. Returns `None` if it leads outside.
fn resolve_path(path: &str) -> Option<String> {
    if path.starts_with('/') || matches!(path.as_bytes(), [_, b':', b'/', ..]) {
        return None;
    }
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => {
                parts.pop()?;
            }
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

fn from_seconds(since_epoch: u32) -> Timestamp {
    Timestamp::from_millis(0).plus_seconds(since_epoch)
}

impl Unpacker<'_> {
    /// Tells the format by content, since browsers unpack a download's gzip and keep its name.
    fn read(&mut self, archive: &Input) -> Result<()> {
        let name = &archive.path;
        let start = archive.first_bytes(512)?;
        let file = BufReader::new(File::open(&archive.content)?);

        if matches!(start[..], [b'P', b'K', 3 | 5 | 7, 4 | 6 | 8, ..]) {
            return self.read_zip(file);
        }
        if !has_archive_name(name) {
            return refuse(format!("\"{name}\" is not a .zip, a .tar or a .tar.gz."));
        }
        // A tar begins with the name of its first file, which may look like any other format's
        // signature.
        if start.get(257..262) == Some(b"ustar") {
            return self.read_tar(file);
        }
        match start[..] {
            [0x1f, 0x8b, ..] => self.read_tar(flate2::bufread::MultiGzDecoder::new(file)),
            // These are the signatures of bzip2, xz, 7-Zip, RAR and Zstandard.
            [b'B', b'Z', b'h', ..]
            | [0xfd, b'7', b'z', ..]
            | [b'7', b'z', 0xbc, ..]
            | [b'R', b'a', b'r', b'!', ..]
            | [0x28, 0xb5, 0x2f, 0xfd, ..] => refuse(format!(
                "\"{name}\" is a kind of archive that Skep does not unpack. Make a .zip or a \
                 .tar.gz."
            )),
            _ => self.read_tar(file),
        }
    }

    fn damaged(&self, cause: impl std::fmt::Display) -> Refusal {
        let cause: String = cause
            .to_string()
            .chars()
            .filter(|character| !character.is_control())
            .take(100)
            .collect();
        Refusal::Invalid(format!(
            "The archive \"{}\" is damaged or cut short ({cause}). Make it and upload it again.",
            self.archive
        ))
    }

    /// Counts entries and bytes against the limits.
    fn count(&mut self, entries: usize, bytes: u64) -> Result<()> {
        self.entries = self.entries.saturating_add(entries);
        self.bytes = self.bytes.saturating_add(bytes);
        let excess = if self.entries > self.limits.files {
            format!("has more than the {} entries allowed", self.limits.files)
        } else if self.bytes > self.limits.unpacked_bytes {
            format!(
                "unpacks to more than the {} MiB allowed",
                self.limits.unpacked_bytes >> 20
            )
        } else {
            return Ok(());
        };
        Err(Refusal::TooLarge(format!(
            "The archive \"{}\" {excess}.",
            self.archive
        )))
    }

    /// Resolves `path`, which the entry `name` has or points to, and refuses it if it leads
    /// outside.
    fn checked_path(&self, name: &str, path: &str) -> Result<String> {
        let outside = || {
            Refusal::Invalid(format!(
                "The archive \"{}\" has an entry, {name:?}, that leads outside its folder. Make \
                 it without that.",
                self.archive
            ))
        };
        resolve_path(path).ok_or_else(outside)
    }

    fn symlink_entry(&self, name: &str, target: &str) -> Result<ArchiveEntry<'static>> {
        if is_junk(name) {
            return Ok(ArchiveEntry::Folder);
        }
        let from_top = if target.starts_with('/') {
            target.to_owned()
        } else {
            format!("{name}/../{target}")
        };
        Ok(ArchiveEntry::Link(self.checked_path(name, &from_top)?))
    }

    fn add(&mut self, name: &str, entry: ArchiveEntry) -> Result<()> {
        let path = self.checked_path(name, name)?;
        let size = match entry {
            ArchiveEntry::File { size, .. } => size,
            _ => 0,
        };
        self.count(1, size)?;
        if is_junk(&path) || path.ends_with("Icon\r") {
            self.has_junk = true;
            return Ok(());
        }
        match entry {
            ArchiveEntry::Folder => self.folders.push(path),
            ArchiveEntry::Link(target) => self.links.push(Link { path, target }),
            ArchiveEntry::File {
                content,
                size,
                executable,
                modified_at,
            } => {
                let mut input = Input::new(self.file_path(&path)?, self.copy_out(content, size)?)?;
                input.executable |= executable;
                input.modified_at = modified_at.map(|time| time.min(SystemTime::now().into()));
                self.files.insert(input.path.clone(), input);
            }
        }
        Ok(())
    }

    fn file_path(&self, path: &str) -> Result<FilePath> {
        file_name(path).map_err(|cause| {
            Refusal::Invalid(format!("In the archive \"{}\", {cause}", self.archive))
        })
    }

    /// Copies an entry's content to a new file. `io::copy` would not tell a damaged archive from a
    /// full disk.
    fn copy_out(&self, content: &mut dyn Read, size: u64) -> Result<PathBuf> {
        let (mut file, path) = create_scratch_file(self.scratch)?;
        let mut buffer = vec![0; 1 << 16];
        let mut left = size;
        loop {
            let read = content
                .read(&mut buffer)
                .map_err(|error| self.damaged(error))?;
            match left.checked_sub(read as u64) {
                Some(0) if read == 0 => return Ok(path),
                Some(rest) if read > 0 => left = rest,
                _ => return Err(self.damaged("a file is not as long as it says")),
            }
            file.write_all(&buffer[..read])?;
        }
    }

    /// A job's files have no links, so each becomes a copy of what it points to.
    fn copy_links(&mut self, notes: &mut Vec<String>) -> Result<()> {
        // A link may point to a link, or through one, so its target may appear only in a later
        // round.
        for _ in 0..MAX_LINK_DEPTH {
            for link in std::mem::take(&mut self.links) {
                self.copy_link(link)?;
            }
        }

        if !self.links.is_empty() {
            notes.push(format!(
                "Links to nothing in \"{}\" were left out: {}.",
                self.archive,
                listed(self.links.iter().map(|link| &link.path))
            ));
        }
        Ok(())
    }

    /// Copies the file or the folder that `link` points to. If there is none yet, the link is kept.
    fn copy_link(&mut self, link: Link) -> Result<()> {
        let link_path = self.file_path(&link.path)?;
        let Ok(target) = file_name(&link.target) else {
            return Ok(());
        };
        if link_path.beneath(target.as_str()).is_some() {
            // A folder cannot be copied into itself.
            return Ok(());
        }

        let originals: Vec<Input> = self
            .files
            .range(target.clone()..)
            .take_while(|(path, _)| path.as_str().starts_with(target.as_str()))
            .filter(|(path, _)| **path == target || path.beneath(target.as_str()).is_some())
            .map(|(_, input)| input.clone())
            .collect();
        if originals.is_empty() {
            self.links.push(Link {
                path: link.path,
                target: target.to_string(),
            });
            return Ok(());
        }

        for input in originals {
            // The link's own entry has been counted, which covers a link to one file.
            self.count(usize::from(input.path != target), input.size)?;
            let below_target = &input.path.as_str()[target.as_str().len()..];
            let path = self.file_path(&format!("{}{below_target}", link.path))?;
            self.files.insert(path.clone(), Input { path, ..input });
        }
        Ok(())
    }

    /// Puts a marker file in each empty folder, since programs count on a folder such as `output/`
    /// being there.
    fn mark_empty_folders(&mut self) -> Result<()> {
        if self.files.is_empty() {
            return Ok(());
        }

        let used: HashSet<String> = self
            .files
            .keys()
            .flat_map(FilePath::folders)
            .map(str::to_owned)
            .collect();
        for folder in self.folders.iter().filter(|folder| !folder.is_empty()) {
            let marker = self.file_path(&format!("{folder}/{FOLDER_MARK}"))?;
            if !used.contains(marker.parent()) {
                let (_, content) = create_scratch_file(self.scratch)?;
                self.files
                    .insert(marker.clone(), Input::new(marker, content)?);
            }
        }
        Ok(())
    }
}

/// Most archives hold one folder, whose name the job is better without: `make` trips on a space in
/// it.
pub(crate) fn drop_top_folder(inputs: &mut [Input], notes: &mut Vec<String>) -> Result<()> {
    let Some(top) = inputs
        .first()
        .and_then(|first| first.path.folders().next())
        .map(str::to_owned)
    else {
        return Ok(());
    };
    if inputs
        .iter()
        .all(|input| input.path.beneath(&top).is_some())
    {
        for input in inputs {
            input.path = input.path.seen_from(&top).parse()?;
        }
        notes.push(format!(
            "The archive's one folder, \"{top}\", is the top of the job."
        ));
    }
    Ok(())
}
