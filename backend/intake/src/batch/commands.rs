//! Looks through a script's commands for what it launches, compiles and loads.

use skep_model::{CompiledLanguage, HDF5_WRAPPERS, MpiRequest};

/// Splits a script into commands, and each of those into words. It does not follow all of the
/// shell's rules.
fn commands(text: &str) -> impl Iterator<Item = Vec<String>> {
    let lines: Vec<String> = text
        .replace("\\\n", " ")
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .map(str::to_owned)
        .collect();
    lines.into_iter().flat_map(|line| {
        let words = |command: &str| {
            shlex::split(command)
                .unwrap_or_else(|| command.split_whitespace().map(str::to_owned).collect())
        };
        line.split([';', '&', '|', '>', '<'])
            .map(words)
            .collect::<Vec<_>>()
    })
}

/// Returns the words after each `mpirun`, `mpiexec` and `srun`.
pub(crate) fn launches(text: &str) -> impl Iterator<Item = Vec<String>> {
    commands(text).filter_map(|words| {
        let launcher = words.iter().position(|word| {
            matches!(word.rsplit('/').next(), Some("mpirun" | "mpiexec" | "srun"))
        })?;
        Some(words[launcher + 1..].to_vec())
    })
}

/// Returns whether the script runs a compiler or a build tool.
pub(crate) fn compiles(text: &str) -> bool {
    commands(text).any(|words| {
        let only_names_it = matches!(
            words.first().map(String::as_str),
            Some("module" | "echo" | "which")
        ) || words.iter().any(|word| word == "--version");
        !only_names_it && words.iter().take(2).any(|word| is_build_tool(word))
    })
}

fn is_build_tool(word: &str) -> bool {
    const TOOLS: [&str; 22] = [
        "make", "gmake", "cmake", "ninja", "meson", "scons", "gcc", "g++", "gfortran", "f95", "cc",
        "c++", "clang", "clang++", "h5cc", "h5fc", "h5pc++", "nvcc", "$CC", "$CXX", "$FC",
        "$MPICC",
    ];

    let name = word
        .rsplit(['/', '='])
        .next()
        .unwrap_or(word)
        .replace(['{', '}'], "");
    let name = name.split('.').next().unwrap_or_default();
    let is_compiler = |language: CompiledLanguage| {
        language.wrappers().contains(&name) || language.other_sites_compilers().contains(&name)
    };
    TOOLS.contains(&name)
        || HDF5_WRAPPERS.contains(&name)
        || CompiledLanguage::ALL.into_iter().any(is_compiler)
}

/// Returns the first MPI that the script loads as a module.
pub(crate) fn mpi_module(text: &str) -> Option<MpiRequest> {
    let is_load = |words: &Vec<String>| match &words[..] {
        [command, verb, ..] => command == "module" && (verb == "load" || verb == "add"),
        _ => false,
    };
    commands(text)
        .filter(is_load)
        .flatten()
        .find_map(|word| MpiRequest::parse(&word))
}
