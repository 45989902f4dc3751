//! `skep assignments regrade`.

use std::time::Duration;

use skep_client::{AssignmentId, Client};
use skep_courses::rest::{Regrade, RegradeChange};
use skep_model::words::count;

use super::assignments::Named;
use super::grades::points;
use super::outages::through_outages;
use crate::output::{Table, print, print_json};

const POLL_INTERVAL: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub(super) struct Flags {
    #[command(flatten)]
    named: Named,
    /// Change the grades. Without this, the new results are held back.
    #[arg(long)]
    apply: bool,
    /// Throw away the results that are held back.
    #[arg(long, conflicts_with = "apply")]
    discard: bool,
}

pub(super) async fn run(client: &Client, flags: Flags, as_json: bool) -> anyhow::Result<()> {
    let id = &flags.named.assignment;
    if flags.discard {
        return Ok(client.discard_regrade(id).await?);
    }

    let mut regrade = finished_regrade(client, id).await?;
    let has_results = regrade.ready > 0;
    if flags.apply && has_results {
        regrade = client.apply_regrade(id).await?;
    }
    if as_json {
        return Ok(print_json(&regrade)?);
    }

    if !regrade.changes.is_empty() {
        print(change_table(&regrade.changes))?;
    }
    let grades = count(regrade.changes.len() as u64, "grade");
    if !has_results {
        eprintln!("skep: There are no hand-ins to grade again.");
    } else if flags.apply {
        eprintln!("skep: The regrade has changed {grades}.");
    } else {
        eprintln!("skep: The regrade would change {grades}. To apply it, add --apply.");
    }
    Ok(())
}

/// Waits for the regrade that a push or an earlier command has started, or else for a new one.
async fn finished_regrade(client: &Client, id: &AssignmentId) -> anyhow::Result<Regrade> {
    let mut regrade = client.regrade(id).await?;
    if regrade.waiting == 0 && regrade.ready == 0 {
        regrade = client.start_regrade(id).await?;
    }
    if regrade.waiting > 0 {
        eprintln!("skep: Grading {} again.", count(regrade.waiting, "hand-in"));
    }

    while regrade.waiting > 0 {
        tokio::time::sleep(POLL_INTERVAL).await;
        let ask = async || client.regrade(id).await;
        regrade = through_outages("The regrade carries on", Duration::MAX, ask).await?;
    }
    Ok(regrade)
}

fn change_table(changes: &[RegradeChange]) -> Table<3> {
    let mut table = Table::titled(["USER", "BEFORE", "AFTER"]);
    for change in changes {
        table.add([
            change.user.to_string(),
            points(change.before),
            points(change.after),
        ]);
    }
    table
}
