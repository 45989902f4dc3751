//! Commands about nodes and join tokens.

use std::io::{self, Write};

use skep_client::Client;
use skep_model::words::{join, mebibytes};
use skep_model::{Health, NodeName, parse_duration};
use skep_protocol::rest::{NewJoinToken, Node, NodeEvent};

use crate::listing::{local, print_facts, print_json, print_list, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List nodes; admins also drain, resume, revoke and remove them
    Nodes {
        #[command(subcommand)]
        action: Option<Action>,
        /// Print JSON, as the API gives it
        #[arg(long, global = true)]
        json: bool,
    },
    /// List, add and revoke the tokens with which nodes join (for admins)
    JoinTokens {
        #[command(subcommand)]
        action: Option<TokenAction>,
        /// Print JSON, as the API gives it
        #[arg(long, global = true)]
        json: bool,
    },
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show a node's health, hardware and latest events
    Show { node: NodeName },
    /// Give nodes no more jobs. Those that they have go on
    Drain {
        #[arg(required = true)]
        nodes: Vec<NodeName>,
        /// Every user sees it
        #[arg(short, long)]
        reason: String,
    },
    /// Give drained nodes jobs again
    Resume {
        #[arg(required = true)]
        nodes: Vec<NodeName>,
    },
    /// Withdraw a node's credential. Its running jobs fail
    Revoke { node: NodeName },
    /// Forget a node that has no job, with its credential and its history
    Remove {
        node: NodeName,
        /// Even if that leaves a queue, a reservation or a job without nodes
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Subcommand)]
pub enum TokenAction {
    /// Make one, and print it
    Add {
        /// How many nodes may join with it [default: 1]
        #[arg(long, value_name = "N")]
        uses: Option<u32>,
        /// How long it lasts [default: 1d]
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        expires: Option<u32>,
    },
    /// Let no more nodes join with one
    Revoke { id: i64 },
}

pub(crate) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Nodes { action: None, json } => print_list(
            &client.nodes().await?,
            json,
            [
                "NODE", "STATE", "CORES", "CPU", "LOAD", "MEMORY", "LABELS", "MPI", "",
            ],
            row,
        )?,
        Command::Nodes {
            action: Some(Action::Show { node }),
            json: true,
        } => print_json(&client.node(&node).await?)?,
        Command::Nodes {
            action: Some(Action::Show { node }),
            ..
        } => show(
            &client.node(&node).await?,
            &client.node_events(&node).await?.items,
        )?,
        Command::Nodes {
            action: Some(Action::Drain { nodes, reason }),
            ..
        } => set_drained(client, &nodes, Some(reason)).await?,
        Command::Nodes {
            action: Some(Action::Resume { nodes }),
            ..
        } => set_drained(client, &nodes, None).await?,
        Command::Nodes {
            action: Some(Action::Revoke { node }),
            ..
        } => client.revoke_node(&node).await?,
        Command::Nodes {
            action: Some(Action::Remove { node, force }),
            ..
        } => client
            .remove_node(&node, force)
            .await
            .map_err(crate::setup::suggesting_force)?,
        Command::JoinTokens { action: None, json } => print_list(
            &client.join_tokens().await?,
            json,
            ["ID", "USES LEFT", "EXPIRES", "MADE BY"],
            |token| {
                [
                    token.id.to_string(),
                    token.uses_left.to_string(),
                    local(token.expires_at),
                    token.created_by.clone(),
                ]
            },
        )?,
        Command::JoinTokens {
            action: Some(TokenAction::Add { uses, expires }),
            json,
        } => {
            let made = client
                .add_join_token(&NewJoinToken {
                    uses,
                    expires_in_s: expires,
                })
                .await?;
            if json {
                print_json(&made)?
            } else {
                writeln!(io::stdout(), "{}", made.token)?
            }
        }
        Command::JoinTokens {
            action: Some(TokenAction::Revoke { id }),
            ..
        } => client.revoke_join_token(id).await?,
    }
    Ok(())
}

/// With no reason they are resumed. A slip in one name changes none of them.
pub(crate) async fn set_drained(
    client: &Client,
    nodes: &[NodeName],
    reason: Option<String>,
) -> anyhow::Result<()> {
    futures_util::future::try_join_all(nodes.iter().map(|node| client.node(node))).await?;
    for node in nodes {
        match &reason {
            Some(reason) => drop(client.drain_node(node, reason.clone()).await?),
            None => client
                .resume_node(node)
                .await?
                .reason
                .iter()
                .for_each(|reason| eprintln!("skep: {node} still takes no jobs. {reason:?}")),
        }
    }
    Ok(())
}

fn part(used: u64, total: u64) -> String {
    format!("{} of {}", mebibytes(used), mebibytes(total))
}

fn health(node: &Node, show: impl Fn(Health) -> String) -> String {
    text(node.health.map(show))
}

fn row(node: &Node) -> [String; 9] {
    [
        node.name.to_string(),
        node.state.to_string(),
        format!("{}/{}", node.cores_in_use, node.cores),
        health(node, |health| format!("{:.0}%", health.cpu * 100.0)),
        health(node, |health| format!("{:.2}", health.load)),
        health(node, |health| {
            part(health.memory_used_mb, health.memory_total_mb)
        }),
        join(&node.labels),
        node.toolchain
            .mpis
            .iter()
            .map(|mpi| &*mpi.name)
            .collect::<Vec<_>>()
            .join(" "),
        node.reason
            .iter()
            .chain(&node.unenforced)
            .cloned()
            .collect::<Vec<_>>()
            .join("\n"),
    ]
}

fn show(node: &Node, events: &[NodeEvent]) -> io::Result<()> {
    let [name, state, cores, cpu, load, memory, labels, mpis, remarks] = row(node);
    let rate = bytesize::ByteSize;
    print_facts([
        ("Node", name),
        ("State", state),
        ("Remarks", remarks),
        ("Cores booked", cores),
        ("CPU", cpu),
        ("Load", load),
        ("Memory", memory),
        (
            "Swap",
            health(node, |health| {
                part(health.swap_used_mb, health.swap_total_mb)
            }),
        ),
        (
            "Disk",
            health(node, |health| {
                format!(
                    "{}; {}/s read, {}/s written",
                    part(health.disk_used_mb, health.disk_total_mb),
                    rate(health.disk_read_bytes_per_s),
                    rate(health.disk_write_bytes_per_s)
                )
            }),
        ),
        (
            "Network",
            health(node, |health| {
                format!(
                    "{}/s in, {}/s out",
                    rate(health.network_in_bytes_per_s),
                    rate(health.network_out_bytes_per_s)
                )
            }),
        ),
        (
            "Temperature",
            health(node, |health| {
                text(
                    health
                        .temperature_c
                        .map(|degrees| format!("{degrees:.0} °C")),
                )
            }),
        ),
        (
            "Processor",
            format!("{} ({})", node.processor, node.toolchain.arch),
        ),
        ("System", node.system.clone()),
        ("Labels", labels),
        ("MPI", mpis),
        (
            "Events",
            events
                .iter()
                .take(10)
                .map(|event| format!("{}  {}", local(event.at), event.message))
                .collect::<Vec<_>>()
                .join("\n"),
        ),
    ])
}
