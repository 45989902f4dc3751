//! Has pip resolve a recipe's requirements and download their wheels.
//!
//! It is always the node's own pip and Python that do so. Those of a conda environment are packages'
//! code, so pip is only told which Python that has, and which packages.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{bail, ensure};
use itertools::Itertools;
use serde::Deserialize;
use skep_model::{Recipe, normalised_package_name};
use skep_sandbox::WORK_DIR;

use super::log::{Log, run_quietly, shorten};
use super::recipe_check::has_only;
use super::{OPTIONAL_WHEELS, PRIVATE, WHEELS};
use crate::environment::NODE_PYTHON;
use crate::environment::tools::find_environment_tools;

const GUARDED_PIP: &str = include_str!("guarded_pip.py");
/// That script exits with this code if it cannot connect to an index.
const INDEX_UNREACHABLE: i32 = 75;
const DESCRIBE_INSTALLED: &str = include_str!("describe_installed.py");

const UPLOADS: &str = "/scratch/private/uploads";
/// This folder has an empty wheel for each of Python's packages that conda installs.
const STAND_INS: &str = "/scratch/private/stand-ins";
const CONSTRAINTS: &str = "/scratch/private/constraints.txt";

pub(super) const MPI4PY: &str = "mpi4py";

/// What the environment holds before pip adds to it.
#[derive(Default, Deserialize)]
struct Installed {
    /// This is `None` if the environment uses the node's Python, or has none.
    python: Option<String>,
    abi: Option<String>,
    /// The name and the version of each of Python's packages.
    packages: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Indexes,
    /// Only the uploaded wheels, and the folders of wheels that pip is configured with.
    Folders,
}

/// `conda_packages` are the extracted packages, or the packed environment, that pip adds to.
pub(super) fn download(
    recipe: &Recipe,
    conda_packages: &[PathBuf],
    log: &Log,
) -> anyhow::Result<()> {
    if !find_environment_tools().builds_with_pip {
        ensure!(
            recipe.pip.is_empty(),
            "This node has no pip. Ask the admin to install it: apt install python3-pip"
        );
        return Ok(());
    }

    let installed = describe_installed(conda_packages)?;
    let uses_node_python = conda_packages.is_empty();
    if !uses_node_python && installed.python.is_none() {
        ensure!(
            recipe.pip.is_empty(),
            "The environment has no Python, so pip cannot add to it."
        );
        return Ok(());
    }
    link_uploads(recipe)?;
    fs::write(CONSTRAINTS, constraints(recipe, &installed))?;

    let mut source = Source::Indexes;
    if !recipe.pip.is_empty() {
        source = download_requirements(recipe, &installed, log)?;
    }

    download_mpi4py(&installed, source)?;

    for stand_in in fs::read_dir(STAND_INS)? {
        let _ = fs::remove_file(Path::new(WHEELS).join(stand_in?.file_name()));
    }
    Ok(())
}

/// Most lists of requirements were written where mpi4py came with the cluster, so its wheel is added
/// if it can be had.
fn download_mpi4py(installed: &Installed, source: Source) -> anyhow::Result<()> {
    let mut wheels = wheels_in(WHEELS)?.into_iter().chain(wheels_in(STAND_INS)?);
    if wheels.any(|wheel| package_of(&wheel) == MPI4PY) {
        return Ok(());
    }

    let try_with = |source| run_quietly(pip(installed, source, OPTIONAL_WHEELS, &[MPI4PY.into()]));
    if try_with(source)?.status.code() == Some(INDEX_UNREACHABLE) {
        try_with(Source::Folders)?;
    }
    Ok(())
}

/// Returns where the wheels have come from.
fn download_requirements(
    recipe: &Recipe,
    installed: &Installed,
    log: &Log,
) -> anyhow::Result<Source> {
    const FAILED: &str = "pip could not get the packages. Check the names and loosen the versions \
        that it quotes below. It takes only wheels, so upload one for a package that has none.";
    const UNREACHABLE: &str = "The node cannot reach its index of Python packages.";

    let command = |source| pip(installed, source, WHEELS, &recipe.pip);

    if !recipe.wheels.is_empty() && run_quietly(command(Source::Folders))?.status.success() {
        log.print("The uploaded wheels are enough, so no index is asked.");
        return Ok(Source::Folders);
    }

    log.print("Downloading with pip.");
    let finished = log.run(command(Source::Indexes))?;
    if finished.status.code() != Some(INDEX_UNREACHABLE) {
        return finished.or_fail(FAILED).map(|()| Source::Indexes);
    }

    log.print(&format!("{UNREACHABLE} Trying without it."));
    let advice =
        format!("{UNREACHABLE} Upload the wheels that are needed, or a packed environment.");
    log.run(command(Source::Folders))?.or_fail(&advice)?;
    Ok(Source::Folders)
}

