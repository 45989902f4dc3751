//! Commands about users, the audit log and the notice.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;
use skep_client::Client;
use skep_model::words::{join, mebibytes};
use skep_model::{Email, Invalid, Role, UserName, parse_memory_mb};
use skep_protocol::rest::{AuditFilter, Import, ImportOptions, NewUser, PasswordLink, UserChange};

use crate::listing::{local, print_json, print_list, print_table, print_titled, text};
use crate::login::new_password;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List, add, import and change users (for admins)
    Users {
        #[command(subcommand)]
        action: Option<Action>,
        /// Print JSON, as the API gives it
        #[arg(long, global = true)]
        json: bool,
    },
    /// List logins and what admins have done, newest first (for admins)
    Audit {
        /// Only this user's
        #[arg(long, value_name = "USER")]
        actor: Option<String>,
        /// Only this kind, such as login_failed
        #[arg(long)]
        action: Option<String>,
        /// Only entries that mention this text, such as the name of a user, a group or a node
        #[arg(long, value_name = "TEXT")]
        subject: Option<String>,
        /// How many to list, at most 1000
        #[arg(long, default_value_t = 100)]
        limit: u32,
        /// Print JSON, as the API gives it
        #[arg(long)]
        json: bool,
    },
    /// Show the notice that is on every page
    Notice {
        /// Put this up in its place, or with "" take it down (for admins)
        text: Option<String>,
    },
}

// Named, since clap gives Option a meaning of its own.
type Address = Option<Email>;
type Quota = Option<u32>;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Add one, and print the link with which they choose a password
    Add {
        name: String,
        /// The link is also mailed there
        #[arg(long)]
        email: Option<Email>,
        /// user or admin
        #[arg(long, default_value_t)]
        role: Role,
        /// In place of a link, ask for the password or read it from standard input
        #[arg(long)]
        password: bool,
    },
    /// Change what is given. Users may change their own address
    Set {
        name: UserName,
        /// Empty for none
        #[arg(long, value_parser = |text: &str| (!text.is_empty()).then(|| text.parse::<Email>()).transpose())]
        email: Option<Address>,
        /// user or admin
        #[arg(long)]
        role: Option<Role>,
        /// For all that they store, such as 10G; empty for the cluster's
        #[arg(long, value_name = "SIZE", value_parser = parse_quota)]
        quota: Option<Quota>,
        /// Their part of the cluster against the others in their group
        #[arg(long, value_name = "N")]
        shares: Option<u32>,
    },
    /// End their logins and tokens, and let them in no more. Their jobs go on
    Disable { name: UserName },
    /// Let them in again
    Enable { name: UserName },
    /// Untie them from their entry in the directory, so that the next entry with their name gets the account
    Unlink { name: UserName },
    /// Print a link with which they choose a new password
    Reset { name: UserName },
    /// Delete one who has had no jobs
    Delete { name: UserName },
    /// Add those in a CSV file, and print their links as CSV
    Import {
        file: PathBuf,
        /// Put all of them in this group
        #[arg(long)]
        group: Option<String>,
        /// Show what would be done, and stop
        #[arg(long)]
        dry_run: bool,
        /// Make new links for those who were invited before, and have not chosen a password yet
        #[arg(long)]
        renew_links: bool,
    },
}

fn parse_quota(text: &str) -> Result<Quota, Invalid> {
    (!text.is_empty())
        .then(|| Ok(parse_memory_mb(text)?.try_into().unwrap_or(u32::MAX)))
        .transpose()
}

