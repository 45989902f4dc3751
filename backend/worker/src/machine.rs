//! Facts about this machine.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use procfs::{Current, LoadAverage, Meminfo};
use skep_model::{Health, NodeName};
use url::Url;

/// The host name up to its first dot, or `node` if that cannot be a node's name.
pub fn host_name() -> NodeName {
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    host.split('.').next().unwrap_or_default().parse().unwrap_or_else(|_| "node".parse().expect("a valid name"))
}

pub(crate) fn health() -> anyhow::Result<Health> {
    let memory = Meminfo::current()?;
    Ok(Health {
        load: (f64::from(LoadAverage::current()?.one) * 100.0).round() / 100.0,
        memory_used_mb: memory.mem_total.saturating_sub(memory.mem_available.unwrap_or(memory.mem_free)) >> 20,
        memory_total_mb: memory.mem_total >> 20,
    })
}

/// A tenth of the memory, up to 2 GiB, is kept for the system and the worker.
pub(crate) fn memory_for_jobs_mb() -> anyhow::Result<u64> {
    let total = health()?.memory_total_mb.min(skep_sandbox::own_memory_limit_mb().unwrap_or(u64::MAX));
    Ok(total - (total / 10).min(2048))
}

/// The IPv4 address from which this machine reaches `server`. Open MPI 4 needs IPv4.
pub(crate) async fn address_towards(server: &Url) -> Option<IpAddr> {
    let host = (server.host_str()?, server.port_or_known_default()?);
    let target = tokio::net::lookup_host(host).await.ok()?.find(SocketAddr::is_ipv4)?;
    // Connecting sends nothing; it only picks a route.
    let probe = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
    probe.connect(target).ok()?;
    Some(probe.local_addr().ok()?.ip())
}
