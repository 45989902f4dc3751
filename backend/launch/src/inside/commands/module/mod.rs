//! `module`, for scripts from clusters that have one.
//!
//! Where a job can see module files, the site's own Lmod or Environment Modules does the work.
//! Elsewhere a stand-in selects an MPI, and never fails. A program cannot change the variables of
//! the shell that called it, so `module` is a shell function that evaluates what this helper prints.

mod loaded_mpi;
mod shell_code;
mod site;
mod stand_in;

use std::process::ExitCode;

use crate::image::BIN;
use crate::inside::arguments;
use crate::setup::runtime::Runtime;
pub(crate) use loaded_mpi::loaded_mpi;
pub(crate) use site::{ModuleSettings, WORKER_SETTINGS_FILE};

/// The file that defines [`shell_functions`], as a job sees it.
pub(crate) const FUNCTIONS_FILE: &str = "/etc/profile.d/modules.sh";

/// This first argument asks for shell code. The name of the calling function follows it.
const FOR_SHELL: &str = "--skep-for-shell";

/// Returns the functions `module` and `ml`, in the language that Bash and `sh` have in common.
pub(crate) fn shell_functions() -> String {
    ["module", "ml"]
        .map(|name| {
            format!(
                "{name}() {{ eval \"$({BIN}/module {FOR_SHELL} {name} \"$@\" || echo false)\"; }}\n"
            )
        })
        .concat()
}

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let runtime = Runtime::load()?;
    let site = site::Site::of_job(&runtime);
    match arguments().as_slice() {
        [flag, function, words @ ..] if flag == FOR_SHELL => {
            let code = if function == "ml" {
                shell_code::for_ml(words)?
            } else {
                shell_code::for_module(&site, words)?
            };
            println!("{code}");
        }
        words => stand_in::run(&runtime, &site, words)?,
    }
    Ok(ExitCode::SUCCESS)
}
