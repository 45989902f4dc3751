//! Finds the files on this machine that are to be sent.

use std::path::Path;

use anyhow::{Context, ensure};
use skep_client::LocalFile;
use skep_model::{FOLDER_MARK, FilePath};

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
/// Hidden files and those that a `.skepignore` names are left out.
pub(crate) fn files(path: &Path, name: &str) -> anyhow::Result<Vec<LocalFile>> {
    let unreadable = |path: &Path| format!("Cannot read {}", path.display());
    let top = std::fs::metadata(path).with_context(|| unreadable(path))?;
    ensure!(
        top.is_file() || top.is_dir(),
        "{} is not an ordinary file.",
        path.display()
    );
    let mut walk = ignore::WalkBuilder::new(path);
    walk.standard_filters(false)
        .hidden(true)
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
        let (metadata, within) = (
            entry.metadata()?,
            text_of(entry.path().strip_prefix(path)?)?,
        );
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
            });
        } else if metadata.is_dir() && entry.depth() > 0 && is_empty(entry.path()) {
            files.push(LocalFile {
                name: name(FOLDER_MARK)?,
                path: "/dev/null".into(),
                size: 0,
            });
        }
    }
    Ok(files)
}

/// A `.gitkeep` is there only to keep its folder.
fn is_empty(folder: &Path) -> bool {
    folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .all(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."))
}
