//! The job's files as a whole: what is among them, and which to start from when nobody has said.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashSet};

use skep_model::{FilePath, JobSpec};

use crate::source::{self, Language, Source};
use crate::{Input, Result, ambiguous, batch, binary, file_name, makefile, refuse};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Source,
    BuildFile,
    Script,
    Python,
    /// A program for any system.
    Binary,
}

pub(crate) struct Project<'a> {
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
        self.inputs
            .binary_search_by(|input| input.path.as_str().cmp(path))
            .ok()
            .map(|at| &self.inputs[at])
    }

    /// The file that the spec's `field` names: by its path, by the end of that, or with the archive's
    /// top folder still before it.
    pub fn find(&self, field: &str, name: &str) -> Result<&'a Input> {
        let path = file_name(name)?;
        let ending = format!("/{path}");
        let like: Vec<&Input> = self
            .inputs
            .iter()
            .filter(|input| input.path.as_str().ends_with(&ending))
            .collect();
        match (
            self.get(path.as_str())
                .or_else(|| self.get(path.as_str().split_once('/')?.1)),
            &like[..],
        ) {
            (Some(input), _) | (None, &[input]) => Ok(input),
            (None, []) => refuse(format!(
                "{field} is \"{name}\", but the job has no file of that name."
            )),
            _ => ambiguous(
                &format!("several files named \"{name}\""),
                field,
                like.iter().map(|input| input.path.to_string()).collect(),
            ),
        }
    }

    /// The folder that `name` means; empty for the top.
    pub fn folder(&self, name: &str) -> Result<String> {
        let name = name.trim_end_matches('/');
        if matches!(name, "" | ".") {
            return Ok(String::new());
        }
        let path = file_name(name)?.to_string();
        let exists = |folder: &&str| {
            self.inputs
                .iter()
                .any(|input| input.path.beneath(folder).is_some())
        };
        match [Some(&*path), path.split_once('/').map(|(_, rest)| rest)]
            .into_iter()
            .flatten()
            .find(exists)
        {
            Some(folder) => Ok(folder.to_owned()),
            None => refuse(format!(
                "root is \"{name}\", but the job has no such folder. Its top is \".\"."
            )),
        }
    }

    /// Sources and headers. They are read only when a plan needs them.
    pub fn sources(&self) -> Result<&[Source<'a>]> {
        if self.sources.get().is_none() {
            let code = self.inputs.iter().filter(|input| {
                source::is_source_or_header(&input.path) && !makefile::is_cmake_output(&input.path)
            });
            let mut sources = code.map(Source::read).collect::<Result<Vec<_>>>()?;
            // A file that another includes is a header, whatever its name.
            let included: HashSet<String> = sources
                .iter()
                .flat_map(|source| &source.includes)
                .map(|name| name.rsplit('/').next().unwrap_or(name).to_owned())
                .collect();
            for source in sources
                .iter_mut()
                .filter(|source| included.contains(source.path.file_name()))
            {
                source.language = None;
                source.has_main = false;
            }
            let _ = self.sources.set(sources);
        }
        Ok(self.sources.get().expect("it has just been set"))
    }

    pub fn mains(&self) -> Result<Vec<&'a FilePath>> {
        Ok(self
            .sources()?
            .iter()
            .filter(|source| source.has_main && !source.is_foreign)
            .map(|source| source.path)
            .collect())
    }

    pub fn kind(input: &Input) -> Result<Option<Kind>> {
        let start = input.start(8192)?;
        let text = String::from_utf8_lossy(&start);
        let interpreter = text.strip_prefix("#!").and_then(|rest| rest.lines().next());
        Ok(Some(match () {
            () if Language::of(&input.path).is_some() => Kind::Source,
            () if makefile::is_build_file(&input.path) => Kind::BuildFile,
            () if binary::is_native(&start) => Kind::Binary,
            () if batch::dialect(&text).is_some() => Kind::Script,
            () if input.path.stem_and_extension().1 == "py"
                || interpreter.is_some_and(|line| line.contains("python")) =>
            {
                Kind::Python
            }
            () if interpreter.is_some() || batch::is_named_like_a_script(&input.path) => {
                Kind::Script
            }
            () => return Ok(None),
        }))
    }

    /// The file to start from. `first` is the default, unless it is something that nobody runs.
    pub fn main(
        &self,
        spec: &JobSpec,
        first: Option<&FilePath>,
        notes: &mut Vec<String>,
    ) -> Result<Option<&'a Input>> {
        let first = first.and_then(|first| self.get(first.as_str()));
        match (spec.main.as_deref(), first) {
            (Some(name), _) if !name.is_empty() => return self.find("main", name).map(Some),
            (None, Some(first)) => match Self::kind(first)? {
                Some(Kind::Source)
                    if self.mains()?.is_empty() || self.mains()?.contains(&&first.path) =>
                {
                    return Ok(Some(first));
                }
                Some(Kind::Source) | None => {}
                Some(_) => return Ok(Some(first)),
            },
            _ => {}
        }
        let root = spec
            .root
            .as_deref()
            .map(|root| self.folder(root))
            .transpose()?
            .unwrap_or_default();
        match self.guess_main(&root, notes) {
            // The user's own lines say what to do.
            Err(_) if spec.command.is_some() || spec.build.is_some() => Ok(None),
            guessed => Ok(guessed?.or(first)),
        }
    }

    fn guess_main(&self, root: &str, notes: &mut Vec<String>) -> Result<Option<&'a Input>> {
        let here = || {
            self.inputs.iter().filter(|input| {
                input.path.beneath(root).is_some() && !makefile::is_cmake_output(&input.path)
            })
        };
        let mut batch_scripts = Vec::new();
        let mut launching_scripts = Vec::new();
        let mut pythons = Vec::new();
        let mut binaries = Vec::new();
        for input in here() {
            match Self::kind(input)? {
                Some(Kind::Script) if batch::dialect(&input.text()?).is_some() => {
                    batch_scripts.push(input)
                }
                Some(Kind::Script) if batch::launches(&input.text()?).next().is_some() => {
                    launching_scripts.push(input)
                }
                Some(Kind::Python) => pythons.push(input),
                Some(Kind::Binary) if binary::is_named_like_a_program(&input.path) => {
                    binaries.push(input)
                }
                _ => {}
            }
        }
        let build_files = makefile::outermost(
            self,
            here()
                .filter(|input| makefile::is_build_file(&input.path))
                .collect(),
        )?;
        let mains: Vec<&Input> = self
            .mains()?
            .into_iter()
            .filter(|path| path.beneath(root).is_some())
            .filter_map(|path| self.get(path.as_str()))
            .collect();
        // A project's sample scripts are for other sites, but one at its top is the user's own.
        let own_scripts = batch_scripts
            .iter()
            .copied()
            .filter(|script| build_files.is_empty() || script.path.parent() == root)
            .collect();
        // A serial tool in C beside a Python program that uses MPI is only its helper.
        let is_python_project =
            !self.sources()?.iter().any(|source| source.uses_mpi) && uses_mpi4py(&pythons)?;
        let mains = if is_python_project { Vec::new() } else { mains };
        let kinds = [
            ("batch scripts", own_scripts),
            ("projects", build_files),
            ("programs", mains),
            ("Python programs", python_programs(pythons)?),
            ("programs", binaries),
            ("scripts", launching_scripts),
        ];
        let Some((what, found)) = kinds
            .into_iter()
            .find(|(_, found): &(_, Vec<&Input>)| !found.is_empty())
        else {
            return Ok(None);
        };
        let [only] = found[..] else {
            return ambiguous(
                &format!("several {what}"),
                "main",
                found.iter().map(|input| input.path.to_string()).collect(),
            );
        };
        if self.inputs.len() > 1 {
            notes.push(format!(
                "Skep started from \"{}\". To start from another file, give that as \"main\".",
                only.path
            ));
        }
        Ok(Some(only))
    }

    /// The top, unless `main` or its arguments name a file that is only beside it.
    pub fn working_folder(&self, main: &'a Input, spec: &JobSpec) -> Result<&'a str> {
        let folder = main.path.parent();
        let text = main.text()?;
        let quoted = text
            .lines()
            .filter(|line| !line.to_lowercase().contains("include"))
            .flat_map(|line| line.split(['"', '\'']).skip(1).step_by(2));
        let mut names = quoted
            .chain(spec.args.iter().flatten().map(String::as_str))
            .map(|name| name.trim_start_matches("./"));
        Ok(
            if names.any(|name| {
                self.get(&format!("{folder}/{name}")).is_some() && self.get(name).is_none()
            }) {
                folder
            } else {
                ""
            },
        )
    }

    /// What an earlier build left, which would keep `make` from building, or was built elsewhere.
    pub fn leftovers(&self) -> Result<Vec<FilePath>> {
        let stems: BTreeSet<&str> = self
            .sources()?
            .iter()
            .map(|source| source.path.stem_and_extension().0)
            .collect();
        let has_modules = self
            .sources()?
            .iter()
            .any(|source| !source.defines.is_empty());
        let mut leftovers = Vec::new();
        for input in self.inputs {
            let is_leftover = match input.path.stem_and_extension() {
                _ if makefile::is_cmake_output(&input.path) => true,
                (stem, "o") => stems.contains(stem),
                (_, "mod" | "smod") => has_modules && input.start(2)? == [0x1f, 0x8b],
                _ => {
                    binary::is_named_like_a_program(&input.path)
                        && binary::is_native(&input.start(4)?)
                }
            };
            leftovers.extend(is_leftover.then(|| input.path.clone()));
        }
        Ok(leftovers)
    }
}

