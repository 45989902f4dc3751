//! Unpacks zip and tar archives. No name from an archive is ever used as a path on this machine:
//! contents go to files with names of our own.

mod sparse;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::time::SystemTime;

use skep_model::{FOLDER_MARK, FilePath, Timestamp};

use crate::{Input, Limits, Refusal, Result, file_name, listed, new_content, refuse};

use sparse::Sparse;

const EXTENSIONS: [&str; 11] = [
    ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst", ".7z",
    ".rar",
];
/// What a tar stream may hold for each entry, beyond its content.
const TAR_ENTRY_OVERHEAD: u64 = 4096;

/// By name, since many data formats are zip files inside.
pub(crate) fn is_named_like_one(path: &FilePath) -> bool {
    let name = path.as_str().to_lowercase();
    // A second download of "work.tar.gz" is saved as "work.tar (1).gz".
    EXTENSIONS.iter().any(|extension| name.ends_with(extension))
        || (name.ends_with(".gz") && name.contains(".tar"))
}

/// What file managers and version control leave about.
pub(crate) fn is_litter(path: &str) -> bool {
    let litter = [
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
        .any(|part| part.starts_with("._") || litter.contains(&part))
}

enum Entry<'a> {
    File {
        content: &'a mut dyn Read,
        size: u64,
        executable: bool,
        modified_at: Option<Timestamp>,
    },
    Folder,
    /// To a path from the archive's top.
    Link(String),
}

struct Unpacking<'a> {
    archive: &'a FilePath,
    scratch: &'a Path,
    limits: Limits,
    entries: usize,
    bytes: u64,
    /// A later entry replaces an earlier of the same name, as when an archive is appended to.
    files: BTreeMap<FilePath, Input>,
    folders: Vec<String>,
    links: Vec<(String, String)>,
    /// Names that were not UTF-8, as they were read.
    recoded: Vec<String>,
    litter: bool,
}

pub fn unpack(
    archive: &Input,
    scratch: &Path,
    limits: Limits,
    notes: &mut Vec<String>,
) -> Result<Vec<Input>> {
    let name = &archive.path;
    let mut unpacking = Unpacking {
        archive: name,
        scratch,
        limits,
        entries: 0,
        bytes: 0,
        files: BTreeMap::new(),
        folders: Vec::new(),
        links: Vec::new(),
        recoded: Vec::new(),
        litter: false,
    };
    let start = archive.start(512)?;
    let file = BufReader::new(File::open(&archive.content)?);
    // A tar begins with the name of its first file, which may look like any other format's signature.
    let is_plain_tar = start.get(257..262) == Some(b"ustar");
    let is_zip = matches!(start[..], [b'P', b'K', 3 | 5 | 7, 4 | 6 | 8, ..]);
    if !is_named_like_one(name) && !is_zip {
        return refuse(format!("\"{name}\" is not a .zip, a .tar or a .tar.gz."));
    }
    // By content, since browsers unpack a download's gzip and keep its name.
    match start[..] {
        _ if is_zip => unpacking.zip(file)?,
        _ if is_plain_tar => unpacking.tar(file)?,
        [0x1f, 0x8b, ..] => unpacking.tar(flate2::bufread::MultiGzDecoder::new(file))?,
        [b'B', b'Z', b'h', ..]
        | [0xfd, b'7', b'z', ..]
        | [b'7', b'z', 0xbc, ..]
        | [b'R', b'a', b'r', b'!', ..]
        | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            return refuse(format!(
                "\"{name}\" is a kind of archive that Skep does not unpack. Make a .zip or a .tar.gz."
            ));
        }
        _ => unpacking.tar(file)?,
    }
    unpacking.copy_links(notes)?;
    unpacking.mark_empty_folders()?;
    if unpacking.files.is_empty() {
        return refuse(format!("The archive \"{name}\" has no files in it."));
    }
    if !unpacking.recoded.is_empty() {
        notes.push(format!(
            "Some names in \"{name}\" are not UTF-8, and were read as: {}.",
            listed(&unpacking.recoded)
        ));
    }
    if unpacking.litter {
        notes.push(format!("What a file manager, an editor or version control had added to \"{name}\" was left out."));
    }
    Ok(unpacking.files.into_values().collect())
}

