//! `mpicc` and the other compiler wrappers, as a job sees them.
//!
//! They add what ordinary and older code counts on, for makefiles and batch scripts as much as for
//! Skep's own command, and then call the MPI's own wrapper. The defaults come first, so that the
//! user's flags win. After a compile, they check the buffers of its MPI calls.

mod checked_line;
mod checks;
mod intel_flags;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use skep_model::CompiledLanguage;

use self::checks::Checks;
use crate::environment::{ENVIRONMENT_INCLUDE, ENVIRONMENT_LIB};
use crate::inside::calls::note;
use crate::mpi::shims;

/// These flags keep calls apart. Optimisation would merge calls that look alike, and a finding
/// would then name the wrong line.
const EXACT_LINES: &str = "-g -fno-crossjumping -fno-tree-tail-merge -fno-optimize-sibling-calls \
                           -fno-ipa-icf";

/// The flags of strict mode. The check of objects' sizes is off, because it would come first and
/// AddressSanitizer says more of an overrun. That of alignment is off, because MPI may hand out
/// memory that is aligned less than malloc's, as `MPI_Win_allocate` does.
const SANITIZERS: &str = "-fsanitize=address,undefined -fno-sanitize=object-size,alignment \
                          -fno-sanitize-recover=all -fno-omit-frame-pointer";

/// AddressSanitizer could otherwise move local variables off the stack, and GCC would then leave them
/// out of the debug information.
const VARIABLES_ON_STACK: &str = "--param=asan-use-after-return=0";

/// One compiler wrapper of one MPI, as the worker has found it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Wrapper {
    pub language: CompiledLanguage,
    pub path: PathBuf,
    /// The compiler that it names is not on this node, so it is told to use the system's.
    pub lacks_its_compiler: bool,
    pub calls_gnu: bool,
    /// Defaults that only this version of the compiler knows.
    pub extra_defaults: Vec<String>,
    /// A folder with an `mpi.h` that adds to the MPI's own.
    pub include_folder: Option<PathBuf>,
}

pub(crate) fn gnu_compiler(language: CompiledLanguage) -> &'static str {
    match language {
        CompiledLanguage::C => "gcc",
        CompiledLanguage::Cxx => "g++",
        CompiledLanguage::Fortran => "gfortran",
    }
}

/// Returns the variables with which Open MPI's and MPICH's wrappers are given another compiler.
fn compiler_variables(language: CompiledLanguage) -> [&'static str; 2] {
    match language {
        CompiledLanguage::C => ["OMPI_CC", "MPICH_CC"],
        CompiledLanguage::Cxx => ["OMPI_CXX", "MPICH_CXX"],
        CompiledLanguage::Fortran => ["OMPI_FC", "MPICH_FC"],
    }
}

fn defaults(language: CompiledLanguage) -> &'static str {
    match language {
        // GCC 10 stopped merging globals from headers, 14 made errors of these, and 15 moved to
        // C23.
        CompiledLanguage::C => {
            "-std=gnu17 -fcommon -Wno-error=implicit-function-declaration -Wno-error=implicit-int \
             -Wno-error=int-conversion -Wno-error=incompatible-pointer-types"
        }
        CompiledLanguage::Cxx => "",
        // Code that includes mpif.h passes buffers of many types to one routine.
        CompiledLanguage::Fortran => {
            "-ffree-line-length-none -fallow-argument-mismatch -fallow-invalid-boz"
        }
    }
}

/// Returns the flag that keeps a nameless temporary out of a variable's place on the stack. A buffer
/// at that place could otherwise be either, and so could not be checked.
fn separate_temporaries(language: CompiledLanguage, has_sanitizer: bool) -> &'static str {
    match language {
        CompiledLanguage::C => "",
        // GCC refuses any other value together with AddressSanitizer.
        CompiledLanguage::Cxx if has_sanitizer => "-fstack-reuse=none",
        CompiledLanguage::Cxx => "-fstack-reuse=named_vars",
        CompiledLanguage::Fortran => "-fstack-reuse=none",
    }
}

/// Returns the flags that strict mode adds to [`SANITIZERS`].
fn strict_checks(language: CompiledLanguage) -> &'static str {
    match language {
        CompiledLanguage::C => "",
        CompiledLanguage::Cxx => "-D_GLIBCXX_ASSERTIONS",
        CompiledLanguage::Fortran => "-fcheck=bounds",
    }
}

/// Runs a compiler. The arguments are the [`Wrapper`], the path by which it was called, and then
/// the user's own.
pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let mut words = std::env::args_os().skip(1);
    let description = words.next().unwrap_or_default();
    let wrapper = shims::read_description(&description.to_string_lossy())
        .context("this only runs inside a job")?;
    let called = PathBuf::from(words.next().unwrap_or_default());
    let given: Vec<OsString> = words.collect();

    let mut command = Command::new(&wrapper.path);
    if wrapper.lacks_its_compiler {
        for name in compiler_variables(wrapper.language) {
            command.env(name, gnu_compiler(wrapper.language));
        }
    }
    let mut checks = None;
    if is_query(&given) || wrapper.is_compiling_for_nvcc(&given) {
        command.args(given);
    } else {
        wrapper.note_if_standing_in(&called);
        let uses_gnu = wrapper.uses_gnu(&given);
        let arguments = wrapper.arguments(given);
        if uses_gnu {
            checks = Checks::of(&arguments);
        }
        command.args(arguments);
    }

    let exit = match checks {
        Some(checks) => compile_and_check(command, &checks),
        None => Err(command.exec()),
    };
    exit.with_context(|| format!("starting {}", wrapper.path.display()))
}

