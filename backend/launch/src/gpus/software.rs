//! Finds the CUDA toolkit and the driver's libraries where the worker's own variables lead to them.
//! Sandboxes see `/usr` in any case, and are shown what lies elsewhere.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skep_sandbox::{HostPath, can_be_mounted};

pub(super) const DRIVER_LIBRARY: &str = "libcuda.so.1";
/// A sandbox has the driver's libraries here, unless they are in the system's own folders.
const DRIVER_FOLDER: &str = "/run/skep/driver";
/// NVIDIA's installer and Arch Linux put the toolkit in these folders, and not on the path.
const USUAL_TOOLKITS: [&str; 2] = ["/usr/local/cuda", "/opt/cuda"];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CudaSoftware {
    nvcc: Option<PathBuf>,
    /// The folder in which that compiler is installed, unless it is one of the system's.
    toolkit: Option<PathBuf>,
    /// The driver's libraries, if the worker finds those through `LD_LIBRARY_PATH`.
    driver: Vec<PathBuf>,
}

fn folders_in(variable: &str) -> Vec<PathBuf> {
    env::split_paths(&env::var_os(variable).unwrap_or_default())
        .filter(|folder| folder.is_absolute())
        .collect()
}

fn find_nvcc() -> Option<PathBuf> {
    let chosen = folders_in("CUDA_HOME")
        .into_iter()
        .map(|toolkit| toolkit.join("bin"));
    let usual = USUAL_TOOLKITS
        .iter()
        .map(|toolkit| Path::new(toolkit).join("bin"));
    let mut candidates = chosen
        .chain(folders_in("PATH"))
        .chain(usual)
        .map(|folder| folder.join("nvcc"));
    let found = candidates.find(|nvcc| nvcc.is_file())?;
    // A link to a compiler cache, or to a script, works only under the name that it was found by.
    match found.canonicalize() {
        Ok(real) if real.ends_with("nvcc") => Some(real),
        _ => Some(found),
    }
}

/// Only a compiler with a profile beside it is part of a toolkit. The folder above any other could be
/// somebody's home, which jobs must not see.
fn toolkit_of(nvcc: &Path, private_folder: &Path) -> Option<PathBuf> {
    let toolkit = nvcc.parent()?.parent()?;
    let is_toolkit = nvcc.with_file_name("nvcc.profile").exists() && can_be_mounted(toolkit);
    (is_toolkit && !private_folder.starts_with(toolkit)).then(|| toolkit.to_owned())
}

fn find_driver() -> Vec<PathBuf> {
    // A toolkit's stubs are only for linking.
    let has_driver =
        |folder: &PathBuf| folder.join(DRIVER_LIBRARY).exists() && !folder.ends_with("stubs");
    let Some(folder) = folders_in("LD_LIBRARY_PATH").into_iter().find(has_driver) else {
        return Vec::new();
    };
    let is_drivers = |name: &str| name.starts_with("libcuda.so") || name.starts_with("libnvidia-");
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_str().is_some_and(is_drivers))
        .map(|entry| entry.path())
        .collect()
}

impl CudaSoftware {
    /// A toolkit that holds `private_folder` is not shown to jobs.
    pub fn find(private_folder: &Path) -> Self {
        let nvcc = find_nvcc();
        Self {
            toolkit: nvcc
                .as_deref()
                .and_then(|nvcc| toolkit_of(nvcc, private_folder)),
            nvcc,
            driver: find_driver(),
        }
    }

    /// Returns what a task without cards needs, which is only the compiler.
    pub fn without_driver(self) -> Self {
        Self {
            driver: Vec::new(),
            ..self
        }
    }

    /// Returns what sandboxes see so that they have the compiler.
    pub(crate) fn compiler_path(&self) -> Option<&PathBuf> {
        self.toolkit.as_ref().or(self.nvcc.as_ref())
    }

    pub(super) fn host_paths(&self) -> Vec<HostPath> {
        let compiler = self.compiler_path().map(|path| HostPath {
            source: path.clone(),
            target: path.clone(),
        });
        let driver = self.driver.iter().filter_map(|library| {
            Some(HostPath {
                source: library.clone(),
                target: Path::new(DRIVER_FOLDER).join(library.file_name()?),
            })
        });
        compiler.into_iter().chain(driver).collect()
    }

    pub(crate) fn toolkit(&self) -> Option<&Path> {
        self.toolkit.as_deref()
    }

    /// Returns the folder that holds nvcc.
    pub(crate) fn commands(&self) -> Option<&Path> {
        self.nvcc.as_deref()?.parent()
    }

    /// Returns the toolkit's folder `include` or `lib`.
    pub(crate) fn toolkit_folder(&self, name: &str) -> Option<PathBuf> {
        // Conda's toolkit has other packages' files in the folders at its top.
        let targets = fs::read_dir(self.toolkit.as_ref()?.join("targets"))
            .ok()?
            .flatten();
        let mut folders: Vec<PathBuf> = targets.map(|target| target.path().join(name)).collect();
        folders.sort_by_key(|folder| !folder.to_string_lossy().contains(env::consts::ARCH));
        folders.into_iter().find(|folder| folder.is_dir())
    }

    /// Returns the folder in which a sandbox has the driver's libraries, if the loader must be told.
    pub(crate) fn driver_folder(&self) -> Option<PathBuf> {
        (!self.driver.is_empty()).then(|| DRIVER_FOLDER.into())
    }
}
