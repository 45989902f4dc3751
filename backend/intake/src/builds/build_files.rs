//! Handles projects that bring a build of their own: Make, CMake or a `configure` script.

use std::collections::HashSet;

use skep_model::FilePath;

use super::overrides::Overrides;
use crate::Input;
use crate::error::Result;
use crate::project::source::Source;
use crate::project::{Project, binary};
use crate::shell::operand;

pub(super) const CMAKE_LISTS: &str = "CMakeLists.txt";
pub(super) const CONFIGURE: &str = "configure";
/// The makefiles that `make` finds by itself, in the order in which it looks.
const DEFAULT_MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
/// A makefile with one of these endings is a template, a fragment or a backup.
const NON_MAKEFILE_ENDINGS: [&str; 9] = [
    ".in", ".am", ".inc", ".bak", ".orig", "~", ".cmake", ".common", ".config",
];

pub(crate) fn is_build_file(path: &FilePath) -> bool {
    let lowercase = path.file_name().to_lowercase();
    let is_makefile = lowercase.starts_with("makefile")
        && !NON_MAKEFILE_ENDINGS
            .iter()
            .any(|end| lowercase.ends_with(end));
    is_makefile || [CMAKE_LISTS, CONFIGURE, "GNUmakefile"].contains(&path.file_name())
}

pub(crate) fn is_cmake_output(path: &FilePath) -> bool {
    path.file_name() == "CMakeCache.txt"
        || path
            .folders()
            .any(|folder| folder.rsplit('/').next() == Some("CMakeFiles"))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| character.is_whitespace() || ":=/;\"'(),".contains(character))
}

/// Returns those of `outputs` that a script's own compile lines, or the makefiles that it calls,
/// would make.
pub(crate) fn made_by(
    script: &str,
    project: &Project,
    mut outputs: Vec<FilePath>,
) -> Result<Vec<FilePath>> {
    let mut build_texts = Vec::new();
    if script.contains("make") {
        for input in project
            .inputs
            .iter()
            .filter(|input| is_build_file(&input.path))
        {
            build_texts.push(input.text()?);
        }
    }

    let script_words: Vec<&str> = script.split_whitespace().collect();
    let compiler_outputs = script_words
        .windows(2)
        .filter(|pair| pair[0] == "-o")
        .flat_map(|pair| words(pair[1]));
    let named: HashSet<&str> = compiler_outputs
        .chain(build_texts.iter().flat_map(|text| words(text)))
        .chain(["a.out"])
        .collect();

    outputs.retain(|path| {
        named.contains(path.file_name())
            || !binary::is_named_like_a_program(path)
            || is_cmake_output(path)
    });
    Ok(outputs)
}

/// Returns the build files nearest the top: the best of each folder, or several if none is best.
pub(crate) fn outermost<'a>(
    project: &Project,
    mut files: Vec<&'a Input>,
) -> Result<Vec<&'a Input>> {
    let depth = |input: &Input| input.path.folders().count();
    let min_depth = files.iter().map(|input| depth(input)).min();
    files.retain(|input| Some(depth(input)) == min_depth);
    files.sort_by_key(|input| input.path.parent());

    let mut best = Vec::new();
    for folder in files.chunk_by(|left, right| left.path.parent() == right.path.parent()) {
        match best_in_folder(folder)? {
            Some(file) => best.push(file),
            None => best.extend(folder),
        }
    }

    // A makefile for the documents does not make a project of loose sources. Nor does one for the
    // GPU version of a program in another language.
    let sources = project.sources()?;
    let has_other_program = sources
        .iter()
        .any(|source| source.has_main && !source.is_cuda())
        || project.inputs.iter().any(|input| input.extension() == "py");
    let is_for_gpus = |source: &Source| matches!(source.path.stem_and_extension().1, "cu" | "cuh");
    best.retain(|file| {
        let folder = file.path.parent();
        folder.is_empty()
            || sources
                .iter()
                .filter(|source| !has_other_program || !is_for_gpus(source))
                .any(|source| source.path.beneath(folder).is_some())
            || file.text().is_ok_and(|text| text.contains("../"))
    });
    Ok(best)
}

/// Chooses among the build files of one folder.
fn best_in_folder<'a>(files: &[&'a Input]) -> Result<Option<&'a Input>> {
    let named = |name: &str| {
        files
            .iter()
            .copied()
            .find(|input| input.path.file_name() == name)
    };
    let cmake = named(CMAKE_LISTS);
    let generator = cmake.or(named(CONFIGURE));
    let mut makefile = DEFAULT_MAKEFILES.into_iter().find_map(named);

    // A makefile gives way if it was generated on another machine, or if it wants a compiler that
    // is not here and CMake can be used instead.
    if let Some(file) = makefile
        && generator.is_some()
    {
        let text = file.text()?;
        let was_generated = text.contains("CMAKE generated file") || text.contains("by configure");
        if was_generated
            || (cmake.is_some() && Overrides::for_makefile(&text).missing_compiler.is_some())
        {
            makefile = None;
        }
    }

    // A file such as `Makefile.mpi` wins over a usual one that never mentions MPI.
    let for_mpi: Vec<&Input> = files
        .iter()
        .copied()
        .filter(|input| input.path.file_name().to_lowercase().contains("mpi"))
        .collect();
    Ok(match (makefile.or(generator), &for_mpi[..]) {
        (Some(usual), &[for_mpi])
            if usual.path.file_name() != CMAKE_LISTS
                && !usual.text()?.to_lowercase().contains("mpi") =>
        {
            Some(for_mpi)
        }
        (None, &[for_mpi]) => Some(for_mpi),
        (usual, _) => usual,
    })
}

