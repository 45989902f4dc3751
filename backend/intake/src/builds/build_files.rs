//! Projects that bring a build of their own: Make, CMake or a `configure` script.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use regex_lite::Regex;
use skep_model::{CompiledLanguage, FilePath, HDF5_WRAPPERS};

use crate::project::Project;
use crate::{Input, Result, operand, quote};

const CMAKE: &str = "CMakeLists.txt";
/// Those that `make` finds by itself.
const PLAIN_NAMES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

/// Variables that name a compiler, by the MPI wrapper that belongs there.
const COMPILER_VARIABLES: [(&str, &[&str]); 3] = [
    ("mpicc", &["CC", "MPICC"]),
    ("mpicxx", &["CXX", "MPICXX"]),
    (
        "mpifort",
        &["FC", "F77", "F90", "MPIFC", "MPIF77", "MPIF90"],
    ),
];

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^ *(\w+)\s*[:?]?=[ \t]*(\S+)([^\n\\]*)").expect("a valid pattern")
});
static WRAPPER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(mpi(cc|CC|cxx|c\+\+|fort|f77|f9|f08|ic|if|g(cc|xx|\+\+|fortran)|xl|pg)|h5p(cc|fc)|pkg-config)")
        .expect("a valid pattern")
});
const LINKER_VARIABLES: [&str; 5] = ["LD", "LINK", "LINKER", "CLINKER", "FLINKER"];

pub(crate) fn is_build_file(path: &FilePath) -> bool {
    let name = path.file_name().to_lowercase();
    let is_template = [
        ".in", ".am", ".inc", ".bak", ".orig", "~", ".cmake", ".common", ".config",
    ]
    .iter()
    .any(|end| name.ends_with(end));
    [CMAKE, "configure", "GNUmakefile"].contains(&path.file_name())
        || (name.starts_with("makefile") && !is_template)
}

pub(crate) fn is_cmake_output(path: &FilePath) -> bool {
    path.file_name() == "CMakeCache.txt"
        || path
            .folders()
            .any(|folder| folder.rsplit('/').next() == Some("CMakeFiles"))
}

/// Settings on the command line that make a makefile use this cluster's MPI.
#[derive(Default)]
struct Overrides {
    settings: Vec<String>,
    /// A compiler that the makefile names, and that no node has.
    absent: Option<String>,
}

/// Whether a job has a compiler wrapper of this name. Debian adds a suffix for each MPI.
fn is_wrapper(name: &str) -> bool {
    let name = name.trim_end_matches(".openmpi").trim_end_matches(".mpich");
    CompiledLanguage::of_wrapper(name).is_some() || HDF5_WRAPPERS.contains(&name)
}

