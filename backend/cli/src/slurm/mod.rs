//! Slurm's commands. They keep the flags, output shapes, messages and exit codes of Slurm 22.05,
//! since scripts and workflow tools depend on those.

mod conditions;
mod format;
mod job_refs;
mod records;
mod sacct;
mod scancel;
mod scontrol;
mod sinfo;
mod squeue;
mod state;
mod submit;
mod times;
mod users;

use std::fmt::{self, Display};
use std::io;
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use skep_model::SLURM_COMMANDS;

use crate::output::print;

/// The release of Slurm whose commands these follow.
const SLURM_VERSION: &str = "22.05.0";
/// The name of the cluster, as in `SLURM_CLUSTER_NAME`.
const CLUSTER: &str = "skep";
/// Slurm prints this for a text that is not set.
const NULL: &str = "(null)";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Submit a script from this folder, as Slurm's sbatch does.
    Sbatch(submit::sbatch::Options),
    /// Show your jobs that wait or run, as Slurm's squeue does.
    Squeue(Box<squeue::Options>),
    /// Cancel or signal jobs, as Slurm's scancel does.
    Scancel(Box<scancel::Options>),
    /// Show how jobs went, as Slurm's sacct does.
    Sacct(Box<sacct::Options>),
    /// Show queues and their nodes, as Slurm's sinfo does.
    Sinfo(Box<sinfo::Options>),
    /// Show and change jobs and nodes, as Slurm's scontrol does.
    Scontrol(scontrol::Options),
    /// Get nodes and a terminal on the first, as Slurm's salloc does.
    Salloc(submit::salloc::Options),
    /// Run a program as a job and stay with it, as Slurm's srun does.
    Srun(submit::srun::Options),
}

/// The flags that all the commands have, apart from those that submit. In most of them `-h` leaves
/// out the header.
#[derive(clap::Args)]
struct CommonFlags {
    /// Print the release of Slurm that this command follows.
    #[arg(short = 'V', long)]
    version: bool,
    /// This is accepted, and has no effect, since there is one cluster.
    #[arg(short = 'M', long, hide = true)]
    clusters: Option<String>,
    /// Print help.
    #[arg(long, alias = "usage", action = clap::ArgAction::Help)]
    help: Option<bool>,
}

/// An error in Slurm's own words, which are printed just as they are.
#[derive(Debug)]
struct Failure {
    message: String,
    code: u8,
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message.fmt(f)
    }
}

impl std::error::Error for Failure {}

/// Ends the command with this message and the exit code 1.
fn failure(message: impl Into<String>) -> anyhow::Error {
    failure_with_code(1, message)
}

fn failure_with_code(code: u8, message: impl Into<String>) -> anyhow::Error {
    Failure {
        message: message.into(),
        code,
    }
    .into()
}

fn print_version() -> anyhow::Result<u8> {
    print(format_args!(
        "slurm {SLURM_VERSION} (Skep {})",
        env!("CARGO_PKG_VERSION")
    ))?;
    Ok(0)
}

fn or_null(value: Option<impl ToString>) -> String {
    let text = value.map(|value| value.to_string()).unwrap_or_default();
    if text.is_empty() { NULL.into() } else { text }
}

/// Each command makes its own client, because some of their uses need no server.
pub(crate) async fn run(command: Command) -> anyhow::Result<ExitCode> {
    let (name, result) = match command {
        Command::Sbatch(options) => ("sbatch", submit::sbatch::run(options).await),
        Command::Squeue(options) => ("squeue", squeue::run(*options).await),
        Command::Scancel(options) => ("scancel", scancel::run(*options).await),
        Command::Sacct(options) => ("sacct", sacct::run(*options).await),
        Command::Sinfo(options) => ("sinfo", sinfo::run(*options).await),
        Command::Scontrol(options) => ("scontrol", scontrol::run(options).await),
        Command::Salloc(options) => ("salloc", submit::salloc::run(options).await),
        Command::Srun(options) => ("srun", submit::srun::run(options).await),
    };
    let error = match result {
        Ok(code) => return Ok(code.into()),
        Err(error) => error,
    };

    if let Some(failure) = error.downcast_ref::<Failure>() {
        eprintln!("{failure}");
        return Ok(failure.code.into());
    }
    let is_closed_output = error
        .downcast_ref::<io::Error>()
        .is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe);
    if !is_closed_output {
        eprintln!("{name}: error: {error:#}");
    }
    Ok(ExitCode::FAILURE)
}

/// Puts a mistake in the command line of one of Slurm's commands into Slurm's words. Returns `None`
/// for any other command, and for a request for help.
pub fn slurm_usage_error(command: &str, error: &clap::Error) -> Option<String> {
    if !SLURM_COMMANDS.contains(&command) || !error.use_stderr() {
        return None;
    }
    let argument = error
        .get(ContextKind::InvalidArg)
        .map(ToString::to_string)
        .unwrap_or_default();
    let cause = match error.kind() {
        ErrorKind::UnknownArgument if argument.starts_with("--") => {
            format!("unrecognized option '{argument}'")
        }
        ErrorKind::UnknownArgument => match argument.strip_prefix('-') {
            Some(letter) => format!("invalid option -- '{letter}'"),
            None => format!("error: Unrecognized option: {argument}"),
        },
        _ => error
            .to_string()
            .lines()
            .next()
            .unwrap_or_default()
            .to_owned(),
    };
    Some(usage_error(command, &cause))
}

fn usage_error(command: &str, cause: &str) -> String {
    format!("{command}: {cause}\nTry \"{command} --help\" for more information")
}
