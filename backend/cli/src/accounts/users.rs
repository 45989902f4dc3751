//! `skep users`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;
use skep_client::Client;
use skep_model::words::{join, mebibytes};
use skep_model::{Email, Invalid, Role, UserName, parse_memory_mb};
use skep_protocol::rest::{
    ImportOptions, ImportedUser, NewIdentity, NewUser, PasswordLink, User, UserChange,
};

use super::prompt::new_password;
use crate::output::{Clock, Table, or_blank, print, print_json, print_list};

// These aliases hide `Option` from clap, so that an empty value differs from a missing flag.
type OptionalEmail = Option<Email>;
type Quota = Option<u32>;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print JSON, as the API gives it.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add one, and print the link with which they choose a password.
    Add(AddFlags),
    /// Change what is given. Users may change their own address.
    Set(SetFlags),
    /// End their logins and tokens, and let them in no more. Their jobs go on.
    Disable { name: UserName },
    /// Let them in again.
    Enable { name: UserName },
    /// Have them log in through single sign-on, in place of a password.
    Link {
        name: UserName,
        /// The provider's id of them. Without it, the account goes to the first login with its
        /// confirmed address, or with its name if names are trusted.
        #[arg(long, value_name = "SUB")]
        subject: Option<String>,
    },
    /// Untie them from single sign-on, which leaves a local account without a password. Or untie
    /// them from the directory, so that the next entry with their name gets the account.
    Unlink { name: UserName },
    /// Print a link with which they choose a new password.
    Reset { name: UserName },
    /// Delete one who has had no jobs.
    Delete { name: UserName },
    /// Add those in a CSV file, and print their links as CSV.
    Import(ImportFlags),
}

#[derive(clap::Args)]
struct AddFlags {
    name: String,
    /// Their address, to which the link is also mailed.
    #[arg(long)]
    email: Option<Email>,
    /// user or admin.
    #[arg(long, default_value_t)]
    role: Role,
    /// In place of a link, ask for the password or read it from standard input.
    #[arg(long)]
    password: bool,
}

#[derive(clap::Args)]
struct SetFlags {
    name: UserName,
    /// Their address; empty for none.
    #[arg(long, value_parser = parse_optional_email)]
    email: Option<OptionalEmail>,
    /// user or admin.
    #[arg(long)]
    role: Option<Role>,
    /// For all that they store, such as 10G; empty for the cluster's.
    #[arg(long, value_name = "SIZE", value_parser = parse_quota)]
    quota: Option<Quota>,
    /// Their part of the cluster against the others in their group.
    #[arg(long, value_name = "N")]
    shares: Option<u32>,
}

#[derive(clap::Args)]
struct ImportFlags {
    file: PathBuf,
    /// Put all of them in this group.
    #[arg(long)]
    group: Option<String>,
    /// Show what would be done, and stop.
    #[arg(long)]
    dry_run: bool,
    /// Make new links for those who were invited before, and have not chosen a password yet.
    #[arg(long)]
    renew_links: bool,
}

fn parse_optional_email(text: &str) -> Result<OptionalEmail, Invalid> {
    if text.is_empty() {
        return Ok(None);
    }
    text.parse().map(Some)
}

fn parse_quota(text: &str) -> Result<Quota, Invalid> {
    if text.is_empty() {
        return Ok(None);
    }
    Ok(Some(parse_memory_mb(text)?.try_into().unwrap_or(u32::MAX)))
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let as_json = options.json;
    let Some(command) = options.command else {
        let users = client.users().await?;
        return Ok(print_list(&users, as_json, |users| {
            user_table(users, &Clock::system())
        })?);
    };
    match command {
        Command::Add(flags) => add(client, flags, as_json).await,
        Command::Set(flags) => set(client, flags).await,
        Command::Disable { name } => set_disabled(client, &name, true).await,
        Command::Enable { name } => set_disabled(client, &name, false).await,
        Command::Link { name, subject } => link(client, &name, subject, as_json).await,
        Command::Unlink { name } => unlink(client, &name).await,
        Command::Reset { name } => reset_password(client, &name, as_json).await,
        Command::Delete { name } => Ok(client.delete_user(&name).await?),
        Command::Import(flags) => import(client, flags, as_json).await,
    }
}

async fn add(client: &Client, flags: AddFlags, as_json: bool) -> anyhow::Result<()> {
    let password = if flags.password {
        Some(new_password()?)
    } else {
        None
    };
    let request = NewUser {
        name: flags.name,
        email: flags.email,
        role: flags.role,
        password,
    };
    let user = client.add_user(&request).await?;

    if as_json {
        print_json(&user)?;
    } else if let Some(link) = &user.link {
        print_link(link)?;
    }
    Ok(())
}

