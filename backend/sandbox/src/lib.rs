//! Confines a command that is assumed to be hostile: bubblewrap limits what it can see, and cgroups
//! limit what it can use. Nothing here knows of jobs or MPI.

mod bubblewrap;
mod cgroup;
mod cpus;
mod fallocate;
mod group_folders;
mod namespaces;
mod network;
mod passthrough;
mod paths;
mod system_calls;
mod users;

pub use bubblewrap::{
    BindMount, MappedFolder, Network, Sandbox, Symlink, can_disable_user_namespaces,
    wait_until_empty,
};
pub use cgroup::{Cgroup, Controller, Limits, own_memory_limit_mb};
pub use cpus::{allowed_cpus, pin_to};
pub use fallocate::FallocateCalls;
pub use group_folders::open_to_group;
pub use namespaces::enter_private_mounts;
pub use network::overlay::Overlay;
pub use network::packet_socket::{FrameRing, MAX_FRAME_BYTES};
pub use network::relayed::{destination_of, enter_relayed_network};
pub use passthrough::{HostPath, Passthrough};
pub use paths::{HOME, RUN_DIR, SCRATCH_DIR, TEMPORARY_DIR, WORK_DIR, can_be_mounted};
pub use system_calls::{filter_system_calls, filter_system_calls_for_gpus, trace_system_calls};
pub use users::{SHARED_GID, UID, become_job_user, become_user, host_uid_of};
