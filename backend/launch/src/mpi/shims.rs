//! Writes each MPI's commands, as a job sees them. Its compilers are scripts that call our own
//! helper.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use skep_model::{CompiledLanguage, HDF5_WRAPPERS};

use super::{Installation, Kind, MPICH_LIBRARY, settings};
use crate::environment::ENVIRONMENT_BIN;
use crate::helpers::COMPILER;
use crate::image::BIN;
use crate::inside::commands::compiler::{Wrapper, gnu_compiler};
use crate::setup::runtime::Runtime;

/// The folder of compilers that a script gets under these names only if the node has nothing else
/// by that name.
pub(crate) const OTHER_SITES_COMPILERS: &str = "/run/skep/mpi/other-sites";

/// GCC 14 made errors of these two. Older versions refuse to be told about them.
const NEWER_WARNINGS: [&str; 2] = [
    "-Wno-error=return-mismatch",
    "-Wno-error=declaration-missing-parameter-type",
];

/// A header that declares the calls that MPI 3 removed. Open MPI's library still has them, but its
/// own header hides them.
const MPI_1_HEADER: &str = r#"#pragma GCC system_header
#ifndef OMPI_OMIT_MPI1_COMPAT_DECLS
#define OMPI_OMIT_MPI1_COMPAT_DECLS 0
#endif
#include_next <mpi.h>
#if defined(OPEN_MPI) && !defined(MPI_UB)
#ifdef __cplusplus
extern "C" {
#endif
OMPI_DECLSPEC extern struct ompi_predefined_datatype_t ompi_mpi_lb, ompi_mpi_ub;
#ifdef __cplusplus
}
#endif
#define MPI_LB OMPI_PREDEFINED_GLOBAL(MPI_Datatype, ompi_mpi_lb)
#define MPI_UB OMPI_PREDEFINED_GLOBAL(MPI_Datatype, ompi_mpi_ub)
#endif
"#;

/// One folder of the image has the commands of whichever MPI an environment brings.
const FOR_ENVIRONMENTS: &str = "skep/mpi/environment";

fn folder_in(etc: &Path, mpi: &Installation) -> PathBuf {
    if mpi.is_in_environment() {
        return etc.join(FOR_ENVIRONMENTS);
    }
    etc.join("skep/mpi").join(mpi.name.replace('/', "-"))
}

/// Returns the folder of the MPI's commands, as a job sees it.
pub(super) fn folder_in_sandbox(mpi: &Installation) -> PathBuf {
    folder_in(Path::new("/etc"), mpi)
}

/// Adds the MPI's commands to the image `etc`.
pub(crate) fn write(etc: &Path, mpi: &Installation) -> io::Result<()> {
    let folder = folder_in(etc, mpi);
    make_folder(&folder)?;
    for language in CompiledLanguage::ALL {
        if mpi.command(language.wrapper()).exists() {
            let description = hex::encode(serde_json::to_vec(&describe_wrapper(mpi, language))?);
            write_compilers(&folder, &description, language)?;
        }
    }
    link_tools(&folder, mpi)
}

/// Adds the commands of an environment's MPI to the image `etc`. Its compilers cannot be described
/// yet, so each has only its name in place of a description.
pub(crate) fn write_for_environments(etc: &Path) -> io::Result<()> {
    let folder = etc.join(FOR_ENVIRONMENTS);
    make_folder(&folder)?;
    for language in CompiledLanguage::ALL {
        write_compilers(&folder, language.wrapper(), language)?;
    }
    Ok(())
}

/// Reads the description that a compiler's script passes on, inside the sandbox.
pub(crate) fn read_description(word: &str) -> Option<Wrapper> {
    match CompiledLanguage::ALL
        .into_iter()
        .find(|language| language.wrapper() == word)
    {
        Some(language) => Some(describe_wrapper(
            settings::selected(&Runtime::load().ok()?)?,
            language,
        )),
        None => serde_json::from_slice(&hex::decode(word).ok()?).ok(),
    }
}