fn overrides(makefile: &str) -> Overrides {
    let code: String = makefile
        .lines()
        .map(|line| line.split('#').next().unwrap_or_default().to_owned() + "\n")
        .collect();
    // Each as its variable, its first word and the rest.
    let assignments: Vec<[&str; 3]> = ASSIGNMENT
        .captures_iter(&code)
        .map(|found| found.extract().1)
        .collect();
    let includes_settings = code
        .lines()
        .any(|line| line.starts_with("include ") && !line.contains(".d") && !line.contains("DEP"));
    let knows_mpi = includes_settings || WRAPPER.is_match(&code);
    let is_here = |compiler: &str| match compiler.rsplit_once('/') {
        Some((folder, name)) => folder == "/usr/bin" && is_wrapper(name),
        None => compiler.contains('$') || is_wrapper(compiler),
    };
    let is_gnu = |compiler: &str| ["gcc", "g++", "cc", "c++", "gfortran"].contains(&compiler);

    let mut overrides = Overrides::default();
    let mut replaced = BTreeMap::new();
    for (wrapper, variables) in COMPILER_VARIABLES {
        for &variable in variables {
            let compilers = || {
                assignments
                    .iter()
                    .filter(|[name, ..]| *name == variable)
                    .map(|[_, compiler, _]| *compiler)
            };
            match compilers().next_back() {
                None if !knows_mpi && variable == variables[0] => {
                    overrides.settings.push(format!("{variable}={wrapper}"))
                }
                Some(last)
                    if !compilers()
                        .any(|compiler| is_here(compiler) || (knows_mpi && is_gnu(compiler))) =>
                {
                    overrides.absent = overrides
                        .absent
                        .or((!is_gnu(last)).then(|| last.to_owned()));
                    // CC = g++ is common.
                    let is_cxx = ["++", "pc", "px", "cxx", "CC"]
                        .iter()
                        .any(|end| last.ends_with(end));
                    replaced.insert(last, if is_cxx { "mpicxx" } else { wrapper });
                }
                _ => {}
            }
        }
    }
    // Wherever that compiler is named, as in LD, and with the flags that follow it.
    let last_values: BTreeMap<_, _> = assignments
        .iter()
        .map(|&[variable, compiler, flags]| (variable, (compiler, flags)))
        .collect();
    for (variable, (compiler, flags)) in last_values {
        let is_compiler_variable = COMPILER_VARIABLES
            .iter()
            .any(|(_, variables)| variables.contains(&variable));
        // A wrapper in another site's folder is known by its name, whichever variable holds it.
        let in_folder = compiler
            .rsplit_once('/')
            .map(|(_, name)| name)
            .filter(|name| is_wrapper(name) && !is_here(compiler));
        let names_compiler = is_compiler_variable || LINKER_VARIABLES.contains(&variable);
        let replacement = match (in_folder, replaced.get(compiler)) {
            (Some(name), _) => {
                Some(CompiledLanguage::of_wrapper(name).map_or(name, |language| language.wrapper()))
            }
            (None, Some(&wrapper)) if names_compiler => Some(wrapper),
            _ => None,
        };
        if let Some(wrapper) = replacement {
            overrides.settings.push(format!(
                "{variable}={}",
                quote(format!("{wrapper}{flags}").trim_end())
            ));
        }
    }
    overrides.settings.sort();
    overrides
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || ":=/;\"'(),".contains(c))
}

/// Those of `leftovers` that a script's own compile lines, or the makefiles that it calls, would make.
pub(crate) fn made_by(
    script: &str,
    project: &Project,
    mut leftovers: Vec<FilePath>,
) -> Result<Vec<FilePath>> {
    let words_of_script: Vec<&str> = script.split_whitespace().collect();
    let build_files = project
        .inputs
        .iter()
        .filter(|input| is_build_file(&input.path) && script.contains("make"));
    let texts = build_files
        .map(Input::text)
        .collect::<std::io::Result<Vec<_>>>()?;
    let outputs = words_of_script
        .windows(2)
        .filter(|pair| pair[0] == "-o")
        .flat_map(|pair| words(pair[1]));
    let named: HashSet<&str> = outputs
        .chain(texts.iter().flat_map(|text| words(text)))
        .chain(["a.out"])
        .collect();
    leftovers.retain(|path| {
        named.contains(path.file_name())
            || !crate::binary::is_named_like_a_program(path)
            || is_cmake_output(path)
    });
    Ok(leftovers)
}

/// The build files nearest the top: the best of each folder, or several if none is best.
pub(crate) fn outermost<'a>(
    project: &Project,
    mut files: Vec<&'a Input>,
) -> Result<Vec<&'a Input>> {
    let depth = |input: &Input| input.path.folders().count();
    let least = files.iter().map(|input| depth(input)).min();
    files.retain(|input| Some(depth(input)) == least);
    files.sort_by_key(|input| input.path.parent());
    let mut best = Vec::new();
    for folder in files.chunk_by(|a, b| a.path.parent() == b.path.parent()) {
        let named = |name: &str| {
            folder
                .iter()
                .copied()
                .find(|input| input.path.file_name() == name)
        };
        let mut plain = PLAIN_NAMES.into_iter().find_map(named);
        if let Some(text) = plain
            .filter(|_| named(CMAKE).or(named("configure")).is_some())
            .map(Input::text)
            .transpose()?
        {
            let was_generated =
                text.contains("CMAKE generated file") || text.contains("by configure");
            plain = plain.filter(|_| {
                !was_generated && (named(CMAKE).is_none() || overrides(&text).absent.is_none())
            });
        }
        let for_mpi: Vec<&Input> = folder
            .iter()
            .copied()
            .filter(|input| input.path.file_name().to_lowercase().contains("mpi"))
            .collect();
        match (plain.or(named(CMAKE)).or(named("configure")), &for_mpi[..]) {
            (Some(plain), &[for_mpi])
                if plain.path.file_name() != CMAKE
                    && !plain.text()?.to_lowercase().contains("mpi") =>
            {
                best.push(for_mpi)
            }
            (Some(only), _) | (None, &[only]) => best.push(only),
            (None, _) => best.extend(folder),
        }
    }
    // A makefile for the documents does not make a project of loose sources.
    let sources = project.sources()?;
    best.retain(|file| {
        file.path.parent().is_empty()
            || sources
                .iter()
                .any(|source| source.path.beneath(file.path.parent()).is_some())
            || file.text().is_ok_and(|text| text.contains("../"))
    });
    Ok(best)
}

