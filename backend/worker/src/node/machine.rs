//! Facts about this machine.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use procfs::{CpuInfo, Current, Meminfo};
use rustix::system::uname;
use skep_model::NodeName;
use url::Url;

const MAX_SYSTEM_MEMORY_MB: u64 = 2048;

/// Returns the host name up to its first dot, or `node` if that cannot be a node's name.
pub fn host_name() -> NodeName {
    let system = uname();
    let full_name = system.nodename().to_string_lossy();
    let short_name = full_name.split('.').next().unwrap_or_default();
    short_name
        .parse()
        .unwrap_or_else(|_| "node".parse().expect("a valid name"))
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Returns the processor's model name, or an empty string if that is not known.
pub(crate) fn processor() -> String {
    CpuInfo::current()
        .ok()
        .and_then(|info| info.model_name(0).map(str::to_owned))
        .unwrap_or_default()
}

/// Returns the distribution's name and the kernel's version.
pub(crate) fn system() -> String {
    let kernel = format!("Linux {}", uname().release().to_string_lossy());
    let os_release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let distribution = os_release
        .lines()
        .find_map(|line| line.strip_prefix("PRETTY_NAME="));
    match distribution {
        Some(name) => format!("{}, {kernel}", name.trim_matches('"')),
        None => kernel,
    }
}

/// A tenth of the memory, up to 2 GiB, is kept for the system and the worker.
pub(crate) fn memory_for_jobs_mb() -> anyhow::Result<u64> {
    let installed_mb = Meminfo::current()?.mem_total >> 20;
    let total_mb = installed_mb.min(skep_sandbox::own_memory_limit_mb().unwrap_or(u64::MAX));
    Ok(total_mb - (total_mb / 10).min(MAX_SYSTEM_MEMORY_MB))
}

/// Returns the IPv4 address from which this machine reaches `server`. Open MPI 4 needs IPv4.
pub(crate) async fn address_towards(server: &Url) -> Option<IpAddr> {
    let host = server.host_str()?;
    let port = server.port_or_known_default()?;
    let target = tokio::net::lookup_host((host, port))
        .await
        .ok()?
        .find(SocketAddr::is_ipv4)?;

    // Connecting sends nothing; it only picks a route.
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
    socket.connect(target).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

/// Returns the IPv4 addresses of the machine's interfaces, other than loopback.
pub(crate) fn addresses() -> Vec<Ipv4Addr> {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    interfaces
        .iter()
        .filter_map(|interface| match interface.ip() {
            IpAddr::V4(address) if !address.is_loopback() => Some(address),
            _ => None,
        })
        .collect()
}
