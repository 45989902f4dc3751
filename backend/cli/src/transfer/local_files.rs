//! Finds the files on this machine that are to be sent.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use anyhow::{Context, bail, ensure};
use ignore::gitignore::Gitignore;
use ignore::{DirEntry, Walk, WalkBuilder};
use skep_client::LocalFile;
use skep_model::words::join;
use skep_model::{FOLDER_MARK, FilePath, Invalid, is_left_out};
use skep_protocol::transfer::FileFacts;

use crate::sandbox;

const IGNORE_FILE: &str = ".skepignore";

/// Returns the name that a local file has within a job.
///
/// What is beneath the present folder keeps its path, so that a program finds it where it does
/// here. Anything else goes by its base name.
pub(crate) fn name_in_job(path: &Path) -> anyhow::Result<FilePath> {
    let relative = as_utf8(path)?
        .trim_start_matches("./")
        .trim_end_matches('/');
    relative.parse().or_else(|_| base_name(path))
}

/// Returns the last part of the path, after resolving a path such as `.` or `..`.
pub(crate) fn base_name(path: &Path) -> anyhow::Result<FilePath> {
    let resolved = match path.file_name() {
        Some(_) => path.to_owned(),
        None => path.canonicalize()?,
    };
    let name = Path::new(resolved.file_name().unwrap_or_default());
    Ok(as_utf8(name)?.parse()?)
}

fn as_utf8(path: &Path) -> anyhow::Result<&str> {
    path.to_str()
        .with_context(|| format!("The name {} is not UTF-8. Rename it.", path.display()))
}

/// Returns the file at `path` under the given name, or a folder's files beneath that name. For a
/// folder, the name may be empty.
///
/// What a `.skepignore` names is left out. So is what is not part of a project, and the user is
/// told of that.
pub(crate) fn list(path: &Path, name: &str) -> anyhow::Result<Vec<LocalFile>> {
    list_with_data(path, name, None)
}

/// Does the same as [`list`], but takes no file beneath `data_folder` for a cache or a credential.
pub(crate) fn list_with_data(
    path: &Path,
    name: &str,
    data_folder: Option<PathBuf>,
) -> anyhow::Result<Vec<LocalFile>> {
    let metadata = fs::metadata(path).with_context(|| cannot_read(path))?;
    ensure!(
        metadata.is_file() || metadata.is_dir(),
        "{} is not an ordinary file.",
        path.display()
    );

    let (left_out_sender, left_out) = mpsc::channel();
    let mut files = Vec::new();
    for entry in walk(path, data_folder, left_out_sender) {
        let entry = match entry {
            Err(error) if can_be_skipped(&error) => {
                eprintln!("skep: Left out: {error}");
                continue;
            }
            entry => entry?,
        };
        if let Some(error) = entry.error() {
            bail!("{error}");
        }
        if let Some(file) = to_local_file(&entry, path, name)? {
            files.push(file);
        }
    }

    report_left_out(left_out.try_iter().collect());
    Ok(files)
}

fn cannot_read(path: &Path) -> String {
    format!("Cannot read {}", path.display())
}

/// Walks through what is to be sent. The private files and caches that it passes over go to
/// `left_out`.
fn walk(top: &Path, data_folder: Option<PathBuf>, left_out: mpsc::Sender<PathBuf>) -> Walk {
    let should_send = move |entry: &DirEntry| {
        if entry.depth() == 0 {
            return true;
        }
        if entry.file_name() == IGNORE_FILE {
            return false;
        }
        let is_data = data_folder
            .as_ref()
            .is_some_and(|folder| entry.path().starts_with(folder) && entry.path().is_file());
        if !is_data && is_private_or_cached(entry.path()) && !is_explicitly_included(entry) {
            // The receiver outlives the walk, so sending cannot fail.
            let _ = left_out.send(entry.path().to_owned());
            return false;
        }
        true
    };
    WalkBuilder::new(top)
        .standard_filters(false)
        .filter_entry(should_send)
        .follow_links(true)
        .add_custom_ignore_filename(IGNORE_FILE)
        .sort_by_file_name(Ord::cmp)
        .build()
}

/// Whether the error is only that of a broken link or a loop of links, for example.
fn can_be_skipped(error: &ignore::Error) -> bool {
    error
        .io_error()
        .is_none_or(|cause| cause.kind() == ErrorKind::NotFound)
}

/// Returns what is sent for one entry of a walk. An empty folder is sent as an empty marker file.
fn to_local_file(
    entry: &DirEntry,
    top: &Path,
    top_name: &str,
) -> anyhow::Result<Option<LocalFile>> {
    let metadata = entry.metadata()?;
    let relative = as_utf8(entry.path().strip_prefix(top)?)?;

    if metadata.is_file() {
        // An unreadable file should stop the command before anything is sent.
        File::open(entry.path()).with_context(|| cannot_read(entry.path()))?;
        return Ok(Some(LocalFile {
            name: join_path(&[top_name, relative])?,
            path: entry.path().to_owned(),
            size: metadata.len(),
            facts: FileFacts {
                modified_at: metadata.modified().ok().map(Into::into),
                executable: metadata.permissions().mode() & 0o100 != 0,
                digest: None,
            },
        }));
    }
    if metadata.is_dir() && entry.depth() > 0 && has_nothing_to_send(entry.path()) {
        return Ok(Some(LocalFile {
            name: join_path(&[top_name, relative, FOLDER_MARK])?,
            path: "/dev/null".into(),
            size: 0,
            facts: FileFacts::default(),
        }));
    }
    Ok(None)
}

fn join_path(parts: &[&str]) -> Result<FilePath, Invalid> {
    let parts: Vec<&str> = parts
        .iter()
        .copied()
        .filter(|part| !part.is_empty())
        .collect();
    parts.join("/").parse()
}

/// Whether the path is version control, a cache or a credential. Every hidden entry of the user's
/// home folder counts, since programs keep their settings and logins there.
fn is_private_or_cached(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    is_left_out(&name) || (name.starts_with('.') && is_directly_in_home(path))
}

fn is_directly_in_home(path: &Path) -> bool {
    // In a job that works on a copy, `HOME` is that copy, and its hidden files are the job's own.
    if sandbox::job_id().is_some() && sandbox::home().is_none() {
        return false;
    }

    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    home.is_some() && folder == home
}

/// Whether a `.skepignore` has a line for the entry that begins with `!`.
fn is_explicitly_included(entry: &DirEntry) -> bool {
    let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
    let mut folders = entry.path().ancestors().skip(1).take(entry.depth());
    folders.any(|folder| {
        let (rules, _) = Gitignore::new(folder.join(IGNORE_FILE));
        rules.matched(entry.path(), is_folder).is_whitelist()
    })
}

fn has_nothing_to_send(folder: &Path) -> bool {
    let Ok(entries) = folder.read_dir() else {
        return true;
    };
    entries
        .flatten()
        .all(|entry| is_private_or_cached(&entry.path()))
}

/// Gives each name once, since a project may have a `__pycache__` in every folder.
fn report_left_out(paths: Vec<PathBuf>) {
    let names: BTreeSet<_> = paths
        .iter()
        .filter_map(|path| path.file_name())
        .map(|name| name.to_string_lossy())
        .collect();
    if !names.is_empty() {
        eprintln!(
            "skep: Left out, as version control, caches or credentials: {}. \
             To send one, put !NAME in {IGNORE_FILE}.",
            join(names)
        );
    }
}
