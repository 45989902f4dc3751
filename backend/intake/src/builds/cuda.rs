//! The parts of a build command that CUDA sources need.
//!
//! nvcc hands host code to another compiler. If that is MPI's wrapper, a `.cu` file finds `mpi.h`,
//! and the program is linked to whichever MPI the job has.

use std::collections::BTreeSet;

use skep_model::FilePath;

use crate::Input;
use crate::error::Result;
use crate::project::Project;
use crate::project::source::{Source, is_cuda};

const WITH_MPI: &str = "-ccbin mpicxx";

/// The headers of the toolkit's libraries, each with the option that links its library.
const LIBRARIES: [(&str, &str); 8] = [
    ("cublas.h", "-lcublas"),
    ("cublas_v2.h", "-lcublas"),
    ("cufft.h", "-lcufft"),
    ("curand.h", "-lcurand"),
    ("cusolverDn.h", "-lcusolver"),
    ("cusparse.h", "-lcusparse"),
    ("cusparse_v2.h", "-lcusparse"),
    ("nccl.h", "-lnccl"),
];

/// How much a build depends on nvcc.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NvccUse {
    #[default]
    None,
    /// The project has CUDA sources, which its own build may well leave out.
    Possible,
    Certain,
}

fn uses_mpi(source: &Source) -> bool {
    source.uses_mpi || source.includes.iter().any(|name| name == "mpi.h")
}

/// Says whether the user's own build command calls nvcc. `planned` is for the one that it replaces.
pub(crate) fn use_by_command(command: Option<&str>, planned: NvccUse) -> NvccUse {
    match command {
        None => NvccUse::None,
        // The command may load a module first, or use another compiler.
        Some(command) if command.contains("nvcc") || planned != NvccUse::None => NvccUse::Possible,
        Some(_) => NvccUse::None,
    }
}

/// Says whether the project's makefile or CMake will call nvcc.
pub(crate) fn use_by_own_build(project: &Project) -> Result<NvccUse> {
    let sources = project.sources()?;
    let mut programs = sources.iter().filter(|source| source.has_main).peekable();
    Ok(
        if programs.peek().is_some() && programs.all(Source::is_cuda) {
            NvccUse::Certain
        } else if sources.iter().any(Source::is_cuda) {
            NvccUse::Possible
        } else {
            NvccUse::None
        },
    )
}

/// Beside programs in other languages, one in CUDA counts only if a script's `words` name it alone.
pub(crate) fn without_stray_programs<'a>(
    mains: Vec<&'a FilePath>,
    words: &[&str],
) -> Vec<&'a FilePath> {
    let (cuda, mut kept): (Vec<&FilePath>, Vec<&FilePath>) =
        mains.into_iter().partition(|main| is_cuda(main));
    if kept.is_empty() {
        return cuda;
    }
    for main in cuda {
        let stem = main.stem_and_extension().0;
        if words.contains(&stem)
            && kept
                .iter()
                .all(|other| other.stem_and_extension().0 != stem)
        {
            kept.push(main);
        }
    }
    kept
}

/// Returns the setting that lets a makefile's nvcc find this cluster's MPI, if it needs one.
pub(super) fn make_setting(makefile: &Input, project: &Project) -> Result<Option<String>> {
    let sources = project.sources()?;
    if !sources.iter().any(Source::is_cuda) || !sources.iter().any(uses_mpi) {
        return Ok(None);
    }
    let text = makefile.text()?;
    let names_host_compiler = text.contains("-ccbin") || text.contains("--compiler-bindir");
    Ok((!names_host_compiler).then(|| format!("NVCC_PREPEND_FLAGS='{WITH_MPI}'")))
}

/// nvcc, as one program's sources need it.
pub(super) struct Nvcc {
    uses_mpi: bool,
    has_several_files: bool,
    libraries: BTreeSet<&'static str>,
}

impl Nvcc {
    /// Returns `None` if none of `sources` is CUDA.
    pub fn for_program(project: &Project, sources: &[&Source]) -> Result<Option<Self>> {
        let cuda_files = sources.iter().filter(|source| source.is_cuda()).count();
        if cuda_files == 0 {
            return Ok(None);
        }
        let headers = project
            .sources()?
            .iter()
            .filter(|source| source.language.is_none());
        let all: Vec<&Source> = sources.iter().copied().chain(headers).collect();
        let is_included = |header: &str| {
            all.iter()
                .any(|source| source.includes.iter().any(|name| name == header))
        };
        Ok(Some(Self {
            uses_mpi: all.iter().any(|source| uses_mpi(source)),
            has_several_files: cuda_files > 1,
            libraries: LIBRARIES
                .iter()
                .filter(|(header, _)| is_included(header))
                .map(|(_, option)| *option)
                .collect(),
        }))
    }

    /// Returns the command that compiles with what `flags` would ask of GCC.
    pub fn compiler(&self, flags: &str) -> String {
        self.command(self.uses_mpi.then_some(WITH_MPI), flags)
    }

    /// Returns the command that links objects, some of which MPI's wrappers have made.
    pub fn linker(&self, wrapper: &str, flags: &str) -> String {
        self.command(Some(&format!("-ccbin {wrapper}")), flags)
    }

    fn command(&self, host_compiler: Option<&str>, flags: &str) -> String {
        let mut words = vec!["nvcc"];
        words.extend(host_compiler);
        // Without this, a kernel cannot call a function in another file.
        if self.has_several_files {
            words.push("-rdc=true");
        }
        format!(
            "{} {}",
            words.join(" "),
            flags.replacen(" -fopenmp", " -Xcompiler -fopenmp", 1)
        )
    }

    /// Returns the options that end the line that links, each after a blank.
    pub fn libraries(&self) -> String {
        self.libraries
            .iter()
            .map(|option| format!(" {option}"))
            .collect()
    }
}
