//! Everything that is particular to Open MPI 4.

use std::io;
use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::path::Path;

use anyhow::Context;
use if_addrs::IfAddr;
use skep_model::Host;

use crate::image::BIN;
use crate::{RANK, RSH};

const SETTINGS_FILE: &str = "/run/skep/openmpi.conf";
const HOST_FILE: &str = "/run/skep/hosts";

/// Where distributions that keep it off the usual path put it.
pub(crate) const EXTRA_PATH: &str = "/usr/lib64/openmpi/bin:/usr/lib64/mpi/gcc/openmpi4/bin";

/// Processes that a stop request leaves alone, since they would kill the ranks at once.
pub(crate) const LAUNCHERS: [&str; 5] = ["mpirun", "mpiexec", "orterun", "orted", "mpirun.openmpi"];

pub(crate) const ENVIRONMENT: [(&str, &str); 4] = [
    ("OMPI_MCA_mca_base_param_files", SETTINGS_FILE),
    // Probing devices that the sandbox does not have is most of a stock start-up.
    ("HWLOC_PLUGINS_PATH", "/nonexistent"),
    ("HWLOC_COMPONENTS", "-pci,-opencl,-gl,-linuxio"),
    ("PMIX_MCA_gds", "hash"),
];

/// On Debian a plain `mpicc` is whichever MPI the admin chose last.
pub(crate) fn link_commands(bin: &Path) -> io::Result<()> {
    for name in ["mpicc", "mpicxx", "mpic++", "mpifort", "mpif77", "mpif90", "mpirun", "mpiexec"] {
        let suffixed = format!("/usr/bin/{name}.openmpi");
        if Path::new(&suffixed).exists() {
            std::os::unix::fs::symlink(suffixed, bin.join(name))?;
        }
    }
    Ok(())
}

/// Starts `ranks` rank wrappers. They learn the program from the setup, since `mpirun` would take
/// an argument such as `:` for its own.
pub(crate) fn mpirun(ranks: u32) -> Vec<String> {
    ["mpirun", "--stdin", "none", "-n", &ranks.to_string(), &format!("{BIN}/{RANK}")].map(String::from).into()
}

/// The settings are in a file because `mpirun` forwards variables, and some differ by node.
pub(crate) fn files(
    hosts: &[Host],
    index: usize,
    shares_cores: bool,
    wrap_ranks: bool,
) -> anyhow::Result<Vec<(String, String)>> {
    let network = network(hosts, index)?;
    let transports = if hosts.len() > 1 { "self,vader,tcp" } else { "self,vader" };
    let mut settings = format!(
        "plm = rsh
plm_rsh_agent = {BIN}/{RSH}
plm_rsh_no_tree_spawn = 1
orte_default_hostfile = {HOST_FILE}
orte_leave_session_attached = 1
odls_base_sigkill_timeout = 0
rmaps_base_oversubscribe = 1
rmaps_base_mapping_policy = slot
hwloc_base_binding_policy = none
oob_tcp_if_include = {network}
btl_tcp_if_include = {network}
pml = ob1
btl = {transports}
osc = sm,pt2pt
mpi_yield_when_idle = {}
",
        u8::from(shares_cores)
    );
    if wrap_ranks {
        settings += &format!("orte_fork_agent = {BIN}/{RANK}\n");
    }
    let host_lines = hosts.iter().map(|host| format!("{} slots={}\n", host.node, host.ranks)).collect();
    Ok(vec![(SETTINGS_FILE.into(), settings), (HOST_FILE.into(), host_lines)])
}

/// The network on which this node meets the job's others.
fn network(hosts: &[Host], index: usize) -> anyhow::Result<String> {
    let elsewhere = hosts.iter().map(|host| host.address).find(|address| !address.is_loopback());
    let Some(peer) = elsewhere.filter(|_| hosts.len() > 1) else { return Ok("lo".into()) };
    let mut own = hosts[index].address;
    if own.is_loopback() {
        // The server's own worker knows only loopback. Connecting sends nothing; it picks a route.
        let probe = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        probe.connect((peer, 9)).with_context(|| format!("it has no route to {peer}"))?;
        own = probe.local_addr()?.ip();
    }
    let found = if_addrs::get_if_addrs()?.into_iter().find_map(|interface| match interface.addr {
        IfAddr::V4(v4) if IpAddr::V4(v4.ip) == own => Some(format!("{}/{}", v4.ip & v4.netmask, v4.prefixlen)),
        _ => None,
    });
    found.with_context(|| {
        format!("none of its interfaces has the IPv4 address {own}; give its worker the right --address")
    })
}

pub(crate) fn rank_numbers() -> Option<(u32, usize)> {
    let number = |name: &str| std::env::var(name).ok()?.parse::<u32>().ok();
    Some((number("OMPI_COMM_WORLD_RANK")?, number("OMPI_COMM_WORLD_LOCAL_RANK")? as usize))
}
