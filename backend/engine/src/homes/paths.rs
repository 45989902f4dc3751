//! Reads paths in a home folder as people type them.

use skep_model::FilePath;

use crate::{Error, Result};

/// Returns `None` for the top.
pub(crate) fn parse_place(typed: &str) -> Result<Option<FilePath>> {
    match typed
        .strip_prefix("~/")
        .unwrap_or(typed)
        .trim_end_matches('/')
    {
        "" | "." | "~" => Ok(None),
        path => Ok(Some(skep_intake::file_name(path)?)),
    }
}

/// Refuses the top.
pub(crate) fn parse_path(typed: &str) -> Result<FilePath> {
    parse_place(typed)?
        .ok_or_else(|| Error::invalid("Name a file or a folder, and not the whole home folder."))
}

/// Returns empty text for the top.
pub(crate) fn folder_text(place: &Option<FilePath>) -> &str {
    place.as_ref().map_or("", FilePath::as_str)
}

pub(crate) fn path_in(folder: &str, rest: &str) -> Result<FilePath> {
    Ok(format!("{folder}/{rest}").trim_matches('/').parse()?)
}

pub(crate) fn not_at_home(path: &FilePath) -> Error {
    Error::NotFound(format!("\"{path}\" in your home folder"))
}
