//! What a worker says about its machine, and what the server concludes from that.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, Mpi, Resources, checked_string};

checked_string!(
    /// A node's name, which is also the host name that its jobs see.
    #[schema(pattern = "^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$")]
    NodeName,
    check_name
);

fn check_name(name: &str) -> Result<(), Invalid> {
    let allowed = |character: char| character.is_ascii_alphanumeric() || "-_".contains(character);
    // Open MPI takes "localhost" for its own node, and a number for an address.
    let reserved =
        name.eq_ignore_ascii_case("localhost") || name.bytes().all(|byte| byte.is_ascii_digit());
    if name.len() <= 63
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(allowed)
        && !reserved
    {
        return Ok(());
    }
    Err(Invalid(format!(
        "\"{name}\" cannot be a node name. Use up to 63 letters, digits, - and _, like bee03."
    )))
}

/// Whether a node takes jobs.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NodeState {
    /// The node takes jobs.
    Up,
    /// The node takes no new jobs, and still runs some.
    Draining,
    /// The node takes no new jobs, and runs none.
    Drained,
    /// The node has been out of touch for less than the grace period. Its jobs may well be running.
    Unknown,
    /// The node has been given up.
    Down,
}

/// The MPIs on a node, and the version line of each of its compilers.
#[derive(
    Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
pub struct Toolchain {
    pub arch: String,
    /// The first MPI is the node's default.
    pub mpis: Vec<Mpi>,
    pub c: Option<String>,
    pub cxx: Option<String>,
    pub fortran: Option<String>,
    /// The version of nvcc. It is left out if the node has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cuda: Option<String>,
}

/// The ways in which a node can have a job's folder in common with other nodes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FolderSharing {
    /// The node can mount another node's folder with FUSE.
    pub can_mount: bool,
    /// This identifies a file system that other nodes may have too.
    pub storage: Option<u64>,
}

impl FolderSharing {
    pub const MOUNTING: Self = Self {
        can_mount: true,
        storage: None,
    };

    /// Returns the ways that all of `nodes` have.
    pub fn common(nodes: impl IntoIterator<Item = Self>) -> Self {
        let both = |one: Self, other: Self| Self {
            can_mount: one.can_mount && other.can_mount,
            storage: one
                .storage
                .filter(|&storage| other.storage == Some(storage)),
        };
        nodes.into_iter().reduce(both).unwrap_or_default()
    }

    /// Whether there is any way at all.
    pub fn is_possible(self) -> bool {
        self.can_mount || self.storage.is_some()
    }

    /// Returns each of its ways by itself.
    pub fn ways(self) -> impl Iterator<Item = Self> {
        let by_storage = self.storage.map(|storage| Self {
            can_mount: false,
            storage: Some(storage),
        });
        self.can_mount
            .then_some(Self::MOUNTING)
            .into_iter()
            .chain(by_storage)
    }

    pub fn has(self, way: Self) -> bool {
        Self::common([self, way]).is_possible()
    }
}

/// What a worker reports each time it connects.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// What jobs may book. The memory is the machine's, less a reserve for the system.
    #[serde(flatten)]
    pub resources: Resources,
    /// Together with `cpus`, this shows which workers share processors.
    pub boot_id: String,
    pub cpus: Vec<u32>,
    pub address: Option<std::net::IpAddr>,
    pub toolchain: Toolchain,
    pub version: String,
    pub processor: String,
    /// The distribution and the kernel.
    pub system: String,
    /// Why the node cannot run jobs, and how to fix that.
    pub fault: Option<String>,
    /// This has a sentence for each limit that the node cannot enforce.
    pub unenforced: Vec<String>,
    /// The node can give jobs no private network, so only a queue with `host_network` joins it to
    /// other nodes.
    #[serde(default)]
    pub lacks_private_network: bool,
    /// The worker is new enough to open terminals and to pass on typed input.
    #[serde(default)]
    pub has_terminals: bool,
    /// This is set only if the node's kernel can carry a job's private network.
    pub tunnel: Option<Tunnel>,
    /// Machines stored before format 4 lack this, until their workers connect again.
    #[serde(default = "presumed_sharing")]
    pub sharing: FolderSharing,
    /// The node can show home folders to its jobs, through FUSE or because it has them itself.
    #[serde(default)]
    pub reaches_homes: bool,
    /// The worker can move the time limit of a task that it has started. Older workers cannot.
    #[serde(default)]
    pub can_extend: bool,
    /// This is `None` for a worker that is too old to show environments to its jobs.
    #[serde(default)]
    pub environments: Option<crate::EnvironmentTools>,
    /// The cards that jobs may book.
    #[serde(default)]
    pub cards: Vec<crate::Gpu>,
    /// This is set only for a worker that Slurm has started for one job.
    #[serde(default, rename = "seat", skip_serializing_if = "Option::is_none")]
    pub slot: Option<crate::AllocationSlot>,
}

impl Machine {
    /// Whether the two workers run on one machine, and have a processor in common.
    pub fn shares_processors_with(&self, other: &Self) -> bool {
        self.boot_id == other.boot_id && self.cpus.iter().any(|cpu| other.cpus.contains(cpu))
    }
}

fn presumed_sharing() -> FolderSharing {
    FolderSharing::MOUNTING
}

/// Where a node takes in the traffic of jobs' private networks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tunnel {
    /// The UDP port.
    pub port: u16,
    /// A worker that reaches the server over loopback does not know which of its addresses the
    /// other nodes reach, so it lists them all.
    pub addresses: Vec<std::net::Ipv4Addr>,
}

/// Readings of a whole machine. The rates are over the last two seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Health {
    /// The part of the processors' time that was not idle, from 0 to 1.
    pub cpu: f64,
    /// The load average over one minute.
    pub load: f64,
    pub memory_used_mb: u64,
    pub memory_total_mb: u64,
    pub swap_used_mb: u64,
    pub swap_total_mb: u64,
    /// The used space of the file system in which jobs work.
    pub disk_used_mb: u64,
    pub disk_total_mb: u64,
    pub disk_read_bytes_per_s: u64,
    pub disk_write_bytes_per_s: u64,
    pub network_in_bytes_per_s: u64,
    pub network_out_bytes_per_s: u64,
    /// The reading of the hottest sensor, if the machine has one.
    pub temperature_c: Option<f64>,
}

/// What a running job uses of one node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskUse {
    pub task: crate::TaskId,
    /// How many cores the job kept busy.
    pub cores: f32,
    pub memory_mb: u64,
    /// The readings of the job's cards, in the order in which the job sees those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<crate::GpuReading>,
}
