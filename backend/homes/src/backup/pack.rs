//! Adds a folder to a tar while jobs may be changing it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::SeekFrom;
use tar::{EntryType, GnuExtSparseHeader, Header};

use super::EXACT_TIME;
use crate::root::{GROUPS, USERS};
use crate::walk::{TO_READ, Walk, handle_of, path_of, unlock};
use crate::{HOMES_FOLDER, Place, Root};

/// Linux takes no longer path than 4096 bytes, and a restore needs some for the folder itself.
const MAX_PATH_BYTES: usize = 3800;
const MAX_OMISSIONS_NAMED: usize = 10;
const BLOCK_BYTES: u64 = 512;
/// The rest of a file with more holes than this is stored as if it had none.
const MAX_REGIONS: usize = 1_000_000;

/// What a backup of one folder does not have.
#[derive(Default)]
pub struct Omissions {
    /// The disk has failed to read these, each of which is a path and the cause.
    pub damaged: Vec<(String, String)>,
    /// These are nested too deeply, or are closed to the server. Only the first few are named.
    pub out_of_reach: Vec<String>,
}

impl Omissions {
    fn note(&mut self, path: &str, error: &io::Error) {
        use io::ErrorKind::{
            InvalidFilename, NotADirectory, NotFound, PermissionDenied, StaleNetworkFileHandle,
            WouldBlock,
        };

        let path: String = path.chars().take(200).collect();
        match error.kind() {
            // A job has deleted or replaced it just now.
            NotFound | NotADirectory | StaleNetworkFileHandle => {}
            InvalidFilename | PermissionDenied | WouldBlock => {
                if self.out_of_reach.len() < MAX_OMISSIONS_NAMED {
                    self.out_of_reach.push(path);
                }
            }
            _ => self.damaged.push((path, error.to_string())),
        }
    }
}

/// One thing that is ready to be written to the tar.
enum Item {
    Folder,
    File(File),
    Link(PathBuf),
    /// The tar has this file already, under this name.
    OtherName(PathBuf),
}

struct Packer<'a, W: Write> {
    tar: &'a mut tar::Builder<W>,
    /// The first name in the tar of each file that has several, by its inode.
    linked_files: HashMap<u64, PathBuf>,
    omissions: Omissions,
}

impl Root {
    /// Adds what the folder of homes has besides the folders themselves.
    pub fn pack_layout(&self, tar: &mut tar::Builder<impl Write>) -> io::Result<()> {
        let top = Path::new(HOMES_FOLDER);
        let mut header = Header::new_gnu();
        header.set_metadata(&self.path().metadata()?);
        header.set_mode(0o700);
        for folder in [top.into(), top.join(USERS), top.join(GROUPS)] {
            tar.append_data(&mut header, folder, io::empty())?;
        }
        let id_file = skep_model::home::HOMES_ID_FILE;
        tar.append_path_with_name(self.path().join(id_file), top.join(id_file))
    }

    /// Adds one folder. It fails only if the tar cannot be written, or the folder not be opened.
    pub fn pack(
        &self,
        place: &Place,
        tar: &mut tar::Builder<impl Write + Send>,
    ) -> io::Result<Omissions> {
        let top = Path::new(HOMES_FOLDER).join(place.stored_path());
        let omissions = self.survey(place, |parent| {
            let mut packer = Packer {
                tar,
                linked_files: HashMap::new(),
                omissions: Omissions::default(),
            };
            packer.write(
                &top,
                &handle_of(parent, &place.name())?.metadata()?,
                Item::Folder,
                "",
            )?;
            packer.pack_tree(Walk::new(parent, &place.name(), TO_READ)?, &top)?;
            Ok(packer.omissions)
        })?;
        Ok(omissions.unwrap_or_default())
    }
}

