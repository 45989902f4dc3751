//! Reads the command line and hands over to the crate that does the work.

mod config;
mod own_worker;
mod server;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

/// What a worker exits with when starting it again cannot help: `EX_NOPERM`.
const REVOKED: u8 = 77;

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
    Worker(skep_worker::Options),
    /// Administer the cluster from the server's own shell
    #[command(subcommand)]
    Admin(skep_ops::Admin),
    /// Replay a trace of jobs through the scheduler, to try a policy
    Simulate(skep_ops::simulate::Options),
    /// Check that this machine can run jobs, and say how to mend it
    Doctor {
        /// Where one more MPI is installed; may be repeated
        #[arg(long, value_name = "PREFIX")]
        mpi: Vec<std::path::PathBuf>,
    },
}

fn main() -> ExitCode {
    if let Some(code) = skep_launch::run_helper() {
        return code;
    }
    let mut args: Vec<_> = std::env::args_os().collect();
    let called = args.first().and_then(|path| std::path::Path::new(path).file_name()).unwrap_or_default().to_owned();
    if skep_cli::LINK_NAMES.iter().any(|name| called == *name) {
        args.splice(..1, ["skep".into(), called]);
    }
    let error = match run(Command::parse_from(args)) {
        Ok(code) => return code,
        Err(error) => error,
    };
    let output_was_closed = |cause: &(dyn std::error::Error + 'static)| {
        cause.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    };
    // As with "skep logs 7 | head".
    if !error.chain().any(output_was_closed) {
        eprintln!("skep: {error:#}");
    }
    if error.is::<skep_worker::Revoked>() { REVOKED.into() } else { ExitCode::FAILURE }
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let is_daemon = matches!(command, Command::Server(_) | Command::Worker(_));
    let mut runtime = if is_daemon {
        tokio::runtime::Builder::new_multi_thread()
    } else {
        tokio::runtime::Builder::new_current_thread()
    };
    if is_daemon {
        tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false).init();
    }
    let runtime = runtime.enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::User(command) => return skep_cli::run(command).await,
            Command::Server(options) => server::run(options).await?,
            Command::Worker(options) => {
                let data = skep_ops::data_folder(options.data.clone(), "worker")?;
                skep_worker::run(options, data).await?;
            }
            Command::Admin(command) => skep_ops::admin(command).await?,
            Command::Simulate(options) => {
                let settings = config::read(options.config.as_deref(), None)?;
                skep_ops::simulate::run(options, settings.scheduler)?;
            }
            Command::Doctor { mpi } => skep_ops::doctor(&mpi).await?,
        }
        Ok(ExitCode::SUCCESS)
    });
    // A read of standard input cannot be interrupted, and must not hold up the exit.
    runtime.shutdown_background();
    result
}