/// Returns the build file, beside `main` or above it, that seems to build it.
pub(crate) fn for_source<'a>(project: &Project<'a>, main: &FilePath) -> Result<Option<&'a Input>> {
    let above: Vec<&Input> = project
        .inputs
        .iter()
        .filter(|input| is_build_file(&input.path) && main.beneath(input.path.parent()).is_some())
        .collect();
    let nearest_folder = above
        .iter()
        .map(|input| input.path.parent())
        .max_by_key(|folder| folder.len())
        .unwrap_or_default();
    let nearest = above
        .iter()
        .copied()
        .filter(|input| input.path.parent() == nearest_folder);
    let [file] = outermost(project, nearest.collect())?[..] else {
        return Ok(None);
    };
    if !seems_to_build(&file.text()?, main) {
        return Ok(None);
    }

    // CMake starts from its outermost file, and make from the nearest.
    if file.path.file_name() != CMAKE_LISTS {
        return Ok(Some(file));
    }
    Ok(above
        .into_iter()
        .filter(|other| other.path.file_name() == CMAKE_LISTS)
        .min_by_key(|other| other.path.as_str().len()))
}

/// Returns whether a build file's `text` names `source` or its outputs, or gathers sources by a
/// pattern.
fn seems_to_build(text: &str, source: &FilePath) -> bool {
    let (stem, extension) = source.stem_and_extension();
    let is_named = words(text).any(|word| {
        let ending = word
            .strip_prefix(stem)
            .and_then(|rest| rest.strip_prefix('.'));
        word == stem || ending.is_some_and(|ending| [extension, "o", "x", "exe"].contains(&ending))
    });
    let wildcards = [
        &format!("*.{extension}"),
        "GLOB",
        "aux_source_directory",
        "$(shell",
    ];
    is_named || wildcards.iter().any(|wildcard| text.contains(wildcard))
}

/// Returns the command that builds from `file` when it is run in `root`. `main` is either `file`,
/// or the source that the user has named.
pub(crate) fn command(
    project: &Project,
    file: &Input,
    main: &FilePath,
    root: &str,
    notes: &mut Vec<String>,
) -> Result<String> {
    let path = file.path.seen_from(root);
    let (folder, name) = path.rsplit_once('/').unwrap_or((".", &path));
    let command = match name {
        CMAKE_LISTS => "CC=mpicc CXX=mpicxx FC=mpifort cmake -B build \
            -DCMAKE_BUILD_TYPE=RelWithDebInfo && cmake --build build -j 2"
            .to_owned(),
        CONFIGURE => "sh ./configure CC=mpicc CXX=mpicxx FC=mpifort && make".to_owned(),
        _ => make_command(project, file, main, notes)?,
    };
    if folder == "." {
        Ok(command)
    } else {
        Ok(format!("cd {} && {command}", operand(folder)))
    }
}

fn make_command(
    project: &Project,
    makefile: &Input,
    main: &FilePath,
    notes: &mut Vec<String>,
) -> Result<String> {
    let text = makefile.text()?;
    let overrides = Overrides::for_makefile(&text);
    if let Some(compiler) = overrides.missing_compiler {
        notes.push(format!(
            "\"{}\" names {compiler}, which is not here, so this cluster's compiler is used.",
            makefile.path
        ));
    }

    let mut words = vec!["make".to_owned()];
    let name = makefile.path.file_name();
    if !DEFAULT_MAKEFILES.contains(&name) {
        words.push(format!("-f {}", operand(name)));
    }
    if *main != makefile.path
        && let Some(target) = target_for(&text, main)
    {
        words.push(operand(target));
    }
    words.extend(overrides.settings);
    words.extend(super::cuda::make_setting(makefile, project)?);
    Ok(words.join(" "))
}

/// Returns the makefile's target that is named after `source`.
fn target_for<'a>(makefile: &'a str, source: &FilePath) -> Option<&'a str> {
    let stem = source.stem_and_extension().0;
    makefile
        .lines()
        .filter(|line| !line.starts_with(['\t', '#']) && !line.contains('='))
        .filter_map(|line| line.split_once(':'))
        .flat_map(|(targets, _)| targets.split_whitespace())
        .find(|target| matches!(target.strip_prefix(stem), Some("" | ".x" | ".exe")))
}
