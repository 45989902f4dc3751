//! Packs an environment into one archive, and unpacks it on a node.
//!
//! Packages' code could have written the archive, and a worker that may be root unpacks it. So it
//! may hold only folders, files and links. Each goes into a folder that the archive itself has
//! made, and replaces nothing, so no link is ever followed.

use std::cell::Cell;

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, bail, ensure};
use tar::{EntryType, Header};
use walkdir::WalkDir;

/// Even an empty file or a link takes about this much of a disk.
const BLOCK_BYTES: u64 = 4096;
/// An entry's headers and long names are read into memory, so they are limited.
const MAX_HEADER_BYTES: u64 = 16 << 10;
/// Higher levels take much longer, and save little.
const COMPRESSION_LEVEL: i32 = 1;

fn bytes_on_disk(size: u64) -> u64 {
    size.max(1)
        .div_ceil(BLOCK_BYTES)
        .saturating_mul(BLOCK_BYTES)
}

/// Everybody may read an environment, since its jobs run under many ids.
fn public_mode(mode: u32) -> u32 {
    if mode & 0o111 == 0 { 0o644 } else { 0o755 }
}

/// Packs what is in `tree`, and returns how much of a disk it takes when it is unpacked.
pub(crate) fn pack(tree: &Path, target: File) -> anyhow::Result<u64> {
    let mut archive = tar::Builder::new(zstd::Encoder::new(target, COMPRESSION_LEVEL)?);
    let mut unpacked_bytes = 0;

    for entry in WalkDir::new(tree).min_depth(1).sort_by_file_name() {
        let entry = entry?;
        let name = entry.path().strip_prefix(tree)?;
        let metadata = entry.metadata()?;
        let mut header = Header::new_gnu();
        header.set_mode(public_mode(metadata.mode()));
        // Python uses a compiled file only while its source has the time that it had.
        header.set_mtime(metadata.mtime().max(0) as u64);
        header.set_size(0);

        if metadata.is_file() {
            let file =
                File::open(entry.path()).with_context(|| format!("reading {}", name.display()))?;
            header.set_entry_type(EntryType::Regular);
            header.set_size(metadata.len());
            archive.append_data(&mut header, name, file.take(metadata.len()))?;
        } else if metadata.is_symlink() {
            header.set_entry_type(EntryType::Symlink);
            archive.append_link(&mut header, name, fs::read_link(entry.path())?)?;
        } else if metadata.is_dir() {
            header.set_entry_type(EntryType::Directory);
            archive.append_data(&mut header, name, io::empty())?;
        }
        unpacked_bytes += bytes_on_disk(header.size()?);
    }

    archive.into_inner()?.finish()?;
    Ok(unpacked_bytes)
}

/// Unpacks an archive into the new folder `tree`. It fails if that would take more than
/// `max_bytes`, or make more than `max_files` files, links and folders.
pub fn unpack_environment(
    archive: impl Read,
    tree: &Path,
    max_bytes: u64,
    max_files: u64,
) -> anyhow::Result<()> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(Rationed {
        source: zstd::Decoder::new(archive)?,
        allowance: &allowance,
    });
    // The entries come depth first, so each belongs in this folder or in one above it.
    let mut last_folder = PathBuf::new();
    let mut bytes_left = max_bytes;
    make_folder(tree)?;

    for (earlier_files, entry) in (0..).zip(archive.entries()?) {
        ensure!(
            earlier_files < max_files,
            "the disk has no room for so many files"
        );
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        let is_plain = name
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        let is_in_own_folder = name
            .parent()
            .is_some_and(|parent| last_folder.starts_with(parent));
        ensure!(
            is_plain && is_in_own_folder,
            "one of its paths leads elsewhere"
        );

        bytes_left = bytes_left
            .checked_sub(bytes_on_disk(entry.size()))
            .context("it is larger than it says")?;
        allowance.set(entry.size());
        let path = tree.join(&name);
        match entry.header().entry_type() {
            EntryType::Regular => write_file(&mut entry, &path)?,
            EntryType::Symlink => symlink(entry.link_name()?.unwrap_or_default(), path)?,
            EntryType::Directory => {
                make_folder(&path)?;
                last_folder = name;
            }
            _ => bail!("it holds a special file"),
        }
        allowance.set(MAX_HEADER_BYTES);
    }
    Ok(())
}

