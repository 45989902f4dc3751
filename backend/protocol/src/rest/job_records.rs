//! The bodies of the route that lists many jobs briefly.

use serde::{Deserialize, Serialize};
use skep_model::{
    Cause, Dependency, JobId, JobState, Name, NodeName, Timestamp, UserId, UserName, WaitReason,
};
use utoipa::{IntoParams, ToSchema};

/// The choice of the jobs in a list of records. By default it has those that have not ended.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RecordFilter {
    /// Lists only the jobs that have these ids, with commas between them, whenever they ended. An
    /// array's id stands for all of its members.
    pub ids: Option<String>,
    /// Lists only the jobs that have exactly one of these names, with commas between them.
    pub names: Option<String>,
    /// Lists only this user's jobs. Without it, an admin sees everybody's jobs.
    pub owner: Option<String>,
    /// Also lists the jobs that ended at this time or later.
    #[param(value_type = Option<String>, format = DateTime)]
    pub ended_since: Option<Timestamp>,
    /// The `next` of the previous page.
    pub cursor: Option<String>,
}

/// A short account of a job, of a member of an array, or of several members that are alike. Fields
/// that would be null are left out.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobRecord {
    /// The job's id. A record of several members has their array's.
    pub id: JobId,
    pub array: Option<ArrayPart>,
    pub name: String,
    pub owner: UserName,
    #[schema(value_type = i64)]
    pub owner_id: UserId,
    pub queue: Name,
    pub group: Option<Name>,
    pub reservation: Option<Name>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<Name>,
    /// The only nodes that the job may have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<NodeName>,
    pub state: JobState,
    /// This is true if the job has been told to stop, and its processes are not gone yet.
    pub stopping: bool,
    pub held_by: Option<UserName>,
    pub wait_reason: Option<WaitReason>,
    /// The job's place in the queue, counted from 1.
    pub position: Option<u32>,
    pub estimated_start: Option<Timestamp>,
    /// The job's dependencies that are not met yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaiting: Vec<Dependency>,
    pub ranks: u32,
    pub threads: u32,
    /// The number of cores that the job has, or would have.
    pub cores: u32,
    /// The number of nodes that the job has, or else the fewest that it would have.
    pub node_count: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeName>,
    /// The memory that the job asked for on each node, in MiB.
    pub node_memory_mb: Option<u64>,
    /// The GPUs that the job asked for on each node.
    pub node_gpus: Option<skep_model::GpuRequest>,
    /// The number of GPUs that the job has, or would have, on all of its nodes together.
    #[serde(default)]
    pub gpus: u32,
    pub exclusive: bool,
    pub requeue: bool,
    /// The number of times that the job has been started.
    pub attempt: u32,
    pub time_limit_s: u32,
    pub submitted_at: Timestamp,
    /// Since this time, nothing of the job's own has kept it from starting.
    pub eligible_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub cause: Option<Cause>,
    pub exit_code: Option<i32>,
    /// The job's main file.
    pub main: Option<String>,
    /// The folder in which the job starts, as the job sees it.
    pub folder: String,
    /// This is true unless the job is an interactive allocation or takes typed input.
    pub batch: bool,
    /// The name of a batch script's output file. It may have Slurm's `%` patterns.
    pub stdout: Option<String>,
    pub stderr: Option<String>,
    pub stdin: Option<String>,
    /// The text that was given with Slurm's `--comment`.
    pub comment: Option<String>,
}

/// The members of an array for which a record stands.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ArrayPart {
    /// The array's id.
    pub id: JobId,
    /// The most members that may run at once.
    pub limit: Option<u32>,
    /// The members, in the order of their indices.
    pub members: Vec<MemberId>,
}

/// The two numbers of a member of an array.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MemberId {
    pub index: u32,
    /// The member's own id, which it has once the array is built.
    pub id: Option<JobId>,
}
