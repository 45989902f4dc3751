//! Finds the files on this machine that are to be sent.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use skep_client::LocalFile;
use skep_model::{FOLDER_MARK, FilePath, is_left_out};
use skep_protocol::transfer::FileFacts;

const IGNORE_FILE: &str = ".skepignore";

pub(crate) fn text_of(path: &Path) -> anyhow::Result<&str> {
    path.to_str()
        .with_context(|| format!("The name {} is not UTF-8. Rename it.", path.display()))
}

/// What is beneath the present folder keeps its path, so that a program finds it where it does here.
/// Anything else goes by its last part.
pub(crate) fn name_of(path: &Path) -> anyhow::Result<FilePath> {
    let relative = text_of(path)?
        .trim_start_matches("./")
        .trim_end_matches('/')
        .parse();
    relative.or_else(|_| last_part(path))
}

pub(crate) fn last_part(path: &Path) -> anyhow::Result<FilePath> {
    let whole = if path.file_name().is_some() {
        path.to_owned()
    } else {
        path.canonicalize()?
    };
    Ok(text_of(whole.file_name().unwrap_or_default().as_ref())?.parse()?)
}

/// The file at `path` as `name`, or the folder's files beneath that name, which may then be empty.
/// What a `.skepignore` names is left out. So is what is not part of a project, and the user is told of that.
pub(crate) fn files(path: &Path, name: &str) -> anyhow::Result<Vec<LocalFile>> {
    let unreadable = |path: &Path| format!("Cannot read {}", path.display());
    let top = std::fs::metadata(path).with_context(|| unreadable(path))?;
    ensure!(
        top.is_file() || top.is_dir(),
        "{} is not an ordinary file.",
        path.display()
    );
    let (tell, left_out) = std::sync::mpsc::channel();
    let mut walk = ignore::WalkBuilder::new(path);
    walk.standard_filters(false)
        .filter_entry(move |entry| {
            if entry.depth() > 0 && entry.file_name() == IGNORE_FILE {
                return false;
            }
            let is_sent =
                entry.depth() == 0 || !is_private_or_cached(entry.path()) || is_let_in(entry);
            if !is_sent {
                // The receiver outlives the walk, so sending cannot fail.
                let _ = tell.send(entry.path().to_owned());
            }
            is_sent
        })
        .follow_links(true)
        .add_custom_ignore_filename(IGNORE_FILE)
        .sort_by_file_name(Ord::cmp);
    let mut files = Vec::new();
    for entry in walk.build() {
        let entry = match entry {
            Err(error)
                if error
                    .io_error()
                    .is_none_or(|cause| cause.kind() == std::io::ErrorKind::NotFound) =>
            {
                eprintln!("skep: Left out: {error}");
                continue;
            }
            entry => entry?,
        };
        if let Some(error) = entry.error() {
            anyhow::bail!("{error}");
        }
        let metadata = entry.metadata()?;
        let within = text_of(entry.path().strip_prefix(path)?)?;
        let name = |last: &str| {
            [name, within, last]
                .into_iter()
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join("/")
                .parse()
        };
        if metadata.is_file() {
            std::fs::File::open(entry.path()).with_context(|| unreadable(entry.path()))?;
            files.push(LocalFile {
                name: name("")?,
                path: entry.into_path(),
                size: metadata.len(),
                facts: FileFacts {
                    modified_at: metadata.modified().ok().map(Into::into),
                    executable: metadata.permissions().mode() & 0o100 != 0,
                    digest: None,
                },
            });
        } else if metadata.is_dir() && entry.depth() > 0 && is_empty(entry.path()) {
            files.push(LocalFile {
                name: name(FOLDER_MARK)?,
                path: "/dev/null".into(),
                size: 0,
                facts: FileFacts::default(),
            });
        }
    }
    mention(left_out.try_iter().collect());
    Ok(files)
}

/// Every hidden entry of the user's home folder counts, since programs keep their settings and logins there.
fn is_private_or_cached(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_at_home = || {
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        home.is_some() && path.parent().and_then(|folder| folder.canonicalize().ok()) == home
    };
    is_left_out(&name) || (name.starts_with('.') && is_at_home())
}

/// Whether a `.skepignore` has a line for it that begins with `!`.
fn is_let_in(entry: &ignore::DirEntry) -> bool {
    let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
    entry
        .path()
        .ancestors()
        .skip(1)
        .take(entry.depth())
        .any(|folder| {
            let (rules, _) = ignore::gitignore::Gitignore::new(folder.join(IGNORE_FILE));
            rules.matched(entry.path(), is_folder).is_whitelist()
        })
}

/// Names each kind once, since a project may have a `__pycache__` in every folder.
fn mention(left_out: Vec<PathBuf>) {
    let names = left_out.iter().filter_map(|path| path.file_name());
    let names: std::collections::BTreeSet<_> = names.map(|name| name.to_string_lossy()).collect();
    if !names.is_empty() {
        let names = Vec::from_iter(names).join(", ");
        eprintln!(
            "skep: Left out, as version control, caches or credentials: {names}. To send one, put !NAME in {IGNORE_FILE}."
        );
    }
}

/// Whether the folder has nothing but what is left out.
fn is_empty(folder: &Path) -> bool {
    folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .all(|entry| is_private_or_cached(&entry.path()))
}
