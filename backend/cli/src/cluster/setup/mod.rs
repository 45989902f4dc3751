//! The commands about queues, groups, reservations and labels.
//!
//! The API replaces a whole queue, group or reservation. So `set` fetches the present one, changes
//! only what its flags give, and sends the result.

mod groups;
mod queues;
mod reservations;

use std::fmt::Display;

use skep_client::{Client, Configurable, Error};
use skep_model::{Name, NodeName, UserName};
use skep_protocol::rest::{Changed, List};

use self::groups::GroupFlags;
use self::queues::QueueFlags;
use self::reservations::ReservationFlags;
use crate::advice::with_force_advice;
use crate::output::{Clock, print_list};

// These aliases hide `Vec` from clap, which would otherwise make the flag one that is repeated.
type Names = Vec<Name>;
type UserNames = Vec<UserName>;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List queues; admins also set and delete them.
    Queues(Options<QueueFlags>),
    /// List your groups; admins also set and delete them.
    Groups(Options<GroupFlags>),
    /// List reservations and maintenance windows; admins also set and delete them.
    Reservations(Options<ReservationFlags>),
    /// Give a node these labels, in place of those that it has (for admins).
    Label {
        node: NodeName,
        #[arg(value_delimiter = ',')]
        labels: Vec<Name>,
        /// Even if that affects jobs.
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
pub struct Options<F: clap::Args> {
    #[command(subcommand)]
    edit: Option<Edit<F>>,
    /// Print the list as JSON, as the API gives it.
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Edit<F: clap::Args> {
    /// Make one, or change what is given. An empty value takes a list or a limit away.
    Set {
        name: Name,
        #[command(flatten)]
        flags: F,
        /// Even if that affects jobs.
        #[arg(long)]
        force: bool,
    },
    /// Delete one.
    Delete {
        name: Name,
        /// Even if that affects jobs.
        #[arg(long)]
        force: bool,
    },
}

/// The flags of `set` for one kind of item in the setup.
trait SetFlags: clap::Args {
    type Item: Configurable;

    /// Returns the item as the flags change it, or a new one if there is none of that name yet.
    fn apply(self, name: Name, existing: Option<Self::Item>) -> anyhow::Result<Self::Item>;
}

pub(super) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Queues(options) => manage(client, options, queues::table).await,
        Command::Groups(options) => manage(client, options, groups::table).await,
        Command::Reservations(options) => {
            manage(client, options, |all| {
                reservations::table(all, &Clock::system())
            })
            .await
        }
        Command::Label {
            node,
            labels,
            force,
        } => report(client.label(&node, labels, force).await),
    }
}

async fn manage<F: SetFlags, D: Display>(
    client: &Client,
    options: Options<F>,
    lay_out: impl FnOnce(&[F::Item]) -> D,
) -> anyhow::Result<()> {
    let items = client.all::<F::Item>().await?;
    match options.edit {
        None => Ok(print_list(&List::from(items), options.json, lay_out)?),
        Some(Edit::Set { name, flags, force }) => {
            let existing = items.into_iter().find(|item| *item.name() == name);
            let item = flags.apply(name, existing)?;
            report(client.put(&item, force).await)
        }
        Some(Edit::Delete { name, force }) => report(client.remove::<F::Item>(&name, force).await),
    }
}

/// Tells the user which jobs a change has affected, or would affect.
fn report(answer: Result<Changed, Error>) -> anyhow::Result<()> {
    for job in answer.map_err(with_force_advice)?.affected {
        eprintln!("skep: {job}");
    }
    Ok(())
}
