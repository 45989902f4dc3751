//! Chooses the interface on which a node meets the other nodes of a job.

use std::net::{IpAddr, Ipv4Addr, UdpSocket};

use anyhow::Context;
use if_addrs::IfAddr;
use serde::{Deserialize, Serialize};
use skep_model::Host;

/// A UDP socket is connected to this port in order to learn a route. Nothing is sent to it.
pub(crate) const DISCARD_PORT: u16 = 9;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Network {
    pub interface: String,
    pub address: Ipv4Addr,
    /// The subnet in CIDR form, or `lo`.
    pub subnet: String,
}

impl Network {
    /// Returns the job's `/etc/hosts` for the node at `index`.
    pub fn hosts_file(&self, hosts: &[Host], index: usize) -> std::io::Result<String> {
        let mut text = format!(
            "127.0.0.1 localhost\n{} {}\n",
            self.address, hosts[index].node
        );
        if hosts.len() == 1 {
            return Ok(text);
        }

        // A launcher would take a node with one of this machine's addresses for its own, and start
        // its ranks here.
        let interfaces = if_addrs::get_if_addrs()?;
        let is_here = |address: IpAddr| {
            address.is_loopback() || interfaces.iter().any(|own| own.ip() == address)
        };
        for host in hosts.iter().filter(|host| !is_here(host.address)) {
            text += &format!("{} {}\n", host.address, host.node);
        }
        Ok(text)
    }

    /// Chooses the interface of the node at `index`. Open MPI 5 `needs_real_interface` even between
    /// workers on one machine.
    pub fn choose(
        hosts: &[Host],
        index: usize,
        needs_real_interface: bool,
    ) -> anyhow::Result<Self> {
        let remote_peer = hosts
            .iter()
            .map(|host| host.address)
            .find(|address| !address.is_loopback());
        if hosts.len() == 1 || (remote_peer.is_none() && !needs_real_interface) {
            return Ok(Self {
                interface: "lo".into(),
                address: Ipv4Addr::LOCALHOST,
                subnet: "lo".into(),
            });
        }

        let mut networks = Self::of_ipv4_interfaces()?;
        let Some(peer) = remote_peer else {
            return networks
                .find(|network| !network.address.is_loopback())
                .context(
                    "Open MPI 5 cannot join nodes over loopback, and it has no other interface",
                );
        };

        let mut own = hosts[index].address;
        if own.is_loopback() {
            // The server's own worker knows only loopback. Connecting sends nothing; it picks a
            // route.
            let probe = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
            probe
                .connect((peer, DISCARD_PORT))
                .with_context(|| format!("it has no route to {peer}"))?;
            own = probe.local_addr()?.ip();
        }
        let found = networks.find(|network| IpAddr::V4(network.address) == own);
        found.with_context(|| {
            format!(
                "none of its interfaces has the IPv4 address {own}; give its worker the \
                 right --address"
            )
        })
    }

    fn of_ipv4_interfaces() -> std::io::Result<impl Iterator<Item = Self>> {
        let interfaces = if_addrs::get_if_addrs()?.into_iter();
        Ok(interfaces.filter_map(|interface| match interface.addr {
            IfAddr::V4(v4) => Some(Self {
                interface: interface.name,
                address: v4.ip,
                subnet: format!("{}/{}", v4.ip & v4.netmask, v4.prefixlen),
            }),
            IfAddr::V6(_) => None,
        }))
    }
}
