//! The settings with which each MPI starts through Skep, quickly, and on the job's own network.
//!
//! A script may select another MPI at any time, so the variables of all of them are always set.
//! What differs between them is behind two paths, which [`select`] rewrites.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;

use super::{Installation, Kind, shims};
use crate::helpers::{RANK, RSH};
use crate::image::BIN;
use crate::setup::runtime::Runtime;

/// A link to the selected MPI's commands. It is on the path.
pub(crate) const COMMANDS: &str = "/run/skep/mpi";
/// This folder has a link to the selected MPI's library, if wheels know that by another name.
pub(crate) const LIBRARY_ALIASES: &str = "/run/skep/mpi/lib";
const OPEN_MPI_SETTINGS: &str = "/run/skep/openmpi.conf";
const OPEN_MPI_HOSTS: &str = "/run/skep/openmpi.hosts";
const MPICH_HOSTS: &str = "/run/skep/mpich.hosts";

/// Returns the variables with which every command of the job starts.
pub(crate) fn environment(runtime: &Runtime) -> Vec<(&'static str, String)> {
    let rsh = format!("{BIN}/{RSH}");
    let ucx_transports = if runtime.hosts.len() > 1 {
        "self,sm,tcp"
    } else {
        "self,sm"
    };
    let on_every_node = [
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
        ("UCX_TLS", ucx_transports),
    ];

    let mut variables = on_every_node
        .map(|(name, value)| (name, value.to_owned()))
        .to_vec();
    for (name, value) in node_environment(runtime) {
        if let Some(value) = value {
            variables.push((name, value));
        }
    }
    variables
}

/// Returns the variables that differ by node, with `None` for one that must be unset. Launchers
/// forward the first node's values, so each rank's wrapper resets these.
pub(crate) fn node_environment(runtime: &Runtime) -> [(&'static str, Option<String>); 4] {
    let spans_nodes = runtime.hosts.len() > 1;
    let subnet = spans_nodes.then(|| runtime.network.subnet.clone());
    let interface = spans_nodes.then(|| runtime.network.interface.clone());
    // The probe reads this, and makes MPICH yield where ranks share processors.
    let yields = runtime.cpus.is_empty().then(|| "1".to_owned());
    [
        ("PRTE_MCA_prte_if_include", subnet),
        ("UCX_NET_DEVICES", interface),
        ("SKEP_YIELD", yields),
        ("SKEP_GPU_IDS", runtime.gpus.ids()),
    ]
}

/// Returns the variables that make Open MPI start every rank of a shell line's launch through our
/// wrapper.
pub(crate) fn wrapper_environment() -> [(&'static str, String); 2] {
    ["OMPI_MCA_orte_fork_agent", "PRTE_MCA_odls_base_exec_agent"]
        .map(|name| (name, format!("{BIN}/{RANK}")))
}

/// Selects `mpi` for whatever starts on this node from now on.
pub(crate) fn select(runtime: &Runtime, mpi: &Installation) -> io::Result<()> {
    let commands = shims::folder_in_sandbox(mpi);
    if fs::read_link(COMMANDS).is_ok_and(|selected| selected == commands) {
        return Ok(());
    }

    fs::write(OPEN_MPI_HOSTS, host_file(runtime, " slots="))?;
    fs::write(MPICH_HOSTS, host_file(runtime, ":"))?;
    fs::write(OPEN_MPI_SETTINGS, open_mpi_settings(runtime, mpi.kind))?;
    let _ = fs::remove_file(COMMANDS);
    symlink(commands, COMMANDS)
}

pub(crate) fn selected(runtime: &Runtime) -> Option<&Installation> {
    let commands = fs::read_link(COMMANDS).ok()?;
    runtime
        .mpis
        .iter()
        .find(|mpi| shims::folder_in_sandbox(mpi) == commands)
}

/// Returns a line for each node, with `separator` between its name and its number of ranks.
fn host_file(runtime: &Runtime, separator: &str) -> String {
    runtime
        .hosts
        .iter()
        .map(|host| format!("{}{separator}{}\n", host.node, host.ranks))
        .collect()
}

/// Returns the text of Open MPI's settings. They are in a file, since `mpirun` would forward
/// variables to nodes where they do not hold.
fn open_mpi_settings(runtime: &Runtime, kind: Kind) -> String {
    let subnet = &runtime.network.subnet;
    let yields = u8::from(runtime.cpus.is_empty());
    let common = format!(
        "pml = ob1\nbtl_tcp_if_include = {subnet}\nmpi_yield_when_idle = \
         {yields}\nmca_base_component_show_load_errors = 0\n"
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