/// The build file, beside `main` or above it, that seems to build it.
pub(crate) fn covering<'a>(project: &Project<'a>, main: &FilePath) -> Result<Option<&'a Input>> {
    let above: Vec<&Input> = project
        .inputs
        .iter()
        .filter(|input| is_build_file(&input.path) && main.beneath(input.path.parent()).is_some())
        .collect();
    // CMake starts from its outermost file, and make from the nearest.
    let nearest = above
        .iter()
        .map(|input| input.path.parent())
        .max_by_key(|folder| folder.len())
        .unwrap_or_default();
    let candidates = outermost(
        project,
        above
            .iter()
            .copied()
            .filter(|input| input.path.parent() == nearest)
            .collect(),
    )?;
    let [file] = candidates[..] else {
        return Ok(None);
    };
    let text = file.text()?;
    let (stem, extension) = main.stem_and_extension();
    let is_named = words(&text).any(|word| {
        word == stem
            || [extension, "o", "x", "exe"].contains(
                &word
                    .strip_prefix(stem)
                    .and_then(|rest| rest.strip_prefix('.'))
                    .unwrap_or("/"),
            )
    });
    let covers = is_named
        || [
            &*format!("*.{extension}"),
            "GLOB",
            "aux_source_directory",
            "$(shell",
        ]
        .iter()
        .any(|sign| text.contains(sign));
    let top = above
        .into_iter()
        .filter(|other| file.path.file_name() == CMAKE && other.path.file_name() == CMAKE)
        .min_by_key(|other| other.path.as_str().len());
    Ok(covers.then(|| top.unwrap_or(file)))
}

/// `main` is `file`, or the source that the user has named.
pub(crate) fn command(
    file: &Input,
    main: &FilePath,
    root: &str,
    notes: &mut Vec<String>,
) -> Result<String> {
    let path = file.path.seen_from(root);
    let (folder, name) = path.rsplit_once('/').unwrap_or((".", &path));
    let enter = if folder == "." {
        String::new()
    } else {
        format!("cd {} && ", operand(folder))
    };
    match name {
        CMAKE => {
            return Ok(format!(
                "{enter}CC=mpicc CXX=mpicxx FC=mpifort cmake -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo && cmake --build build -j 2"
            ));
        }
        "configure" => {
            return Ok(format!(
                "{enter}sh ./configure CC=mpicc CXX=mpicxx FC=mpifort && make"
            ));
        }
        _ => {}
    }
    let text = file.text()?;
    let Overrides { settings, absent } = overrides(&text);
    let stem = main.stem_and_extension().0;
    let mut targets = text
        .lines()
        .filter(|line| !line.starts_with(['\t', '#']) && !line.contains('='))
        .filter_map(|line| line.split_once(':'))
        .flat_map(|(targets, _)| targets.split_whitespace());
    let target = targets
        .find(|target| [stem, &format!("{stem}.x"), &format!("{stem}.exe")].contains(target))
        .filter(|_| *main != file.path);
    if let Some(compiler) = absent {
        notes.push(format!(
            "\"{}\" names {compiler}, which is not here, so this cluster's compiler is used.",
            file.path
        ));
    }
    let chosen = (!PLAIN_NAMES.contains(&name)).then(|| format!("-f {}", operand(name)));
    Ok([format!("{enter}make")]
        .into_iter()
        .chain(chosen)
        .chain(target.map(operand))
        .chain(settings)
        .collect::<Vec<_>>()
        .join(" "))
}
