//! Runs one task on one node.
//!
//! ```text
//! worker ─ fork server ─ supervisor ─ bwrap ┊ init ─ mpirun or orted ─ rank wrapper ─ the program
//!                        │              ┊  ├ hears from rank wrappers and the remote-shell hook
//!                        ├ spool        ┊  ├ watcher, which reads the ranks' records
//!                        └ file client  ┊  └ file server, on the first of several nodes
//!                               outside ┊ inside the sandbox
//! ```
//!
//! All of our programs here are the `skep` binary under another name. The supervisor outlives its
//! worker. Everything that touches the job's descriptors happens in init, with the job's own
//! privileges and limits; the supervisor only reads init's messages, and trusts none of them.

mod batch;
mod build_record;
mod image;
mod inside;
mod ipc;
mod mounts;
mod mpi;
mod relay;
mod setup;
mod supervisor;
mod task_folder;

use std::path::Path;
use std::process::ExitCode;

pub use build_record::BuildRecord;
pub use image::make_image;
pub use image::node_files::NodeFiles;
pub use ipc::messages::{KEPT, Order, SWEPT};
pub use mounts::remote_folders::try_mounting;
pub use mounts::shared_inputs::{make_stub, try_stubs};
pub use mpi::{Installation, check_prefixes, discover};
pub use relay::try_relaying;
pub use setup::USER;
pub use skep_sandbox::can_be_mounted;
pub use supervisor::fork_server::ForkServer;
pub use supervisor::sandbox::hand_over;
pub use task_folder::{Assignment, BALLAST, FORMAT_VERSION, TaskFolder};

pub const SUPERVISOR: &str = "skep-supervisor";
pub const INIT: &str = "skep-init";
const RANK: &str = "skep-rank";
const RSH: &str = "skep-rsh";
const WATCHER: &str = "skep-watcher";
const TRACER: &str = "skep-tracer";
const FILE_SERVER: &str = "skep-files";
const FILE_CLIENT: &str = "skep-mount";
const RELAY: &str = "skep-relay";
const RELAY_TRIAL: &str = "skep-relay-trial";
const MOUNT_TRIAL: &str = "skep-mount-trial";
/// Our stand-ins for what a script expects of a cluster.
const LAUNCH_COMMANDS: [&str; 3] = ["mpirun", "mpiexec", "srun"];
const MODULE: &str = "module";
const COMPILER: &str = "skep-compiler";
const SCONTROL: &str = "scontrol";
const MISSING_COMMAND: &str = "skep-not-found";

/// Runs the helper that this process was started as, if it is one. Call it before starting threads.
pub fn run_helper() -> Option<ExitCode> {
    let called = std::env::args_os().next()?;
    let name = Path::new(&called).file_name()?.to_str()?;
    let helper = match name {
        SUPERVISOR => supervisor::fork_server::main,
        INIT => inside::init::main,
        RANK => inside::rank::main,
        RSH => inside::commands::rsh::main,
        WATCHER => inside::watcher::main,
        TRACER => inside::tracer::main,
        FILE_SERVER => inside::file_server::main,
        FILE_CLIENT => mounts::remote_folders::main,
        MOUNT_TRIAL => mounts::remote_folders::trial,
        RELAY => relay::main,
        RELAY_TRIAL => relay::trial,
        MODULE => inside::commands::module::main,
        COMPILER => inside::commands::compiler::main,
        "mpirun" | "mpiexec" => inside::commands::mpirun::main,
        "srun" => inside::commands::srun::main,
        SCONTROL => inside::commands::scontrol::main,
        MISSING_COMMAND => inside::hints::script_errors::missing_command,
        _ => return None,
    };
    Some(helper().unwrap_or_else(|error| {
        eprintln!("{name}: {error:#}");
        ExitCode::FAILURE
    }))
}

/// Runs a helper that only tries something out. Returns what it said if it failed.
fn run_trial(name: &str, args: &[&Path]) -> Result<(), String> {
    use std::os::unix::process::CommandExt;
    let mut command = std::process::Command::new("/proc/self/exe");
    let output = command
        .arg0(name)
        .args(args)
        .output()
        .map_err(|error| error.to_string())?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(said
        .trim_start_matches(name)
        .trim_start_matches(':')
        .trim()
        .to_owned())
}

/// The processor time of all processes that this one has waited for, or that those have.
fn children_cpu_ms() -> u64 {
    let own = <procfs::process::Stat as procfs::FromRead>::from_file("/proc/self/stat");
    own.map_or(0, |own| {
        (own.cutime + own.cstime) as u64 * 1000 / procfs::ticks_per_second()
    })
}
