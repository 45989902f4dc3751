//! The bodies of the routes about nodes and their health.

use serde::{Deserialize, Serialize};
use skep_model::{
    Action, Health, JobId, Name, NodeName, NodeState, Timestamp, Toolchain, UserName,
};
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Node {
    pub name: NodeName,
    pub state: NodeState,
    /// Why it takes no jobs.
    pub reason: Option<String>,
    /// It takes no jobs until an admin resumes it.
    pub needs_resuming: bool,
    /// Its credential has been withdrawn.
    pub revoked: bool,
    pub cores: u32,
    pub cores_in_use: u32,
    pub labels: Vec<Name>,
    /// The memory that jobs may book.
    pub memory_mb: u64,
    /// Null while it is out of touch.
    pub health: Option<Health>,
    pub address: Option<String>,
    pub toolchain: Toolchain,
    pub processor: String,
    /// The distribution and the kernel.
    pub system: String,
    /// The worker's version of Skep.
    pub version: String,
    /// A sentence for each limit that it cannot enforce.
    pub unenforced: Vec<String>,
    /// The UDP port on which jobs' private networks reach it. Null if it cannot make them.
    pub tunnel_port: Option<u16>,
    /// What the caller may do to the node.
    #[serde(default)]
    pub actions: Vec<Action>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewJoinToken {
    /// How many nodes may join with it. Default 1.
    #[schema(minimum = 1)]
    pub uses: Option<u32>,
    /// Default: one day.
    #[schema(minimum = 1)]
    pub expires_in_s: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JoinToken {
    pub id: i64,
    /// Shown only this once.
    pub token: String,
    pub uses: u32,
    pub expires_at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct OpenJoinToken {
    pub id: i64,
    pub uses_left: u32,
    pub created_by: String,
    pub expires_at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Drain {
    /// Every user sees it.
    #[schema(min_length = 1, max_length = 200)]
    pub reason: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NodeEvent {
    pub at: Timestamp,
    pub message: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    /// Revoked ones do not count.
    pub nodes: u32,
    pub nodes_up: u32,
    /// Of the nodes that are in touch, as is `health`.
    pub cores: u32,
    pub cores_in_use: u32,
    /// Sums; but `cpu` is the mean, and `temperature_c` the highest.
    pub health: Health,
    /// Each member of an array counts.
    pub jobs_running: u32,
    pub jobs_waiting: u32,
}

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

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HistoryFilter {
    /// Back from now. Default: `hour`.
    #[serde(default)]
    #[param(inline)]
    pub span: Span,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct History {
    pub from: Timestamp,
    pub to: Timestamp,
    pub step_s: u32,
    /// Oldest first. There is none for a time when nothing was reported.
    pub points: Vec<HistoryPoint>,
    /// For a node: up to 200 of the jobs that it had last.
    pub jobs: Vec<NodeJob>,
}

/// Means over `step_s` from `at`. The totals in `health` are today's.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HistoryPoint {
    pub at: Timestamp,
    pub health: Health,
    pub cores: f32,
    pub cores_in_use: f32,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NodeJob {
    pub id: JobId,
    /// Null for somebody else's job.
    pub name: Option<String>,
    pub owner: UserName,
    /// On this node.
    pub cores: u32,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}
