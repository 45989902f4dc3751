//! What an environment is built from, and the recipes of notebooks.

use std::collections::BTreeMap;

use skep_intake::Input;
use skep_model::{EnvironmentManifest, Installer, JobFile, Recipe, normalised_package_name};
use skep_store::Lease;

use crate::content::new_files::HashedFiles;
use crate::support::blocking;
use crate::{Error, Result};

const JUPYTERLAB: &str = "jupyterlab";
const DEFAULT_NOTEBOOK_PACKAGES: [&str; 4] = [JUPYTERLAB, "matplotlib", "mpi4py", "numpy"];
/// A virtual environment starts with the node's own copies of these, which an index may not have.
const PIPS_OWN_PACKAGES: [&str; 3] = ["pip", "setuptools", "wheel"];

/// A recipe, with the stored files that it names.
#[derive(Clone)]
pub(crate) struct Source {
    pub recipe: Recipe,
    pub files: Vec<JobFile>,
}

impl Source {
    /// Stores those of `inputs` that the recipe names, under `lease`.
    pub async fn store(recipe: Recipe, mut inputs: Vec<Input>, lease: &Lease) -> Result<Self> {
        inputs.retain(|input| recipe.files().any(|path| *path == input.path));
        let mut files = Vec::new();
        if !inputs.is_empty() {
            let lease = lease.clone();
            files = blocking(move || HashedFiles::of(inputs)?.keep(&lease)).await?;
        }
        Ok(Self { recipe, files })
    }

    pub fn default_for_notebooks() -> Self {
        let recipe = Recipe {
            pip: DEFAULT_NOTEBOOK_PACKAGES.map(String::from).into(),
            ..Recipe::default()
        };
        Self {
            recipe,
            files: Vec::new(),
        }
    }

    pub fn key(&self) -> Result<String> {
        let files: BTreeMap<_, _> = self
            .files
            .iter()
            .map(|file| (&file.path, &file.digest))
            .collect();
        let json = serde_json::to_vec(&(&self.recipe, files)).map_err(Error::internal)?;
        Ok(blake3::hash(&json).to_string())
    }

    /// Adds JupyterLab, unless the recipe asks for it already.
    pub fn with_jupyterlab(mut self) -> Self {
        let recipe = &mut self.recipe;
        if !recipe
            .conda
            .iter()
            .chain(&recipe.pip)
            .any(|line| package_of(line) == JUPYTERLAB)
        {
            let packages = if recipe.conda.is_empty() {
                &mut recipe.pip
            } else {
                &mut recipe.conda
            };
            packages.push(JUPYTERLAB.into());
        }
        self
    }

    /// Holds each package to the version that an earlier build of this recipe has chosen.
    pub fn pinned_to(mut self, manifest: &EnvironmentManifest) -> Self {
        let recipe = &mut self.recipe;
        for package in &manifest.packages {
            let name = &package.name;
            let version = &package.version;
            match (package.installer, &package.build) {
                // These come with the archive, which cannot change.
                (Installer::Conda, _) if recipe.conda.is_empty() => {}
                (Installer::Conda, Some(build)) => {
                    recipe.conda.push(format!("{name}={version}={build}"));
                }
                (Installer::Conda, None) => recipe.conda.push(format!("{name}=={version}")),
                (Installer::Pip, _) if PIPS_OWN_PACKAGES.contains(&name.as_str()) => {}
                (Installer::Pip, _) => recipe.constraints.push(format!("{name}=={version}")),
            }
        }
        self
    }
}

pub(crate) fn has_jupyterlab(manifest: &EnvironmentManifest) -> bool {
    manifest
        .packages
        .iter()
        .any(|package| normalised_package_name(&package.name) == JUPYTERLAB)
}

/// Returns the package that a requirement such as `numpy>=2` is about.
fn package_of(requirement: &str) -> String {
    let is_after_name =
        |character: char| !character.is_ascii_alphanumeric() && !"-_.".contains(character);
    normalised_package_name(requirement.split(is_after_name).next().unwrap_or_default())
}
