//! The job's files as a whole: what is among them, and which to start from when nobody has said.

pub(crate) mod binary;
mod main_file;
pub(crate) mod source;
pub(crate) mod sources_only;
pub(crate) mod template;

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashSet};

use skep_model::{FilePath, JobSpec};

use crate::builds::build_files::{is_build_file, is_cmake_output};
use crate::error::{Result, ambiguous, refuse};
use crate::{Input, batch, file_name};
use source::{Language, Source};

/// Fortran's compiled modules are gzip files, which tells them from data with the same extension.
const GZIP_SIGNATURE: [u8; 2] = [0x1f, 0x8b];

/// The kinds of file that a job can start from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Source,
    BuildFile,
    Script,
    Python,
    /// A compiled program for any system.
    Binary,
}

impl Kind {
    /// Returns `None` for data.
    pub fn of(input: &Input) -> Result<Option<Self>> {
        let start = input.first_bytes(8192)?;
        let text = String::from_utf8_lossy(&start);
        let interpreter = text.strip_prefix("#!").and_then(|rest| rest.lines().next());

        let kind = if Language::of(&input.path).is_some() {
            Self::Source
        } else if is_build_file(&input.path) {
            Self::BuildFile
        } else if binary::is_machine_code(&start) {
            Self::Binary
        } else if batch::dialect(&text).is_some() {
            Self::Script
        } else if input.extension() == "py"
            || interpreter.is_some_and(|line| line.contains("python"))
        {
            Self::Python
        } else if interpreter.is_some() || batch::is_named_like_a_script(&input.path) {
            Self::Script
        } else {
            return Ok(None);
        };
        Ok(Some(kind))
    }
}

pub(crate) struct Project<'a> {
    /// The files, sorted by path.
    pub inputs: &'a [Input],
    sources: OnceCell<Vec<Source<'a>>>,
}

impl<'a> Project<'a> {
    pub fn new(inputs: &'a [Input]) -> Self {
        Self {
            inputs,
            sources: OnceCell::new(),
        }
    }