impl<W: Write> Packer<'_, W> {
    fn pack_tree(&mut self, mut walk: Walk, top: &Path) -> io::Result<()> {
        while let Some(child) = walk.next_child() {
            if walk.path().as_os_str().len() > MAX_PATH_BYTES {
                self.omissions
                    .note(walk.shown(), &io::ErrorKind::InvalidFilename.into());
                continue;
            }
            let name = top.join(walk.path());
            match handle_of(walk.dir(), &child.name).and_then(|handle| self.look_at(&handle, &name))
            {
                Ok(Some((found, item))) => {
                    self.write(&name, &found, item, walk.shown())?;
                    if found.is_dir()
                        && let Err(error) = walk.enter(&child)
                    {
                        self.omissions.note(walk.shown(), &error);
                    }
                }
                Ok(None) => {}
                Err(error) => self.omissions.note(walk.shown(), &error),
            }
        }
        if walk.is_incomplete {
            self.omissions
                .out_of_reach
                .push("(a part that was too large, or was being moved)".into());
        }
        Ok(())
    }

    /// Returns `None` for a pipe or a socket.
    fn look_at(
        &mut self,
        handle: &File,
        name: &Path,
    ) -> io::Result<Option<(std::fs::Metadata, Item)>> {
        let found = handle.metadata()?;
        let item = if found.is_dir() {
            Item::Folder
        } else if found.is_symlink() {
            let target = rustix::fs::readlinkat(handle, "", Vec::new())?;
            Item::Link(std::ffi::OsStr::from_bytes(target.as_bytes()).into())
        } else if !found.is_file() {
            return Ok(None);
        } else if found.nlink() > 1
            && let Some(first) = self.linked_files.get(&found.ino())
        {
            Item::OtherName(first.clone())
        } else {
            let file = open_for_reading(handle)?;
            if found.nlink() > 1 {
                self.linked_files.insert(found.ino(), name.into());
            }
            Item::File(file)
        };
        Ok(Some((found, item)))
    }

    fn write(
        &mut self,
        name: &Path,
        found: &std::fs::Metadata,
        item: Item,
        shown: &str,
    ) -> io::Result<()> {
        let seconds = found.mtime().max(0);
        let time = format!("{seconds}.{:09}", found.mtime_nsec());
        self.tar
            .append_pax_extensions([(EXACT_TIME, time.as_bytes())])?;

        let mut header = Header::new_gnu();
        header.set_mode(found.mode() & 0o777);
        header.set_uid(found.uid().into());
        header.set_gid(found.gid().into());
        header.set_mtime(seconds as u64);
        header.set_size(0);

        let (entry_type, target) = match item {
            Item::File(file) => return self.write_file(header, name, &file, found, shown),
            Item::Folder => {
                header.set_entry_type(EntryType::Directory);
                return self.tar.append_data(&mut header, name, io::empty());
            }
            Item::Link(target) => (EntryType::Symlink, target),
            Item::OtherName(first) => (EntryType::Link, first),
        };
        header.set_entry_type(entry_type);
        // The library would tidy a short target, and leaves a long one as it is.
        match header.set_link_name_literal(target.as_os_str().as_bytes()) {
            Ok(()) => self.tar.append_data(&mut header, name, io::empty()),
            Err(_) => self.tar.append_link(&mut header, name, target),
        }
    }

    fn write_file(
        &mut self,
        mut header: Header,
        name: &Path,
        file: &File,
        found: &std::fs::Metadata,
        shown: &str,
    ) -> io::Result<()> {
        let size = found.len();
        let has_holes = found.blocks() * BLOCK_BYTES < size;
        let whole = 0..size;
        let regions = if has_holes {
            data_regions(file, size)
        } else {
            vec![whole]
        };
        header.set_size(regions.iter().map(|region| region.end - region.start).sum());
        header.set_entry_type(EntryType::Regular);
        let map = if has_holes {
            describe_holes(&mut header, &regions, size)
        } else {
            Vec::new()
        };

        let mut content = Regions {
            file,
            regions: regions.into(),
            failure: None,
        };
        self.tar.append_data(
            &mut header,
            name,
            map.chain(io::BufReader::with_capacity(
                size.clamp(1, 256 << 10) as usize,
                &mut content,
            )),
        )?;
        if let Some(error) = content.failure {
            self.omissions.note(shown, &error);
        }
        Ok(())
    }
}

