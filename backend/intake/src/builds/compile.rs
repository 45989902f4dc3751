//! Writes the command that compiles a program that has no makefile.

use std::collections::BTreeSet;

use skep_model::FilePath;

use crate::project::Project;
use crate::source::{Language, Source, has_fixed_form_name};
use crate::{Result, listed, operand, refuse};

/// The main file's name without its extension, in `root`, unless a data file has that name.
pub(crate) fn program_name(project: &Project, main: &FilePath, root: &str) -> Result<FilePath> {
    let in_root = |name: &str| {
        format!("{root}/{name}")
            .trim_start_matches('/')
            .parse::<FilePath>()
    };
    let leftovers = project.leftovers()?;
    let is_free = |name: &FilePath| {
        !project.inputs.iter().any(|input| {
            (input.path == *name && !leftovers.contains(name))
                || input.path.beneath(name.as_str()).is_some()
        })
    };
    Ok(in_root(main.stem_and_extension().0)
        .ok()
        .filter(is_free)
        .map_or_else(|| in_root("a.out"), Ok)?)
}

/// `main` and the sources that are not another program's, in an order in which they compile.
fn sources_of<'a>(
    project: &'a Project,
    main: &FilePath,
    notes: &mut Vec<String>,
) -> Result<Vec<&'a Source<'a>>> {
    let mains = project.mains()?;
    let other_folders: BTreeSet<&str> = mains
        .iter()
        .map(|other| other.parent())
        .filter(|folder| main.beneath(folder).is_none())
        .collect();
    let belongs = |source: &&Source| {
        source.path == main
            || (source.language.is_some()
                && !source.has_main
                && !source
                    .path
                    .folders()
                    .any(|folder| other_folders.contains(folder)))
    };
    let (foreign, mut unordered): (Vec<&Source>, Vec<&Source>) = project
        .sources()?
        .iter()
        .filter(belongs)
        .partition(|source| source.is_foreign);
    if foreign.iter().any(|source| source.path == main) {
        return refuse(format!(
            "\"{main}\" is not source code in plain text. Save it as plain text, in UTF-8."
        ));
    }
    if !foreign.is_empty() {
        notes.push(format!(
            "These are not source code, and were not compiled: {}.",
            listed(&foreign.iter().map(|source| source.path).collect::<Vec<_>>())
        ));
    }

    // A Fortran module must be compiled before what uses it. A circle is left for the compiler to report.
    unordered.sort_by_key(|source| source.path == main);
    let mut ordered = Vec::new();
    while !unordered.is_empty() {
        let pending: BTreeSet<&String> = unordered
            .iter()
            .flat_map(|source| &source.defines)
            .collect();
        let is_ready = |source: &&Source| {
            source
                .uses
                .iter()
                .all(|module| source.defines.contains(module) || !pending.contains(module))
        };
        let (ready, waiting): (Vec<&Source>, Vec<&Source>) =
            unordered.iter().copied().partition(is_ready);
        let is_circle = ready.is_empty();
        ordered.extend(ready);
        unordered = waiting;
        if is_circle {
            ordered.append(&mut unordered);
        }
    }
    Ok(ordered)
}

/// Folders in which the sources' includes are, where that is not beside the file that names them.
fn include_folders(project: &Project, main: &FilePath, root: &str) -> Result<BTreeSet<String>> {
    let sources = project.sources()?;
    let is_beside = |source: &Source, name: &str| {
        project
            .get(format!("{}/{name}", source.path.parent()).trim_start_matches('/'))
            .is_some()
    };
    let wanted: BTreeSet<&String> = sources
        .iter()
        .flat_map(|source| {
            source
                .includes
                .iter()
                .filter(move |name| !is_beside(source, name))
        })
        .collect();
    let mut folders = BTreeSet::new();
    // A copy of another machine's MPI headers must not take the place of this one's.
    for name in wanted
        .into_iter()
        .filter(|name| !matches!(name.as_str(), "mpi.h" | "mpif.h"))
    {
        let found = sources.iter().filter(|source| {
            source
                .path
                .as_str()
                .strip_suffix(name.as_str())
                .is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
        });
        if let Some(nearest) =
            found.min_by_key(|source| source.path.seen_from(main.parent()).matches("../").count())
        {
            let header = nearest.path.seen_from(root);
            let folder = header
                .strip_suffix(name.as_str())
                .unwrap_or("../")
                .trim_end_matches('/');
            folders.insert(if folder.is_empty() { "." } else { folder }.to_owned());
        }
    }
    Ok(folders)
}

pub(crate) fn command(
    project: &Project,
    main: &FilePath,
    program: &FilePath,
    root: &str,
    notes: &mut Vec<String>,
) -> Result<String> {
    let sources = sources_of(project, main, notes)?;
    let mut common = String::from("-O2 -g");
    // Only on demand: it moves a Fortran program's large arrays to the stack.
    if sources
        .iter()
        .copied()
        .chain(
            project
                .sources()?
                .iter()
                .filter(|source| source.language.is_none()),
        )
        .any(|source| source.uses_openmp)
    {
        common += " -fopenmp";
    }
    if sources
        .iter()
        .any(|source| source.path == main && source.has_void_main)
    {
        notes.push(format!("\"{main}\" has \"void main\", so its exit code is left to chance and the job may fail. Make that \"int main\"."));
    }
    let fortran = if sources.iter().any(|source| source.needs_preprocessor) {
        "mpifort -cpp"
    } else {
        "mpifort"
    };
    for folder in include_folders(project, main, root)? {
        common += &format!(" -I{}", operand(&folder));
    }
    let compiler = |source: &Source| match Language::of(source.path) {
        Some(Language::Fortran) if source.is_fixed_form => {
            let length = if source.has_long_lines {
                " -ffixed-line-length-none"
            } else {
                ""
            };
            // GCC does not know this one extension.
            let language = if source
                .path
                .stem_and_extension()
                .1
                .eq_ignore_ascii_case("f77")
            {
                " -x f77"
            } else {
                ""
            };
            format!("{fortran} {common} -std=legacy{length}{language}")
        }
        Some(Language::Fortran) if has_fixed_form_name(source.path) => {
            format!("{fortran} {common} -ffree-form")
        }
        Some(Language::Fortran) => format!("{fortran} {common}"),
        Some(Language::Cxx) => format!("mpicxx {common}"),
        _ => format!("mpicc {common}"),
    };

    let program = operand(&program.seen_from(root));
    let files = sources
        .iter()
        .map(|source| operand(&source.path.seen_from(root)));
    let compilers: BTreeSet<String> = sources.iter().map(|source| compiler(source)).collect();
    if let (1, Some(compiler)) = (compilers.len(), compilers.first()) {
        return Ok(format!(
            "{compiler} {} -o {program}",
            files.collect::<Vec<_>>().join(" ")
        ));
    }
    let steps = sources
        .iter()
        .zip(files)
        .enumerate()
        .map(|(at, (source, file))| format!("{} -c {file} -o /tmp/{at}.o && ", compiler(source)));
    let has = |language| {
        sources
            .iter()
            .any(|source| Language::of(source.path) == Some(language))
    };
    let (linker, libraries) = match (has(Language::Fortran), has(Language::Cxx)) {
        (true, true) => ("mpifort", " -lstdc++"),
        (true, false) => ("mpifort", ""),
        (false, _) => ("mpicxx", ""),
    };
    let objects: Vec<String> = (0..sources.len())
        .map(|at| format!("/tmp/{at}.o"))
        .collect();
    Ok(format!(
        "{}{linker} {common} {} -o {program}{libraries}",
        steps.collect::<String>(),
        objects.join(" ")
    ))
}
