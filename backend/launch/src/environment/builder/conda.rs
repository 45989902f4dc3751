//! Has micromamba solve a recipe and download its packages, and later install them.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail};
use serde::Deserialize;
use skep_model::{ENVIRONMENT_FOLDER, Recipe};
use walkdir::WalkDir;

use super::log::{Log, run_quietly, shorten};
use super::{CONDA_LIST, CONDA_PACKAGES, PRIVATE};
use crate::environment::tools::MICROMAMBA;

const ARCHIVE_ENDINGS: [&str; 2] = [".conda", ".tar.bz2"];

/// What micromamba prints with `--json`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    actions: Actions,
    log_history: Vec<Message>,
    solver_problems: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Actions {
    /// The packages, in the order in which they are installed.
    #[serde(rename = "LINK", default)]
    packages: Vec<SolvedPackage>,
}

#[derive(Deserialize)]
struct SolvedPackage {
    #[serde(rename = "fn")]
    file_name: String,
    md5: Option<String>,
}

#[derive(Deserialize)]
struct Message {
    level: String,
    message: String,
}

/// Leaves the archives and their list for the next step. Returns the folders into which micromamba
/// has extracted them.
pub(super) fn download(
    recipe: &Recipe,
    settings: &[String],
    log: &Log,
) -> anyhow::Result<Vec<PathBuf>> {
    log.print("Solving and downloading with micromamba.");
    let root = Path::new(PRIVATE).join("conda");
    let packages = solve_and_fetch(recipe, settings, &root)?;
    let archives = archives_in(&root);

    let mut list = String::from("@EXPLICIT\n");
    let mut extracted = Vec::new();
    for SolvedPackage { file_name, md5 } in packages {
        let archive = archives
            .get(&file_name)
            .with_context(|| format!("micromamba did not download {file_name}."))?;
        let stem = stem_of(&file_name).unwrap_or(&file_name);
        log.print(&format!("  {stem}"));
        fs::rename(archive, Path::new(CONDA_PACKAGES).join(&file_name))?;
        extracted.push(archive.with_file_name(stem));

        let checksum = md5
            .filter(|md5| !md5.is_empty())
            .map(|md5| format!("#{md5}"))
            .unwrap_or_default();
        list += &format!("file://{CONDA_PACKAGES}/{file_name}{checksum}\n");
    }
    fs::write(CONDA_LIST, list)?;
    Ok(extracted)
}

fn solve_and_fetch(
    recipe: &Recipe,
    settings: &[String],
    root: &Path,
) -> anyhow::Result<Vec<SolvedPackage>> {
    let mut command = Command::new(MICROMAMBA);
    command.args(["create", "--download-only", "--json", "--yes"]);
    command.args(&recipe.conda);
    if !recipe.pip.is_empty() {
        command.arg("pip");
    }
    command
        .arg("--root-prefix")
        .arg(root)
        .arg("--prefix")
        .arg(root.join("unused"));
    // The home folder is in memory, so what micromamba would keep there goes to the disk.
    command
        .env("XDG_CACHE_HOME", PRIVATE)
        .env("TMPDIR", PRIVATE);

    command.arg(if settings.is_empty() {
        "--no-rc"
    } else {
        "--rc-file"
    });
    for (number, text) in settings.iter().enumerate() {
        // micromamba passes over a file with another ending.
        let file = format!("{PRIVATE}/settings-{number}.yml");
        fs::write(&file, text)?;
        command.arg(file);
    }

    let output = command.output().context("Cannot start micromamba")?;
    let answer: Answer = serde_json::from_slice(&output.stdout).unwrap_or_default();
    if output.status.success() && !answer.actions.packages.is_empty() {
        return Ok(answer.actions.packages);
    }

    // Older versions print their errors as plain text.
    let errors = answer
        .log_history
        .into_iter()
        .filter(|entry| ["error", "critical"].contains(&entry.level.as_str()));
    let mut reasons: Vec<String> = errors.map(|entry| entry.message).take(1).collect();
    reasons.push(String::from_utf8_lossy(&output.stderr).into_owned());
    reasons.extend(answer.solver_problems);
    bail!(
        "micromamba could not get the packages.\n{}",
        shorten(&reasons.join("\n"))
    )
}

fn stem_of(file_name: &str) -> Option<&str> {
    ARCHIVE_ENDINGS
        .iter()
        .find_map(|ending| file_name.strip_suffix(ending))
}

/// Finds the archives by name, since each version of micromamba lays out its cache in another way.
fn archives_in(root: &Path) -> HashMap<String, PathBuf> {
    let is_extracted_package = |path: &Path| path.join("info/index.json").exists();
    let entries = WalkDir::new(root)
        .into_iter()
        .filter_entry(|entry| !is_extracted_package(entry.path()));
    entries
        .flatten()
        .filter(|entry| entry.file_type().is_file())
        .filter_map(|entry| Some((entry.file_name().to_str()?.to_owned(), entry.into_path())))
        .collect()
}

/// Installs what [`download`] has left.
pub(super) fn install(log: &Log) -> anyhow::Result<()> {
    // With this file, micromamba takes the folder for an empty environment.
    let records = Path::new(ENVIRONMENT_FOLDER).join("conda-meta");
    fs::create_dir(&records)?;
    fs::write(records.join("history"), "")?;

    log.print("Installing conda's packages, without a network.");
    let mut command = Command::new(MICROMAMBA);
    command.args([
        "install",
        "--yes",
        "--no-rc",
        "--offline",
        "--always-copy",
        "--file",
        CONDA_LIST,
    ]);
    command.args([
        "--prefix",
        ENVIRONMENT_FOLDER,
        "--root-prefix",
        &format!("{PRIVATE}/conda"),
    ]);
    command.env("TMPDIR", PRIVATE);
    run_quietly(command)?.or_fail("micromamba could not install the packages.")
}
