//! Calls the selected MPI's own launcher, for our `mpirun` and for `srun`.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, bail};
use skep_model::LaunchEnd;
use skep_sandbox::WORK_DIR;

use super::module::loaded_mpi;
use super::shell_state::ShellState;
use crate::batch;
use crate::inside::calls::{Call, call_init, note};
use crate::inside::hints::missing_input;
use crate::inside::{end_launch, trials};
use crate::mpi::{self, Installation, Kind, options, settings};
use crate::setup::runtime::{LAUNCH_VARIABLE, Runtime};

/// This variable tells rank 0 where to find this launch's input. Hydra's own forwarding fails on a
/// few megabytes.
pub(crate) const STDIN_VARIABLE: &str = "SKEP_STDIN";
/// The value of [`STDIN_VARIABLE`] when the job was given no input.
pub(crate) const NO_INPUT: &str = "missing";
/// Every shell sets these variables for itself, so they are not forwarded.
const SHELL_VARIABLES: [&str; 3] = ["_", "PWD", "SHLVL"];

pub(super) type Environment = BTreeMap<String, String>;

/// Returns those of this process's variables that are valid text.
pub(super) fn own_environment() -> Environment {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

/// Runs a launch under a new number, and tells init how it ended.
pub(super) fn run_and_report(
    run: impl FnOnce(&Runtime, u64) -> anyhow::Result<i32>,
) -> anyhow::Result<ExitCode> {
    let runtime = Runtime::load()?;
    // The other nodes would refuse, and the launcher would blame the network for that.
    if runtime.hosts.len() > 1 && call_init(&Call::IsStopping)? == 1 {
        bail!("nothing was started, because the job is being stopped");
    }

    let launch = SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos() as u64;
    let result = run(&runtime, launch);
    let code = *result.as_ref().unwrap_or(&1);
    call_init(&Call::LaunchEnded(LaunchEnd { launch, code }))?;
    Ok(ExitCode::from(result? as u8))
}

/// Returns whether the line is one such as `mpirun --version`, which launches nothing.
pub(super) fn is_query(words: &[String]) -> bool {
    matches!(words, [only] if only.starts_with('-'))
}

pub(super) fn note_if_missing(program: &str) {
    if find_program(program).is_none() {
        note(format!(
            "The program \"{program}\" was not found. Check its name, and that it or its source is \
             among the job's files. The script can also build it."
        ));
    }
}

/// Looks where a launcher would: in the working folder, and then on the path.
fn find_program(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::iter::once(PathBuf::from("."))
        .chain(std::env::split_paths(&path))
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

/// One call of the selected MPI's launcher.
pub(super) struct Launch {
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
    /// Returns the launcher's exit code. Where nothing is left to do afterwards, this process
    /// becomes the launcher.
    pub fn run(self, runtime: &Runtime) -> anyhow::Result<i32> {
        let mpi = select_mpi_for(runtime, self.program.as_deref())?;
        if is_query(&self.words) {
            let error = Command::new(mpi.command("mpirun")).args(&self.words).exec();
            return Err(error.into());
        }

        if let Some(time_limit_s) = runtime.time_for_trials_s {
            let launcher = || {
                let mut command = launcher_command(runtime, mpi);
                command.args(&self.words);
                command
            };
            return trials::run_with_trials(launcher, time_limit_s);
        }
        let mut command = launcher_command(runtime, mpi);
        if runtime.program.is_some() {
            return Err(command.args(&self.words).exec().into());
        }

        let number = self.number;
        self.configure_for_shell_line(&mut command, runtime, mpi);
        let status = match runtime.terminals.notebook {
            Some(_) => end_launch::run_until_asked(&mut command, number),
            None => command.status(),
        };
        Ok(exit_code(status.context("starting MPI's launcher")?))
    }

    /// Gives the launcher its arguments, variables and streams, for a launch that a script has
    /// asked for.
    fn configure_for_shell_line(
        mut self,
        command: &mut Command,
        runtime: &Runtime,
        mpi: &Installation,
    ) {
        let line = options::rewrite(&self.words, mpi.kind(), &runtime.hosts);
        for text in line.notes {
            note(text);
        }
        note_if_folder_is_local(runtime);

        forget_singleton(&mut self.environment, runtime);
        self.environment.extend(line.env);
        self.environment
            .insert(LAUNCH_VARIABLE.into(), self.number.to_string());
        self.connect_input(command, runtime, mpi);
        command.stdout(self.stdout.map_or_else(Stdio::inherit, Stdio::from));
        command.stderr(self.stderr.map_or_else(Stdio::inherit, Stdio::from));

        let forwarded = set_environment(command, runtime, self.environment);
        let mut exports = Vec::new();
        if mpi.kind() != Kind::Mpich {
            command.envs(settings::wrapper_environment());
            // Open MPI forwards a script's variables only when it is asked to, and for one program
            // at a time.
            exports.extend(forwarded.iter().flat_map(|name| ["-x", name]));
        }

        command.args(&exports);
        for word in &line.args {
            command.arg(word);
            if word == ":" {
                command.args(&exports);
            }
        }
    }

    fn connect_input(&mut self, command: &mut Command, runtime: &Runtime, mpi: &Installation) {
        if !self.passes_input {
            command.stdin(Stdio::null());
            return;
        }

        let source = if missing_input::is_stdin() {
            // The launcher would read it, whether or not a rank does.
            NO_INPUT.to_owned()
        } else if let Some(terminal) = runtime.typed_input() {
            // Through the launcher's pipe, a prompt would stay in the rank's buffer.
            terminal.to_owned()
        } else if mpi.kind() == Kind::Mpich {
            format!("/proc/{}/fd/0", std::process::id())
        } else {
            // Open MPI forwards the input itself.
            return;
        };
        command.stdin(Stdio::null());
        self.environment.insert(STDIN_VARIABLE.to_owned(), source);
    }
}

/// Returns a launcher's exit code as a shell would report it.
pub(in crate::inside) fn exit_code(status: ExitStatus) -> i32 {
    let signal_code = status.signal().map(|signal| 128 + signal);
    status.code().or(signal_code).unwrap_or(1)
}

/// Selects the MPI of a loaded module. If `program` is linked to another family than the selected
/// MPI's, it selects one that `program` can run under.
fn select_mpi_for<'a>(
    runtime: &'a Runtime,
    program: Option<&str>,
) -> anyhow::Result<&'a Installation> {
    if let Some(mpi) = loaded_mpi(runtime)? {
        settings::select(runtime, mpi)?;
    }

    let selected = settings::selected(runtime).context("this node has no MPI")?;
    if let Some(program) = program
        && let Some(path) = find_program(program)
        && let Some(family) = mpi::family_linked_by(&path)
        && !selected.name.starts_with(family)
        && let Some(other) = runtime.mpis.iter().find(|mpi| mpi.name.starts_with(family))
    {
        settings::select(runtime, other)?;
        note(format!(
            "\"{program}\" is linked to {}, so that was selected.",
            other.name
        ));
        return Ok(other);
    }
    Ok(selected)
}

