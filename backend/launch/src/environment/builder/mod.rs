//! The program that builds an environment, in each of the build's two sandboxes.
//!
//! The steps share a scratch folder. All that the download leaves there is packages.

mod conda;
mod install;
mod log;
mod manifest;
mod recipe_check;
mod wheels;

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use skep_model::{ENVIRONMENT_ERROR_FILE, Recipe};
use skep_sandbox::WORK_DIR;

use super::tools::secrets::Secrets;
use log::Log;

/// The supervisor has init write the builder's [`Instructions`] here.
pub(crate) const INSTRUCTIONS_FILE: &str = "/run/skep/builder.json";

/// This folder is deleted after the download, since what the programs keep there may hold the
/// indexes' credentials.
const PRIVATE: &str = "/scratch/private";
/// Conda's archives are left here, with [`CONDA_LIST`].
const CONDA_PACKAGES: &str = "/scratch/conda";
/// This file lists those archives, in the order in which they are installed.
const CONDA_LIST: &str = "/scratch/conda/explicit.txt";
const WHEELS: &str = "/scratch/wheels";
/// A wheel of mpi4py is left here if the recipe does not bring one.
const OPTIONAL_WHEELS: &str = "/scratch/optional-wheels";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Step {
    Download,
    Install,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Instructions {
    pub step: Step,
    pub recipe: Recipe,
    /// The text of each of micromamba's files of settings. Only the download gets any.
    pub conda_settings: Vec<String>,
    pub secrets: Secrets,
}

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let instructions: Instructions = serde_json::from_slice(&fs::read(INSTRUCTIONS_FILE)?)?;
    let log = Log {
        secrets: &instructions.secrets,
    };

    let outcome = match instructions.step {
        Step::Download => download(&instructions, &log),
        Step::Install => install::install(&instructions.recipe, &log),
    };
    let Err(error) = outcome else {
        return Ok(ExitCode::SUCCESS);
    };

    let reason = instructions.secrets.hide(&format!("{error:#}\n"));
    eprint!("\n{reason}");
    fs::write(Path::new(WORK_DIR).join(ENVIRONMENT_ERROR_FILE), reason)?;
    Ok(ExitCode::FAILURE)
}

fn download(instructions: &Instructions, log: &Log) -> anyhow::Result<()> {
    let recipe = &instructions.recipe;
    recipe_check::check(recipe)?;
    for folder in [PRIVATE, CONDA_PACKAGES, WHEELS, OPTIONAL_WHEELS] {
        fs::create_dir(folder)?;
    }
    // The programs would take a package's name for a file's if one of the job's files had it.
    std::env::set_current_dir(PRIVATE)?;

    let mut installed = Vec::new();
    if let Some(archive) = &recipe.packed {
        installed.push(Path::new(WORK_DIR).join(archive.as_str()));
    }
    if !recipe.conda.is_empty() {
        installed.extend(conda::download(recipe, &instructions.conda_settings, log)?);
    }
    wheels::download(recipe, &installed, log)?;

    Ok(fs::remove_dir_all(PRIVATE)?)
}
