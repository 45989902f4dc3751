//! The bodies of the routes about nodes and their health.

use serde::{Deserialize, Serialize};
use skep_model::{
    Action, Health, JobId, Name, NodeName, NodeState, Timestamp, Toolchain, UserName,
};
use utoipa::{IntoParams, ToSchema};

/// A machine of the cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Node {
    pub name: NodeName,
    pub state: NodeState,
    /// The reason why the node takes no jobs.
    pub reason: Option<String>,
    /// If this is true, the node takes no jobs until an admin resumes it.
    pub needs_resuming: bool,
    /// This is true if the node's credential has been withdrawn.
    pub revoked: bool,
    pub cores: u32,
    pub cores_in_use: u32,
    /// How many GPUs of each model the node has, and how many of those jobs have booked.
    #[serde(default)]
    pub gpu_models: Vec<GpuModel>,
    /// Each of the node's GPUs.
    #[serde(default)]
    pub gpus: Vec<super::NodeGpu>,
    pub labels: Vec<Name>,
    /// The memory that jobs may book, in MiB.
    pub memory_mb: u64,
    /// The node's latest readings. This is null while the node is out of touch.
    pub health: Option<Health>,
    pub address: Option<String>,
    pub toolchain: Toolchain,
    pub processor: String,
    /// The node's Linux distribution and kernel.
    pub system: String,
    /// The version of Skep that the node's worker runs.
    pub version: String,
    /// A sentence for each limit that the node cannot enforce.
    pub unenforced: Vec<String>,
    /// The UDP port on which jobs' private networks reach the node. It is null if the node cannot
    /// make such networks.
    pub tunnel_port: Option<u16>,
    /// This is true if the node reaches the home folders, so that jobs can work in place on it.
    #[serde(default)]
    pub reaches_homes: bool,
    /// The actions that the caller may take on the node.
    #[serde(default)]
    pub actions: Vec<Action>,
}

impl Node {
    pub fn gpu_count(&self) -> u32 {
        self.gpu_models.iter().map(|model| model.count).sum()
    }

    pub fn gpus_in_use(&self) -> u32 {
        self.gpu_models.iter().map(|model| model.in_use).sum()
    }
}

/// A node's GPUs of one model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GpuModel {
    pub model: String,
    pub count: u32,
    pub in_use: u32,
}

/// A request for a token with which machines can join the cluster.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewJoinToken {
    /// The number of nodes that may join with the token. The default is 1.
    #[schema(minimum = 1)]
    pub uses: Option<u32>,
    /// The number of seconds for which the token works. The default is one day.
    #[schema(minimum = 1)]
    pub expires_in_s: Option<u32>,
}

/// A join token that has just been made.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JoinToken {
    pub id: i64,
    /// The token itself. It is shown only this once.
    pub token: String,
    pub uses: u32,
    pub expires_at: Timestamp,
}

/// A join token that can still be used.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct OpenJoinToken {
    pub id: i64,
    pub uses_left: u32,
    pub created_by: String,
    pub expires_at: Timestamp,
}

/// A request that a node take no new jobs.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Drain {
    /// The reason for draining the node. Every user can see it.
    #[schema(min_length = 1, max_length = 200)]
    pub reason: String,
}

/// One event in a node's history.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NodeEvent {
    pub at: Timestamp,
    pub message: String,
}

/// The present state of the whole cluster.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    /// The number of nodes. Revoked nodes do not count.
    pub nodes: u32,
    pub nodes_up: u32,
    /// The number of cores of the nodes that are in touch.
    pub cores: u32,
    pub cores_in_use: u32,
    /// The sums of the readings of the nodes that are in touch, except that `cpu` is their mean and
    /// `temperature_c` is their highest.
    pub health: Health,
    /// The number of running jobs. Each member of an array counts.
    pub jobs_running: u32,
    pub jobs_waiting: u32,
    /// The most members that one array may have.
    #[serde(default)]
    pub array_limit: u32,
}

/// The length of time that a history covers.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Span {
    #[default]
    Hour,
    Day,
    Week,
    Month,
    Year,
}

/// The choice of the time that a history covers.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HistoryFilter {
    /// The length of time to cover, back from now. The default is `hour`.
    #[serde(default)]
    #[param(inline)]
    pub span: Span,
}

/// The readings of a node, or of the whole cluster, over time.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct History {
    pub from: Timestamp,
    pub to: Timestamp,
    pub step_s: u32,
    /// The readings, the oldest first. There is none for a time when nothing was reported.
    pub points: Vec<HistoryPoint>,
    /// In a node's history, these are up to 200 of the jobs that it had last.
    pub jobs: Vec<NodeJob>,
    /// In a node's history, these are the readings of each of its cards that gives any.
    #[serde(default)]
    pub gpus: Vec<super::GpuHistory>,
}

/// The means of the readings over `step_s` seconds from `at`. The totals in `health` are today's.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HistoryPoint {
    pub at: Timestamp,
    pub health: Health,
    pub cores: f32,
    pub cores_in_use: f32,
}

/// A job that has run on a node.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NodeJob {
    pub id: JobId,
    /// The job's name. It is null for somebody else's job.
    pub name: Option<String>,
    pub owner: UserName,
    /// The number of cores that the job has on this node.
    pub cores: u32,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}
