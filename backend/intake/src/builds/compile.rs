//! Writes the command that compiles a program that has no makefile.

use std::collections::BTreeSet;

use skep_model::FilePath;

use super::cuda::Nvcc;
use super::cuda_callers::calls_cuda;
use crate::error::{Result, listed, refuse};
use crate::files::input::in_folder;
use crate::project::Project;
use crate::project::source::{Language, Source, has_fixed_form_name, is_cuda};
use crate::shell::operand;

/// Returns the program's path in `root`. It is named after the main file, unless a data file or a
/// folder has that name.
pub(crate) fn program_name(project: &Project, main: &FilePath, root: &str) -> Result<FilePath> {
    let stale = project.stale_outputs()?;
    let is_taken = |name: &FilePath| {
        project.inputs.iter().any(|input| {
            (input.path == *name && !stale.contains(name))
                || input.path.beneath(name.as_str()).is_some()
        })
    };
    match in_folder(root, main.stem_and_extension().0).parse() {
        Ok(name) if !is_taken(&name) => Ok(name),
        _ => Ok(in_folder(root, "a.out").parse()?),
    }
}

/// Returns the command that builds `program` from `main` when it is run in `root`.
pub(crate) fn command(
    project: &Project,
    main: &FilePath,
    program: &FilePath,
    root: &str,
    notes: &mut Vec<String>,
) -> Result<String> {
    let sources = in_module_order(sources_of(project, main, notes)?, main);
    if sources
        .iter()
        .any(|source| source.path == main && source.has_void_main)
    {
        notes.push(format!(
            "\"{main}\" has \"void main\", so its exit code is left to chance and the job may \
             fail. Make that \"int main\"."
        ));
    }

    let flags = common_flags(project, &sources, main, root)?;
    let preprocess_fortran = sources.iter().any(|source| source.needs_preprocessor);
    let nvcc = Nvcc::for_program(project, &sources)?;
    let cuda_libraries = nvcc.as_ref().map(Nvcc::libraries).unwrap_or_default();
    let compilers: Vec<String> = sources
        .iter()
        .map(|source| match &nvcc {
            Some(nvcc) if source.is_cuda() => nvcc.compiler(&flags),
            _ => compiler_for(source, &flags, preprocess_fortran),
        })
        .collect();
    let files: Vec<String> = sources
        .iter()
        .map(|source| operand(&source.path.seen_from(root)))
        .collect();
    let program = operand(&program.seen_from(root));

    if let [first, rest @ ..] = &compilers[..]
        && rest.iter().all(|compiler| compiler == first)
    {
        return Ok(format!(
            "{first} {} -o {program}{cuda_libraries}",
            files.join(" ")
        ));
    }

    // The sources need different compilers or flags, so each is compiled on its own.
    let mut steps = Vec::new();
    let mut objects = Vec::new();
    for (index, (compiler, file)) in compilers.iter().zip(&files).enumerate() {
        let object = format!("/tmp/{index}.o");
        steps.push(format!("{compiler} -c {file} -o {object}"));
        objects.push(object);
    }
    let (linker, libraries) = linker_for(&sources, &flags, nvcc.as_ref());
    steps.push(format!(
        "{linker} {} -o {program}{libraries}{cuda_libraries}",
        objects.join(" ")
    ));
    Ok(steps.join(" && "))
}

/// Returns the command that links the sources' objects, and the options that end its line.
fn linker_for(sources: &[&Source], flags: &str, nvcc: Option<&Nvcc>) -> (String, &'static str) {
    let has = |language| {
        sources
            .iter()
            .any(|source| Language::of(source.path) == Some(language))
    };
    let (wrapper, libraries) = match (
        has(Language::Fortran),
        has(Language::Cxx) || has(Language::Cuda),
    ) {
        (true, true) => ("mpifort", " -lstdc++"),
        (true, false) => ("mpifort", ""),
        (false, _) => ("mpicxx", ""),
    };
    match nvcc {
        Some(nvcc) => (nvcc.linker(wrapper, flags), libraries),
        None => (format!("{wrapper} {flags}"), libraries),
    }
}

/// Returns whether the command for `main` calls nvcc.
pub(crate) fn needs_nvcc(project: &Project, main: &FilePath) -> Result<bool> {
    Ok(sources_of(project, main, &mut Vec::new())?
        .into_iter()
        .any(Source::is_cuda))
}

/// Returns `main` and the sources that are not another program's.
fn sources_of<'a>(
    project: &'a Project,
    main: &FilePath,
    notes: &mut Vec<String>,
) -> Result<Vec<&'a Source<'a>>> {
    let mains = project.main_sources()?;
    // A CUDA program may be a test that lies among the helpers of a program in another language.
    let other_folders: BTreeSet<&str> = mains
        .iter()
        .filter(|other| is_cuda(main) || !is_cuda(other))
        .map(|other| other.parent())
        .filter(|folder| main.beneath(folder).is_none())
        .collect();
    let belongs = |source: &&Source| {
        let is_helper = source.language.is_some() && !source.has_main;
        let is_elsewhere = source
            .path
            .folders()
            .any(|folder| other_folders.contains(folder));
        source.path == main || (is_helper && !is_elsewhere)
    };
    let (not_code, code): (Vec<&Source>, Vec<&Source>) = project
        .sources()?
        .iter()
        .filter(belongs)
        .partition(|source| source.is_not_code);

    if not_code.iter().any(|source| source.path == main) {
        return refuse(format!(
            "\"{main}\" is not source code in plain text. Save it as plain text, in UTF-8."
        ));
    }
    if !not_code.is_empty() {
        notes.push(format!(
            "These are not source code, and were not compiled: {}.",
            listed(not_code.iter().map(|source| source.path))
        ));
    }
    if is_cuda(main) {
        return Ok(code);
    }
    without_stray_cuda(project, code, notes)
}

