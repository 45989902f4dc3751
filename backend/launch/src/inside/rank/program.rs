//! Finds the program that a rank is to run.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use skep_model::is_installed_path;

use crate::inside::commands::srun::task::StepTask;
use crate::mpi::Installation;
use crate::setup::runtime::Runtime;

/// A script's `#!` line is looked for in this many bytes at its start.
const MAX_SHEBANG_BYTES: u64 = 100;

pub(super) struct Program {
    pub path: PathBuf,
    args: Vec<OsString>,
    /// The program is a file of the user's, and not one of the system's commands.
    pub is_users_own: bool,
}

impl Program {
    /// Takes the program from `srun`, or else from the job, or else from this process's arguments.
    pub fn find(runtime: &Runtime, step_task: Option<&StepTask>) -> anyhow::Result<Self> {
        let given = step_task
            .map(StepTask::command)
            .or(runtime.program.as_deref());
        let words: Vec<OsString> = match given {
            Some(words) => words.iter().map(OsString::from).collect(),
            None => std::env::args_os().skip(1).collect(),
        };
        let (name, args) = words.split_first().context("no program was given")?;

        // Launchers, unlike shells, also look in the working folder.
        let name = Path::new(name);
        let local = Path::new(".").join(name);
        let is_users_own = local.is_file() && !is_installed_path(name) && !name.starts_with("/bin");
        Ok(Self {
            path: if is_users_own { local } else { name.to_owned() },
            args: args.to_vec(),
            is_users_own,
        })
    }

    pub fn command(&self, mpi: &Installation) -> Command {
        let mut command = self
            .with_mpi4py(mpi)
            .unwrap_or_else(|| Command::new(&self.path));
        command.args(&self.args);
        command
    }

    /// Returns the file that the watcher names the launch after. If the system's Python runs a
    /// script, that is the script.
    pub fn watched_path(&self) -> &Path {
        if self.is_users_own {
            return &self.path;
        }
        let is_script = |path: &&Path| path.extension().is_some_and(|ending| ending == "py");
        let script = self.args.iter().map(Path::new).find(is_script);
        script.unwrap_or(&self.path)
    }

    /// Returns a command that runs a Python script through `-m mpi4py`, which aborts on an
    /// exception. Run plainly, a rank that raises one waits in `MPI_Finalize` for ever.
    fn with_mpi4py(&self, mpi: &Installation) -> Option<Command> {
        let mut command = Command::new(mpi.python()?);
        command.args(["-m", "mpi4py"]);

        if ["python", "python3", "/usr/bin/python3"].contains(&self.path.to_str()?) {
            let is_option = self.args.first()?.as_encoded_bytes().starts_with(b"-");
            return (!is_option).then_some(command);
        }

        let interpreter = interpreter_of(&self.path)?;
        command.arg(&self.path);
        ["python", "python3"]
            .contains(&interpreter.as_str())
            .then_some(command)
    }
}

/// Returns the last name in a script's `#!` line, such as `python3` in `#!/usr/bin/env python3`.
fn interpreter_of(script: &Path) -> Option<String> {
    let mut start = Vec::new();
    let file = File::open(script).ok()?;
    file.take(MAX_SHEBANG_BYTES).read_to_end(&mut start).ok()?;

    let text = String::from_utf8_lossy(&start);
    let line = text.strip_prefix("#!")?.lines().next()?.trim();
    line.rsplit(['/', ' ']).next().map(String::from)
}
