//! `mpirun` and `mpiexec`, as a job sees them.
//!
//! They call the selected MPI's own launcher. In a shell line they also report how the launch
//! ended, since the line's own exit code may hide that.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Context;

use skep_model::LaunchEnd;
use skep_sandbox::WORK_DIR;

use crate::inside::commands::shell_state::ShellState;

use crate::batch;
use crate::inside::hints::missing_input;
use crate::inside::{Call, MessageSocket, arguments, note};
use crate::mpi::{self, Installation, Kind, options, settings};
use crate::setup::runtime::{LAUNCH_VARIABLE, Runtime};

/// Where rank 0 finds this launch's input. Hydra's own forwarding fails on a few megabytes.
pub(crate) const STDIN_VARIABLE: &str = "SKEP_STDIN";

/// Its value when the job was given no input.
pub(crate) const NO_INPUT: &str = "missing";

pub(crate) type Environment = BTreeMap<String, String>;

pub(crate) fn own_environment() -> Environment {
    let variables = std::env::vars_os();
    variables
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let words = arguments();
    reported(|runtime, number| {
        let program = match runtime.program {
            Some(ref program) => program.first().cloned(),
            None => options::mpirun(&words, Kind::Mpich, &[]).program,
        };
        let launch = Launch {
            number,
            words,
            program: program.clone(),
            environment: own_environment(),
            passes_input: true,
            stdout: None,
            stderr: None,
        };
        let code = launch.run(runtime)?;
        if let Some(program) = program.filter(|program| code != 0 && !program.is_empty()) {
            note_if_missing(&program);
        }
        Ok(code)
    })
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

/// Runs a launch under a new number, and tells init how it ended.
pub(crate) fn reported(
    run: impl FnOnce(&Runtime, u64) -> anyhow::Result<i32>,
) -> anyhow::Result<ExitCode> {
    let runtime = Runtime::load()?;
    // The other nodes would refuse, and the launcher would blame the network for that.
    if runtime.hosts.len() > 1 && MessageSocket::to_init()?.ask(&Call::IsStopping)? == 1 {
        anyhow::bail!("nothing was started, because the job is being stopped");
    }

    let launch = SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos() as u64;
    let result = run(&runtime, launch);
    let code = *result.as_ref().unwrap_or(&1);
    MessageSocket::to_init()?.ask(&Call::LaunchEnded(LaunchEnd { launch, code }))?;
    Ok(ExitCode::from(result? as u8))
}

/// A line such as `mpirun --version` launches nothing.
pub(crate) fn is_question(words: &[String]) -> bool {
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
        // The other nodes may not know this one's name.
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

pub(crate) fn note_if_missing(program: &str) {
    if find(program).is_none() {
        note(format!(
            "The program \"{program}\" was not found. Upload it or its source with the script, or have the script build it."
        ));
    }
}

/// One call of the selected MPI's launcher.
pub(crate) struct Launch {
    pub number: u64,
    /// The options and the program, as any site's `mpirun` would take them.
    pub words: Vec<String>,
    /// The program whose libraries decide which MPI is used.
    pub program: Option<String>,
    /// The variables that the ranks are to have.
    pub environment: Environment,
    /// Whether rank 0 gets this process's standard input.
    pub passes_input: bool,
    pub stdout: Option<File>,
    pub stderr: Option<File>,
}

impl Launch {
    /// Returns the launcher's exit code. Where nothing is left to do afterwards, this process becomes the launcher.
    pub fn run(mut self, runtime: &Runtime) -> anyhow::Result<i32> {
        let mpi = select_for(runtime, self.program.as_deref())?;
        if is_question(&self.words) {
            return Err(Command::new(mpi.command("mpirun"))
                .args(&self.words)
                .exec()
                .into());
        }
        let mut command = launcher(runtime, mpi);
        if runtime.program.is_some() {
            return Err(command.args(&self.words).exec().into());
        }

        let line = options::mpirun(&self.words, mpi.kind(), &runtime.hosts);
        line.notes.into_iter().for_each(note);
        warn_if_elsewhere(runtime);
        self.environment.extend(line.env);
        self.environment
            .insert(LAUNCH_VARIABLE.into(), self.number.to_string());
        self.connect_input(&mut command, mpi);
        command.stdout(self.stdout.map_or_else(Stdio::inherit, Stdio::from));
        command.stderr(self.stderr.map_or_else(Stdio::inherit, Stdio::from));

        let forwarded = set_environment(&mut command, runtime, self.environment);
        let mut exports = Vec::new();
        if mpi.kind() != Kind::Mpich {
            command.envs(settings::wrapper_environment());
            // Open MPI forwards a script's variables only when it is asked to, and for one program at a time.
            exports.extend(forwarded.iter().flat_map(|name| ["-x", name]));
        }
        command.args(&exports);
        for word in &line.args {
            command.arg(word);
            if word == ":" {
                command.args(&exports);
            }
        }

        let status = command.status().context("starting MPI's launcher")?;
        Ok(status
            .code()
            .or(status.signal().map(|signal| 128 + signal))
            .unwrap_or(1))
    }

    fn connect_input(&mut self, command: &mut Command, mpi: &Installation) {
        let source = match mpi.kind() {
            _ if !self.passes_input => None,
            // The launcher would read it, whether or not a rank does.
            _ if missing_input::is_stdin() => Some(NO_INPUT.to_owned()),
            Kind::Mpich => Some(format!("/proc/{}/fd/0", std::process::id())),
            Kind::OpenMpi4 | Kind::OpenMpi5 => return,
        };
        command.stdin(Stdio::null());
        self.environment
            .extend(source.map(|source| (STDIN_VARIABLE.to_owned(), source)));
    }
}

/// Gives the launcher the ranks' variables. Returns the names of those that the other nodes do not have yet.
fn set_environment(
    command: &mut Command,
    runtime: &Runtime,
    mut environment: Environment,
) -> Vec<String> {
    for name in own_environment().into_keys() {
        if !environment.contains_key(&name) || ShellState::is_function(&name) {
            command.env_remove(name);
        }
    }
    ShellState::pack(&mut environment, runtime);

    let mut forwarded = Vec::new();
    for (name, value) in environment {
        let is_changed = runtime.env.get(&name) != Some(&value);
        if !is_changed && batch::is_variable(&name) {
            // Each rank's wrapper puts back its own node's.
            command.env_remove(name);
        } else if !["_", "PWD", "SHLVL"].contains(&name.as_str()) {
            if std::env::var(&name).ok().as_ref() != Some(&value) {
                command.env(&name, value);
            }
            if is_changed {
                forwarded.push(name);
            }
        }
    }
    forwarded
}
