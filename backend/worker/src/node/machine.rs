//! Facts about this machine.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use procfs::{CpuInfo, Current, Meminfo};
use skep_model::NodeName;
use url::Url;

/// The host name up to its first dot, or `node` if that cannot be a node's name.
pub fn host_name() -> NodeName {
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    host.split('.')
        .next()
        .unwrap_or_default()
        .parse()
        .unwrap_or_else(|_| "node".parse().expect("a valid name"))
}

pub(crate) fn processor() -> String {
    CpuInfo::current()
        .ok()
        .and_then(|info| info.model_name(0).map(str::to_owned))
        .unwrap_or_default()
}

pub(crate) fn system() -> String {
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let name = release
        .lines()
        .find_map(|line| line.strip_prefix("PRETTY_NAME="))
        .map(|name| format!("{}, ", name.trim_matches('"')));
    format!(
        "{}Linux {}",
        name.unwrap_or_default(),
        rustix::system::uname().release().to_string_lossy()
    )
}

/// A tenth of the memory, up to 2 GiB, is kept for the system and the worker.
pub(crate) fn memory_for_jobs_mb() -> anyhow::Result<u64> {
    let total = (Meminfo::current()?.mem_total >> 20)
        .min(skep_sandbox::own_memory_limit_mb().unwrap_or(u64::MAX));
    Ok(total - (total / 10).min(2048))
}

/// The IPv4 address from which this machine reaches `server`. Open MPI 4 needs IPv4.
pub(crate) async fn address_towards(server: &Url) -> Option<IpAddr> {
    let host = (server.host_str()?, server.port_or_known_default()?);
    let target = tokio::net::lookup_host(host)
        .await
        .ok()?
        .find(SocketAddr::is_ipv4)?;
    // Connecting sends nothing; it only picks a route.
    let probe = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
    probe.connect(target).ok()?;
    Some(probe.local_addr().ok()?.ip())
}

/// Of its interfaces other than loopback.
pub(crate) fn addresses() -> Vec<Ipv4Addr> {
    let of = |interface: if_addrs::Interface| match interface.ip() {
        IpAddr::V4(address) if !address.is_loopback() => Some(address),
        _ => None,
    };
    if_addrs::get_if_addrs()
        .into_iter()
        .flatten()
        .filter_map(of)
        .collect()
}
