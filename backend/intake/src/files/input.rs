//! One file of a job that is being submitted.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use skep_model::{Digest, FilePath, Invalid, Timestamp};
use unicode_normalization::UnicodeNormalization;

/// No more of a file than this is worth searching for patterns.
const MAX_SEARCHED_BYTES: u64 = 4 << 20;
const LARGE_FILE_BYTES: u64 = 1 << 20;

/// A file of the job, and where its content can be read.
#[derive(Debug, Clone)]
pub struct Input {
    pub path: FilePath,
    pub content: PathBuf,
    pub size: u64,
    pub executable: bool,
    pub modified_at: Option<Timestamp>,
    /// The digest is known if the content is already stored and has not been repaired.
    pub digest: Option<Digest>,
}

impl Input {
    /// Not every upload carries a mode, so programs and scripts are recognised by their content
    /// too.
    pub fn new(path: FilePath, content: PathBuf) -> io::Result<Self> {
        let mut input = Self {
            path,
            size: content.metadata()?.len(),
            content,
            executable: false,
            modified_at: None,
            digest: None,
        };
        let start = input.first_bytes(4)?;
        input.executable =
            start == b"\x7fELF" || start.starts_with(b"#!") || input.extension() == "sh";
        Ok(input)
    }

    pub(crate) fn extension(&self) -> &str {
        self.path.stem_and_extension().1
    }

    pub(crate) fn first_bytes(&self, count: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        File::open(&self.content)?
            .take(count)
            .read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Returns as much of the file's text as is worth searching.
    pub(crate) fn text(&self) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.first_bytes(MAX_SEARCHED_BYTES)?).into_owned())
    }

    /// Hold the guard while the whole file is in memory. It lets all threads together load only one
    /// large file at a time.
    pub(crate) fn lock_if_large(&self) -> Option<MutexGuard<'static, ()>> {
        static LARGE_FILE: Mutex<()> = Mutex::new(());
        (self.size > LARGE_FILE_BYTES)
            .then(|| LARGE_FILE.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Reads a name as clients send it. macOS spells `é` as two characters, and source code as one.
pub fn file_name(given: &str) -> Result<FilePath, Invalid> {
    given
        .trim_start_matches("./")
        .nfc()
        .collect::<String>()
        .parse()
}

/// Joins a folder of the job and a name. The job's top folder is the empty string.
pub(crate) fn in_folder(folder: &str, name: &str) -> String {
    format!("{folder}/{name}")
        .trim_start_matches('/')
        .to_owned()
}

/// Creates an empty file in `scratch`, under a name of our own.
pub(crate) fn create_scratch_file(scratch: &Path) -> io::Result<(File, PathBuf)> {
    Ok(tempfile::NamedTempFile::new_in(scratch)?.keep()?)
}
