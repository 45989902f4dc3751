//! Chooses the file that a job starts from.

use std::collections::HashSet;

use skep_model::{FilePath, JobSpec};

use super::source::is_cuda;
use super::{Kind, Project, any_uses_mpi4py, binary, paths_of};
use crate::builds::build_files::{self, is_build_file, is_cmake_output};
use crate::environment::is_own_file;
use crate::error::{Result, ambiguous};
use crate::{Input, batch};

/// The files that a job could start from, by kind.
#[derive(Default)]
struct Candidates<'a> {
    batch_scripts: Vec<&'a Input>,
    build_files: Vec<&'a Input>,
    main_sources: Vec<&'a Input>,
    python_files: Vec<&'a Input>,
    binaries: Vec<&'a Input>,
    /// The scripts that have no directives, but launch an MPI program.
    launching_scripts: Vec<&'a Input>,
    /// A job that asks for GPUs has these among `main_sources` instead.
    cuda_programs: Vec<&'a Input>,
}

impl<'a> Project<'a> {
    /// Returns the file to start from. `first` is the default, unless it is something that nobody
    /// runs.
    pub fn main_file(
        &self,
        spec: &JobSpec,
        first: Option<&FilePath>,
        notes: &mut Vec<String>,
    ) -> Result<Option<&'a Input>> {
        let first = first.and_then(|first| self.get(first.as_str()));
        let wants_gpus = spec.gpus.is_some();
        // Without a card, a `.cu` file is more likely the GPU version of the program that is meant.
        let comes_last = |input: &Input| is_cuda(&input.path) && !wants_gpus;
        match (spec.main.as_deref(), first) {
            (Some(name), _) if !name.is_empty() => return self.find("main", name).map(Some),
            (None, Some(first)) if !comes_last(first) && self.can_start_from(first)? => {
                return Ok(Some(first));
            }
            _ => {}
        }

        let root = self.folder(spec.root.as_deref().unwrap_or_default())?;
        let mut candidates = self.candidates(&root, wants_gpus)?;
        if let (None, Some(first)) = (&spec.main, first)
            && candidates
                .cuda_programs
                .iter()
                .any(|program| program.path == first.path)
        {
            candidates.cuda_programs = vec![first];
        }
        match self.guess_main_file(candidates, notes) {
            // The user's own commands say what to do, so no guess is needed.
            Err(_) if spec.command.is_some() || spec.build.is_some() => Ok(None),
            guessed => Ok(guessed?.or(first)),
        }
    }

    fn can_start_from(&self, input: &Input) -> Result<bool> {
        match Kind::of(input)? {
            Some(Kind::Source) => {
                let mains = self.main_sources()?;
                Ok(mains.is_empty() || mains.contains(&&input.path))
            }
            kind => Ok(kind.is_some()),
        }
    }

    fn guess_main_file(
        &self,
        candidates: Candidates<'a>,
        notes: &mut Vec<String>,
    ) -> Result<Option<&'a Input>> {
        let by_priority = [
            ("batch scripts", candidates.batch_scripts),
            ("projects", candidates.build_files),
            ("programs", candidates.main_sources),
            ("Python programs", python_programs(candidates.python_files)?),
            ("programs", candidates.binaries),
            ("scripts", candidates.launching_scripts),
            ("programs", candidates.cuda_programs),
        ];
        let Some((what, found)) = by_priority.into_iter().find(|(_, found)| !found.is_empty())
        else {
            return Ok(None);
        };
        let [only] = found[..] else {
            return ambiguous(&format!("several {what}"), "main", paths_of(&found));
        };

        if self
            .inputs
            .iter()
            .filter(|input| !is_own_file(&input.path))
            .count()
            > 1
        {
            notes.push(format!(
                "Skep started from \"{}\". To start from another file, give that as \"main\".",
                only.path
            ));
        }
        Ok(Some(only))
    }

    fn candidates(&self, root: &str, wants_gpus: bool) -> Result<Candidates<'a>> {
        let in_root = self
            .inputs
            .iter()
            .filter(|input| input.path.beneath(root).is_some() && !is_cmake_output(&input.path));

        let mut found = Candidates::default();
        for input in in_root.clone() {
            let list = match Kind::of(input)? {
                Some(Kind::Script) if batch::dialect(&input.text()?).is_some() => {
                    &mut found.batch_scripts
                }
                Some(Kind::Script) if batch::launches(&input.text()?).next().is_some() => {
                    &mut found.launching_scripts
                }
                Some(Kind::Python) => &mut found.python_files,
                Some(Kind::Binary) if binary::is_named_like_a_program(&input.path) => {
                    &mut found.binaries
                }
                _ => continue,
            };
            list.push(input);
        }

        let all_build_files = in_root.filter(|input| is_build_file(&input.path));
        found.build_files = build_files::outermost(self, all_build_files.collect())?;

        // A project's sample scripts are for other sites, but one at its top is the user's own.
        if !found.build_files.is_empty() {
            found
                .batch_scripts
                .retain(|script| script.path.parent() == root);
        }

        // A serial tool in C beside a Python program that uses MPI is only its helper.
        let is_python_project = !self
            .sources()?
            .iter()
            .any(|source| source.uses_mpi && (wants_gpus || !source.is_cuda()))
            && any_uses_mpi4py(found.python_files.iter().copied())?;
        if !is_python_project {
            (found.cuda_programs, found.main_sources) = self
                .main_sources()?
                .into_iter()
                .filter(|path| path.beneath(root).is_some())
                .filter_map(|path| self.get(path.as_str()))
                .partition(|input| is_cuda(&input.path) && !wants_gpus);
        }
        Ok(found)
    }
}

/// Returns the files that no other imports and that are not tests. If MPI is used only in such
/// files, it returns those that use it.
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

    let uses_mpi = |(_, text): &(&Input, &String)| text.contains("mpi4py");
    if programs.iter().any(uses_mpi) && !modules.iter().any(uses_mpi) {
        programs.retain(uses_mpi);
    }
    Ok(programs.into_iter().map(|(input, _)| input).collect())
}
