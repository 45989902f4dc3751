//! Describes the machine for the first message of a connection.

use std::net::IpAddr;

use skep_client::Client;
use skep_model::{Machine, Resources, Tunnel};

use crate::doctor;
use crate::node::{Node, machine};

pub(super) async fn describe_machine(
    node: &Node,
    client: &Client,
    given_address: Option<IpAddr>,
) -> anyhow::Result<Machine> {
    let examination = doctor::examine(node).await;
    let fault = examination.fault();
    if let Some(fault) = &fault {
        tracing::error!("This node cannot run jobs. {fault}");
    }

    let address = match given_address {
        Some(address) => Some(address),
        None => machine::address_towards(client.server()).await,
    };
    // Other nodes cannot reach a loopback address, so they are given all the others to choose from.
    let addresses = if address.is_none_or(|address| address.is_loopback()) {
        machine::addresses()
    } else {
        Vec::new()
    };

    Ok(Machine {
        resources: Resources::new(node.cores, node.memory_mb),
        boot_id: procfs::sys::kernel::random::boot_id()?.trim().to_owned(),
        cpus: node.cpus.clone(),
        address,
        tunnel: node.tunnel_port.map(|port| Tunnel { port, addresses }),
        lacks_private_network: node.relaying.is_err(),
        sharing: node.sharing(),
        reaches_homes: node.find_homes(client).await?,
        can_extend: true,
        environments: Some(examination.environments),
        cards: node.gpus.cards().into_iter().map(|card| card.gpu).collect(),
        has_terminals: true,
        slot: node.slot,
        processor: machine::processor(),
        system: machine::system(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        fault,
        unenforced: doctor::unenforced(node),
        toolchain: examination.toolchain,
    })
}
