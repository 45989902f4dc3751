//! Reads a job's folder and its `/scratch` as one tree of files.
//!
//! The job has had the run of these folders, and may still be changing them. So everything is
//! reached through directory handles, only regular files are read, and no link is followed out of a
//! folder. A link to a file within the folder counts as a copy of it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt::Write;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cap_fs_ext::{DirExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, Permissions, PermissionsExt};
use skep_launch::{TaskFolder, user_name};
use skep_model::{FOLDER_MARK, FilePath, SCRATCH_FOLDER, Task};

/// The most entries that are searched for a file with an escaped name.
const MAX_SEARCHED_ENTRIES: usize = 1_000_000;

pub(super) struct JobFolders {
    task_folder: TaskFolder,
    work: Dir,
    scratch: Option<Dir>,
    /// The folder that Skep makes in `/scratch` has this name.
    user: String,
    /// This is set once the job's processes are gone. Files that the job has locked are then made
    /// readable.
    may_unlock: bool,
}

/// A regular file, or the mark of an empty folder.
pub(super) struct FoundFile {
    pub size: u64,
    pub executable: bool,
    pub modified: SystemTime,
    /// The time when its content or its attributes last changed. Unlike `modified`, a job cannot
    /// set this.
    pub changed: SystemTime,
    /// The file's path within its folder, if that cannot be stored as it is.
    real_path: Option<PathBuf>,
}

impl FoundFile {
    fn new(metadata: &Metadata, real_path: Option<PathBuf>) -> io::Result<Self> {
        let changed_s = metadata.ctime().try_into().unwrap_or(0);
        Ok(Self {
            size: metadata.len(),
            executable: metadata.permissions().mode() & 0o100 != 0,
            modified: metadata.modified()?.into_std(),
            changed: UNIX_EPOCH + Duration::new(changed_s, metadata.ctime_nsec() as u32),
            real_path,
        })
    }
}

#[derive(Default)]
pub(super) struct Listing {
    pub files: BTreeMap<FilePath, FoundFile>,
    /// The pipes, sockets, and links to anything but a file in the same folder. They hold no data.
    pub special: Vec<String>,
    /// The files and folders that cannot be read, or whose paths are too long to store.
    pub unreadable: Vec<String>,
    /// Whether the folders have more entries than the caller would look at.
    pub is_cut_short: bool,
}

impl JobFolders {
    pub fn of_running(folder: &TaskFolder, task: &Task) -> io::Result<Self> {
        let open = |path| Dir::open_ambient_dir(path, cap_std::ambient_authority());
        let work = open(folder.work())?;
        let scratch = if task.has_scratch() && folder.scratch().exists() {
            Some(open(folder.scratch())?)
        } else {
            None
        };
        Ok(Self {
            task_folder: folder.clone(),
            work,
            scratch,
            user: user_name(task).into(),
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
        let mut walk = Walk {
            folders: self,
            entries_left: max_entries,
            pending: Vec::new(),
            listing: Listing::default(),
        };
        if let Some(scratch) = &self.scratch {
            walk.pending
                .push(PendingFolder::top(scratch, format!("{SCRATCH_FOLDER}/")));
        }
        walk.pending
            .push(PendingFolder::top(&self.work, String::new()));
        let mut listing = walk.run();

        // Skep made this folder, and not the job.
        if let Ok(mark) =
            format!("{SCRATCH_FOLDER}/{}/{FOLDER_MARK}", self.user).parse::<FilePath>()
        {
            listing.files.remove(&mark);
        }
        listing
    }

    /// Returns `None` for what is neither a file nor a folder. `parent` is the folder that holds
    /// `path`.
    fn examine(&self, root: &Dir, parent: &Dir, path: &Path) -> io::Result<Option<Metadata>> {
        let mut metadata = parent.symlink_metadata(path.file_name().unwrap_or_default())?;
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
            root.set_permissions(path, Permissions::from_mode((mode & 0o777) | needed))?;
        }
        Ok(Some(metadata))
    }

    fn stored_name(&self, prefix: &str, name: &OsStr) -> String {
        // The job's own folder of this name must not mix with its /scratch.
        if prefix.is_empty() && self.scratch.is_some() && name == SCRATCH_FOLDER {
            return SCRATCH_FOLDER.replace('_', "%5F");
        }
        escape(name)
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
        match self.open_at(path, None) {
            // The name may have been escaped, which only a listing can undo.
            Err(error) if path.as_str().contains('%') => {
                let listing = self.list(MAX_SEARCHED_ENTRIES);
                let found = listing.files.get(path).ok_or(error)?;
                self.open(path, found)
            }
            result => result,
        }
    }

    fn open_at(&self, path: &FilePath, real_path: Option<&Path>) -> io::Result<File> {
        let (root, relative_path) = match (&self.scratch, path.beneath(SCRATCH_FOLDER)) {
            (Some(scratch), Some(relative_path)) => (scratch, relative_path),
            _ => (&self.work, path.as_str()),
        };

        // Opening a pipe would otherwise wait for a writer.
        let mut options = OpenOptions::new();
        options.read(true).nonblock(true);
        let file = root.open_with(real_path.unwrap_or(relative_path.as_ref()), &options)?;
        if !file.metadata()?.is_file() {
            return Err(io::ErrorKind::NotFound.into());
        }
        self.task_folder.content_of(file.into_std())
    }
}

/// Writes control characters, and bytes that are not UTF-8, as in a URL.
fn escape(name: &OsStr) -> String {
    let mut escaped = String::new();
    for chunk in name.as_encoded_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() {
                let _ = write!(escaped, "%{:02X}", u32::from(character));
            } else {
                escaped.push(character);
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(escaped, "%{byte:02X}");
        }
    }
    escaped
}

