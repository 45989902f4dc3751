//! `pbsnodes`.

use std::io::{self, Write};

use skep_client::Client;
use skep_model::{Health, NodeName, NodeState};
use skep_protocol::rest::Node;

use crate::cluster::nodes::{drain, resume};
use crate::output::{join_with, print};

#[derive(clap::Args)]
pub struct Options {
    /// Nodes; or with -l, one of all, up, down, offline, free, active.
    #[arg(value_name = "NODE")]
    names: Vec<String>,
    /// Every node, which is the default.
    #[arg(short = 'a')]
    all: bool,
    /// Only names and states, of nodes that are down or offline unless a state is given.
    #[arg(short = 'l')]
    list: bool,
    /// Drain these nodes (for admins).
    #[arg(short = 'o', requires = "names", conflicts_with = "clear")]
    offline: bool,
    /// With -o, the reason.
    #[arg(short = 'N', value_name = "NOTE", default_value = "offline")]
    note: String,
    /// Resume these nodes (for admins).
    #[arg(short = 'c', short_alias = 'r', requires = "names")]
    clear: bool,
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<u8> {
    if options.offline || options.clear {
        let names: Vec<NodeName> = options
            .names
            .iter()
            .map(|name| name.parse())
            .collect::<Result<_, _>>()?;
        if options.offline {
            drain(client, &names, &options.note).await?;
        } else {
            resume(client, &names).await?;
        }
        return Ok(0);
    }

    let mut nodes = client.nodes().await?.items;
    nodes.retain(|node| !node.revoked);
    if options.list {
        for node in nodes.iter().filter(|node| is_listed(node, &options.names)) {
            print(format_args!("{:<20} {}", node.name, state(node)))?;
        }
        return Ok(0);
    }

    for name in &options.names {
        if !nodes.iter().any(|node| node.name.as_str() == name) {
            eprintln!("pbsnodes: Unknown node {name}");
            return Ok(1);
        }
    }
    for node in &nodes {
        let is_named = options.names.iter().any(|name| node.name.as_str() == name);
        if is_named || options.names.is_empty() {
            write_attributes(&mut io::stdout().lock(), node)?;
        }
    }
    Ok(0)
}

/// Whether `-l` lists the node, when it is followed by these names or states.
fn is_listed(node: &Node, words: &[String]) -> bool {
    if words.is_empty() {
        return node.state != NodeState::Up;
    }
    words.iter().any(|word| match word.as_str() {
        "all" => true,
        "up" => node.state == NodeState::Up,
        "active" => node.cores_in_use > 0,
        word => word == node.name.as_str() || word == state(node),
    })
}

fn state(node: &Node) -> &'static str {
    match node.state {
        NodeState::Up if node.cores_in_use >= node.cores => "job-exclusive",
        NodeState::Up => "free",
        NodeState::Draining | NodeState::Drained => "offline",
        NodeState::Unknown => "state-unknown",
        NodeState::Down => "down",
    }
}

fn write_attributes(out: &mut impl Write, node: &Node) -> io::Result<()> {
    let labels = node.labels.iter().map(|label| label.as_str());
    let mpis = node.toolchain.mpis.iter().map(|mpi| mpi.name.as_str());
    let attributes = [
        ("state", Some(state(node).to_owned())),
        ("np", Some(node.cores.to_string())),
        ("properties", Some(join_with(",", labels.chain(mpis)))),
        ("ntype", Some("cluster".into())),
        ("status", node.health.map(|health| status(node, &health))),
        (
            "gpus",
            (node.gpu_count() > 0).then(|| node.gpu_count().to_string()),
        ),
        ("note", node.reason.clone()),
    ];

    writeln!(out, "{}", node.name)?;
    for (name, value) in attributes {
        if let Some(value) = value {
            writeln!(
                out,
                "     {name} = {}",
                value.replace(char::is_control, " ")
            )?;
        }
    }
    writeln!(out)
}

fn status(node: &Node, health: &Health) -> String {
    let total_kb = health.memory_total_mb * 1024;
    let free_kb = health.memory_total_mb.saturating_sub(health.memory_used_mb) * 1024;
    format!(
        "opsys=linux,arch={},ncpus={},physmem={total_kb}kb,availmem={free_kb}kb,loadave={:.2}",
        node.toolchain.arch, node.cores, health.load
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{node, written};

    #[test]
    fn the_attributes_of_a_node() {
        insta::assert_snapshot!(written(|out| write_attributes(out, &node())));
    }
}
