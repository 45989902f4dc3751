//! Says which files of a folder describe the environment of a job that works in place.
//!
//! Such a folder may be a whole home, so it is not searched. The server fetches the files by name.

use skep_model::{FilePath, JobSpec};

use super::pip::{included_file, logical_lines};
use super::reader::{MAX_FILE_BYTES, read_text, resolve};
use super::{Format, OWN_FILE_NAMES, names_a_file};
use crate::error::Result;
use crate::{Input, file_name};

/// A job that works in place has the wheels beside its requirements, and those in this folder there.
pub const WHEELS_FOLDER: &str = "wheels";

/// Returns the files that may describe the job's environment. They need not exist.
pub fn first_files_in_place(spec: &JobSpec) -> Vec<FilePath> {
    match spec.environment.as_deref().map(str::trim) {
        Some(text) if names_a_file(text) => file_name(text).into_iter().collect(),
        Some(text) if !text.is_empty() => Vec::new(),
        _ if spec.is_attended() && !spec.is_projects_notebook() => Vec::new(),
        _ => {
            let main = spec.main.as_deref().and_then(|main| file_name(main).ok());
            let mut folders = vec![""];
            folders.extend(main.iter().flat_map(FilePath::folders));
            folders.extend(spec.root.as_deref());
            let in_folder = |folder| {
                OWN_FILE_NAMES
                    .iter()
                    .filter_map(move |name| resolve(folder, name))
            };
            folders.into_iter().flat_map(in_folder).collect()
        }
    }
}

/// Returns the files that this one includes, and the wheels that it names. Whatever is wrong with
/// the file is left for its reading to say.
pub fn referenced_files(file: &Input) -> Result<Vec<FilePath>> {
    let is_list = !matches!(Format::of(&file.path), Some(Format::Wheel | Format::Packed));
    if !is_list || file.size > MAX_FILE_BYTES {
        return Ok(Vec::new());
    }

    let mut paths = Vec::new();
    for (_, line) in logical_lines(&read_text(file)?) {
        // In an environment file, the lines of pip's are items of a list.
        let text = line
            .trim()
            .trim_start_matches("- ")
            .trim()
            .trim_matches(['"', '\'']);
        let name = match included_file(text) {
            Some((name, _)) => Some(name),
            None => text
                .split_whitespace()
                .next()
                .filter(|word| word.ends_with(".whl")),
        };
        paths.extend(name.and_then(|name| resolve(file.path.parent(), name)));
    }
    paths.retain(|path| *path != file.path);
    Ok(paths)
}
