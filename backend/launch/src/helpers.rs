//! The helper programs. Each is the `skep` binary, started under another name.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use crate::environment::builder;
use crate::inside::hints::script_errors;
use crate::inside::{self, commands};
use crate::mounts::remote_folders;
use crate::relay;
use crate::setup::runtime::Runtime;
use crate::supervisor::fork_server;

// These helpers run outside the sandbox.
pub const SUPERVISOR: &str = "skep-supervisor";
pub(crate) const FILE_CLIENT: &str = "skep-mount";
pub(crate) const MOUNT_TRIAL: &str = "skep-mount-trial";
pub(crate) const RELAY: &str = "skep-relay";
pub(crate) const RELAY_TRIAL: &str = "skep-relay-trial";

// These helpers run inside the sandbox.
pub const INIT: &str = "skep-init";
pub(crate) const RANK: &str = "skep-rank";
pub(crate) const RSH: &str = "skep-rsh";
pub(crate) const WATCHER: &str = "skep-watcher";
pub(crate) const TRACER: &str = "skep-tracer";
pub(crate) const TERMINALS: &str = "skep-terminals";
pub(crate) const FILE_SERVER: &str = "skep-files";
pub const GPU_TEST: &str = "skep-gpu-test";
pub(crate) const BUILDER: &str = "skep-builder";
pub(crate) const COMPILER: &str = "skep-compiler";
pub(crate) const MISSING_COMMAND: &str = "skep-not-found";

// These helpers stand in for the commands that a script expects of a cluster.
pub(crate) const LAUNCH_COMMANDS: [&str; 3] = ["mpirun", "mpiexec", "srun"];
pub(crate) const MODULE: &str = "module";

/// Runs the helper that this process was started as, if it is one. Call it before starting threads.
pub fn run_helper() -> Option<ExitCode> {
    let called_as = std::env::args_os().next()?;
    let name = Path::new(&called_as).file_name()?.to_str()?;
    let main = match name {
        SUPERVISOR => fork_server::main,
        FILE_CLIENT => remote_folders::main,
        MOUNT_TRIAL => remote_folders::trial,
        RELAY => relay::main,
        RELAY_TRIAL => relay::trial,
        INIT => inside::init::main,
        RANK => inside::rank::main,
        RSH => commands::rsh::main,
        WATCHER => inside::watcher::main,
        TRACER => inside::tracer::main,
        TERMINALS => inside::terminals::main,
        FILE_SERVER => inside::file_server::main,
        GPU_TEST => crate::gpus::cuda_test::main,
        BUILDER => builder::main,
        COMPILER => commands::compiler::main,
        MISSING_COMMAND => script_errors::missing_command,
        "mpirun" | "mpiexec" => commands::mpirun::main,
        // Outside a job, this is the command that asks the server for an allocation.
        "srun" if Runtime::load().is_ok_and(|runtime| !runtime.is_shell) => commands::srun::main,
        MODULE => commands::module::main,
        _ => return None,
    };

    match main() {
        Ok(code) => Some(code),
        Err(error) => {
            eprintln!("{name}: {error:#}");
            Some(ExitCode::FAILURE)
        }
    }
}

/// Returns a command that starts the helper `name` from outside the sandbox.
pub(crate) fn command(name: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(name);
    command
}

/// Runs a helper that only tries something out. Returns its error message if it failed.
pub(crate) fn run_trial(name: &str, args: &[&Path]) -> Result<(), String> {
    let output = command(name)
        .args(args)
        .output()
        .map_err(|error| error.to_string())?;
    if output.status.success() {
        return Ok(());
    }

    let stderr = String::from_utf8_lossy(&output.stderr);
    let message = stderr.trim_start_matches(name).trim_start_matches(':');
    Err(message.trim().to_owned())
}
