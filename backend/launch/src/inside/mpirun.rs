//! `mpirun`, `mpiexec` and `srun`, as a job sees them.
//!
//! They call the selected MPI's own launcher. In a shell line they also stand in for a shared file
//! system, and report how the launch ended, since the line's own exit code may hide that.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, Stdio};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, anyhow};
use skep_model::LaunchEnd;

use super::sync::Peers;
use super::{Call, Line, note};
use crate::batch;
use crate::mpi::{Installation, Kind, options, settings};
use crate::runtime::{LAUNCH_VARIABLE, Runtime};

/// Where rank 0 finds this launch's input. Hydra's own forwarding fails on a few megabytes.
pub(super) const STDIN_VARIABLE: &str = "SKEP_STDIN";

fn words() -> Vec<String> {
    std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect()
}

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    reported(|runtime, launch| launch_ranks(runtime, launch, &words()))
}

pub(crate) fn srun() -> anyhow::Result<ExitCode> {
    reported(|runtime, launch| {
        let line = options::srun(&words()).map_err(|cause| anyhow!(cause))?;
        line.notes.into_iter().for_each(note);
        launch_ranks(runtime, launch, &line.args)
    })
}

fn reported(run: impl FnOnce(&Runtime, u64) -> anyhow::Result<i32>) -> anyhow::Result<ExitCode> {
    let runtime = Runtime::load()?;
    let launch = SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos() as u64;
    let result = run(&runtime, launch);
    // "mpirun --version" launches nothing, and must not count as the last launch.
    if !is_question(&words()) {
        Line::to_init()?.ask(&Call::LaunchEnded(LaunchEnd { launch, code: *result.as_ref().unwrap_or(&1) }))?;
    }
    Ok(ExitCode::from(result? as u8))
}

fn is_question(words: &[String]) -> bool {
    matches!(words, [only] if only.starts_with('-'))
}

fn can_be_found(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).chain([".".into()]).any(|folder| folder.join(program).exists())
}

fn launcher(runtime: &Runtime, mpi: &Installation) -> Command {
    let mut command = Command::new(mpi.command("mpirun"));
    match mpi.kind() {
        // Called by its full path, it would put that path first on the other nodes' too.
        Kind::OpenMpi4 => command.arg0("mpirun"),
        Kind::OpenMpi5 => &mut command,
        // Its own name means loopback here, and nothing on the other nodes.
        Kind::Mpich => command.args(["-localhost", &runtime.network.address.to_string()]),
    };
    // Fedora builds it to be found through this variable alone.
    command.envs(mpi.library_path().filter(|_| mpi.kind() == Kind::OpenMpi4).map(|path| ("LD_LIBRARY_PATH", path)));
    command
}

fn launch_ranks(runtime: &Runtime, launch: u64, words: &[String]) -> anyhow::Result<i32> {
    let mpi = settings::active(runtime).context("this node has no MPI")?;
    if is_question(words) {
        return Err(Command::new(mpi.command("mpirun")).args(words).exec().into());
    }
    let mut command = launcher(runtime, mpi);
    if runtime.program.is_some() {
        return Err(command.args(words).exec().into());
    }

    let line = options::mpirun(words, mpi.kind(), &runtime.hosts);
    line.notes.into_iter().for_each(note);
    let mut forwarded = Vec::new();
    let variables =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    for (name, value) in variables.chain(line.env).chain([(LAUNCH_VARIABLE.to_owned(), launch.to_string())]) {
        // Each rank's wrapper puts back its own node's.
        if batch::PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && runtime.env.get(&name) == Some(&value) {
            command.env_remove(name);
        } else if runtime.env.get(&name) != Some(&value)
            && !["_", "PWD", "SHLVL"].contains(&&*name)
            && !name.starts_with("BASH_FUNC_")
        {
            command.env(&name, value);
            forwarded.push(name);
        }
    }
    if mpi.kind() == Kind::Mpich {
        command.env(STDIN_VARIABLE, format!("/proc/{}/fd/0", std::process::id())).stdin(Stdio::null());
    } else {
        command.envs(settings::wrapper_environment());
    }
    // Open MPI forwards a script's exports only when it is asked to, and for one program at a time.
    let exports = || forwarded.iter().flat_map(|name| ["-x", name]).filter(|_| mpi.kind() != Kind::Mpich);
    command.args(exports());
    for word in &line.args {
        command.arg(word);
        if word == ":" {
            command.args(exports());
        }
    }

    let peers = Peers::bring_up_to_date(runtime).context("copying the job's files to its other nodes")?;
    let status = command.status().context("starting MPI's launcher")?;
    if let Some(program) = line.program.filter(|program| !status.success() && !can_be_found(program)) {
        note(format!(
            "The program \"{program}\" was not found. Upload it or its source with the script, or have the script build it."
        ));
    }
    peers.gather().context("fetching what the other nodes wrote")?.into_iter().for_each(note);
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))
}
