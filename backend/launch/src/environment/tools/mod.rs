//! Finds pip and micromamba on this machine, and what they are configured with.
//!
//! The worker does this, since only it has the admin's variables and home folder. Of the settings,
//! only those that say where packages come from and how to reach them are passed on.

mod conda;
mod local_paths;
mod pip;
pub(crate) mod secrets;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use skep_model::{EnvironmentTools, Recipe};
use skep_sandbox::TEMPORARY_DIR;

use super::NODE_PYTHON;
use crate::TaskFolder;
use crate::mpi::stdout_of;
use local_paths::{LocalPaths, ShownPath};

/// A build's sandboxes show micromamba here, wherever the node has it.
pub(crate) const MICROMAMBA: &str = "/tools/micromamba";

const FILE: &str = "build-tools.json";

/// Both programs follow these variables, and also the same in lower case.
const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
/// These name files or folders of certificates or passwords.
const PATH_VARIABLES: [&str; 5] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NETRC",
];
/// The programs look for passwords and tokens at these places in a home folder. That of the
/// sandbox is its folder for temporary files.
const CREDENTIAL_FILES: [&str; 3] = [".netrc", ".mamba/auth", ".continuum/anaconda-client/tokens"];

const DESCRIBE_PYTHON: &str = "import sys; from importlib.util import find_spec; \
    print('%d.%d' % sys.version_info[:2], bool(find_spec('pip') and find_spec('venv')))";

/// Returns what this machine has for building and using environments.
pub fn find_environment_tools() -> EnvironmentTools {
    let mut ask_python = Command::new(NODE_PYTHON);
    let answer = stdout_of(ask_python.args(["-I", "-c", DESCRIBE_PYTHON])).unwrap_or_default();
    let python = answer.trim().split_once(' ');

    EnvironmentTools {
        python: python.map(|(version, _)| version.to_owned()),
        glibc: glibc_version(),
        builds_with_pip: python.is_some_and(|(_, has_pip)| has_pip == "True"),
        builds_with_micromamba: conda::find_micromamba().is_some(),
    }
}

pub(crate) fn glibc_version() -> Option<String> {
    let answer = stdout_of(Command::new("/usr/bin/getconf").arg("GNU_LIBC_VERSION"))?;
    Some(answer.trim().strip_prefix("glibc ")?.to_owned())
}

/// What the sandboxes of one build get from the node. All but `micromamba` is for the download
/// alone, since it may hold credentials.
#[derive(Default, Serialize, Deserialize)]
pub struct BuildTools {
    pub(crate) micromamba: Option<ShownPath>,
    pub(crate) shown: Vec<ShownPath>,
    pub(crate) variables: BTreeMap<String, String>,
    /// The text of each of micromamba's files of settings. The first wins.
    pub(crate) conda_settings: Vec<String>,
}

impl BuildTools {
    /// Gathers what this recipe needs, and saves that in the task's folder. This blocks.
    pub fn prepare(recipe: &Recipe, folder: &TaskFolder) -> anyhow::Result<()> {
        let mut tools = Self::default();
        let mut paths = LocalPaths::new(&folder.0);

        tools.add_network_settings(&mut paths)?;
        tools
            .variables
            .extend(pip::variables(&mut paths).context("reading pip's settings")?);
        if !recipe.conda.is_empty() {
            let micromamba = conda::find_micromamba().context("it no longer has micromamba")?;
            tools.conda_settings = conda::settings(&micromamba, &mut paths)
                .context("reading micromamba's settings")?;
            tools.variables.extend(conda::variables(&mut paths)?);
            tools.micromamba = Some(paths.make_reachable(&micromamba, MICROMAMBA.into())?);
        }

        tools.shown = paths.into_shown();
        Ok(fs::write(folder.0.join(FILE), serde_json::to_vec(&tools)?)?)
    }

    pub(crate) fn load(folder: &TaskFolder) -> anyhow::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(folder.0.join(FILE))?)?)
    }

    fn add_network_settings(&mut self, paths: &mut LocalPaths) -> anyhow::Result<()> {
        for name in PROXY_VARIABLES {
            for name in [name.to_owned(), name.to_lowercase()] {
                if let Ok(value) = env::var(&name) {
                    self.variables.insert(name, value);
                }
            }
        }
        for name in PATH_VARIABLES {
            if let Ok(value) = env::var(name) {
                self.variables.insert(name.into(), paths.translate(&value)?);
            }
        }

        if let Some(home) = env::home_dir() {
            for name in CREDENTIAL_FILES {
                paths.show_at(&home.join(name), Path::new(TEMPORARY_DIR).join(name))?;
            }
        }
        Ok(())
    }
}

/// Returns a command that reads the same settings wherever the worker was started.
fn settings_command(program: impl Into<PathBuf>) -> Command {
    let mut command = Command::new(program.into());
    command.current_dir("/");
    command
}
