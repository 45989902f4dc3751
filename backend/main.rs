//! Reads the command line and hands over to the crate that does the work.

mod config;
mod logging;
mod manual;
mod own_worker;
mod server;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::config::Config;

/// What a worker exits with when starting it again cannot help: `EX_NOPERM`.
const REVOKED: u8 = 77;
const PACKAGED_CONFIG: &str = "/etc/skep/skep.toml";

#[derive(Parser)]
#[command(
    version,
    about,
    after_help = "The commands for jobs read SKEP_URL and SKEP_TOKEN, or else what \"skep login\" saved."
)]
#[expect(clippy::large_enum_variant, reason = "there is only ever one")]
enum Command {
    #[command(flatten)]
    User(skep_cli::Command),
    /// Serve the portal, with a worker for this machine
    Server(server::Options),
    /// Make this machine a node of a cluster
    Worker {
        #[command(flatten)]
        options: skep_worker::Options,
        /// A TOML file, whose table [worker] takes the place of flags
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        /// Only join, and then enable and start the package's systemd service
        #[arg(long)]
        service: bool,
    },
    /// Administer the cluster from the server's own shell
    Admin(skep_ops::Admin),
    /// Replay a trace of jobs through the scheduler, to try a policy
    Simulate(skep_ops::simulate::Options),
    /// Check that this machine can run jobs, and say how to mend it
    Doctor {
        /// Where one more MPI is installed; may be repeated
        #[arg(long, value_name = "PREFIX")]
        mpi: Vec<PathBuf>,
        /// The folder that this node shares with others, if any
        #[arg(long, value_name = "DIR")]
        shared_storage: Option<PathBuf>,
    },
    /// Print a script with which a shell completes these commands
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages
    #[command(hide = true)]
    ManPages { folder: PathBuf },
    /// Print the commands that also work through a link of their name
    #[command(hide = true)]
    LinkNames,
}

impl Command {
    fn config_file(&self) -> Option<&Path> {
        match self {
            Self::Server(options) => options.config.as_deref(),
            Self::Worker {
                config, service, ..
            } => config
                .as_deref()
                .or(service.then_some(PACKAGED_CONFIG.as_ref())),
            Self::Simulate(options) => options.config.as_deref(),
            _ => None,
        }
    }
}

fn main() -> ExitCode {
    if let Some(code) = skep_launch::run_helper() {
        return code;
    }
    let mut args: Vec<_> = std::env::args_os().collect();
    let called = args
        .first()
        .and_then(|path| Path::new(path).file_name())
        .unwrap_or_default()
        .to_owned();
    if skep_cli::LINK_NAMES.iter().any(|name| called == *name) {
        args.splice(..1, ["skep".into(), called]);
    }
    // As mpirun has it.
    args.iter_mut()
        .take_while(|arg| *arg != "--")
        .filter(|arg| *arg == "-np")
        .for_each(|arg| *arg = "-n".into());
    let error = match run(Command::parse_from(args)) {
        Ok(code) => return code,
        Err(error) => error,
    };
    let output_was_closed = |cause: &(dyn std::error::Error + 'static)| {
        cause
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    };
    // As with "skep logs 7 | head".
    if !error.chain().any(output_was_closed) {
        eprintln!("skep: {error:#}");
    }
    if error.is::<skep_worker::Revoked>() {
        REVOKED.into()
    } else {
        ExitCode::FAILURE
    }
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let is_daemon = matches!(command, Command::Server(_) | Command::Worker { .. });
    let config = Config::read(command.config_file())?;
    let mut runtime = if is_daemon {
        tokio::runtime::Builder::new_multi_thread()
    } else {
        tokio::runtime::Builder::new_current_thread()
    };
    if is_daemon {
        config.process.log.begin();
    }
    let runtime = runtime.enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::User(command) => return skep_cli::run(command).await,
            Command::Server(options) => server::run(options, config).await?,
            Command::Worker {
                options,
                service: true,
                ..
            } => {
                skep_ops::join_as_service(options, config.process.worker).await?;
            }
            Command::Worker {
                options:
                    options @ skep_worker::Options {
                        slurm_for: Some(job),
                        ..
                    },
                ..
            } => {
                skep_worker::serve_one_job(options, job).await?;
            }
            Command::Worker { options, .. } => {
                let options = options.or(config.process.worker);
                let data = skep_ops::data_folder(options.data.clone(), "worker")?;
                skep_worker::run(options, data).await?;
            }
            Command::Admin(command) => skep_ops::admin(command).await?,
            Command::Simulate(options) => {
                skep_ops::simulate::run(options, config.settings.scheduler)?
            }
            Command::Completions { shell } => manual::print_completions(Command::command(), shell)?,
            Command::LinkNames => println!("{}", skep_cli::LINK_NAMES.join("\n")),
            Command::ManPages { folder } => manual::write_pages(Command::command(), &folder)?,
            Command::Doctor {
                mpi,
                shared_storage,
            } => {
                let options = skep_worker::Options {
                    mpi,
                    shared_storage,
                    ..Default::default()
                };
                skep_ops::doctor(&options).await?;
            }
        }
        Ok(ExitCode::SUCCESS)
    });
    // A read of standard input cannot be interrupted, and must not hold up the exit.
    runtime.shutdown_background();
    result
}