/// Opens the regular file that a handle names, even if its owner has closed it to themselves.
fn open_for_reading(handle: &File) -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;

    let earlier_mode = unlock(handle, 0o400)?;
    // A job's lease on the file would otherwise make this wait.
    let flags = rustix::fs::OFlags::NONBLOCK.bits() as i32;
    let file = File::options()
        .read(true)
        .custom_flags(flags)
        .open(path_of(handle));
    if let Some(mode) = earlier_mode {
        std::fs::set_permissions(path_of(handle), std::fs::Permissions::from_mode(mode))?;
    }
    file
}

/// Returns the parts of a file that are not holes. All but the last are whole blocks of a tar, and
/// the last ends at `size`.
fn data_regions(file: &File, size: u64) -> Vec<Range<u64>> {
    let mut regions = Vec::new();
    let mut offset = 0;
    while offset < size {
        let start = match rustix::fs::seek(file, SeekFrom::Data(offset)) {
            Ok(start) if start < size => start / BLOCK_BYTES * BLOCK_BYTES,
            Ok(_) | Err(rustix::io::Errno::NXIO) => size,
            Err(_) => offset,
        };
        let end = match rustix::fs::seek(file, SeekFrom::Hole(start)) {
            Ok(end) if regions.len() < MAX_REGIONS => {
                end.max(start + 1).next_multiple_of(BLOCK_BYTES)
            }
            // A job has cut the file short.
            Err(rustix::io::Errno::NXIO) => start + BLOCK_BYTES,
            _ => size,
        };
        offset = end.min(size);
        regions.push(start..offset);
    }
    regions
}

/// Makes the header that of a sparse file in GNU's format. Returns the further blocks that list
/// its regions, which come before its content.
fn describe_holes(header: &mut Header, regions: &[Range<u64>], size: u64) -> Vec<u8> {
    fn fill(slots: &mut [tar::GnuSparseHeader], regions: &mut &[Range<u64>]) -> bool {
        let (now, later) = regions.split_at(slots.len().min(regions.len()));
        for (slot, region) in slots.iter_mut().zip(now) {
            slot.set_offset(region.start);
            slot.set_length(region.end - region.start);
        }
        *regions = later;
        !later.is_empty()
    }

    header.set_entry_type(EntryType::GNUSparse);
    let gnu = header.as_gnu_mut().expect("the header is in GNU's format");
    gnu.set_real_size(size);
    let mut rest = regions;
    let mut has_more = fill(&mut gnu.sparse, &mut rest);
    gnu.set_is_extended(has_more);

    let mut blocks = Vec::new();
    while has_more {
        let mut block = GnuExtSparseHeader::new();
        has_more = fill(block.sparse_mut(), &mut rest);
        block.set_is_extended(has_more);
        blocks.extend(block.as_bytes());
    }
    blocks
}

/// Reads exactly these regions of a file, since the tar's header has promised them. Zeros stand for
/// what has been cut off meanwhile, or cannot be read.
struct Regions<'a> {
    file: &'a File,
    regions: std::collections::VecDeque<Range<u64>>,
    failure: Option<io::Error>,
}

impl Read for Regions<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.regions.front().is_some_and(Range::is_empty) {
            self.regions.pop_front();
        }
        let Some(region) = self.regions.front_mut() else {
            return Ok(0);
        };

        let wanted = (region.end - region.start).min(buffer.len() as u64) as usize;
        let mut length = self
            .file
            .read_at(&mut buffer[..wanted], region.start)
            .unwrap_or_else(|error| {
                self.failure = Some(error);
                0
            });
        if length == 0 {
            buffer[..wanted].fill(0);
            length = wanted;
        }
        region.start += length as u64;
        Ok(length)
    }
}