fn make_folder(folder: &Path) -> io::Result<()> {
    for inner in ["", "other-sites", "include", "lib"] {
        fs::create_dir(folder.join(inner))?;
        open_to_all(&folder.join(inner))?;
    }
    write_file(&folder.join("include/mpi.h"), MPI_1_HEADER)
}

/// Sets the mode outright, since jobs may run as another user and the umask may be strict.
fn open_to_all(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

fn write_file(path: &Path, content: &str) -> io::Result<()> {
    fs::write(path, content)?;
    open_to_all(path)
}

fn write_compilers(folder: &Path, description: &str, language: CompiledLanguage) -> io::Result<()> {
    let script = format!("#!/bin/sh\nexec {BIN}/{COMPILER} {description} \"$0\" \"$@\"\n");

    for name in language.wrappers() {
        write_file(&folder.join(name), &script)?;
    }
    for name in language.other_sites_compilers() {
        write_file(&folder.join("other-sites").join(name), &script)?;
    }
    Ok(())
}

fn link_tools(folder: &Path, mpi: &Installation) -> io::Result<()> {
    for name in ["orted", "prted", "ompi_info", "mpichversion"] {
        let tool = mpi.bin.join(name);
        if tool.exists() {
            symlink(tool, folder.join(name))?;
        }
    }

    // Debian has these for each MPI, and their plain names lead to only one.
    for name in HDF5_WRAPPERS {
        let wrapper = mpi.command(name);
        if wrapper.exists() {
            symlink(wrapper, folder.join(name))?;
        }
    }

    if mpi.kind() == Kind::Mpich
        && let Some(library) = mpi.library()
        && !library.ends_with(MPICH_LIBRARY)
    {
        symlink(library, folder.join("lib").join(MPICH_LIBRARY))?;
    }

    let python = mpi.python().unwrap_or(Path::new("/usr/bin/python3"));
    if python.exists() {
        symlink(python, folder.join("python3"))?;
        symlink(python, folder.join("python"))?;
    }
    Ok(())
}

/// Asks the MPI's compiler wrapper which compiler it calls, and tries that compiler out.
fn describe_wrapper(mpi: &Installation, language: CompiledLanguage) -> Wrapper {
    let path = mpi.command(language.wrapper());
    let stdout = Command::new(&path)
        .arg("-show")
        .output()
        .map(|output| output.stdout)
        .unwrap_or_default();
    let command_line = String::from_utf8_lossy(&stdout);
    let called = command_line.split_whitespace().next().unwrap_or_default();

    // A packaged MPI may name the compiler that built it, which is not here.
    let is_in = |bin: &str| Path::new(bin).join(called).is_file();
    let is_here = is_in("/usr/bin")
        || is_in("/usr/local/bin")
        || (mpi.is_in_environment() && is_in(ENVIRONMENT_BIN));
    let gnu = gnu_compiler(language);
    let compiler = if is_here { called } else { gnu };

    let mut extra_defaults = Vec::new();
    if language == CompiledLanguage::C && accepts(compiler, &NEWER_WARNINGS) {
        extra_defaults.extend(NEWER_WARNINGS.map(String::from));
    }

    let hides_mpi_1 = mpi.kind() != Kind::Mpich && language != CompiledLanguage::Fortran;
    Wrapper {
        language,
        path,
        lacks_its_compiler: !is_here,
        calls_gnu: compiler.ends_with(gnu) && !compiler.contains("clang"),
        extra_defaults,
        include_folder: hides_mpi_1.then(|| folder_in_sandbox(mpi).join("include")),
    }
}

/// Returns whether the compiler knows all of the flags.
fn accepts(compiler: &str, flags: &[&str]) -> bool {
    let mut command = Command::new(compiler);
    command
        .args(flags)
        .args(["-E", "-x", "c", "/dev/null"])
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command.status().is_ok_and(|status| status.success())
}
