//! `skep audit`.

use skep_client::Client;
use skep_protocol::rest::{AuditEntry, AuditFilter};

use crate::output::{Clock, Table, or_blank, print_list};

#[derive(clap::Args)]
pub struct Options {
    /// Only this user's.
    #[arg(long, value_name = "USER")]
    actor: Option<String>,
    /// Only this kind, such as login_failed.
    #[arg(long)]
    action: Option<String>,
    /// Only entries that mention this text, such as the name of a user, a group or a node.
    #[arg(long, value_name = "TEXT")]
    subject: Option<String>,
    /// How many to list, at most 1000.
    #[arg(long, default_value_t = 100)]
    limit: u32,
    /// Print JSON, as the API gives it.
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let filter = AuditFilter {
        actor: options.actor,
        action: options.action,
        subject: options.subject,
        limit: Some(options.limit),
        cursor: None,
        skip: None,
    };
    let entries = client.audit(&filter).await?;
    Ok(print_list(&entries, options.json, |entries| {
        entry_table(entries, &Clock::system())
    })?)
}

fn entry_table(entries: &[AuditEntry], clock: &Clock) -> Table<4> {
    let mut table = Table::titled(["TIME", "WHO", "ACTION", ""]);
    for entry in entries {
        table.add([
            clock.format(entry.at),
            or_blank(entry.actor.as_ref()),
            entry.action.clone(),
            entry.message.clone(),
        ]);
    }
    table
}
