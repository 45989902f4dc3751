//! The settings with which each MPI starts through Skep, quickly, and on the job's own network.
//!
//! A script may select another MPI at any time, so the variables of all of them are always set. What
//! differs between them is behind two paths, which [`activate`] points anew.

use std::fs;
use std::io;
use std::path::Path;

use super::{Installation, Kind, shims};
use crate::image::BIN;
use crate::setup::runtime::Runtime;
use crate::{RANK, RSH};

/// A link to the selected MPI's commands. It is on the path.
pub(crate) const COMMANDS: &str = "/run/skep/mpi";
const OPEN_MPI_SETTINGS: &str = "/run/skep/openmpi.conf";
const OPEN_MPI_HOSTS: &str = "/run/skep/openmpi.hosts";
const MPICH_HOSTS: &str = "/run/skep/mpich.hosts";

pub(crate) fn environment(runtime: &Runtime) -> Vec<(&'static str, String)> {
    let rsh = format!("{BIN}/{RSH}");
    let all = [
        // Probing devices that the sandbox does not have is most of a stock start-up.
        ("HWLOC_PLUGINS_PATH", "/nonexistent"),
        ("HWLOC_COMPONENTS", "-pci,-opencl,-gl,-linuxio"),
        // Otherwise Open MPI 5 makes 250 MB of files in /tmp.
        ("PMIX_MCA_gds", "hash"),
        // Open MPI 5 does not find an interface's IPv4 address once it has seen its IPv6 one.
        ("OMPI_MCA_if", "^linux_ipv6"),
        ("PMIX_MCA_pif", "^linux_ipv6"),
        ("OMPI_MCA_mca_base_param_files", OPEN_MPI_SETTINGS),
        ("PRTE_MCA_plm", "ssh"),
        ("PRTE_MCA_plm_ssh_agent", &rsh),
        ("PRTE_MCA_plm_ssh_no_tree_spawn", "1"),
        ("PRTE_MCA_prte_default_hostfile", OPEN_MPI_HOSTS),
        ("PRTE_MCA_prte_leave_session_attached", "1"),
        (
            "PRTE_MCA_rmaps_default_mapping_policy",
            "slot:oversubscribe",
        ),
        ("PRTE_MCA_hwloc_default_binding_policy", "none"),
        ("HYDRA_LAUNCHER", "rsh"),
        ("HYDRA_LAUNCHER_EXEC", &rsh),
        ("HYDRA_HOST_FILE", MPICH_HOSTS),
        ("HYDRA_BINDING", "none"),
        (
            "UCX_TLS",
            if runtime.hosts.len() > 1 {
                "self,sm,tcp"
            } else {
                "self,sm"
            },
        ),
    ];
    let own = node_environment(runtime)
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)));
    all.into_iter()
        .map(|(name, value)| (name, value.to_owned()))
        .chain(own)
        .collect()
}

/// What differs by node. Launchers forward the first node's values, so each rank's wrapper resets these.
pub(crate) fn node_environment(runtime: &Runtime) -> [(&'static str, Option<String>); 3] {
    let spans_nodes = runtime.hosts.len() > 1;
    [
        (
            "PRTE_MCA_prte_if_include",
            spans_nodes.then(|| runtime.network.subnet.clone()),
        ),
        (
            "UCX_NET_DEVICES",
            spans_nodes.then(|| runtime.network.interface.clone()),
        ),
        // For the probe, which makes MPICH yield.
        (
            "SKEP_YIELD",
            runtime.cpus.is_empty().then(|| "1".to_owned()),
        ),
    ]
}

/// Has Open MPI start every rank of a shell line's launch through our wrapper.
pub(crate) fn wrapper_environment() -> [(&'static str, String); 2] {
    ["OMPI_MCA_orte_fork_agent", "PRTE_MCA_odls_base_exec_agent"]
        .map(|name| (name, format!("{BIN}/{RANK}")))
}

/// Selects `mpi` for whatever starts on this node from now on.
pub(crate) fn activate(runtime: &Runtime, mpi: &Installation) -> io::Result<()> {
    if fs::read_link(COMMANDS)
        .is_ok_and(|selected| selected == shims::folder(Path::new("/etc"), mpi))
    {
        return Ok(());
    }
    let hosts = |separator: &str| {
        runtime
            .hosts
            .iter()
            .map(|host| format!("{}{separator}{}\n", host.node, host.ranks))
            .collect::<String>()
    };
    fs::write(OPEN_MPI_HOSTS, hosts(" slots="))?;
    fs::write(MPICH_HOSTS, hosts(":"))?;
    fs::write(OPEN_MPI_SETTINGS, open_mpi_settings(runtime, mpi.kind))?;
    let _ = fs::remove_file(COMMANDS);
    std::os::unix::fs::symlink(shims::folder(Path::new("/etc"), mpi), COMMANDS)
}

pub(crate) fn active(runtime: &Runtime) -> Option<&Installation> {
    let selected = fs::read_link(COMMANDS).ok()?;
    runtime
        .mpis
        .iter()
        .find(|mpi| shims::folder(Path::new("/etc"), mpi) == selected)
}

/// In a file, since `mpirun` would forward variables to nodes where they do not hold.
fn open_mpi_settings(runtime: &Runtime, kind: Kind) -> String {
    let subnet = &runtime.network.subnet;
    let yields = u8::from(runtime.cpus.is_empty());
    let common = format!(
        "pml = ob1\nbtl_tcp_if_include = {subnet}\nmpi_yield_when_idle = {yields}\nmca_base_component_show_load_errors = 0\n"
    );

    if kind == Kind::OpenMpi5 {
        return format!("{common}btl = self,sm,tcp\nosc = ^ucx\ncoll = ^ucc,hcoll\n");
    }
    format!(
        "{common}btl = self,vader,tcp
osc = sm,rdma,pt2pt
plm = rsh
plm_rsh_agent = {BIN}/{RSH}
plm_rsh_no_tree_spawn = 1
ras = ^slurm,tm
oob_tcp_if_include = {subnet}
orte_default_hostfile = {OPEN_MPI_HOSTS}
orte_leave_session_attached = 1
odls_base_sigkill_timeout = 0
rmaps_base_oversubscribe = 1
rmaps_base_mapping_policy = slot
hwloc_base_binding_policy = none
"
    )
}
