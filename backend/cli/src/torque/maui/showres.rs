//! `showres`. Maui calls a job's booking a reservation too.

use skep_client::Client;
use skep_model::{NodeName, Timestamp};
use skep_protocol::rest::Timeline;

use super::from_now;
use crate::output::{Clock, Table, join_with, print};
use crate::torque::hms;

#[derive(clap::Args)]
pub struct Options {
    /// Only this job or reservation.
    name: Option<String>,
    /// With the nodes' names.
    #[arg(short = 'n')]
    nodes: bool,
}

/// A job's booking, or the next window of a reservation.
struct Row {
    name: String,
    kind: &'static str,
    state: &'static str,
    start: Timestamp,
    end: Timestamp,
    nodes: Vec<NodeName>,
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let mut rows = rows(client.timeline().await?);
    if let Some(name) = &options.name {
        rows.retain(|row| row.name == name.trim_end_matches(".skep"));
    }
    Ok(print(table(rows, options.nodes, &Clock::system()))?)
}

pub(super) async fn print_for_node(client: &Client, node: &NodeName) -> anyhow::Result<()> {
    let mut rows = rows(client.timeline().await?);
    rows.retain(|row| row.nodes.contains(node));
    Ok(print(table(rows, false, &Clock::system()))?)
}

fn rows(timeline: Timeline) -> Vec<Row> {
    let mut rows = Vec::new();
    for job in timeline.jobs {
        rows.push(Row {
            name: job.id.to_string(),
            kind: "Job",
            state: if job.planned { "I" } else { "R" },
            start: job.start,
            end: job.end,
            nodes: job.nodes.into_iter().map(|node| node.name).collect(),
        });
    }
    for reservation in timeline.reservations {
        let Some(window) = reservation.windows.first() else {
            continue;
        };
        rows.push(Row {
            name: reservation.name.to_string(),
            kind: if reservation.maintenance {
                "System"
            } else {
                "User"
            },
            state: "-",
            start: window.start,
            end: window.end,
            nodes: reservation.nodes,
        });
    }
    rows
}

fn table(rows: Vec<Row>, with_node_names: bool, clock: &Clock) -> Table<8> {
    let mut table = Table::titled([
        "ReservationID",
        "Type",
        "S",
        "Start",
        "End",
        "Duration",
        "Nodes",
        "StartTime",
    ]);
    for row in rows {
        let nodes = if with_node_names {
            join_with(",", &row.nodes)
        } else {
            row.nodes.len().to_string()
        };
        table.add([
            row.name,
            row.kind.into(),
            row.state.into(),
            from_now(row.start, clock),
            from_now(row.end, clock),
            hms(row.end.since(row.start).as_secs()),
            nodes,
            clock.format(row.start),
        ]);
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{clock, timeline};

    #[test]
    fn bookings_and_reservations() {
        insta::assert_snapshot!(table(rows(timeline()), true, &clock()));
    }
}