    pub fn get(&self, path: &str) -> Option<&'a Input> {
        let index = self
            .inputs
            .binary_search_by(|input| input.path.as_str().cmp(path))
            .ok()?;
        Some(&self.inputs[index])
    }

    /// Finds the file that the spec's `field` names: by its path, by the end of its path, or with
    /// the archive's top folder still before it.
    pub fn find(&self, field: &str, name: &str) -> Result<&'a Input> {
        let path = file_name(name)?;
        let exact = self
            .get(path.as_str())
            .or_else(|| self.get(without_top_folder(path.as_str())?));
        if let Some(input) = exact {
            return Ok(input);
        }

        let ending = format!("/{path}");
        let matching: Vec<&Input> = self
            .inputs
            .iter()
            .filter(|input| input.path.as_str().ends_with(&ending))
            .collect();
        match matching[..] {
            [input] => Ok(input),
            [] => refuse(format!(
                "{field} is \"{name}\", but the job has no file of that name."
            )),
            _ => ambiguous(
                &format!("several files named \"{name}\""),
                field,
                paths_of(&matching),
            ),
        }
    }

    /// Returns the folder that `name` means. The top is the empty string.
    pub fn folder(&self, name: &str) -> Result<String> {
        let name = name.trim_end_matches('/');
        if matches!(name, "" | ".") {
            return Ok(String::new());
        }

        let path = file_name(name)?;
        let exists = |folder: &&str| {
            self.inputs
                .iter()
                .any(|input| input.path.beneath(folder).is_some())
        };
        let candidates = [Some(path.as_str()), without_top_folder(path.as_str())];
        match candidates.into_iter().flatten().find(exists) {
            Some(folder) => Ok(folder.to_owned()),
            None => refuse(format!(
                "root is \"{name}\", but the job has no such folder. Its top is \".\"."
            )),
        }
    }

    /// Returns the sources and headers. They are read only when a plan needs them.
    pub fn sources(&self) -> Result<&[Source<'a>]> {
        if let Some(sources) = self.sources.get() {
            return Ok(sources);
        }

        let mut sources = self
            .inputs
            .iter()
            .filter(|input| {
                source::is_source_or_header(&input.path) && !is_cmake_output(&input.path)
            })
            .map(Source::read)
            .collect::<Result<Vec<_>>>()?;

        mark_included_as_headers(&mut sources);
        Ok(self.sources.get_or_init(|| sources))
    }

    /// Returns the sources that have a main function, or a main program in Fortran.
    pub fn main_sources(&self) -> Result<Vec<&'a FilePath>> {
        let with_main = self
            .sources()?
            .iter()
            .filter(|source| source.has_main && !source.is_not_code);
        Ok(with_main.map(|source| source.path).collect())
    }

    /// Returns the folder to run in. That is the top, unless `main` or its arguments name a file
    /// that is only beside it.
    pub fn working_folder(&self, main: &'a Input, spec: &JobSpec) -> Result<&'a str> {
        let folder = main.path.parent();
        let text = main.text()?;
        let string_literals = text
            .lines()
            .filter(|line| !line.to_lowercase().contains("include"))
            .flat_map(|line| line.split(['"', '\'']).skip(1).step_by(2));
        let args = spec.args.iter().flatten().map(String::as_str);

        let needs_own_folder = string_literals.chain(args).any(|name| {
            let name = name.trim_start_matches("./");
            self.get(&format!("{folder}/{name}")).is_some() && self.get(name).is_none()
        });
        Ok(if needs_own_folder { folder } else { "" })
    }

    /// Returns what an earlier build made. It would keep `make` from building, or was built
    /// elsewhere.
    pub fn stale_outputs(&self) -> Result<Vec<FilePath>> {
        let sources = self.sources()?;
        let stems: BTreeSet<&str> = sources
            .iter()
            .map(|source| source.path.stem_and_extension().0)
            .collect();
        let has_modules = sources
            .iter()
            .any(|source| !source.defined_modules.is_empty());

        let mut stale = Vec::new();
        for input in self.inputs {
            let is_stale = match input.path.stem_and_extension() {
                _ if is_cmake_output(&input.path) => true,
                (stem, "o") => stems.contains(stem),
                (_, "mod" | "smod") => has_modules && input.first_bytes(2)? == GZIP_SIGNATURE,
                _ => {
                    binary::is_named_like_a_program(&input.path)
                        && binary::is_machine_code(&input.first_bytes(4)?)
                }
            };
            if is_stale {
                stale.push(input.path.clone());
            }
        }
        Ok(stale)
    }
}

/// A file that another includes is a header, whatever its name. But what only `.cu` files include
/// stays a source for a program in another language, which may be built without those.
fn mark_included_as_headers(sources: &mut [Source]) {
    let has_other_program = sources
        .iter()
        .any(|source| source.has_main && !source.is_cuda());
    let mut included = HashSet::new();
    for source in sources.iter() {
        for path in &source.includes {
            let name = path.rsplit('/').next().unwrap_or(path);
            if !has_other_program || !source.is_cuda() || name.ends_with(".cu") {
                included.insert(name.to_owned());
            }
        }
    }
    for source in sources {
        if included.contains(source.path.file_name()) {
            source.language = None;
            source.has_main = false;
        }
    }
}

fn without_top_folder(path: &str) -> Option<&str> {
    path.split_once('/').map(|(_, rest)| rest)
}

fn paths_of(files: &[&Input]) -> Vec<String> {
    files.iter().map(|input| input.path.to_string()).collect()
}

pub(crate) fn any_uses_mpi4py<'a>(files: impl IntoIterator<Item = &'a Input>) -> Result<bool> {
    for input in files {
        if input.text()?.contains("mpi4py") {
            return Ok(true);
        }
    }
    Ok(false)
}
