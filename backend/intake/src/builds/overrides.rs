//! Finds the settings on `make`'s command line that make a makefile use this cluster's MPI.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;
use skep_model::{CompiledLanguage, HDF5_WRAPPERS};

use crate::shell::quote;

/// The variables that name a compiler, by the MPI wrapper that belongs there. The first of each
/// list is the one that `make`'s built-in rules use.
const COMPILER_VARIABLES: [(&str, &[&str]); 3] = [
    ("mpicc", &["CC", "MPICC"]),
    ("mpicxx", &["CXX", "MPICXX"]),
    (
        "mpifort",
        &["FC", "F77", "F90", "MPIFC", "MPIF77", "MPIF90"],
    ),
];
const LINKER_VARIABLES: [&str; 5] = ["LD", "LINK", "LINKER", "CLINKER", "FLINKER"];

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^ *(\w+)\s*[:?]?=[ \t]*(\S+)([^\n\\]*)").expect("a valid pattern")
});
static WRAPPER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(mpi(cc|CC|cxx|c\+\+|fort|f77|f9|f08|ic|if|g(cc|xx|\+\+|fortran)|xl|pg)|h5p(cc|fc)|pkg-config)")
        .expect("a valid pattern")
});

#[derive(Default)]
pub(super) struct Overrides {
    /// The settings, such as `CC=mpicc`, quoted for a shell.
    pub settings: Vec<String>,
    /// A compiler that the makefile names, and that no node has.
    pub missing_compiler: Option<String>,
}

/// A line of a makefile such as `CC = gcc -O2`.
struct Assignment<'a> {
    variable: &'a str,
    /// The first word of the value.
    command: &'a str,
    /// The rest of the value, with its leading space.
    flags: &'a str,
}

impl Overrides {
    pub fn for_makefile(makefile: &str) -> Self {
        let code: String = makefile
            .lines()
            .map(|line| line.split('#').next().unwrap_or_default().to_owned() + "\n")
            .collect();
        let assignments: Vec<Assignment> = ASSIGNMENT
            .captures_iter(&code)
            .map(|found| {
                let (_, [variable, command, flags]) = found.extract();
                Assignment {
                    variable,
                    command,
                    flags,
                }
            })
            .collect();
        let includes_settings = code.lines().any(|line| {
            line.starts_with("include ") && !line.contains(".d") && !line.contains("DEP")
        });
        let knows_mpi = includes_settings || WRAPPER.is_match(&code);

        let mut overrides = Self::default();
        let wrappers = overrides.choose_wrappers(&assignments, knows_mpi);

        // A compiler is replaced wherever it is named, as in LD, and keeps the flags that follow
        // it.
        let last_assignments: BTreeMap<&str, &Assignment> = assignments
            .iter()
            .map(|assignment| (assignment.variable, assignment))
            .collect();
        for (variable, assignment) in last_assignments {
            if let Some(wrapper) = assignment.replacement(&wrappers) {
                let value = format!("{wrapper}{}", assignment.flags);
                overrides
                    .settings
                    .push(format!("{variable}={}", quote(value.trim_end())));
            }
        }
        overrides.settings.sort();
        overrides
    }

    /// Returns the wrapper that takes the place of each compiler that will not do. If the makefile
    /// knows nothing of MPI, this also sets the compiler variables that it leaves unset.
    fn choose_wrappers<'a>(
        &mut self,
        assignments: &[Assignment<'a>],
        knows_mpi: bool,
    ) -> BTreeMap<&'a str, &'static str> {
        let will_do = |compiler: &&str| {
            is_available(compiler) || is_nvcc(compiler) || (knows_mpi && is_gnu(compiler))
        };

        let mut wrappers = BTreeMap::new();
        for (wrapper, variables) in COMPILER_VARIABLES {
            for &variable in variables {
                let compilers: Vec<&str> = assignments
                    .iter()
                    .filter(|assignment| assignment.variable == variable)
                    .map(|assignment| assignment.command)
                    .collect();
                let Some(&last) = compilers.last() else {
                    if !knows_mpi && variable == variables[0] {
                        self.settings.push(format!("{variable}={wrapper}"));
                    }
                    continue;
                };
                if compilers.iter().any(will_do) {
                    continue;
                }

                if self.missing_compiler.is_none() && !is_gnu(last) {
                    self.missing_compiler = Some(last.to_owned());
                }
                // Many makefiles say `CC = g++`.
                let is_cxx = ["++", "pc", "px", "cxx", "CC"]
                    .iter()
                    .any(|end| last.ends_with(end));
                wrappers.insert(last, if is_cxx { "mpicxx" } else { wrapper });
            }
        }
        wrappers
    }
}

impl<'a> Assignment<'a> {
    /// Returns the wrapper that has to take the place of the command, if any does.
    fn replacement(&self, wrappers: &BTreeMap<&str, &'static str>) -> Option<&'a str> {
        // A node's toolkit is on the path, wherever the makefile's own site had it.
        if is_nvcc(self.command) && self.command.starts_with('/') {
            return Some("nvcc");
        }
        // A wrapper in another site's folder is known by its name, whichever variable holds it.
        if let Some((_, name)) = self.command.rsplit_once('/')
            && is_wrapper(name)
            && !is_available(self.command)
        {
            return Some(
                CompiledLanguage::of_wrapper(name).map_or(name, |language| language.wrapper()),
            );
        }

        let names_compiler = LINKER_VARIABLES.contains(&self.variable)
            || COMPILER_VARIABLES
                .iter()
                .any(|(_, variables)| variables.contains(&self.variable));
        if names_compiler {
            wrappers.get(self.command).copied()
        } else {
            None
        }
    }
}

/// Returns whether a job has a compiler wrapper of this name. Debian adds a suffix for each MPI.
fn is_wrapper(name: &str) -> bool {
    let name = name.trim_end_matches(".openmpi").trim_end_matches(".mpich");
    CompiledLanguage::of_wrapper(name).is_some() || HDF5_WRAPPERS.contains(&name)
}

/// Returns whether `compiler` is a wrapper that a job has, or a variable that may hold one.
fn is_available(compiler: &str) -> bool {
    match compiler.rsplit_once('/') {
        Some((folder, name)) => folder == "/usr/bin" && is_wrapper(name),
        None => compiler.contains('$') || is_wrapper(compiler),
    }
}

fn is_nvcc(compiler: &str) -> bool {
    compiler.rsplit('/').next() == Some("nvcc")
}

fn is_gnu(compiler: &str) -> bool {
    ["gcc", "g++", "cc", "c++", "gfortran"].contains(&compiler)
}
