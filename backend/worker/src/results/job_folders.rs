//! Reads a job's folder and its `/scratch` as one tree of files.
//!
//! The job has had the run of these folders, and may still be changing them. So everything is reached
//! through directory handles, only regular files are read, and no link is followed out of a folder. A
//! link to a file within the folder counts as a copy of it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt::Write;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cap_fs_ext::{DirExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, Permissions, PermissionsExt};
use skep_launch::{TaskFolder, USER};
use skep_model::{FOLDER_MARK, FilePath, SCRATCH_FOLDER, Task};

const MAX_SEARCHED_ENTRIES: usize = 1_000_000;

pub(crate) struct JobFolders {
    task_folder: TaskFolder,
    work: Dir,
    scratch: Option<Dir>,
    /// Set once the job's processes are gone. Files that it has locked are then made readable.
    may_unlock: bool,
}

/// A regular file, or the mark of an empty folder.
pub(crate) struct FoundFile {
    pub size: u64,
    pub executable: bool,
    pub modified: SystemTime,
    /// When its content or its attributes last changed. Unlike `modified`, a job cannot set this.
    pub changed: SystemTime,
    /// Its path within its folder, if that cannot be stored as it is.
    real_path: Option<PathBuf>,
}

#[derive(Default)]
pub(crate) struct Listing {
    pub files: BTreeMap<FilePath, FoundFile>,
    /// Pipes, sockets, and links to anything but a file in the same folder. They hold no data.
    pub special: Vec<String>,
    /// Files and folders that cannot be read, or whose paths are too long to store.
    pub unreadable: Vec<String>,
    /// The folders have more entries than the caller would look at.
    pub is_cut_short: bool,
}

/// A folder that is still to be read.
struct Pending<'a> {
    root: &'a Dir,
    real_path: PathBuf,
    /// What the stored paths of its entries begin with.
    prefix: String,
    is_escaped: bool,
}

impl JobFolders {
    pub fn of_running(folder: &TaskFolder, task: &Task) -> io::Result<Self> {
        let open = |path| Dir::open_ambient_dir(path, cap_std::ambient_authority());
        Ok(Self {
            task_folder: folder.clone(),
            work: open(folder.work())?,
            scratch: (task.has_scratch() && folder.scratch().exists())
                .then(|| open(folder.scratch()))
                .transpose()?,
            may_unlock: false,
        })
    }

    pub fn of_ended(folder: &TaskFolder, task: &Task) -> io::Result<Self> {
        for path in folder.job_folders().iter().filter(|path| path.exists()) {
            std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        }
        Ok(Self {
            may_unlock: true,
            ..Self::of_running(folder, task)?
        })
    }

    /// Looks at no more than `max_entries`, since folders cost a job nothing to make.
    pub fn list(&self, max_entries: usize) -> Listing {
        let top = |root, prefix| Pending {
            root,
            real_path: PathBuf::new(),
            prefix,
            is_escaped: false,
        };
        let mut pending = Vec::from_iter(
            self.scratch
                .as_ref()
                .map(|root| top(root, format!("{SCRATCH_FOLDER}/"))),
        );
        pending.push(top(&self.work, String::new()));

        let mut listing = Listing::default();
        let mut room = max_entries;
        while let Some(folder) = pending.pop() {
            if self
                .read_folder(&folder, &mut room, &mut pending, &mut listing)
                .is_err()
            {
                listing.unreadable.push(folder.prefix);
            }
            if listing.is_cut_short {
                break;
            }
        }
        // Skep made this folder, and not the job.
        if let Ok(mark) = format!("{SCRATCH_FOLDER}/{USER}/{FOLDER_MARK}").parse::<FilePath>() {
            listing.files.remove(&mark);
        }
        listing
    }

