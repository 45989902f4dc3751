//! What a task must know of its environment in order to start in it.
//!
//! The packages' activation scripts run once, when the environment is built, and what they set is
//! kept in a file. Sourcing them at each start would cost more than the rest of a start does.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::ensure;
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};
use skep_model::ENVIRONMENT_FOLDER;

use super::ENVIRONMENT_BIN;
use crate::setup::{BASH, SYSTEM_PATH};

/// The file is at the top of the tree, so that no link can be on the way to it.
const FILE: &str = ".skep-activation.json";
/// A program cannot be started with a much longer variable.
const MAX_FILE_BYTES: u64 = 100_000;

const PRINT_ACTIVATED_VARIABLES: &str = r#"
for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do
    if [ -f "$script" ]; then . "$script" >&2; fi
done
exec /usr/bin/env -0
"#;
/// Bash sets these for itself.
const SHELL_VARIABLES: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];

/// Stored archives hold this, so a new field needs a default.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Activation {
    pub variables: BTreeMap<String, String>,
    /// The environment's own folders of programs, in order.
    pub path: Vec<String>,
    pub has_python: bool,
    pub has_mpi4py: bool,
}

impl Activation {
    /// Runs the activation scripts of the environment that this sandbox is building.
    pub fn from_scripts() -> anyhow::Result<Self> {
        let output = Command::new(BASH)
            .args(["-c", PRINT_ACTIVATED_VARIABLES])
            .env_clear()
            .env("PATH", format!("{ENVIRONMENT_BIN}:{SYSTEM_PATH}"))
            .env("CONDA_PREFIX", ENVIRONMENT_FOLDER)
            .stderr(Stdio::inherit())
            .output()?;
        ensure!(
            output.status.success(),
            "A package's activation script failed."
        );

        let mut variables: BTreeMap<String, String> = String::from_utf8_lossy(&output.stdout)
            .split('\0')
            .filter_map(|entry| entry.split_once('='))
            .filter(|(name, _)| !SHELL_VARIABLES.contains(name))
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        let path = variables.remove("PATH").unwrap_or_default();
        let own_folders = path
            .split(':')
            .filter(|folder| folder.starts_with(ENVIRONMENT_FOLDER));

        Ok(Self {
            variables,
            path: own_folders.map(String::from).collect(),
            ..Self::default()
        })
    }

    pub fn save(&self, tree: &Path) -> anyhow::Result<()> {
        let json = serde_json::to_vec(self)?;
        ensure!(
            json.len() as u64 <= MAX_FILE_BYTES,
            "The packages' activation scripts set too many variables."
        );
        Ok(fs::write(tree.join(FILE), json)?)
    }

    /// Reads the activation of an unpacked environment. Its packages could have written anything
    /// there, and what no program could be started with is left out.
    pub fn load(tree: &Path) -> Self {
        let read = || -> anyhow::Result<Self> {
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let file = File::from(rustix::fs::open(tree.join(FILE), flags, Mode::empty())?);
            let mut json = Vec::new();
            file.take(MAX_FILE_BYTES).read_to_end(&mut json)?;
            Ok(serde_json::from_slice(&json)?)
        };

        let mut activation = read().unwrap_or_default();
        activation.variables.retain(|name, value| {
            !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0')
        });
        activation.path.retain(|folder| !folder.contains('\0'));
        activation
    }
}
