//! Says what the installed environment holds.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use serde::Deserialize;
use skep_model::{ENVIRONMENT_FOLDER, EnvironmentManifest, Installer, Package};

use crate::environment::tools::glibc_version;
use crate::environment::{ENVIRONMENT_BIN, ENVIRONMENT_LIB, ENVIRONMENT_PYTHON};
use crate::mpi::{name_of_mpi_in, stdout_of};

const PRINT_VERSION: &str = "import platform; print(platform.python_version())";

/// Conda's record of one installed package.
#[derive(Deserialize)]
struct CondaRecord {
    name: String,
    version: String,
    build: Option<String>,
    #[serde(default)]
    files: Vec<PathBuf>,
}

pub(super) fn describe(uses_node_python: bool) -> anyhow::Result<EnvironmentManifest> {
    let mut python = None;
    if Path::new(ENVIRONMENT_PYTHON).exists() {
        let answer = stdout_of(Command::new(ENVIRONMENT_PYTHON).args(["-c", PRINT_VERSION]))
            .context("The environment's Python does not run on this node. It may be for another system or \
             processor.")?;
        python = answer.lines().last().map(String::from);
    }

    Ok(EnvironmentManifest {
        packages: packages(),
        arch: std::env::consts::ARCH.into(),
        python,
        uses_node_python,
        glibc: glibc_version(),
        mpi: own_mpi()?,
        unpacked_bytes: 0,
    })
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

/// Returns the folders of Python's packages. Conda has a link beside the real one.
pub(super) fn site_folders() -> impl Iterator<Item = PathBuf> {
    entries_of(Path::new(ENVIRONMENT_LIB))
        .filter(|folder| !folder.is_symlink())
        .map(|folder| folder.join("site-packages"))
        .filter(|folder| folder.is_dir())
}

fn packages() -> Vec<Package> {
    let top = Path::new(ENVIRONMENT_FOLDER);
    let mut packages = Vec::new();
    let mut condas_files = HashSet::new();
    for path in entries_of(&top.join("conda-meta")) {
        let json = fs::read(path).unwrap_or_default();
        if let Ok(CondaRecord {
            name,
            version,
            build,
            files,
        }) = serde_json::from_slice(&json)
        {
            condas_files.extend(files.iter().map(|file| top.join(file)));
            packages.push(Package {
                name,
                version,
                build,
                installer: Installer::Conda,
            });
        }
    }

    let records = site_folders()
        .flat_map(|folder| entries_of(&folder))
        .map(|record| record.join("METADATA"));
    packages.extend(
        records
            .filter(|metadata| !condas_files.contains(metadata))
            .filter_map(|metadata| pip_package(&metadata)),
    );
    packages.sort_by_key(|package| package.name.to_lowercase());
    packages
}

fn pip_package(metadata: &Path) -> Option<Package> {
    let bytes = fs::read(metadata).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let field = |label| {
        text.lines()
            .find_map(|line| line.strip_prefix(label))
            .map(|value| value.trim().to_owned())
    };
    Some(Package {
        name: field("Name:")?,
        version: field("Version:")?,
        build: None,
        installer: Installer::Pip,
    })
}

/// Returns the name of the MPI that the environment brings, if it brings one.
fn own_mpi() -> anyhow::Result<Option<String>> {
    let bin = Path::new(ENVIRONMENT_BIN);
    if !bin.join("mpirun").exists() {
        if !bin.join("mpiexec").exists() {
            return Ok(None);
        }
        symlink("mpiexec", bin.join("mpirun"))?;
    }

    let name = name_of_mpi_in(bin).context(
        "The environment brings an MPI that Skep cannot start. Add openmpi (4 or 5) or mpich to its \
         packages, so that one of those is chosen.",
    )?;
    Ok(Some(name))
}