fn pip(
    installed: &Installed,
    source: Source,
    destination: &str,
    requirements: &[String],
) -> Command {
    let mut command = Command::new(NODE_PYTHON);
    command.args([
        "-I",
        "-u",
        "-c",
        GUARDED_PIP,
        "download",
        "--only-binary=:all:",
    ]);
    command.args([
        "--no-input",
        "--no-cache-dir",
        "--disable-pip-version-check",
        "--progress-bar=off",
    ]);
    command.args(["--dest", destination, "--constraint", CONSTRAINTS]);
    command.args(["--find-links", UPLOADS, "--find-links", STAND_INS]);
    command
        .env("TMPDIR", PRIVATE)
        .env("PIP_CONFIG_FILE", "/dev/null");

    if source == Source::Folders {
        let configured = std::env::var("PIP_FIND_LINKS").unwrap_or_default();
        let folders: Vec<&str> = configured
            .split(' ')
            .filter(|place| !place.starts_with("http"))
            .collect();
        command
            .arg("--no-index")
            .env("PIP_FIND_LINKS", folders.join(" "));
    }
    if let Some(version) = &installed.python {
        command
            .args(["--python-version", version])
            .env("SKEP_PYTHON_VERSION", version);
    }
    if let Some(abi) = &installed.abi {
        command.args(["--abi", abi]);
    }
    command.arg("--").args(requirements);
    command
}

fn describe_installed(conda_packages: &[PathBuf]) -> anyhow::Result<Installed> {
    fs::create_dir(STAND_INS)?;
    if conda_packages.is_empty() {
        return Ok(Installed::default());
    }

    let output = Command::new(NODE_PYTHON)
        .args(["-I", "-c", DESCRIBE_INSTALLED, STAND_INS])
        .args(conda_packages)
        .output()?;
    if !output.status.success() {
        bail!(shorten(&String::from_utf8_lossy(&output.stderr)));
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Gathers the recipe's wheels in one folder, so that pip sees no other file of the job's.
fn link_uploads(recipe: &Recipe) -> anyhow::Result<()> {
    fs::create_dir(UPLOADS)?;
    for wheel in &recipe.wheels {
        let link = Path::new(UPLOADS).join(wheel.file_name());
        if !link.exists() {
            symlink(Path::new(WORK_DIR).join(wheel.as_str()), link)?;
        }
    }
    Ok(())
}

/// What conda has installed stays as it is, unless the recipe asks pip for it too.
fn constraints(recipe: &Recipe, installed: &Installed) -> String {
    let named: Vec<String> = recipe
        .pip
        .iter()
        .chain(&recipe.constraints)
        .map(|line| name_in(line))
        .collect();
    let mut lines = recipe.constraints.clone();
    for (name, version) in &installed.packages {
        if !named.contains(&normalised_package_name(name)) {
            lines.push(format!("{name}=={version}"));
        }
    }
    lines.extend(pins_of_uploads(recipe, installed));
    lines.join("\n")
}

/// Pins each uploaded package whose version nothing else decides. pip would otherwise prefer a newer
/// one from an index, which may be a stranger's package of the same name.
fn pins_of_uploads(recipe: &Recipe, installed: &Installed) -> Vec<String> {
    let has_version = |line: &&String| {
        line.split(';')
            .next()
            .is_some_and(|package| package.contains(['<', '>', '=']))
    };
    let versioned = recipe
        .pip
        .iter()
        .chain(&recipe.constraints)
        .filter(has_version);
    let decided: Vec<String> = versioned
        .chain(installed.packages.iter().map(|(name, _)| name))
        .map(|line| name_in(line))
        .collect();

    let uploads = recipe
        .wheels
        .iter()
        .filter_map(|wheel| name_and_version(wheel.file_name()))
        .unique()
        .into_group_map();
    uploads
        .into_iter()
        .filter(|(name, versions)| versions.len() == 1 && !decided.contains(name))
        .map(|(name, versions)| format!("{name}==={}", versions[0]))
        .collect()
}

/// Reads a wheel's file name, unless that holds something that pip could take for an option.
fn name_and_version(file_name: &str) -> Option<(String, &str)> {
    let is_word = |text: &str, punctuation: &str| {
        text.starts_with(|first: char| first.is_ascii_alphanumeric()) && has_only(text, punctuation)
    };
    let mut parts = file_name.split('-');
    let name = parts.next()?;
    let version = parts.next()?;
    (is_word(name, "._") && is_word(version, ".+!"))
        .then(|| (normalised_package_name(name), version))
}

fn name_in(requirement: &str) -> String {
    let mut parts = requirement
        .split(|character: char| !character.is_ascii_alphanumeric() && !"._-".contains(character));
    normalised_package_name(parts.next().unwrap_or_default())
}

pub(super) fn wheels_in(folder: &str) -> std::io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect()
}

/// Returns the normalised name of a wheel's package.
pub(super) fn package_of(wheel: &Path) -> String {
    let file_name = wheel.file_name().unwrap_or_default().to_string_lossy();
    normalised_package_name(file_name.split('-').next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upload_is_pinned_unless_something_else_decides_its_version() {
        let wheels = [
            "My_Lib-1.0.dev1+g2",
            "asked-1.0",
            "condas-1.0",
            "twice-1.0",
            "twice-2.0",
            "bad-1 x",
        ];
        let recipe = Recipe {
            pip: vec!["my-lib; python_version > '3'".into(), "asked>=2".into()],
            wheels: wheels
                .map(|stem| format!("{stem}-py3-none-any.whl").parse().unwrap())
                .into(),
            ..Recipe::default()
        };
        let installed = Installed {
            packages: vec![("condas".into(), "3".into())],
            ..Installed::default()
        };
        assert_eq!(
            constraints(&recipe, &installed),
            "condas==3\nmy-lib===1.0.dev1+g2"
        );
    }
}
