//! The commands about the cluster as a whole: its nodes, its schedule, its use and its setup.

mod join_tokens;
pub(crate) mod nodes;
mod schedule;
mod setup;
pub(crate) mod usage;

use skep_client::Client;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List nodes; admins also drain, resume, revoke and remove them.
    Nodes(nodes::Options),
    /// List, add and revoke the tokens with which nodes join (for admins).
    JoinTokens(join_tokens::Options),
    #[command(flatten)]
    Bookings(schedule::Command),
    /// Show core-hours, waits and utilisation: your own, or everybody's for an admin.
    Usage(usage::Options),
    #[command(flatten)]
    Setup(setup::Command),
}

pub(crate) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Nodes(options) => nodes::run(client, options).await,
        Command::JoinTokens(options) => join_tokens::run(client, options).await,
        Command::Bookings(command) => schedule::run(client, command).await,
        Command::Usage(options) => usage::run(client, options).await,
        Command::Setup(command) => setup::run(client, command).await,
    }
}