/// A folder that is still to be read.
struct PendingFolder<'a> {
    root: &'a Dir,
    real_path: PathBuf,
    /// The text that the stored paths of its entries begin with.
    prefix: String,
    /// Whether any part of its stored path differs from the real one.
    is_escaped: bool,
}

impl<'a> PendingFolder<'a> {
    fn top(root: &'a Dir, prefix: String) -> Self {
        Self {
            root,
            real_path: PathBuf::new(),
            prefix,
            is_escaped: false,
        }
    }
}

/// A walk through the job's folders. It keeps its own stack, since a job can nest folders deeply.
struct Walk<'a> {
    folders: &'a JobFolders,
    entries_left: usize,
    pending: Vec<PendingFolder<'a>>,
    listing: Listing,
}

impl<'a> Walk<'a> {
    fn run(mut self) -> Listing {
        while !self.listing.is_cut_short
            && let Some(folder) = self.pending.pop()
        {
            if self.read_folder(&folder).is_err() {
                self.listing.unreadable.push(folder.prefix);
            }
        }
        self.listing
    }

    fn read_folder(&mut self, folder: &PendingFolder<'a>) -> io::Result<()> {
        let dir = folder
            .root
            .open_dir_nofollow(Path::new(".").join(&folder.real_path))?;
        let mut is_empty = true;
        for entry in dir.entries()? {
            if self.entries_left == 0 {
                self.listing.is_cut_short = true;
                return Ok(());
            }
            self.entries_left -= 1;
            is_empty = false;
            self.add_entry(folder, &dir, &entry?.file_name())?;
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
            self.listing.files.insert(mark, found);
        }
        Ok(())
    }

    fn add_entry(&mut self, folder: &PendingFolder<'a>, dir: &Dir, name: &OsStr) -> io::Result<()> {
        let stored_name = self.folders.stored_name(&folder.prefix, name);
        let is_escaped = folder.is_escaped || name != stored_name.as_str();
        let stored_path = format!("{}{stored_name}", folder.prefix);
        let real_path = folder.real_path.join(name);

        let metadata = match self.folders.examine(folder.root, dir, &real_path) {
            Ok(Some(metadata)) => metadata,
            Ok(None) => {
                self.listing.special.push(stored_path);
                return Ok(());
            }
            // The job has deleted the entry just now.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            Err(_) => {
                self.listing.unreadable.push(stored_path);
                return Ok(());
            }
        };

        match stored_path.parse::<FilePath>() {
            Ok(path) if metadata.is_dir() => self.pending.push(PendingFolder {
                root: folder.root,
                real_path,
                prefix: format!("{path}/"),
                is_escaped,
            }),
            Ok(path) if !self.listing.files.contains_key(&path) => {
                let found = FoundFile::new(&metadata, is_escaped.then_some(real_path))?;
                self.listing.files.insert(path, found);
            }
            _ => self.listing.unreadable.push(stored_path),
        }
        Ok(())
    }
}
