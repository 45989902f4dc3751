//! `skep environments`.

mod create;
mod listing;

use std::process::ExitCode;

use anyhow::{Context, ensure};
use skep_client::Client;
use skep_protocol::rest::{Audience, Environment};

use crate::output::{Clock, print, print_json};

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
    /// Build an environment, for "skep run --environment NAME"; exits 0 only if it is built.
    Create(create::Options),
    /// List your environments and the published ones.
    List,
    /// Show an environment, with the exact versions of its packages.
    Show {
        /// Its name, or its number in the list.
        name: String,
    },
    /// Let your courses use an environment (for teachers), or everybody (for admins).
    Publish { name: String },
    /// Make a published environment its owner's alone.
    Withdraw { name: String },
    /// Delete an environment. Jobs that were given it keep it.
    Delete {
        /// Its name, or its number in the list.
        name: String,
    },
}

pub(crate) async fn run(client: &Client, options: Options) -> anyhow::Result<ExitCode> {
    let as_json = options.json;
    match options.command.unwrap_or(Command::List) {
        Command::Create(options) => return create::run(client, options, as_json).await,
        Command::List => {
            let environments = client.environments().await?;
            if as_json {
                print_json(&environments)?;
            } else if environments.items.is_empty() {
                eprintln!(
                    "No environments. Make one with: skep environments create lab numpy matplotlib"
                );
            } else {
                print(listing::table(&environments.items))?;
            }
        }
        Command::Show { name } => {
            let environment = client.environment(find(client, &name).await?).await?;
            if as_json {
                print_json(&environment)?;
            } else {
                print(listing::describe(&environment, &Clock::system()))?;
            }
        }
        Command::Publish { name } => publish(client, &name, true, as_json).await?,
        Command::Withdraw { name } => publish(client, &name, false, as_json).await?,
        Command::Delete { name } => {
            let id = find(client, &name).await?;
            client.delete_environment(id).await?;
            eprintln!(
                "\"{name}\" is deleted. Its space is freed once the jobs that have it are deleted too."
            );
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn publish(
    client: &Client,
    name: &str,
    published: bool,
    as_json: bool,
) -> anyhow::Result<()> {
    let environment = client
        .publish_environment(find(client, name).await?, published)
        .await?;
    if as_json {
        return Ok(print_json(&environment)?);
    }
    let users = match environment.published_to {
        Some(Audience::Everybody) => "Everybody",
        Some(Audience::Courses) => "The members of your courses",
        None => "Only its owner",
    };
    eprintln!("{users} may now use \"{name}\".");
    Ok(())
}

/// Returns the id of the environment that `NAME`, `OWNER/NAME` or a number means. The user's own
/// comes before a published one of the same name.
async fn find(client: &Client, text: &str) -> anyhow::Result<i64> {
    let (me, all) = tokio::try_join!(client.me(), client.environments())?;
    let (owner, name) = match text.split_once('/') {
        Some((owner, name)) => (Some(owner), name),
        None => (None, text),
    };
    let is_meant = |environment: &&Environment| {
        environment
            .name
            .as_ref()
            .is_some_and(|own| own.as_str() == name)
            && owner.is_none_or(|owner| environment.owner.as_str() == owner)
    };
    let named: Vec<&Environment> = all.items.iter().filter(is_meant).collect();

    let own = named
        .iter()
        .filter(|environment| environment.owner == me.name);
    if let Some(newest) = own.map(|environment| environment.id).max() {
        return Ok(newest);
    }
    let Some(first) = named.first() else {
        return text.parse().ok().with_context(|| {
            format!("There is no environment \"{text}\". See: skep environments list")
        });
    };
    // The list has the admin's before any teacher's, and that is the one which a job gets.
    let is_clear = first.published_to == Some(Audience::Everybody)
        || named.iter().all(|other| other.owner == first.owner);
    ensure!(
        is_clear,
        "Several users have published \"{name}\". Say whose, as in {}/{name}.",
        first.owner
    );
    Ok(first.id)
}