fn make_folder(path: &Path) -> io::Result<()> {
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

fn write_file(entry: &mut tar::Entry<impl Read>, path: &Path) -> anyhow::Result<()> {
    let mut file = File::create_new(path)?;
    ensure!(
        io::copy(entry, &mut file)? == entry.size(),
        "it is cut short"
    );

    let header = entry.header();
    let seconds = header.mtime()?.min(u32::MAX.into());
    file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds))?;
    Ok(file.set_permissions(Permissions::from_mode(public_mode(header.mode()?)))?)
}

/// A reader that fails once it has used up an allowance, which its owner renews.
struct Rationed<'a, R> {
    source: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance
            .set(left.ok_or_else(|| io::Error::other("one of its headers is too long"))?);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An entry's kind, its name, and its content or the target of its link.
    type RawEntry<'a> = (EntryType, &'a str, &'a str);

    /// Makes an archive without the checks that the library makes of names.
    fn forge(entries: &[RawEntry]) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for &(kind, name, text) in entries {
            let mut header = Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(kind);
            header.set_mode(0o6777);
            let is_link = kind.is_symlink() || kind.is_hard_link();
            if is_link {
                header.set_link_name(text).unwrap();
            }
            let content = if is_link { "" } else { text };
            header.set_size(content.len() as u64);
            header.set_cksum();
            archive.append(&header, content.as_bytes()).unwrap();
        }
        zstd::encode_all(&archive.into_inner().unwrap()[..], 1).unwrap()
    }

    #[test]
    fn a_tree_comes_back_with_its_links_and_times_and_without_special_modes() {
        let top = tempfile::tempdir().unwrap();
        let long_name = format!("bin/{}", "x".repeat(200));
        let original = top.path().join("original");
        fs::create_dir_all(original.join("bin")).unwrap();
        fs::write(original.join(&long_name), "text").unwrap();
        let file = File::open(original.join(&long_name)).unwrap();
        file.set_permissions(Permissions::from_mode(0o4700))
            .unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(1000))
            .unwrap();
        symlink("/usr/bin/python3", original.join("bin/python")).unwrap();
        fs::create_dir_all(original.join("bin/inner/innermost")).unwrap();

        let archive = top.path().join("archive");
        let size = pack(&original, File::create(&archive).unwrap()).unwrap();
        let copy = top.path().join("copy");
        unpack_environment(File::open(archive).unwrap(), &copy, size, 10).unwrap();

        let metadata = copy.join(&long_name).metadata().unwrap();
        assert_eq!(
            (metadata.mode() & 0o7777, metadata.mtime(), metadata.len()),
            (0o755, 1000, 4)
        );
        assert_eq!(
            fs::read_link(copy.join("bin/python")).unwrap(),
            Path::new("/usr/bin/python3")
        );
        assert_eq!(size, 5 * BLOCK_BYTES);
    }

    #[test]
    fn a_hostile_archive_is_refused_and_touches_nothing_outside() {
        use EntryType::{Char, Directory, GNULongName, Link, Regular, Symlink};

        let large = "x".repeat(100_000);
        let cases: [(&[RawEntry], &str); 9] = [
            (&[(Regular, "../outside", "new")], "leads elsewhere"),
            (
                &[(Symlink, "up", ".."), (Regular, "up/outside", "new")],
                "leads elsewhere",
            ),
            (
                &[(Symlink, "up", ".."), (Directory, "up", "")],
                "File exists",
            ),
            (
                &[(Symlink, "file", "../outside"), (Regular, "file", "new")],
                "File exists",
            ),
            (&[(Link, "file", "../outside")], "special file"),
            (&[(Char, "device", "")], "special file"),
            (
                &[
                    (Directory, "a", ""),
                    (Regular, "a/b", ""),
                    (Regular, "c", ""),
                ],
                "so many files",
            ),
            (&[(Regular, "large", &large)], "larger than it says"),
            (
                &[(GNULongName, "name", &large), (Regular, "file", "")],
                "too long",
            ),
        ];
        for (entries, reason) in cases {
            let top = tempfile::tempdir().unwrap();
            let outside = top.path().join("outside");
            fs::write(&outside, "old").unwrap();

            let error =
                unpack_environment(&forge(entries)[..], &top.path().join("tree"), 50_000, 2)
                    .unwrap_err();
            assert!(error.to_string().contains(reason), "{error} lacks {reason}");
            assert_eq!(fs::read_to_string(outside).unwrap(), "old");
        }
    }
}
