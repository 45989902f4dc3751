//! `mpirun`, `mpiexec` and `srun`, as a job sees them.
//!
//! They call the selected MPI's own launcher. In a shell line they also report how the launch
//! ended, since the line's own exit code may hide that.

use std::fs::File;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Context;
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use skep_model::LaunchEnd;
use skep_sandbox::WORK_DIR;

use super::srun::Step;

use super::{Call, Line, note};
use crate::batch;
use crate::mpi::{self, Installation, Kind, options, settings};
use crate::runtime::{LAUNCH_VARIABLE, Runtime};

/// Where rank 0 finds this launch's input. Hydra's own forwarding fails on a few megabytes.
pub(super) const STDIN_VARIABLE: &str = "SKEP_STDIN";

fn words() -> Vec<String> {
    std::env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned())
        .collect()
}

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    reported(|runtime, launch| launch_ranks(runtime, launch, &words(), Vec::new()))
}

pub(crate) fn srun() -> anyhow::Result<ExitCode> {
    reported(|runtime, launch| {
        let mut step = Step::read(&words())?;
        let _cores = step.place(&runtime.hosts)?;
        step.notes.into_iter().for_each(note);
        step.folder
            .map(std::env::set_current_dir)
            .transpose()
            .context("changing to its folder")?;
        redirect(runtime, step.files).context("opening its files")?;
        launch_ranks(
            runtime,
            launch,
            &[step.options, step.program].concat(),
            step.env,
        )
    })
}

fn redirect(
    runtime: &Runtime,
    [input, output, errors]: [Option<String>; 3],
) -> std::io::Result<()> {
    let create = |pattern: &String| {
        let id = runtime.env.get("SKEP_JOB_ID").map_or("", String::as_str);
        let path = pattern.replace("%j", id).replace("%J", id);
        if path.contains('%') {
            note(format!(
                "All the ranks of that srun wrote to one file, \"{path}\"."
            ));
        }
        File::create(&path).and_then(|_| File::options().append(true).open(path))
    };
    input
        .filter(|path| !["all", "none", "0"].contains(&&**path))
        .map(|path| std::io::Result::Ok(dup2_stdin(File::open(path)?)?))
        .transpose()?;
    output
        .iter()
        .try_for_each(|path| std::io::Result::Ok(dup2_stdout(create(path)?)?))?;
    errors
        .or(output)
        .iter()
        .try_for_each(|path| Ok(dup2_stderr(create(path)?)?))
}

/// Selects an MPI that `program` can run under, if the selected one is of another family.
fn select_for<'a>(runtime: &'a Runtime, program: Option<&str>) -> anyhow::Result<&'a Installation> {
    let selected = settings::active(runtime).context("this node has no MPI")?;
    let family = program
        .and_then(find)
        .and_then(|path| mpi::family_linked_by(&path))
        .filter(|family| !selected.name.starts_with(family));
    let Some(other) =
        family.and_then(|family| runtime.mpis.iter().find(|mpi| mpi.name.starts_with(family)))
    else {
        return Ok(selected);
    };
    settings::activate(runtime, other)?;
    note(format!(
        "\"{}\" is linked to {}, so that was selected.",
        program.unwrap_or_default(),
        other.name
    ));
    Ok(other)
}

/// Folders such as `/tmp` are each node's own.
fn warn_if_elsewhere(runtime: &Runtime) {
    let Ok(here) = std::env::current_dir() else {
        return;
    };
    let is_shared = runtime
        .shared_folders
        .iter()
        .any(|folder| here.starts_with(folder));
    if runtime.hosts.len() > 1 && !is_shared {
        note(format!(
            "Ranks were started in {}, which each node has its own of. Those on other nodes neither saw its files nor added to them. Stay in {WORK_DIR}.",
            here.display()
        ));
    }
}

fn reported(run: impl FnOnce(&Runtime, u64) -> anyhow::Result<i32>) -> anyhow::Result<ExitCode> {
    let runtime = Runtime::load()?;
    let launch = SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos() as u64;
    let result = run(&runtime, launch);
    // "mpirun --version" launches nothing, and must not count as the last launch.
    if !is_question(&words()) {
        Line::to_init()?.ask(&Call::LaunchEnded(LaunchEnd {
            launch,
            code: *result.as_ref().unwrap_or(&1),
        }))?;
    }
    Ok(ExitCode::from(result? as u8))
}

fn is_question(words: &[String]) -> bool {
    matches!(words, [only] if only.starts_with('-'))
}

fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    [".".into()]
        .into_iter()
        .chain(std::env::split_paths(&path))
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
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
    command.envs(
        mpi.library_path()
            .filter(|_| mpi.kind() == Kind::OpenMpi4)
            .map(|path| ("LD_LIBRARY_PATH", path)),
    );
    command
}

fn launch_ranks(
    runtime: &Runtime,
    launch: u64,
    words: &[String],
    env: Vec<(String, String)>,
) -> anyhow::Result<i32> {
    let program = runtime.program.as_ref().map_or_else(
        || options::mpirun(words, Kind::Mpich, &[]).program,
        |words| words.first().cloned(),
    );
    let mpi = select_for(runtime, program.as_deref())?;
    if is_question(words) {
        return Err(Command::new(mpi.command("mpirun"))
            .args(words)
            .exec()
            .into());
    }
    let mut command = launcher(runtime, mpi);
    if runtime.program.is_some() {
        return Err(command.args(words).exec().into());
    }

    let line = options::mpirun(words, mpi.kind(), &runtime.hosts);
    line.notes.into_iter().for_each(note);
    warn_if_elsewhere(runtime);
    let mut forwarded = Vec::new();
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    for (name, value) in variables
        .chain(env)
        .chain(line.env)
        .chain([(LAUNCH_VARIABLE.to_owned(), launch.to_string())])
    {
        // Each rank's wrapper puts back its own node's.
        if batch::PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
            && runtime.env.get(&name) == Some(&value)
        {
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
        command
            .env(STDIN_VARIABLE, format!("/proc/{}/fd/0", std::process::id()))
            .stdin(Stdio::null());
    } else {
        command.envs(settings::wrapper_environment());
    }
    // Open MPI forwards a script's exports only when it is asked to, and for one program at a time.
    let exports = || {
        forwarded
            .iter()
            .flat_map(|name| ["-x", name])
            .filter(|_| mpi.kind() != Kind::Mpich)
    };
    command.args(exports());
    for word in &line.args {
        command.arg(word);
        if word == ":" {
            command.args(exports());
        }
    }

    let status = command.status().context("starting MPI's launcher")?;
    if let Some(program) = line
        .program
        .filter(|program| !status.success() && find(program).is_none())
    {
        note(format!(
            "The program \"{program}\" was not found. Upload it or its source with the script, or have the script build it."
        ));
    }

    Ok(status
        .code()
        .or(status.signal().map(|signal| 128 + signal))
        .unwrap_or(1))
}