fn launcher_command(runtime: &Runtime, mpi: &Installation) -> Command {
    let mut command = Command::new(mpi.command("mpirun"));
    match mpi.kind() {
        Kind::OpenMpi4 => {
            // Called by its full path, it would put that path first on the other nodes' too.
            command.arg0("mpirun");
            // Fedora builds it to be found through this variable alone.
            if let Some(path) = mpi.library_path() {
                command.env("LD_LIBRARY_PATH", path);
            }
        }
        Kind::OpenMpi5 => {}
        Kind::Mpich => {
            // The other nodes may not know this one's name.
            command.args(["-localhost", &runtime.network.address.to_string()]);
        }
    }
    command
}

/// Undoes what Open MPI has set in a caller that has called `MPI_Init` by itself, as a notebook's
/// kernel does when it imports mpi4py. The launcher would take itself for a part of that program.
fn forget_singleton(environment: &mut Environment, runtime: &Runtime) {
    const PREFIXES: [&str; 6] = [
        "OMPI_APP_",
        "OMPI_MCA_ess",
        "OMPI_MCA_orte_",
        "OMPI_MCA_pmix",
        "ORTE_",
        "PMIX_",
    ];

    if environment
        .get("OMPI_MCA_ess")
        .is_some_and(|module| module == "singleton")
    {
        environment.retain(|name, _| {
            runtime.env.contains_key(name)
                || !PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        });
    }
}

/// Warns of a launch in a folder such as `/tmp`, which is each node's own.
fn note_if_folder_is_local(runtime: &Runtime) {
    let Ok(here) = std::env::current_dir() else {
        return;
    };
    let is_shared = runtime
        .shared_folders
        .iter()
        .any(|folder| here.starts_with(folder));
    if runtime.hosts.len() > 1 && !is_shared {
        note(format!(
            "Ranks were started in {}, which each node has its own of. Those on other \
             nodes neither saw its files nor added to them. Stay in {WORK_DIR}.",
            here.display()
        ));
    }
}

/// Gives the launcher the ranks' variables. Returns the names of those that the other nodes do not
/// have yet.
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
            // Each rank's wrapper puts back its own node's value.
            command.env_remove(name);
            continue;
        }
        if SHELL_VARIABLES.contains(&name.as_str()) {
            continue;
        }

        let is_inherited = std::env::var(&name).is_ok_and(|own| own == value);
        if !is_inherited {
            command.env(&name, value);
        }
        if is_changed {
            forwarded.push(name);
        }
    }
    forwarded
}