/// Ends as the compiler has ended, whatever becomes of the checks.
fn compile_and_check(mut compile: Command, checks: &Checks) -> std::io::Result<ExitCode> {
    let began = Instant::now();
    let status = compile.status()?;
    if let Some(signal) = status.signal() {
        signal_hook::low_level::emulate_default_handler(signal)?;
    }
    if status.success() {
        checks.run(&compile, began.elapsed());
    }
    Ok(ExitCode::from(status.code().unwrap_or(1) as u8))
}

/// Returns whether the line only asks about the wrapper, as CMake does. Such a line gets the
/// wrapper's own answer.
fn is_query(given: &[OsString]) -> bool {
    let Some(first) = given.first() else {
        return true;
    };
    let first = first.to_string_lossy().replace('_', "-");
    let queries = ["--version", "--help", "-v", "-compile-info", "-link-info"];
    first.starts_with("-show") || first.starts_with("--show") || queries.contains(&first.as_str())
}

impl Wrapper {
    /// Before nvcc links a Fortran program, it has that wrapper compile some C++ of its own. GCC would
    /// warn of each of our flags for Fortran.
    fn is_compiling_for_nvcc(&self, given: &[OsString]) -> bool {
        let has_nvccs_file = given
            .iter()
            .any(|word| word.to_string_lossy().contains("/tmpxft_"));
        let is_compiling = given.iter().any(|word| word == "-c" || word == "-E");
        self.language == CompiledLanguage::Fortran && has_nvccs_file && is_compiling
    }

    fn note_if_standing_in(&self, called: &Path) {
        let name = called.file_name().unwrap_or_default().to_string_lossy();
        if self.language.other_sites_compilers().contains(&&*name) {
            note(format!(
                "{name} is not here, so this cluster's {} was used.",
                self.language.wrapper()
            ));
        }
    }

    /// Returns whether GCC does the compiling, which the user may have changed by a variable or an
    /// option.
    fn uses_gnu(&self, given: &[OsString]) -> bool {
        let is_gnu = |name| {
            std::env::var(name)
                .ok()
                .is_none_or(|compiler| compiler == gnu_compiler(self.language))
        };
        let is_unchanged =
            self.lacks_its_compiler || compiler_variables(self.language).into_iter().all(is_gnu);
        let names_a_compiler = ["-cc=", "-cxx=", "-fc="]
            .iter()
            .any(|option| has_flag(given, option));
        self.calls_gnu && is_unchanged && !names_a_compiler
    }

    /// Returns the user's arguments with our additions, for the MPI's own wrapper.
    fn arguments(&self, mut given: Vec<OsString>) -> Vec<OsString> {
        let uses_gnu = self.uses_gnu(&given);
        let mut arguments = self.default_flags(&given, uses_gnu);
        if uses_gnu {
            let translation = intel_flags::translate(given, self.language);
            if let Some(text) = translation.note() {
                note(text);
            }
            given = translation.words;
        }

        if let Some(folder) = &self.include_folder {
            arguments.push(format!("-I{}", folder.display()).into());
        }
        // A header beside a source is then found in angle brackets too, unless the system has one
        // of that name.
        for folder in source_folders(&given) {
            arguments.extend(["-idirafter".into(), folder.into()]);
        }

        arguments.extend(given);
        // The linker ignores LD_RUN_PATH once the MPI's wrapper has named a path of its own, and
        // gfortran has no variable for its modules.
        if Path::new(ENVIRONMENT_LIB).is_dir() {
            arguments.push(format!("-Wl,-rpath,{ENVIRONMENT_LIB}").into());
            if self.language == CompiledLanguage::Fortran && Path::new(ENVIRONMENT_INCLUDE).is_dir()
            {
                arguments.push(format!("-I{ENVIRONMENT_INCLUDE}").into());
            }
        }
        arguments.push("-lm".into());
        arguments
    }

    fn default_flags(&self, given: &[OsString], uses_gnu: bool) -> Vec<OsString> {
        let is_given = |flag: &str| given.iter().any(|word| word == flag);
        let mut groups: Vec<&str> = Vec::new();

        // -Werror is meant to cover everything.
        if self.calls_gnu && !is_given("-Werror") {
            groups.push(defaults(self.language));
            if uses_gnu {
                groups.extend(self.extra_defaults.iter().map(String::as_str));
            }
        }

        let is_strict =
            std::env::var_os(skep_diagnosis::STRICT_VARIABLE).is_some_and(|value| value == "1");
        if is_strict && !is_given("-static") && !has_flag(given, "-fsanitize=") {
            groups.push(SANITIZERS);
            if uses_gnu {
                groups.push(VARIABLES_ON_STACK);
            }
            if self.calls_gnu {
                groups.push(strict_checks(self.language));
            }
        }
        if uses_gnu {
            groups.push(EXACT_LINES);
            let has_sanitizer = is_strict || has_flag(given, "-fsanitize");
            groups.push(separate_temporaries(self.language, has_sanitizer));
        }

        groups
            .iter()
            .flat_map(|flags| flags.split_whitespace())
            .map(Into::into)
            .collect()
    }
}

fn source_folders(given: &[OsString]) -> BTreeSet<PathBuf> {
    let endings = ["c", "C", "cc", "cpp", "cxx", "c++", "F", "F90"];
    let is_source = |path: &&Path| {
        path.extension()
            .is_some_and(|ending| endings.iter().any(|known| ending == *known))
    };
    let sources = given
        .iter()
        .map(Path::new)
        .filter(is_source)
        .filter(|path| path.is_file());
    sources
        .filter_map(Path::parent)
        .map(|folder| Path::new(".").join(folder))
        .collect()
}

fn has_flag(given: &[OsString], start: &str) -> bool {
    given
        .iter()
        .any(|word| word.as_encoded_bytes().starts_with(start.as_bytes()))
}