/// Leaves out the `.cu` files, unless the other sources need them.
fn without_stray_cuda<'a>(
    project: &Project,
    sources: Vec<&'a Source<'a>>,
    notes: &mut Vec<String>,
) -> Result<Vec<&'a Source<'a>>> {
    let (cuda, others): (Vec<&Source>, Vec<&Source>) =
        sources.iter().partition(|source| source.is_cuda());
    if cuda.is_empty() || calls_cuda(project, &sources)? {
        return Ok(sources);
    }
    notes.push(format!(
        "These were not compiled, since the program seems to call nothing in them: {}. If it \
         does, give a build command or a makefile.",
        listed(cuda.iter().map(|source| source.path))
    ));
    Ok(others)
}

/// A Fortran module must be compiled before what uses it. A cycle is left for the compiler to
/// report.
fn in_module_order<'a>(mut sources: Vec<&'a Source<'a>>, main: &FilePath) -> Vec<&'a Source<'a>> {
    sources.sort_by_key(|source| source.path == main);

    let mut ordered = Vec::new();
    loop {
        let pending: BTreeSet<&String> = sources
            .iter()
            .flat_map(|source| &source.defined_modules)
            .collect();
        let is_ready = |source: &&Source| {
            source
                .used_modules
                .iter()
                .all(|module| source.defined_modules.contains(module) || !pending.contains(module))
        };
        let (ready, waiting): (Vec<&Source>, Vec<&Source>) =
            sources.iter().copied().partition(is_ready);
        if ready.is_empty() {
            ordered.extend(waiting);
            return ordered;
        }
        ordered.extend(ready);
        sources = waiting;
    }
}

fn common_flags(
    project: &Project,
    sources: &[&Source],
    main: &FilePath,
    root: &str,
) -> Result<String> {
    let mut flags = String::from("-O2 -g");

    // OpenMP is turned on only on demand, since it moves a Fortran program's large arrays to the
    // stack.
    let headers = project
        .sources()?
        .iter()
        .filter(|source| source.language.is_none());
    if sources
        .iter()
        .copied()
        .chain(headers)
        .any(|source| source.uses_openmp)
    {
        flags += " -fopenmp";
    }

    for folder in include_folders(project, main, root)? {
        flags += &format!(" -I{}", operand(&folder));
    }
    Ok(flags)
}

/// Returns the folders of the headers that are not beside the file that includes them.
fn include_folders(project: &Project, main: &FilePath, root: &str) -> Result<BTreeSet<String>> {
    let sources = project.sources()?;
    let mut wanted = BTreeSet::new();
    for source in sources {
        for name in &source.includes {
            let is_beside = project
                .get(&in_folder(source.path.parent(), name))
                .is_some();
            // A copy of another machine's MPI headers must not take the place of this one's.
            let is_mpi_header = matches!(name.as_str(), "mpi.h" | "mpif.h");
            if !is_beside && !is_mpi_header {
                wanted.insert(name.as_str());
            }
        }
    }

    let mut folders = BTreeSet::new();
    for name in wanted {
        let matching = sources.iter().filter(|source| {
            let folder = source.path.as_str().strip_suffix(name);
            folder.is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
        });
        let steps_up =
            |source: &&Source| source.path.seen_from(main.parent()).matches("../").count();
        if let Some(nearest) = matching.min_by_key(steps_up) {
            let header = nearest.path.seen_from(root);
            let folder = header
                .strip_suffix(name)
                .unwrap_or("../")
                .trim_end_matches('/');
            folders.insert(if folder.is_empty() { "." } else { folder }.to_owned());
        }
    }
    Ok(folders)
}

/// Returns the compiler for `source`, with its flags.
fn compiler_for(source: &Source, flags: &str, preprocess_fortran: bool) -> String {
    let mut compiler = match Language::of(source.path) {
        Some(Language::Fortran) if preprocess_fortran => format!("mpifort -cpp {flags}"),
        Some(Language::Fortran) => format!("mpifort {flags}"),
        Some(Language::Cxx | Language::Cuda) => format!("mpicxx {flags}"),
        Some(Language::C) | None => format!("mpicc {flags}"),
    };

    if source.is_fixed_form {
        compiler += " -std=legacy";
        if source.has_long_lines {
            compiler += " -ffixed-line-length-none";
        }
        // GCC does not know this one extension.
        if source
            .path
            .stem_and_extension()
            .1
            .eq_ignore_ascii_case("f77")
        {
            compiler += " -x f77";
        }
    } else if Language::of(source.path).is_some() && has_fixed_form_name(source.path) {
        compiler += " -ffree-form";
    }
    compiler
}
