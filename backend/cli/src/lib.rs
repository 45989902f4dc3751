//! The commands that users type. They speak only the REST API.
//!
//! What a script would read, such as a job's output, an id or JSON, goes to standard output.
//! Remarks go to standard error. The doc comments on commands and flags are their `--help`.
//!
//! | Folder | What it holds |
//! |---|---|
//! | `jobs` | submitting, following, inspecting and controlling jobs; templates; scaling studies |
//! | `terminal` | shells, terminals in jobs, and typed input |
//! | `storage` | the home folder, and what a user stores |
//! | `environments` | software environments |
//! | `cluster` | nodes, the schedule, usage, queues, groups and reservations |
//! | `courses` | courses, assignments, hand-ins, quizzes and grades |
//! | `accounts` | logging in, passwords, tokens, users and the audit log |
//! | `torque` | Torque's and Maui's commands |
//! | `slurm` | Slurm's commands |
//! | `batch` | what those two have in common: scripts, variables and the wait for an allocation |
//! | `transfer` | the uploads and downloads that those share |
//! | `output` | tables, JSON and times |

mod accounts;
mod advice;
mod batch;
mod cluster;
mod courses;
mod environments;
#[cfg(test)]
mod fixtures;
mod jobs;
mod output;
mod sandbox;
mod slurm;
mod storage;
mod terminal;
mod torque;
mod transfer;

use std::process::ExitCode;

use crate::accounts::login::{self, client};

pub use crate::accounts::prompt::new_password;
pub use crate::slurm::slurm_usage_error;

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    Jobs(jobs::Command),
    #[command(flatten)]
    Terminal(terminal::Command),
    #[command(flatten)]
    Cluster(cluster::Command),
    #[command(flatten)]
    Courses(courses::Command),
    #[command(flatten)]
    Accounts(accounts::Command),
    /// Log in, and save an API token for the other commands.
    Login(login::Options),
    /// Show what you store and your quota, or delete old jobs.
    Storage(storage::Options),
    /// Make, list and delete software environments, with packages from pip or conda.
    Environments(environments::Options),
    /// Keep files on the server.
    #[command(subcommand)]
    Home(storage::home::Command),
    #[command(flatten)]
    Torque(torque::Command),
    #[command(flatten)]
    Slurm(slurm::Command),
}

pub async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Jobs(command) => return jobs::run(&client()?, command).await,
        Command::Terminal(command) => return terminal::run(&client()?, command).await,
        Command::Cluster(command) => cluster::run(&client()?, command).await?,
        Command::Courses(command) => return courses::run(command).await,
        Command::Accounts(command) => accounts::run(&client()?, command).await?,
        Command::Environments(options) => return environments::run(&client()?, options).await,
        Command::Login(options) => login::run(options).await?,
        Command::Storage(options) => storage::run(&client()?, options).await?,
        Command::Home(command) => storage::home::run(&client()?, command).await?,
        Command::Slurm(command) => return slurm::run(command).await,
        Command::Torque(command) => return torque::run(&client()?, command).await,
    }
    Ok(ExitCode::SUCCESS)
}