pub(crate) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Users {
            action: Some(action),
            json,
        } => act(client, action, json).await?,
        Command::Users { action: None, json } => {
            print_list(
                &client.users().await?,
                json,
                [
                    "USER",
                    "ROLE",
                    "STATE",
                    "SOURCE",
                    "EMAIL",
                    "GROUPS",
                    "SHARES",
                    "QUOTA",
                    "LAST LOGIN",
                ],
                |user| {
                    let quota = text(user.home_quota_mb.map(|quota| mebibytes(quota.into())));
                    let email = text(user.email.as_ref());
                    let last_login = text(user.last_login_at.map(local));
                    [
                        user.name.to_string(),
                        user.role.to_string(),
                        user.scheduling().into(),
                        user.source.to_string(),
                        email,
                        join(&user.groups),
                        user.shares.to_string(),
                        quota,
                        last_login,
                    ]
                },
            )?;
        }
        Command::Audit {
            actor,
            action,
            subject,
            limit,
            json,
        } => {
            let entries = client
                .audit(&AuditFilter {
                    actor,
                    action,
                    limit: Some(limit),
                    cursor: None,
                    subject,
                    skip: None,
                })
                .await?;
            print_list(&entries, json, ["TIME", "WHO", "ACTION", ""], |entry| {
                [
                    local(entry.at),
                    text(entry.actor.as_ref()),
                    entry.action.clone(),
                    entry.message.clone(),
                ]
            })?;
        }
        Command::Notice { text: Some(text) } => client.set_notice(text).await?,
        Command::Notice { text: None } => print_table([[client.notice().await?.text]])?,
    }
    Ok(())
}

async fn act(client: &Client, action: Action, json: bool) -> anyhow::Result<()> {
    let set_disabled = async |name, is_disabled| {
        client
            .change_user(
                &name,
                &UserChange {
                    disabled: Some(is_disabled),
                    ..Default::default()
                },
            )
            .await
            .map(drop)
    };
    match action {
        Action::Add {
            name,
            email,
            role,
            password,
        } => {
            let user = client
                .add_user(&NewUser {
                    name,
                    email,
                    role,
                    password: password.then(new_password).transpose()?,
                })
                .await?;
            if json {
                print_json(&user)?
            } else {
                user.link.iter().try_for_each(print_link)?
            }
        }
        Action::Set {
            name,
            email,
            role,
            quota,
            shares,
        } => {
            let change = UserChange {
                email,
                role,
                home_quota_mb: quota,
                shares,
                ..UserChange::default()
            };
            if let Some(link) = client.change_user(&name, &change).await?.link {
                eprintln!("The link that went to the earlier address no longer works.");
                print_link(&link)?;
            }
        }
        Action::Disable { name } => set_disabled(name, true).await?,
        Action::Unlink { name } => {
            client
                .change_user(
                    &name,
                    &UserChange {
                        unlink: true,
                        ..Default::default()
                    },
                )
                .await?;
        }
        Action::Enable { name } => set_disabled(name, false).await?,
        Action::Reset { name } if json => print_json(&client.add_password_link(&name).await?)?,
        Action::Reset { name } => {
            print_link(&client.add_password_link(&name).await?)?;
            eprintln!(
                "Their password, logins and tokens work until it is used. To end them now, disable the user."
            );
        }
        Action::Delete { name } => client.delete_user(&name).await?,
        Action::Import {
            file,
            group,
            dry_run,
            renew_links,
        } => {
            let csv =
                std::fs::read(&file).with_context(|| format!("Cannot read {}", file.display()))?;
            let import = client
                .import_users(
                    csv,
                    &ImportOptions {
                        dry_run,
                        group,
                        renew_links,
                    },
                )
                .await?;
            if json {
                print_json(&import)?
            } else {
                print_import(&import, dry_run)?
            }
        }
    }
    Ok(())
}

fn print_link(link: &PasswordLink) -> io::Result<()> {
    eprintln!(
        "{} It works once, until {}.",
        if link.mailed {
            "This link is being mailed to them."
        } else {
            "Give them this link."
        },
        local(link.expires_at)
    );
    writeln!(io::stdout(), "{}", link.url)
}

fn print_import(import: &Import, is_preview: bool) -> io::Result<()> {
    if !import.ignored_columns.is_empty() {
        eprintln!(
            "These columns are not used: {}.",
            join(&import.ignored_columns).escape_debug()
        );
    }
    for note in &import.notes {
        eprintln!("{}", note.replace(char::is_control, " "));
    }
    if is_preview {
        let rows = import.items.iter().map(|user| {
            [
                user.line.to_string(),
                user.name.to_string(),
                user.scheduling().into(),
                user.role.to_string(),
                text(user.email.as_ref()),
                join(&user.groups),
            ]
        });
        return print_titled(["LINE", "USER", "", "ROLE", "EMAIL", "JOINS"], rows);
    }
    eprintln!("Added {}.", import.added());
    write!(io::stdout(), "{}", import.links_as_csv())
}
