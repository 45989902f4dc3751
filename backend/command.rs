//! Declares the commands of `skep`, and says which crate carries out each.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use skep_model::{CLUSTER_COMMANDS, SLURM_COMMANDS, TORQUE_COMMANDS};

use crate::config::Config;
use crate::{help, manual, server};

const PACKAGED_CONFIG: &str = "/etc/skep/skep.toml";
const AFTER_HELP: &str = "For a command's flags, run \"skep COMMAND --help\".\n\
    The commands for jobs read SKEP_URL and SKEP_TOKEN, or else what \"skep login\" saved.";

#[derive(clap::Parser)]
#[command(version, about, after_help = AFTER_HELP)]
pub enum Command {
    #[command(flatten)]
    User(skep_cli::Command),
    /// Serve the portal, with a worker for this machine.
    Server(server::Options),
    /// Make this machine a node of a cluster.
    Worker(WorkerOptions),
    /// Administer the cluster from the server's own shell.
    Admin(skep_ops::Admin),
    /// Replay a trace of jobs through the scheduler, to try a policy.
    Simulate(skep_ops::simulate::Options),
    /// Check that this machine can run jobs, and say how to fix it.
    Doctor {
        /// Where one more MPI is installed; may be repeated.
        #[arg(long, value_name = "PREFIX")]
        mpi: Vec<PathBuf>,
        /// A card that is declared by hand, as for "skep worker"; may be repeated.
        #[arg(long, value_name = "MODEL=DEVICE")]
        gpu: Vec<skep_worker::DeclaredGpu>,
        /// The folder that this node shares with others, if any.
        #[arg(long, value_name = "DIR")]
        shared_storage: Option<PathBuf>,
    },
    /// Print a script with which a shell completes these commands.
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages.
    #[command(hide = true)]
    ManPages { folder: PathBuf },
    /// Print the commands that also work through a link of their name.
    #[command(hide = true)]
    LinkNames { system: Option<BatchSystem> },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum BatchSystem {
    Torque,
    Slurm,
}

#[derive(clap::Args)]
pub struct WorkerOptions {
    #[command(flatten)]
    flags: skep_worker::Options,
    /// A TOML file, whose table [worker] takes the place of flags.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Only join, and then enable and start the package's systemd service.
    #[arg(long)]
    service: bool,
}

impl Command {
    /// Returns clap's description of all commands. Help, completions and man pages come from it.
    pub fn definition() -> clap::Command {
        help::with_grouped_commands(Self::command())
    }

    /// Reads a command line. If that is wrong or asks for help, this says so and exits.
    pub fn parse(arguments: Vec<OsString>) -> Self {
        let matches = Self::definition()
            .try_get_matches_from(&arguments)
            .unwrap_or_else(|error| {
                let name = arguments
                    .get(1)
                    .and_then(|name| name.to_str())
                    .unwrap_or_default();
                if let Some(message) = skep_cli::slurm_usage_error(name, &error) {
                    eprintln!("{message}");
                    std::process::exit(1);
                }
                error.exit()
            });
        Self::from_arg_matches(&matches)
            .unwrap_or_else(|error| error.format(&mut Self::definition()).exit())
    }

    pub fn is_daemon(&self) -> bool {
        matches!(self, Self::Server(_) | Self::Worker(_))
    }

    pub fn config_file(&self) -> Option<&Path> {
        match self {
            Self::Server(options) => options.config.as_deref(),
            Self::Worker(options) if options.service && options.config.is_none() => {
                Some(Path::new(PACKAGED_CONFIG))
            }
            Self::Worker(options) => options.config.as_deref(),
            Self::Admin(command) => command.config_file(),
            Self::Simulate(options) => options.config.as_deref(),
            _ => None,
        }
    }

    pub async fn run(self, config: Config) -> anyhow::Result<ExitCode> {
        match self {
            Self::User(command) => return skep_cli::run(command).await,
            Self::Server(options) => server::run(options, config).await?,
            Self::Worker(options) => run_worker(options, config.process.worker).await?,
            Self::Admin(command) => skep_ops::admin(command, &config.settings).await?,
            Self::Simulate(options) => skep_ops::simulate::run(options, config.settings.scheduler)?,
            Self::Doctor {
                mpi,
                gpu,
                shared_storage,
            } => {
                let options = skep_worker::Options {
                    mpi,
                    gpu,
                    shared_storage,
                    ..Default::default()
                };
                skep_ops::doctor(&options).await?;
            }
            Self::Completions { shell } => manual::print_completions(Self::definition(), shell)?,
            Self::ManPages { folder } => manual::write_pages(Self::definition(), &folder)?,
            Self::LinkNames { system } => println!("{}", link_names(system).join("\n")),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn link_names(system: Option<BatchSystem>) -> &'static [&'static str] {
    match system {
        None => &CLUSTER_COMMANDS,
        Some(BatchSystem::Torque) => TORQUE_COMMANDS,
        Some(BatchSystem::Slurm) => SLURM_COMMANDS,
    }
}

async fn run_worker(options: WorkerOptions, from_file: skep_worker::Options) -> anyhow::Result<()> {
    let WorkerOptions { flags, service, .. } = options;
    if service {
        skep_ops::join_as_service(flags, from_file).await?;
    } else if let Some(job) = flags.slurm_for {
        skep_worker::serve_one_job(flags, job).await?;
    } else {
        let options = flags.or(from_file);
        let data = skep_ops::data_folder(options.data.clone(), "worker")?;
        skep_worker::run(options, data).await?;
    }
    Ok(())
}
