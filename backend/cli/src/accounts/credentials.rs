//! The commands about your own password, tokens and logins. An admin may name another user.

use skep_client::Client;
use skep_model::{UserName, parse_duration};
use skep_protocol::rest::{BrowserLogin, NewPassword, NewToken, Token, User};

use super::prompt::{new_password, read_password};
use crate::output::{Clock, Table, print, print_json, print_list};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Change your password. The present and the new one are asked for, or read from standard
    /// input.
    Password {
        /// Another user's, for which only the new one is needed (for admins).
        #[arg(long, value_name = "USER")]
        user: Option<UserName>,
    },
    /// List, add and revoke your API tokens.
    Tokens(Options<TokenCommand>),
    /// List and end your browser logins.
    Logins(Options<LoginCommand>),
}

#[derive(clap::Args)]
pub struct Options<S: clap::Subcommand> {
    #[command(subcommand)]
    command: Option<S>,
    /// Another user's (for admins).
    #[arg(long, global = true, value_name = "USER")]
    user: Option<UserName>,
    /// Print JSON, as the API gives it.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// Make one, and print it.
    Add {
        /// What it is for, such as laptop.
        name: String,
        /// How long it lasts, such as 90d [default: until it is revoked].
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        expires: Option<u32>,
    },
    /// Make one stop working.
    Revoke { id: i64 },
}

#[derive(clap::Subcommand)]
pub enum LoginCommand {
    /// Log that browser out.
    End { id: i64 },
}

pub(super) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    let me = client.me().await?;
    match command {
        Command::Password { user } => change_password(client, me, user).await,
        Command::Tokens(options) => manage_tokens(client, me, options).await,
        Command::Logins(options) => manage_logins(client, me, options).await,
    }
}

async fn change_password(client: &Client, me: User, user: Option<UserName>) -> anyhow::Result<()> {
    let user = user.unwrap_or(me.name.clone());
    let is_own = user.as_str().eq_ignore_ascii_case(me.name.as_str());
    let current_password = if is_own && me.has_password {
        Some(read_password("Present password: ")?)
    } else {
        None
    };

    let request = NewPassword {
        password: new_password()?,
        current_password,
    };
    client.set_password(&user, &request).await?;
    Ok(())
}

async fn manage_tokens(
    client: &Client,
    me: User,
    options: Options<TokenCommand>,
) -> anyhow::Result<()> {
    let user = options.user.unwrap_or(me.name);
    match options.command {
        None => print_list(&client.tokens(&user).await?, options.json, |tokens| {
            token_table(tokens, &Clock::system())
        })?,
        Some(TokenCommand::Add { name, expires }) => {
            let request = NewToken {
                name,
                expires_in_s: expires,
            };
            let created = client.add_token(&user, &request).await?;
            if options.json {
                print_json(&created)?;
            } else {
                print(created.token)?;
            }
        }
        Some(TokenCommand::Revoke { id }) => client.revoke_token(&user, id).await?,
    }
    Ok(())
}

async fn manage_logins(
    client: &Client,
    me: User,
    options: Options<LoginCommand>,
) -> anyhow::Result<()> {
    let user = options.user.unwrap_or(me.name);
    match options.command {
        None => print_list(&client.logins(&user).await?, options.json, |logins| {
            login_table(logins, &Clock::system())
        })?,
        Some(LoginCommand::End { id }) => client.end_login(&user, id).await?,
    }
    Ok(())
}

fn token_table(tokens: &[Token], clock: &Clock) -> Table<4> {
    let mut table = Table::titled(["ID", "MADE", "EXPIRES", "NAME"]);
    for token in tokens {
        table.add([
            token.id.to_string(),
            clock.format(token.created_at),
            clock.format_or(token.expires_at, "never"),
            token.name.clone(),
        ]);
    }
    table
}

fn login_table(logins: &[BrowserLogin], clock: &Clock) -> Table<4> {
    let mut table = Table::titled(["ID", "BEGAN", "FROM", "BROWSER"]);
    for login in logins {
        table.add([
            login.id.to_string(),
            clock.format(login.created_at),
            login.address.clone(),
            login.browser.clone(),
        ]);
    }
    table
}
