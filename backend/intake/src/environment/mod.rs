//! Reads what a software environment is to hold, from the files and the words that people write.
//!
//! A recipe goes to programs that have a network. So nothing is passed through as it was written:
//! each requirement is taken apart and put together again, and only a package's name and versions
//! survive that.

mod conda;
mod in_place;
mod pip;
mod reader;
mod requirement;
#[cfg(test)]
mod tests;

use skep_model::{FilePath, Invalid, Name, Recipe};

use crate::Input;
use crate::error::{Result, listed, refuse};
use crate::files::archive::has_archive_name;
pub use in_place::{WHEELS_FOLDER, first_files_in_place, referenced_files};
use reader::{Line, Reader};

/// As a job's `environment`, this word turns off the project's own file.
pub const NO_ENVIRONMENT: &str = "none";

/// A project's own file has one of these names. The first wins.
const OWN_FILE_NAMES: [&str; 3] = ["environment.yml", "environment.yaml", "requirements.txt"];

/// A recipe, and what was changed or passed over in reading it.
#[derive(Debug, Default)]
pub struct Reading {
    pub recipe: Recipe,
    pub notes: Vec<String>,
}

impl Reading {
    /// Whether there is nothing to install, as with a file that has only comments.
    pub fn is_empty(&self) -> bool {
        self.recipe.conda.is_empty() && self.recipe.pip.is_empty() && self.recipe.packed.is_none()
    }
}

/// The kinds of file from which an environment can be made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Requirements,
    Conda,
    Wheel,
    Packed,
}

impl Format {
    pub fn of(path: &FilePath) -> Option<Self> {
        match &*path.stem_and_extension().1.to_ascii_lowercase() {
            "txt" | "in" => Some(Self::Requirements),
            "yml" | "yaml" => Some(Self::Conda),
            "whl" => Some(Self::Wheel),
            _ => has_archive_name(path).then_some(Self::Packed),
        }
    }
}

/// Returns whether a job's `environment`, or a word of a command, means a file and not a name.
pub fn names_a_file(text: &str) -> bool {
    let last_part = text.rsplit('/').next().unwrap_or(text);
    last_part
        .parse()
        .is_ok_and(|path| Format::of(&path).is_some())
}

/// Checks the name of a new environment. A job must be able to tell it from a file and from `none`.
pub fn check_name(text: &str) -> Result<Name, Invalid> {
    if text.eq_ignore_ascii_case(NO_ENVIRONMENT) {
        return Err(Invalid(format!(
            "An environment cannot be named \"{text}\", which means no environment."
        )));
    }
    if names_a_file(text) {
        return Err(Invalid(format!(
            "\"{text}\" looks like a file. Give the environment a name of its own, such as \"analysis\"."
        )));
    }
    text.parse()
}

/// Returns whether this file has a name by which Skep finds a project's environment.
pub(crate) fn is_own_file(path: &FilePath) -> bool {
    OWN_FILE_NAMES
        .iter()
        .any(|name| path.file_name().eq_ignore_ascii_case(name))
}

/// Returns the `environment.yml` and the `requirements.txt` that lie directly in `folder`, in the
/// order in which they count.
pub fn own_files<'a>(inputs: &'a [Input], folder: &str) -> Vec<&'a Input> {
    let named = |name: &&str| {
        inputs.iter().find(|input| {
            input.path.parent() == folder && input.path.file_name().eq_ignore_ascii_case(name)
        })
    };
    OWN_FILE_NAMES.iter().filter_map(named).collect()
}

/// Reads a requirements file, an environment file of conda's, a wheel or an archive from
/// conda-pack. The files that it includes are among `inputs`, and pip may use any wheel there.
pub fn read_recipe(file: &Input, inputs: &[Input]) -> Result<Reading> {
    let mut reader = Reader::new(inputs);
    reader.read_file(file)?;
    Ok(reader.finish())
}

/// Reads a request for a named environment, which has typed `packages`, files, or both.
///
/// The packages are pip's, unless `uses_conda` is true or one of them is written as only conda
/// does, like `python=3.12`. Wheels are all installed, unless a file says what to install.
pub fn read_request(packages: &[String], uses_conda: bool, inputs: &[Input]) -> Result<Reading> {
    let mut reader = Reader::new(inputs);
    let lists = files_to_read(inputs)?;
    let has_list = lists
        .iter()
        .any(|file| Format::of(&file.path) != Some(Format::Packed));
    for file in lists {
        reader.read_file(file)?;
    }
    if !has_list {
        for wheel in inputs
            .iter()
            .filter(|input| Format::of(&input.path) == Some(Format::Wheel))
        {
            reader.read_file(wheel)?;
        }
    }

    let uses_conda = uses_conda || packages.iter().any(|text| conda::is_only_condas(text));
    for text in packages
        .iter()
        .map(|text| text.trim())
        .filter(|text| !text.is_empty())
    {
        let line = Line::typed(text);
        if uses_conda {
            reader.add_conda_package(&line)?;
        } else {
            reader.read_pip_line(&line, pip::Role::Requirement)?;
        }
    }

    let reading = reader.finish();
    if reading.is_empty() {
        return refuse(
            "There is nothing to install. Name some packages, or give a requirements.txt, an \
             environment.yml, wheels or an archive from conda-pack.",
        );
    }
    if reading.recipe.packed.is_some() && !reading.recipe.conda.is_empty() {
        return refuse(
            "A packed environment takes no more of conda's packages. Only pip can add to it.",
        );
    }
    Ok(reading)
}

/// Returns the files of a request that are neither wheels nor included by another.
fn files_to_read(inputs: &[Input]) -> Result<Vec<&Input>> {
    let mut included = Vec::new();
    for input in inputs {
        included.extend(referenced_files(input)?);
    }
    let is_read = |input: &&Input| {
        !included.contains(&input.path) && Format::of(&input.path) != Some(Format::Wheel)
    };
    let files: Vec<&Input> = inputs.iter().filter(is_read).collect();

    let archives = files
        .iter()
        .filter(|file| Format::of(&file.path) == Some(Format::Packed));
    if archives.clone().count() > 1 {
        return refuse(format!(
            "An environment starts from one packed archive, and there are several: {}.",
            listed(archives.map(|file| &file.path))
        ));
    }
    Ok(files)
}
