//! Torque's and Maui's commands. They keep the originals' flags, output shapes and exit codes,
//! since scripts depend on those.

mod control;
mod job_ids;
mod maui;
mod pbsnodes;
mod qstat;
mod qsub;

use std::process::ExitCode;

use skep_client::Client;

use self::job_ids::act_on_each;

/// The exit code of a command that was used wrongly.
const BAD_USAGE: u8 = 2;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Submit a PBS script from this folder, or with -I get a terminal, as Torque's qsub does.
    Qsub(qsub::Options),
    /// Show jobs, as Torque's qstat does.
    Qstat(qstat::Options),
    /// Cancel jobs, as Torque's qdel does.
    Qdel {
        /// Ids such as 12 or 12.skep, or "all" for all of yours.
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
        /// This is accepted, and has no effect.
        #[arg(short = 'W', value_name = "SECONDS", hide = true)]
        delay: Option<String>,
    },
    /// Change waiting jobs, as Torque's qalter does.
    #[command(disable_help_flag = true)]
    Qalter(qsub::Options),
    /// Hold jobs, as Torque's qhold does.
    Qhold(HoldOptions),
    /// Release jobs, as Torque's qrls does.
    Qrls(HoldOptions),
    /// Put jobs before all others, in place of Torque's qrun (for admins).
    Qrun {
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
        /// This is accepted, and has no effect.
        #[arg(short = 'a', hide = true)]
        asynchronous: bool,
    },
    /// Show jobs' histories, as Torque's tracejob does.
    Tracejob {
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
        /// This is accepted, and has no effect, since the history is always whole.
        #[arg(short = 'n', value_name = "DAYS", hide = true)]
        days: Option<String>,
    },
    #[command(flatten)]
    Maui(maui::Command),
    /// Show nodes, as Torque's pbsnodes does.
    Pbsnodes(pbsnodes::Options),
}

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct HoldOptions {
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,
    /// This is accepted, and has no effect, since a hold is an admin's if an admin makes it.
    #[arg(short = 'h', value_name = "KIND", hide = true)]
    kind: Option<String>,
    /// Print help.
    #[arg(long, action = clap::ArgAction::Help)]
    help: Option<bool>,
}

pub(crate) async fn run(client: &Client, command: Command) -> anyhow::Result<ExitCode> {
    let code = match command {
        Command::Qsub(options) => qsub::run(client, options).await?,
        Command::Qstat(options) => qstat::run(client, options).await?,
        Command::Qdel { jobs, .. } => control::qdel(client, jobs).await?,
        Command::Qalter(options) => control::qalter(client, options).await?,
        Command::Qhold(HoldOptions { jobs, .. }) => {
            let hold = async |id| client.hold(id).await;
            act_on_each(client, "qhold", &jobs, hold).await?.exit_code
        }
        Command::Qrls(HoldOptions { jobs, .. }) => {
            let release = async |id| client.release(id).await;
            act_on_each(client, "qrls", &jobs, release).await?.exit_code
        }
        Command::Qrun { jobs, .. } => control::qrun(client, &jobs).await?,
        Command::Tracejob { jobs, .. } => control::tracejob(client, &jobs).await?,
        Command::Maui(command) => maui::run(client, command).await?,
        Command::Pbsnodes(options) => pbsnodes::run(client, options).await?,
    };
    Ok(code.into())
}

/// Writes a length of time as `01:30:00`.
fn hms(seconds: u64) -> String {
    format!(
        "{:02}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}