fn uses_mpi4py(files: &[&Input]) -> Result<bool> {
    files.iter().try_fold(false, |found, input| {
        Ok(found || input.text()?.contains("mpi4py"))
    })
}

/// Those that no other imports and that are not tests. If only such programs use MPI, then those that do.
fn python_programs(files: Vec<&Input>) -> Result<Vec<&Input>> {
    let texts = files
        .iter()
        .map(|input| input.text())
        .collect::<std::io::Result<Vec<_>>>()?;
    let import_lines = texts
        .iter()
        .flat_map(|text| text.lines())
        .map(str::trim_start)
        .filter(|line| line.starts_with("import ") || line.starts_with("from "));
    let imported: HashSet<&str> = import_lines
        .flat_map(|line| line.split([' ', ',', '.']))
        .chain(["__init__", "setup", "conftest"])
        .collect();
    let (modules, mut programs): (Vec<_>, Vec<_>) = files
        .into_iter()
        .zip(&texts)
        .partition(|(input, _)| imported.contains(input.path.stem_and_extension().0));
    let is_test = |input: &Input| input.path.file_name().starts_with("test_");
    if !programs.iter().all(|(input, _)| is_test(input)) {
        programs.retain(|(input, _)| !is_test(input));
    }
    let [in_programs, in_modules] =
        [&programs, &modules].map(|files| files.iter().any(|(_, text)| text.contains("mpi4py")));
    let any_uses_mpi = in_programs && !in_modules;
    Ok(programs
        .into_iter()
        .filter(|(_, text)| !any_uses_mpi || text.contains("mpi4py"))
        .map(|(input, _)| input)
        .collect())
}
