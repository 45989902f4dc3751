//! Confines a command that is assumed to be hostile: bubblewrap for what it can see, cgroups for
//! what it can use. Nothing here knows of jobs or MPI.

mod bubblewrap;
mod cgroup;
mod namespaces;
mod network;
mod system_calls;

pub use bubblewrap::{
    HOME, Network, RUN_DIR, SCRATCH_DIR, SHARED_GID, Sandbox, TEMPORARY_DIR, UID, WORK_DIR,
    become_job_user, become_user, can_be_mounted, can_disable_user_namespaces, wait_until_empty,
};
pub use cgroup::hierarchy::Controller;
pub use cgroup::{Cgroup, Limits, own_memory_limit_mb};
pub use namespaces::enter_private_mounts;
pub use network::overlay::Overlay;
pub use network::packet_socket::{FrameRing, MAX_FRAME_BYTES};
pub use network::relayed::{destination_of, enter_relayed_network};
pub use system_calls::{filter_system_calls, trace_system_calls};

/// The processors that this process may run on.
pub fn allowed_cpus() -> std::io::Result<Vec<u32>> {
    let set = rustix::thread::sched_getaffinity(None)?;
    Ok((0..rustix::thread::CpuSet::MAX_CPU)
        .filter(|&cpu| set.is_set(cpu))
        .map(|cpu| cpu as u32)
        .collect())
}

/// Keeps the calling thread, and whatever it starts, on `cpus`.
pub fn pin_to(cpus: &[u32]) -> std::io::Result<()> {
    let mut set = rustix::thread::CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu as usize));
    Ok(rustix::thread::sched_setaffinity(None, &set)?)
}
