//! Installs what the download has left, and packs the environment. This sandbox has no network and
//! no credentials, so packages' code may run in it.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use skep_model::words::count;
use skep_model::{
    ENVIRONMENT_ARCHIVE_FILE, ENVIRONMENT_FOLDER, ENVIRONMENT_MANIFEST_FILE, FilePath, Recipe,
};
use skep_sandbox::WORK_DIR;

use super::log::{Log, run_quietly};
use super::wheels::{MPI4PY, package_of, wheels_in};
use super::{OPTIONAL_WHEELS, PRIVATE, WHEELS, conda, manifest};
use crate::environment::activation::Activation;
use crate::environment::{ENVIRONMENT_BIN, ENVIRONMENT_PYTHON, NODE_PYTHON, archive};
use crate::mpi::stdout_of;

/// A virtual environment has links here to what it takes from the node's Python. The folder is last
/// on its path.
const NODE_PACKAGES: &str = "/environment/lib/node-packages";

pub(super) fn install(recipe: &Recipe, log: &Log) -> anyhow::Result<()> {
    fs::create_dir(PRIVATE)?;
    std::env::set_current_dir(PRIVATE)?;
    check_hashes(recipe)?;

    let uses_node_python = recipe.packed.is_none() && recipe.conda.is_empty();
    if let Some(archive) = &recipe.packed {
        unpack(archive, log)?;
    } else if uses_node_python {
        make_virtual_environment(log)?;
    } else {
        conda::install(log)?;
    }

    if !recipe.pip.is_empty() {
        log.print("Installing pip's packages, without a network.");
        log.run(pip_install(WHEELS, &recipe.pip)?)?
            .or_fail("pip could not install the packages.")?;
    }
    if !wheels_in(OPTIONAL_WHEELS)?.is_empty() {
        log.print("Adding mpi4py, which was not listed.");
        run_quietly(pip_install(OPTIONAL_WHEELS, &[MPI4PY.into()])?)?;
    }

    let tree = Path::new(ENVIRONMENT_FOLDER);
    let activation = Activation {
        has_python: Path::new(ENVIRONMENT_PYTHON).exists(),
        has_mpi4py: find_package(ENVIRONMENT_PYTHON, MPI4PY).is_some(),
        ..Activation::from_scripts()?
    };
    activation.save(tree)?;

    let mut manifest = manifest::describe(uses_node_python)?;
    let results = Path::new(WORK_DIR);
    let target = File::create(results.join(ENVIRONMENT_ARCHIVE_FILE))?;
    manifest.unpacked_bytes = archive::pack(tree, target).context("Cannot pack the environment")?;
    fs::write(
        results.join(ENVIRONMENT_MANIFEST_FILE),
        serde_json::to_vec(&manifest)?,
    )?;

    let packages = count(manifest.packages.len() as u64, "package");
    log.print(&format!(
        "The environment has {packages}, and takes {}.",
        ByteSize(manifest.unpacked_bytes)
    ));
    Ok(())
}

/// pip's own check of hashes is for all packages or for none, so it cannot be used beside conda's.
fn check_hashes(recipe: &Recipe) -> anyhow::Result<()> {
    for wheel in wheels_in(WHEELS)? {
        let name = package_of(&wheel);
        let Some(allowed) = recipe.hashes.get(&name) else {
            continue;
        };
        let answer =
            stdout_of(Command::new("sha256sum").arg(&wheel)).context("Cannot run sha256sum")?;
        let hash = answer.split(' ').next().unwrap_or_default();
        ensure!(
            allowed.iter().any(|allowed| allowed == hash),
            "The wheel of {name} has the hash sha256:{hash}, which the requirements do not list."
        );
    }
    Ok(())
}

fn unpack(archive: &FilePath, log: &Log) -> anyhow::Result<()> {
    log.print(&format!("Unpacking {archive}."));
    let mut tar = Command::new("tar");
    tar.args(["--extract", "--directory", ENVIRONMENT_FOLDER, "--file"])
        .arg(Path::new(WORK_DIR).join(archive.as_str()));
    log.run(tar)?
        .or_fail("The packed environment cannot be unpacked.")?;
    ensure!(
        Path::new(ENVIRONMENT_BIN).is_dir(),
        "\"{archive}\" has no folder bin at its top. Make it with: conda pack -o NAME.tar.gz"
    );

    // conda-pack adds this script, which writes the environment's new place into its files.
    let script = Path::new(ENVIRONMENT_BIN).join("conda-unpack");
    if script.exists() {
        let has_python = Path::new(ENVIRONMENT_PYTHON).exists();
        let mut command = Command::new(if has_python {
            ENVIRONMENT_PYTHON
        } else {
            NODE_PYTHON
        });
        command.arg(script);
        log.run(command)?.or_fail(
            "conda-unpack failed. The environment must have been packed on Linux, for this kind \
             of processor.",
        )?;
    }
    Ok(())
}

/// The environment sees none of the node's packages, except pip and mpi4py where it has no other.
fn make_virtual_environment(log: &Log) -> anyhow::Result<()> {
    let mut command = Command::new(NODE_PYTHON);
    command.args(["-I", "-m", "venv", "--without-pip", ENVIRONMENT_FOLDER]);
    log.run(command)?
        .or_fail("Python could not make a virtual environment.")?;

    fs::create_dir(NODE_PACKAGES)?;
    for name in ["pip", MPI4PY] {
        if let Some(folder) = find_package(NODE_PYTHON, name) {
            symlink(folder, Path::new(NODE_PACKAGES).join(name))?;
        }
    }
    for folder in manifest::site_folders() {
        fs::write(
            folder.join("node-packages.pth"),
            format!("{NODE_PACKAGES}\n"),
        )?;
    }

    // Otherwise "pip list" would describe the node.
    for name in ["pip", "pip3"] {
        let script = Path::new(ENVIRONMENT_BIN).join(name);
        fs::write(
            &script,
            format!("#!/bin/sh\nexec {ENVIRONMENT_PYTHON} -m pip \"$@\"\n"),
        )?;
        fs::set_permissions(script, Permissions::from_mode(0o755))?;
    }
    Ok(())
}

/// Returns the folder from which this Python would import a package.
fn find_package(python: &str, name: &str) -> Option<PathBuf> {
    let script = format!("import {name}; print({name}.__path__[0])");
    let answer = stdout_of(Command::new(python).args(["-E", "-s", "-c", &script]))?;
    Some(answer.lines().last()?.into())
}

fn pip_install(wheels: &str, requirements: &[String]) -> anyhow::Result<Command> {
    // An environment may have been packed without pip.
    if find_package(ENVIRONMENT_PYTHON, "pip").is_none() {
        let mut command = Command::new(ENVIRONMENT_PYTHON);
        command.args(["-m", "ensurepip"]);
        run_quietly(command)?;
    }

    let mut command = Command::new(ENVIRONMENT_PYTHON);
    command.args([
        "-u",
        "-m",
        "pip",
        "install",
        "--no-index",
        "--only-binary=:all:",
        "--find-links",
        wheels,
    ]);
    command.args([
        "--no-cache-dir",
        "--disable-pip-version-check",
        "--no-warn-script-location",
    ]);
    command.arg("--").args(requirements).env("TMPDIR", PRIVATE);
    Ok(command)
}
