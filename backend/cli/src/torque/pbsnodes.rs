//! `pbsnodes`.

use std::io::Write;

use skep_client::Client;
use skep_model::NodeState;
use skep_protocol::rest::Node;

#[derive(clap::Args)]
pub struct Options {
    /// Nodes; or with -l, one of all, up, down, offline, free, active
    #[arg(value_name = "NODE")]
    names: Vec<String>,
    /// Every node, which is the default
    #[arg(short = 'a')]
    all: bool,
    /// Only names and states, of nodes that are down or offline unless a state is given
    #[arg(short = 'l')]
    list: bool,
    /// Drain these nodes (for admins)
    #[arg(short = 'o', requires = "names", conflicts_with = "clear")]
    offline: bool,
    /// With -o, the reason
    #[arg(short = 'N', value_name = "NOTE", default_value = "offline")]
    note: String,
    /// Resume these nodes (for admins)
    #[arg(short = 'c', short_alias = 'r', requires = "names")]
    clear: bool,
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

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<u8> {
    if options.offline || options.clear {
        let nodes: Vec<_> = options
            .names
            .iter()
            .map(|name| name.parse())
            .collect::<Result<_, _>>()?;
        return crate::nodes::set_drained(client, &nodes, options.offline.then_some(options.note))
            .await
            .map(|()| 0);
    }
    let is_meant = |node: &Node, word: &str| match word {
        "all" if options.list => true,
        "up" if options.list => node.state == NodeState::Up,
        "active" if options.list => node.cores_in_use > 0,
        _ => word == node.name.as_str() || (options.list && word == state(node)),
    };
    let mut nodes = client.nodes().await?.items;
    nodes.retain(|node| !node.revoked);
    if let Some(unknown) = options
        .names
        .iter()
        .find(|name| !options.list && !nodes.iter().any(|node| is_meant(node, name)))
    {
        eprintln!("pbsnodes: Unknown node {unknown}");
        return Ok(1);
    }
    nodes.retain(|node| match &options.names[..] {
        [] => !options.list || node.state != NodeState::Up,
        words => words.iter().any(|word| is_meant(node, word)),
    });
    let mut out = std::io::stdout().lock();
    for node in &nodes {
        if options.list {
            writeln!(out, "{:<20} {}", node.name, state(node))?;
            continue;
        }
        let status = node.health.map(|health| {
            let total = health.memory_total_mb << 10;
            let free = health.memory_total_mb.saturating_sub(health.memory_used_mb) << 10;
            format!(
                "opsys=linux,arch={},ncpus={},physmem={total}kb,availmem={free}kb,loadave={:.2}",
                node.toolchain.arch, node.cores, health.load
            )
        });
        let attributes = [
            ("state", Some(state(node).to_owned())),
            ("np", Some(node.cores.to_string())),
            (
                "properties",
                Some(
                    node.labels
                        .iter()
                        .map(|label| label.as_str())
                        .chain(node.toolchain.mpis.iter().map(|mpi| &*mpi.name))
                        .collect::<Vec<_>>()
                        .join(","),
                ),
            ),
            ("ntype", Some("cluster".into())),
            ("status", status),
            ("note", node.reason.clone()),
        ];
        writeln!(out, "{}", node.name)?;
        for (name, value) in attributes
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
        {
            writeln!(
                out,
                "     {name} = {}",
                value.replace(char::is_control, " ")
            )?;
        }
        writeln!(out)?;
    }
    Ok(0)
}
