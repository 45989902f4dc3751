//! The commands about logging in, credentials, users, the audit log and the notice.

mod audit;
mod credentials;
pub(crate) mod login;
pub(crate) mod prompt;
mod sandbox;
mod users;

use skep_client::Client;

use crate::output::{Table, print};

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    Credentials(credentials::Command),
    /// List, add, import and change users (for admins).
    Users(users::Options),
    /// List logins and what admins have done, newest first (for admins).
    Audit(audit::Options),
    /// Show the notice that is on every page.
    Notice {
        /// Put this up in its place, or with "" take it down (for admins).
        text: Option<String>,
    },
}

pub(crate) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Credentials(command) => credentials::run(client, command).await?,
        Command::Users(options) => users::run(client, options).await?,
        Command::Audit(options) => audit::run(client, options).await?,
        Command::Notice { text: Some(text) } => client.set_notice(text).await?,
        Command::Notice { text: None } => {
            // A table keeps control characters away from the terminal.
            let mut table = Table::untitled();
            table.add([client.notice().await?.text]);
            print(table)?;
        }
    }
    Ok(())
}