/// Resolves `.` and `..` in a path from the archive's top. `None` if it leads outside.
fn inside(path: &str) -> Option<String> {
    if path.starts_with('/') || matches!(path.as_bytes(), [_, b':', b'/', ..]) {
        return None;
    }
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        match part {
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

fn from_seconds(since_epoch: u32) -> Timestamp {
    Timestamp::from_millis(0).plus_seconds(since_epoch)
}

/// Most tools add a time in UTC. A zip's own has no zone, and is taken to be in the server's.
fn zip_time(entry: &zip::read::ZipFile<'_, impl Read>) -> Option<Timestamp> {
    let exact = entry.extra_data_fields().find_map(|field| match field {
        zip::ExtraField::ExtendedTimestamp(times) => times.mod_time(),
        _ => None,
    });
    exact.map(from_seconds).or_else(|| {
        let time = entry.last_modified()?;
        let [month, day, hour, minute, second] = [
            time.month(),
            time.day(),
            time.hour(),
            time.minute(),
            time.second(),
        ]
        .map(u8::cast_signed);
        let local = jiff::civil::DateTime::new(
            time.year().cast_signed(),
            month,
            day,
            hour,
            minute,
            second,
            0,
        )
        .ok()?;
        let zoned = local.to_zoned(jiff::tz::TimeZone::system()).ok()?;
        Some(Timestamp::from_millis(zoned.timestamp().as_millisecond()))
    })
}

impl Unpacking<'_> {
    fn damaged(&self, cause: impl std::fmt::Display) -> Refusal {
        let cause: String = cause
            .to_string()
            .chars()
            .filter(|c| !c.is_control())
            .take(100)
            .collect();
        Refusal::Invalid(format!(
            "The archive \"{}\" is damaged or cut short ({cause}). Make it and upload it again.",
            self.archive
        ))
    }

    fn count(&mut self, entries: usize, bytes: u64) -> Result<()> {
        self.entries = self.entries.saturating_add(entries);
        self.bytes = self.bytes.saturating_add(bytes);
        let excess = match self.limits {
            Limits { files, .. } if self.entries > files => {
                format!("has more than the {files} entries allowed")
            }
            Limits { unpacked_bytes, .. } if self.bytes > unpacked_bytes => {
                format!(
                    "unpacks to more than the {} MiB allowed",
                    unpacked_bytes >> 20
                )
            }
            _ => return Ok(()),
        };
        Err(Refusal::TooLarge(format!(
            "The archive \"{}\" {excess}.",
            self.archive
        )))
    }

    fn zip(&mut self, file: BufReader<File>) -> Result<()> {
        let mut zip = zip::ZipArchive::new(file).map_err(|error| self.damaged(error))?;
        // Its directory says enough to refuse it before any work is done.
        let declared = (0..zip.len())
            .filter_map(|index| Some(zip.by_index_raw(index).ok()?.size()))
            .fold(0, u64::saturating_add);
        self.count(zip.len(), declared)?;
        self.entries = 0;
        self.bytes = 0;
        for index in 0..zip.len() {
            if zip.by_index_raw(index).is_ok_and(|entry| entry.encrypted()) {
                return refuse(format!(
                    "The archive \"{}\" has a password. Make it without one.",
                    self.archive
                ));
            }
            let mut entry = zip.by_index(index).map_err(|error| self.damaged(error))?;
            // Windows tools write backslashes.
            let name = entry
                .name()
                .map_err(|error| self.damaged(error))?
                .replace('\\', "/");
            self.recoded.extend(
                std::str::from_utf8(entry.name_raw())
                    .is_err()
                    .then(|| name.clone()),
            );
            let size = entry.size();
            let mode = entry.unix_mode().unwrap_or(0);
            let modified_at = zip_time(&entry);
            if entry.is_symlink() {
                let mut target = String::new();
                entry
                    .take(4096)
                    .read_to_string(&mut target)
                    .map_err(|error| self.damaged(error))?;
                self.add(&name, self.link(&name, &target)?)?;
            } else if name.ends_with('/') {
                self.add(&name, Entry::Folder)?;
            } else {
                self.add(
                    &name,
                    Entry::File {
                        content: &mut entry,
                        size,
                        executable: mode & 0o100 != 0,
                        modified_at,
                    },
                )?;
            }
        }
        Ok(())
    }

    fn tar(&mut self, stream: impl Read) -> Result<()> {
        let most =
            self.limits.unpacked_bytes + (self.limits.files as u64 + 16) * TAR_ENTRY_OVERHEAD;
        let mut tar = tar::Archive::new(stream.take(most));
        let mut end_of_entries = 0;
        for entry in tar.entries().map_err(|error| self.damaged(error))? {
            let mut entry = entry.map_err(|error| self.damaged(error))?;
            end_of_entries = entry.raw_file_position().saturating_add(
                entry
                    .header()
                    .entry_size()
                    .unwrap_or(0)
                    .next_multiple_of(512),
            );
            let sparse = Sparse::of(&mut entry).map_err(|error| self.damaged(error))?;
            let sparse_name = sparse.as_ref().and_then(|sparse| sparse.name.as_deref());
            let name = self.decode(sparse_name.unwrap_or(&entry.path_bytes()));
            let target = self.decode(&entry.link_name_bytes().unwrap_or_default());
            let kind = entry.header().entry_type();
            let size = entry.size();
            let mode = entry.header().mode().unwrap_or(0);
            let seconds = entry
                .header()
                .mtime()
                .ok()
                .and_then(|seconds| u32::try_from(seconds).ok());
            let modified_at = seconds.map(from_seconds);
            match kind {
                _ if kind.is_dir() => self.add(&name, Entry::Folder)?,
                _ if kind.is_symlink() => self.add(&name, self.link(&name, &target)?)?,
                _ if kind.is_hard_link() => {
                    self.add(&name, Entry::Link(self.within(&name, &target)?))?
                }
                _ if kind.is_file() || kind.is_gnu_sparse() || kind.is_contiguous() => {
                    let size = sparse.as_ref().map_or(size, |sparse| sparse.size);
                    let content: &mut dyn Read = match sparse {
                        Some(sparse) => &mut sparse
                            .expand(&mut entry)
                            .map_err(|error| self.damaged(error))?,
                        None => &mut entry,
                    };
                    self.add(
                        &name,
                        Entry::File {
                            content,
                            size,
                            executable: mode & 0o100 != 0,
                            modified_at,
                        },
                    )?;
                }
                _ => self.count(1, size)?,
            }
        }
        // A cut between two entries shows only in the missing end, or in gzip's checksum there.
        let mut rest = tar.into_inner();
        io::copy(&mut rest, &mut io::sink()).map_err(|error| self.damaged(error))?;
        if most - rest.limit() <= end_of_entries {
            Err(self.damaged("its end is missing"))
        } else {
            Ok(())
        }
    }

    fn decode(&mut self, name: &[u8]) -> String {
        String::from_utf8(name.to_vec()).unwrap_or_else(|_| {
            let decoded = encoding_rs::WINDOWS_1252.decode(name).0.into_owned();
            self.recoded.push(decoded.clone());
            decoded
        })
    }

    /// `path`, which the entry `name` has or points to.
    fn within(&self, name: &str, path: &str) -> Result<String> {
        let outside = || {
            Refusal::Invalid(format!(
                "The archive \"{}\" has an entry, {name:?}, that leads outside its folder. Make it without that.",
                self.archive
            ))
        };
        inside(path).ok_or_else(outside)
    }

    fn link(&self, name: &str, target: &str) -> Result<Entry<'static>> {
        if is_litter(name) {
            return Ok(Entry::Folder);
        }
        let from_top = if target.starts_with('/') {
            target.to_owned()
        } else {
            format!("{name}/../{target}")
        };
        Ok(Entry::Link(self.within(name, &from_top)?))
    }

    fn add(&mut self, name: &str, entry: Entry) -> Result<()> {
        let path = self.within(name, name)?;
        self.count(
            1,
            if let Entry::File { size, .. } = entry {
                size
            } else {
                0
            },
        )?;
        if is_litter(&path) || path.ends_with("Icon\r") {
            self.litter = true;
            return Ok(());
        }
        match entry {
            Entry::Folder => self.folders.push(path),
            Entry::Link(target) => self.links.push((path, target)),
            Entry::File {
                content,
                size,
                executable,
                modified_at,
            } => {
                let mut input = Input::new(self.name(&path)?, self.copy_out(content, size)?)?;
                input.executable |= executable;
                input.modified_at = modified_at.map(|time| time.min(SystemTime::now().into()));
                self.files.insert(input.path.clone(), input);
            }
        }
        Ok(())
    }

    fn name(&self, path: &str) -> Result<FilePath> {
        file_name(path).map_err(|cause| {
            Refusal::Invalid(format!("In the archive \"{}\", {cause}", self.archive))
        })
    }

    /// Not `io::copy`, which would not tell a damaged archive from a full disk.
    fn copy_out(&self, content: &mut dyn Read, size: u64) -> Result<std::path::PathBuf> {
        let (mut file, path) = new_content(self.scratch)?;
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
        // A link may point to a link, or through one.
        for _ in 0..8 {
            for (link, target) in std::mem::take(&mut self.links) {
                let link_path = self.name(&link)?;
                let target = file_name(&target).ok();
                let Some(target) =
                    target.filter(|target| link_path.beneath(target.as_str()).is_none())
                else {
                    continue;
                };
                let from_target = self
                    .files
                    .range(target.clone()..)
                    .take_while(|(path, _)| path.as_str().starts_with(target.as_str()));
                let copies: Vec<(String, Input)> = from_target
                    .filter(|(path, _)| **path == target || path.beneath(target.as_str()).is_some())
                    .map(|(path, input)| {
                        (
                            format!("{link}{}", &path.as_str()[target.as_str().len()..]),
                            input.clone(),
                        )
                    })
                    .collect();
                if copies.is_empty() {
                    self.links.push((link, target.to_string()));
                }
                for (path, input) in copies {
                    self.count(usize::from(input.path != target), input.size)?;
                    let path = self.name(&path)?;
                    self.files.insert(path.clone(), Input { path, ..input });
                }
            }
        }
        if !self.links.is_empty() {
            let broken: Vec<&String> = self.links.iter().map(|(link, _)| link).collect();
            notes.push(format!(
                "Links to nothing in \"{}\" were left out: {}.",
                self.archive,
                listed(&broken)
            ));
        }
        Ok(())
    }

    /// Programs count on a folder such as `output/` being there.
    fn mark_empty_folders(&mut self) -> Result<()> {
        let used: std::collections::HashSet<String> = self
            .files
            .keys()
            .flat_map(FilePath::folders)
            .map(str::to_owned)
            .collect();
        for folder in std::mem::take(&mut self.folders)
            .into_iter()
            .filter(|folder| !folder.is_empty() && !self.files.is_empty())
            .collect::<Vec<_>>()
        {
            let mark = self.name(&format!("{folder}/{FOLDER_MARK}"))?;
            if !used.contains(mark.parent()) {
                self.files.insert(
                    mark.clone(),
                    Input::new(mark, new_content(self.scratch)?.1)?,
                );
            }
        }
        Ok(())
    }
}

/// Most archives hold one folder, whose name the job is better without: `make` trips on a space in it.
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