    fn read_folder<'a>(
        &self,
        folder: &Pending<'a>,
        room: &mut usize,
        pending: &mut Vec<Pending<'a>>,
        listing: &mut Listing,
    ) -> io::Result<()> {
        let dir = folder
            .root
            .open_dir_nofollow(Path::new(".").join(&folder.real_path))?;
        let mut is_empty = true;
        for entry in dir.entries()? {
            let Some(left) = room.checked_sub(1) else {
                listing.is_cut_short = true;
                return Ok(());
            };
            *room = left;
            is_empty = false;

            let name = entry?.file_name();
            let stored_name = self.stored_name(&folder.prefix, &name);
            let is_escaped = folder.is_escaped || name != *stored_name;
            let shown = format!("{}{stored_name}", folder.prefix);
            let real_path = folder.real_path.join(&name);
            let metadata = match self.examine(folder.root, &dir, &real_path) {
                Ok(Some(metadata)) => metadata,
                Ok(None) => {
                    listing.special.push(shown);
                    continue;
                }
                // The job has deleted it just now.
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(_) => {
                    listing.unreadable.push(shown);
                    continue;
                }
            };
            match shown.parse::<FilePath>() {
                Ok(path) if metadata.is_dir() => pending.push(Pending {
                    root: folder.root,
                    real_path,
                    prefix: format!("{path}/"),
                    is_escaped,
                }),
                Ok(path) if !listing.files.contains_key(&path) => {
                    let found = FoundFile::new(&metadata, is_escaped.then_some(real_path))?;
                    listing.files.insert(path, found);
                }
                _ => listing.unreadable.push(shown),
            }
        }

        let is_top = folder.real_path.as_os_str().is_empty();
        if is_empty
            && !is_top
            && let Ok(mark) = format!("{}{FOLDER_MARK}", folder.prefix).parse()
        {
            let found = FoundFile {
                size: 0,
                executable: false,
                ..FoundFile::new(&dir.dir_metadata()?, None)?
            };
            listing.files.insert(mark, found);
        }
        Ok(())
    }

    /// Returns `None` for what is neither a file nor a folder. `dir` is the folder that holds `path`.
    fn examine(&self, root: &Dir, dir: &Dir, path: &Path) -> io::Result<Option<Metadata>> {
        let mut metadata = dir.symlink_metadata(path.file_name().unwrap_or_default())?;
        if metadata.is_symlink()
            && let Ok(target) = root.metadata(path)
            && target.is_file()
        {
            metadata = target;
        }
        if !metadata.is_file() && !metadata.is_dir() {
            return Ok(None);
        }
        let mode = metadata.permissions().mode();
        let needed = if metadata.is_dir() { 0o700 } else { 0o400 };
        if self.may_unlock && mode & needed != needed {
            root.set_permissions(path, Permissions::from_mode(mode & 0o777 | needed))?;
        }
        Ok(Some(metadata))
    }

    /// Writes control characters, and bytes that are not UTF-8, as in a URL.
    fn stored_name(&self, prefix: &str, name: &OsStr) -> String {
        // The job's own folder of this name must not mix with its /scratch.
        if prefix.is_empty() && self.scratch.is_some() && name == SCRATCH_FOLDER {
            return SCRATCH_FOLDER.replace('_', "%5F");
        }
        let mut stored = String::new();
        for chunk in name.as_encoded_bytes().utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_control() {
                    let _ = write!(stored, "%{:02X}", u32::from(character));
                } else {
                    stored.push(character);
                }
            }
            for byte in chunk.invalid() {
                let _ = write!(stored, "%{byte:02X}");
            }
        }
        stored
    }

    /// Opens a file of a listing.
    pub fn open(&self, path: &FilePath, found: &FoundFile) -> io::Result<File> {
        if path.is_folder_mark() {
            return File::open("/dev/null");
        }
        self.open_at(path, found.real_path.as_deref())
    }

    /// Opens a file by the path that a listing gives it.
    pub fn open_named(&self, path: &FilePath) -> io::Result<File> {
        self.open_at(path, None).or_else(|error| {
            if !path.as_str().contains('%') {
                return Err(error);
            }
            // The name may have been escaped, which only a listing can undo.
            let listing = self.list(MAX_SEARCHED_ENTRIES);
            self.open(path, listing.files.get(path).ok_or(error)?)
        })
    }

    fn open_at(&self, path: &FilePath, real_path: Option<&Path>) -> io::Result<File> {
        let (root, within) = match (&self.scratch, path.beneath(SCRATCH_FOLDER)) {
            (Some(scratch), Some(within)) => (scratch, within),
            _ => (&self.work, path.as_str()),
        };
        // Opening a pipe would otherwise wait for a writer.
        let options = OpenOptions::new().read(true).nonblock(true).clone();
        let file = root.open_with(real_path.unwrap_or(within.as_ref()), &options)?;
        if !file.metadata()?.is_file() {
            return Err(io::ErrorKind::NotFound.into());
        }
        self.task_folder.content_of(file.into_std())
    }
}

impl FoundFile {
    fn new(metadata: &Metadata, real_path: Option<PathBuf>) -> io::Result<Self> {
        Ok(Self {
            size: metadata.len(),
            executable: metadata.permissions().mode() & 0o100 != 0,
            modified: metadata.modified()?.into_std(),
            changed: UNIX_EPOCH
                + Duration::new(
                    metadata.ctime().try_into().unwrap_or(0),
                    metadata.ctime_nsec() as u32,
                ),
            real_path,
        })
    }
}
