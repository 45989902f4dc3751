//! The variables that lead a task to its cards and to CUDA.

use std::path::Path;

use skep_model::Task;
use skep_sandbox::TEMPORARY_DIR;

use super::{SYSTEM_PATH, Setup};
use crate::gpus::GpuPlatform;

impl Setup {
    /// Sets the variables that the user's own may replace.
    pub(super) fn set_gpu_defaults(&mut self, task: &Task) {
        let gpus = self.runtime.gpus.clone();
        self.number_gpus();
        if let Some(toolkit) = gpus.software.toolkit() {
            self.set_variable("CUDA_HOME", toolkit.to_string_lossy());
        }
        // CUDA keeps the kernels that it compiles in the home folder, where they would be results.
        if gpus.count(GpuPlatform::Cuda) > 0 && task.home.is_none() {
            self.set_variable("CUDA_CACHE_PATH", format!("{TEMPORARY_DIR}/.nv"));
        }
    }

    /// Sets the variables that must hold whatever the user has given. A job that is submitted with
    /// all of its user's variables brings the numbers of another machine's cards.
    pub(super) fn complete_gpu_variables(&mut self) {
        let gpus = self.runtime.gpus.clone();
        self.number_gpus();
        if let Some(commands) = gpus.software.commands() {
            self.add_cuda_commands(commands);
        }

        let libraries = gpus.software.toolkit_folder("lib");
        let mut additions = vec![
            ("CPATH", gpus.software.toolkit_folder("include")),
            ("LIBRARY_PATH", libraries.clone()),
            ("LD_LIBRARY_PATH", gpus.software.driver_folder()),
        ];
        if gpus.count(GpuPlatform::Cuda) > 0 {
            additions.push(("LD_LIBRARY_PATH", libraries));
        }
        for (name, folder) in additions {
            if let Some(folder) = folder {
                self.append_folder(name, &folder);
            }
        }
    }

    fn number_gpus(&mut self) {
        for (name, value) in self.runtime.gpus.numbering() {
            self.set_variable(name, value);
        }
    }

    /// The toolkit's nvcc wins over the system's. But a Conda prefix may have other compilers too,
    /// which must not, so that comes last.
    fn add_cuda_commands(&mut self, commands: &Path) {
        let path = self.runtime.env.get("PATH").cloned().unwrap_or_default();
        if std::env::split_paths(&path).any(|folder| folder == commands) {
            return;
        }
        match path.strip_suffix(SYSTEM_PATH) {
            Some(start) if !commands.with_file_name("conda-meta").exists() => {
                self.set_variable(
                    "PATH",
                    format!("{start}{}:{SYSTEM_PATH}", commands.display()),
                );
            }
            _ => self.append_folder("PATH", commands),
        }
    }

    fn append_folder(&mut self, variable: &str, folder: &Path) {
        let list = self.runtime.env.entry(variable.into()).or_default();
        if !list.is_empty() {
            list.push(':');
        }
        list.push_str(&folder.to_string_lossy());
    }
}
