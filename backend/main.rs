//! Reads the command line, and hands over to the crate that does the work.

mod command;
mod config;
mod help;
mod logging;
mod manual;
mod own_worker;
mod server;

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::ExitCode;

use skep_model::{CLUSTER_COMMANDS, SLURM_COMMANDS};
use tokio::runtime;

use crate::command::Command;
use crate::config::Config;

/// A worker exits with this code, `EX_NOPERM`, when starting it again cannot help.
const REVOKED: u8 = 77;

fn main() -> ExitCode {
    if let Some(code) = skep_launch::run_helper() {
        return code;
    }
    let error = match run(Command::parse(arguments())) {
        Ok(code) => return code,
        Err(error) => error,
    };

    if !is_closed_output(&error) {
        eprintln!("skep: {error:#}");
    }
    if error.is::<skep_worker::Revoked>() {
        REVOKED.into()
    } else {
        ExitCode::FAILURE
    }
}

/// Returns the command line, with the spellings of other programs turned into Skep's own.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();

    // Through a link called `qsub`, this program acts as `skep qsub`.
    let program = arguments
        .first()
        .and_then(|path| Path::new(path).file_name());
    let program = program.unwrap_or_default().to_owned();
    if CLUSTER_COMMANDS.iter().any(|name| program == *name) {
        arguments.splice(..1, ["skep".into(), program]);
    }

    // The arguments of Slurm's commands end with the user's own program, and must stay as they are.
    if arguments
        .get(1)
        .is_some_and(|command| SLURM_COMMANDS.iter().any(|name| command == name))
    {
        return arguments;
    }

    // People know `-np` from mpirun.
    for argument in arguments
        .iter_mut()
        .take_while(|argument| *argument != "--")
    {
        if argument == "-np" {
            *argument = "-n".into();
        }
    }
    arguments
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let config = Config::read(command.config_file())?;
    let mut builder = if command.is_daemon() {
        config.process.log.start();
        runtime::Builder::new_multi_thread()
    } else {
        runtime::Builder::new_current_thread()
    };

    let runtime = builder.enable_all().build()?;
    let result = runtime.block_on(command.run(config));
    // A read of standard input cannot be interrupted, and must not hold up the exit.
    runtime.shutdown_background();
    result
}

/// Whether the reader of the output has gone, as in `skep logs 7 | head`. That needs no message.
fn is_closed_output(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == ErrorKind::BrokenPipe)
}
