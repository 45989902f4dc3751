//! `skep nodes`.

use bytesize::ByteSize;
use futures_util::future::try_join_all;
use skep_client::Client;
use skep_model::words::{join, mebibytes};
use skep_model::{Health, NodeName};
use skep_protocol::rest::{Node, NodeEvent};

use crate::advice::with_force_advice;
use crate::output::{Clock, Facts, Table, join_with, or_blank, print, print_json, print_list};

const MAX_EVENTS_SHOWN: usize = 10;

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
    /// Show a node's health, hardware and latest events.
    Show { node: NodeName },
    /// Give nodes no more jobs. Those that they have go on.
    Drain {
        #[arg(required = true)]
        nodes: Vec<NodeName>,
        /// Why they are drained, which every user sees.
        #[arg(short, long)]
        reason: String,
    },
    /// Give drained nodes jobs again.
    Resume {
        #[arg(required = true)]
        nodes: Vec<NodeName>,
    },
    /// Withdraw a node's credential. Its running jobs fail.
    Revoke { node: NodeName },
    /// Forget a node that has no job, with its credential and its history.
    Remove {
        node: NodeName,
        /// Even if that leaves a queue, a reservation or a job without nodes.
        #[arg(long)]
        force: bool,
    },
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    match options.command {
        None => print_list(&client.nodes().await?, options.json, node_table)?,
        Some(Command::Show { node }) => show(client, &node, options.json).await?,
        Some(Command::Drain { nodes, reason }) => drain(client, &nodes, &reason).await?,
        Some(Command::Resume { nodes }) => resume(client, &nodes).await?,
        Some(Command::Revoke { node }) => client.revoke_node(&node).await?,
        Some(Command::Remove { node, force }) => {
            client
                .remove_node(&node, force)
                .await
                .map_err(with_force_advice)?;
        }
    }
    Ok(())
}

async fn show(client: &Client, name: &NodeName, as_json: bool) -> anyhow::Result<()> {
    let node = client.node(name).await?;
    if as_json {
        return Ok(print_json(&node)?);
    }
    let events = client.node_events(name).await?;
    Ok(print(node_facts(&node, &events.items, &Clock::system()))?)
}

pub(crate) async fn drain(client: &Client, nodes: &[NodeName], reason: &str) -> anyhow::Result<()> {
    check_all_exist(client, nodes).await?;
    for node in nodes {
        client.drain_node(node, reason.to_owned()).await?;
    }
    Ok(())
}

pub(crate) async fn resume(client: &Client, nodes: &[NodeName]) -> anyhow::Result<()> {
    check_all_exist(client, nodes).await?;
    for node in nodes {
        if let Some(reason) = client.resume_node(node).await?.reason {
            eprintln!("skep: {node} still takes no jobs. {reason:?}");
        }
    }
    Ok(())
}

/// This comes first, so that a slip in one name changes none of the nodes.
async fn check_all_exist(client: &Client, nodes: &[NodeName]) -> anyhow::Result<()> {
    try_join_all(nodes.iter().map(|node| client.node(node))).await?;
    Ok(())
}

fn node_table(nodes: &[Node]) -> Table<10> {
    let mut table = Table::titled([
        "NODE", "STATE", "CORES", "GPUS", "CPU", "LOAD", "MEMORY", "LABELS", "MPI", "",
    ]);
    for node in nodes {
        let health = node.health.as_ref();
        table.add([
            node.name.to_string(),
            node.state.to_string(),
            cores_booked(node),
            join(
                node.gpu_models
                    .iter()
                    .map(|gpus| format!("{}/{} {}", gpus.in_use, gpus.count, gpus.model)),
            ),
            or_blank(health.map(cpu)),
            or_blank(health.map(load)),
            or_blank(health.map(memory)),
            join(&node.labels),
            mpi_names(node),
            remarks(node),
        ]);
    }
    table.hide_if_empty("GPUS");
    table
}

fn node_facts(node: &Node, events: &[NodeEvent], clock: &Clock) -> Facts {
    let mut facts = Facts::new();
    facts.add("Node", &node.name);
    facts.add("State", node.state);
    facts.add("Remarks", remarks(node));
    facts.add("Cores booked", cores_booked(node));

    if let Some(health) = &node.health {
        facts.add("CPU", cpu(health));
        facts.add("Load", load(health));
        facts.add("Memory", memory(health));
        facts.add("Swap", used_of(health.swap_used_mb, health.swap_total_mb));
        facts.add("Disk", disk(health));
        facts.add("Network", network(health));
        if let Some(degrees) = health.temperature_c {
            facts.add("Temperature", format!("{degrees:.0} °C"));
        }
    }

    facts.add(
        "Processor",
        format!("{} ({})", node.processor, node.toolchain.arch),
    );
    let cards = node
        .gpus
        .iter()
        .enumerate()
        .map(|(index, card)| format!("{index}: {} ({})", card.describe(), card.id));
    facts.add("GPUs", join_with("\n", cards));
    facts.add_optional("CUDA", node.toolchain.cuda.as_ref());
    facts.add("System", &node.system);
    facts.add("Labels", join(&node.labels));
    facts.add("MPI", mpi_names(node));

    let event_lines = events
        .iter()
        .take(MAX_EVENTS_SHOWN)
        .map(|event| format!("{}  {}", clock.format(event.at), event.message));
    facts.add("Events", join_with("\n", event_lines));
    facts
}

fn cores_booked(node: &Node) -> String {
    format!("{}/{}", node.cores_in_use, node.cores)
}

fn mpi_names(node: &Node) -> String {
    join_with(" ", node.toolchain.mpis.iter().map(|mpi| &mpi.name))
}

fn remarks(node: &Node) -> String {
    join_with("\n", node.reason.iter().chain(&node.unenforced))
}

fn cpu(health: &Health) -> String {
    format!("{:.0}%", health.cpu * 100.0)
}

fn load(health: &Health) -> String {
    format!("{:.2}", health.load)
}

fn memory(health: &Health) -> String {
    used_of(health.memory_used_mb, health.memory_total_mb)
}

fn disk(health: &Health) -> String {
    format!(
        "{}; {}/s read, {}/s written",
        used_of(health.disk_used_mb, health.disk_total_mb),
        ByteSize(health.disk_read_bytes_per_s),
        ByteSize(health.disk_write_bytes_per_s)
    )
}

fn network(health: &Health) -> String {
    format!(
        "{}/s in, {}/s out",
        ByteSize(health.network_in_bytes_per_s),
        ByteSize(health.network_out_bytes_per_s)
    )
}

fn used_of(used_mb: u64, total_mb: u64) -> String {
    format!("{} of {}", mebibytes(used_mb), mebibytes(total_mb))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{clock, node, parse};

    #[test]
    fn the_list_of_nodes() {
        insta::assert_snapshot!(node_table(&[node()]));
    }

    #[test]
    fn one_node() {
        let event = parse(json!({"at": "2027-01-05T08:00:00.000Z", "message": "It joined."}));
        insta::assert_snapshot!(node_facts(&node(), &[event], &clock()));
    }
}
