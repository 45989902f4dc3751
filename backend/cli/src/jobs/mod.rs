//! The commands about jobs.

mod computing;
mod control;
mod fetch;
pub(crate) mod findings;
mod flags;
pub(crate) mod follow;
mod in_place;
mod inspect;
pub(crate) mod listing;
mod notebook;
mod profile;
mod scaling;
mod sharing;
mod speed;
mod status;
pub(crate) mod submit;
mod templates;
pub(crate) mod upload;
mod variables;

use std::process::ExitCode;

use skep_client::Client;

pub(crate) use inspect::show_job;

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    Submit(submit::Command),
    #[command(flatten)]
    Inspect(inspect::Command),
    #[command(flatten)]
    Control(control::Command),
    /// Start JupyterLab on the cluster, or find the one that you have, and print a link to it.
    ///
    /// A notebook of yours is used again if it was started with all of the options that you give.
    /// Ctrl+C stops only the waiting, and "skep cancel" ends the notebook.
    Notebook(notebook::Options),
    /// Download what a job wrote.
    Fetch(fetch::Options),
    /// Show where a job's time went or, while it runs, what each rank is doing.
    Profile(profile::Options),
    #[command(flatten)]
    Study(scaling::Command),
    /// Let users or groups look at a job, take that back, or list who may.
    Share(sharing::Options),
    /// List job templates, or change them.
    Templates(templates::Options),
}

pub(crate) async fn run(client: &Client, command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Submit(command) => return submit::run(client, command).await,
        Command::Inspect(command) => inspect::run(client, command).await?,
        Command::Control(command) => return control::run(client, command).await,
        Command::Notebook(options) => notebook::run(client, options).await?,
        Command::Fetch(options) => fetch::run(client, options).await?,
        Command::Profile(options) => profile::run(client, options).await?,
        Command::Study(command) => return scaling::run(client, command).await,
        Command::Share(options) => return sharing::run(client, options).await,
        Command::Templates(options) => templates::run(client, options).await?,
    }
    Ok(ExitCode::SUCCESS)
}