async fn set(client: &Client, flags: SetFlags) -> anyhow::Result<()> {
    let change = UserChange {
        email: flags.email,
        role: flags.role,
        home_quota_mb: flags.quota,
        shares: flags.shares,
        ..UserChange::default()
    };
    if let Some(link) = client.change_user(&flags.name, &change).await?.link {
        eprintln!("The link that went to the earlier address no longer works.");
        print_link(&link)?;
    }
    Ok(())
}

async fn set_disabled(client: &Client, name: &UserName, is_disabled: bool) -> anyhow::Result<()> {
    let change = UserChange {
        disabled: Some(is_disabled),
        ..UserChange::default()
    };
    client.change_user(name, &change).await?;
    Ok(())
}

async fn link(
    client: &Client,
    name: &UserName,
    subject: Option<String>,
    as_json: bool,
) -> anyhow::Result<()> {
    let user = client.link_user(name, &NewIdentity { subject }).await?;
    if as_json {
        print_json(&user)?;
    } else if user.identity.is_none() {
        eprintln!("{name} waits for a first login through single sign-on.");
    }
    Ok(())
}

async fn unlink(client: &Client, name: &UserName) -> anyhow::Result<()> {
    let change = UserChange {
        unlink: true,
        ..UserChange::default()
    };
    client.change_user(name, &change).await?;
    Ok(())
}

async fn reset_password(client: &Client, name: &UserName, as_json: bool) -> anyhow::Result<()> {
    let link = client.add_password_link(name).await?;
    if as_json {
        return Ok(print_json(&link)?);
    }
    print_link(&link)?;
    eprintln!(
        "Their password, logins and tokens work until it is used. \
         To end them now, disable the user."
    );
    Ok(())
}

async fn import(client: &Client, flags: ImportFlags, as_json: bool) -> anyhow::Result<()> {
    let csv = std::fs::read(&flags.file)
        .with_context(|| format!("Cannot read {}", flags.file.display()))?;
    let options = ImportOptions {
        dry_run: flags.dry_run,
        group: flags.group,
        renew_links: flags.renew_links,
    };
    let import = client.import_users(csv, &options).await?;
    if as_json {
        return Ok(print_json(&import)?);
    }

    if !import.ignored_columns.is_empty() {
        let columns = join(&import.ignored_columns);
        eprintln!("These columns are not used: {}.", columns.escape_debug());
    }
    for note in &import.notes {
        eprintln!("{}", note.replace(char::is_control, " "));
    }

    if options.dry_run {
        print(import_table(&import.items))?;
    } else {
        eprintln!("Added {}.", import.added());
        write!(io::stdout(), "{}", import.links_as_csv())?;
    }
    Ok(())
}

fn print_link(link: &PasswordLink) -> io::Result<()> {
    let delivery = if link.mailed {
        "This link is being mailed to them."
    } else {
        "Give them this link."
    };
    let expiry = Clock::system().format(link.expires_at);
    eprintln!("{delivery} It works once, until {expiry}.");
    print(&link.url)
}

fn user_table(users: &[User], clock: &Clock) -> Table<9> {
    let mut table = Table::titled([
        "USER",
        "ROLE",
        "STATE",
        "SOURCE",
        "EMAIL",
        "GROUPS",
        "SHARES",
        "QUOTA",
        "LAST LOGIN",
    ]);
    for user in users {
        table.add([
            user.name.to_string(),
            user.role.to_string(),
            user.status().into(),
            user.source.to_string(),
            or_blank(user.email.as_ref()),
            join(&user.groups),
            user.shares.to_string(),
            or_blank(user.home_quota_mb.map(|quota| mebibytes(quota.into()))),
            clock.format_or(user.last_login_at, ""),
        ]);
    }
    table
}

fn import_table(users: &[ImportedUser]) -> Table<6> {
    let mut table = Table::titled(["LINE", "USER", "", "ROLE", "EMAIL", "JOINS"]);
    for user in users {
        table.add([
            user.line.to_string(),
            user.name.to_string(),
            user.status().into(),
            user.role.to_string(),
            or_blank(user.email.as_ref()),
            join(&user.groups),
        ]);
    }
    table
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{clock, parse};

    #[test]
    fn the_list_of_users() {
        let ada = parse(json!({
            "name": "ada", "role": "admin", "source": "local", "email": "ada@example.org",
            "disabled": false, "has_password": true, "groups": ["physics"], "shares": 1,
            "home_quota_mb": 2048, "last_login_at": "2027-01-05T08:00:00.000Z",
        }));
        insta::assert_snapshot!(user_table(&[ada], &clock()));
    }
}
