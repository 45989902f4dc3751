//! Commands about your own password, tokens and logins. An admin may name another user.

use std::io::{self, Write};

use skep_client::Client;
use skep_model::UserName;
use skep_protocol::rest::{NewPassword, NewToken};

use crate::listing::{local, print_json, print_list};
use crate::login::{new_password, read_password};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Change your password. The present and the new one are asked for, or read from standard input
    Password {
        /// Another user's, for which only the new one is needed (for admins)
        #[arg(long, value_name = "USER")]
        user: Option<UserName>,
    },
    /// List, add and revoke your API tokens
    Tokens(Own<TokenAction>),
    /// List and end your browser logins
    Logins(Own<LoginAction>),
}

#[derive(clap::Args)]
pub struct Own<A: clap::Subcommand> {
    #[command(subcommand)]
    action: Option<A>,
    /// Another user's (for admins)
    #[arg(long, global = true, value_name = "USER")]
    user: Option<UserName>,
    /// Print JSON, as the API gives it
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
pub enum TokenAction {
    /// Make one, and print it
    Add {
        /// What it is for, such as laptop
        name: String,
        /// How long it lasts, such as 90d [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = skep_model::parse_duration)]
        expires: Option<u32>,
    },
    /// Make one stop working
    Revoke { id: i64 },
}

#[derive(clap::Subcommand)]
pub enum LoginAction {
    /// Log that browser out
    End { id: i64 },
}

pub(crate) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    let me = client.me().await?;
    let (Command::Password { user }
    | Command::Tokens(Own { user, .. })
    | Command::Logins(Own { user, .. })) = &command;
    let user = &user.clone().unwrap_or(me.name.clone());
    match command {
        Command::Password { .. } => {
            let is_own = me.has_password && user.as_str().eq_ignore_ascii_case(me.name.as_str());
            let current_password = is_own
                .then(|| read_password("Present password: "))
                .transpose()?;
            client
                .set_password(
                    user,
                    &NewPassword {
                        password: new_password()?,
                        current_password,
                    },
                )
                .await?;
        }
        Command::Tokens(Own {
            action: None, json, ..
        }) => print_list(
            &client.tokens(user).await?,
            json,
            ["ID", "MADE", "EXPIRES", "NAME"],
            |token| {
                [
                    token.id.to_string(),
                    local(token.created_at),
                    token.expires_at.map_or("never".into(), local),
                    token.name.clone(),
                ]
            },
        )?,
        Command::Tokens(Own {
            action: Some(TokenAction::Add { name, expires }),
            json,
            ..
        }) => {
            let made = client
                .add_token(
                    user,
                    &NewToken {
                        name,
                        expires_in_s: expires,
                    },
                )
                .await?;
            if json {
                print_json(&made)?
            } else {
                writeln!(io::stdout(), "{}", made.token)?
            }
        }
        Command::Tokens(Own {
            action: Some(TokenAction::Revoke { id }),
            ..
        }) => client.revoke_token(user, id).await?,
        Command::Logins(Own {
            action: None, json, ..
        }) => print_list(
            &client.logins(user).await?,
            json,
            ["ID", "BEGAN", "FROM", "BROWSER"],
            |login| {
                [
                    login.id.to_string(),
                    local(login.created_at),
                    login.address.clone(),
                    login.browser.clone(),
                ]
            },
        )?,
        Command::Logins(Own {
            action: Some(LoginAction::End { id }),
            ..
        }) => client.end_login(user, id).await?,
    }
    Ok(())
}
