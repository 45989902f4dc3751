//! Finds the site's module program, and the folders of its module files.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::setup::runtime::Runtime;

/// The worker leaves its [`ModuleSettings`] at this place within a sandbox's `/etc`.
pub(crate) const WORKER_SETTINGS_FILE: &str = "skep/modules.json";

/// This variable is set once the site's folders have been added to `MODULEPATH`, so that
/// `module unuse` lasts.
pub(super) const STARTED_VARIABLE: &str = "SKEP_MODULES_STARTED";

/// Lmod and Environment Modules each name their program in one of these variables.
const PROGRAM_VARIABLES: [&str; 2] = ["LMOD_CMD", "MODULES_CMD"];
const PACKAGED_PROGRAMS: [&str; 3] = [
    "/usr/share/lmod/lmod/libexec/lmod",
    "/usr/local/lmod/lmod/libexec/lmod",
    "/usr/bin/modulecmd",
];
/// The packages of the two programs read their first `MODULEPATH` from these files.
const FOLDER_LISTS: [&str; 3] = [
    "/etc/lmod/modulespath",
    "/etc/lmod/.modulespath",
    "/etc/environment-modules/modulespath",
];

/// What a process's own variables say about modules. Jobs do not inherit the worker's variables,
/// so the worker leaves these in a file.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ModuleSettings {
    programs: Vec<String>,
    folders: Vec<String>,
}

impl ModuleSettings {
    pub fn of_this_process() -> Self {
        let module_path = std::env::var("MODULEPATH").unwrap_or_default();
        Self {
            programs: PROGRAM_VARIABLES
                .iter()
                .filter_map(|name| std::env::var(name).ok())
                .collect(),
            folders: listed_folders(&module_path),
        }
    }

    fn of_worker() -> Option<Self> {
        let json = fs::read(Path::new("/etc").join(WORKER_SETTINGS_FILE)).ok()?;
        serde_json::from_slice(&json).ok()
    }
}

/// The modules that a job has at this moment.
pub(super) struct Site {
    pub program: Option<String>,
    /// The folders that `MODULEPATH` is to have.
    pub folders: Vec<String>,
}

impl Site {
    pub fn of_job(runtime: &Runtime) -> Self {
        let job = ModuleSettings::of_this_process();
        let worker = ModuleSettings::of_worker().unwrap_or_default();

        let mut programs = job
            .programs
            .into_iter()
            .chain(worker.programs)
            .chain(PACKAGED_PROGRAMS.map(String::from));
        let mut folders = job.folders;
        if std::env::var_os(STARTED_VARIABLE).is_none() {
            folders.extend(mounted_folders(worker.folders, &runtime.shared_folders));
        }
        Self {
            program: programs.find(|program| Path::new(program).is_file()),
            folders: folders.into_iter().unique().collect(),
        }
    }

    pub fn has_module_files(&self) -> bool {
        self.folders.iter().any(|folder| Path::new(folder).is_dir())
    }
}

/// Returns those of the node's module folders that lie on a shared mount. The others describe
/// software that jobs may not see, or only the module program itself.
fn mounted_folders(mut folders: Vec<String>, mounts: &[PathBuf]) -> Vec<String> {
    for list in FOLDER_LISTS {
        folders.extend(listed_folders(
            &fs::read_to_string(list).unwrap_or_default(),
        ));
    }
    folders.retain(|folder| {
        mounts
            .iter()
            .any(|mount| Path::new(folder).starts_with(mount))
    });
    folders
}

/// Reads folders that are separated by colons or by lines. A `#` begins a comment.
fn listed_folders(text: &str) -> Vec<String> {
    text.lines()
        .filter_map(|line| line.split('#').next())
        .flat_map(|line| line.split(':'))
        .map(str::trim)
        .filter(|folder| !folder.is_empty())
        .map(String::from)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_folders_may_have_comments_colons_and_windows_line_ends() {
        let text = "# The site's own\r\n/sw/core  # compilers\r\n\r\n/sw/a:/sw/b:\n";
        assert_eq!(listed_folders(text), ["/sw/core", "/sw/a", "/sw/b"]);
    }
}
