//! What decides where a job may run, and when its turn comes.

use serde::{Deserialize, Serialize};

use crate::{Allocation, Dependency, GpuRequest, Name, NodeName, Timestamp, UserName};

/// What a node must have or be in order to run a job.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeRequirements {
    pub queue: Name,
    /// The full name of an MPI. Until a node has one that suits the job, this is only what was
    /// asked for, and may be empty.
    pub mpi: String,
    /// Whether a Python on the node must have mpi4py for that MPI.
    pub mpi4py: bool,
    /// The processor's architecture. It is `None` until a node that suits the job has joined.
    pub arch: Option<String>,
    pub labels: Vec<Name>,
    /// The job runs only on these nodes. An empty list allows any.
    pub hosts: Vec<NodeName>,
    pub reservation: Option<Name>,
    /// The job works in place, so its nodes must reach the home folders.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub homes: bool,
    /// The node that builds the job must have nvcc. Those that run it need not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub nvcc: bool,
    /// The job books these cards on each of its nodes. Their number is never 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<GpuRequest>,
    /// This is set if the job uses or builds a software environment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<Box<crate::EnvironmentNeeds>>,
}

impl NodeRequirements {
    /// Returns requirements that any node of the queue meets.
    pub fn of(queue: Name) -> Self {
        Self {
            queue,
            mpi: String::new(),
            mpi4py: false,
            arch: None,
            labels: Vec::new(),
            hosts: Vec::new(),
            reservation: None,
            homes: false,
            nvcc: false,
            gpus: None,
            environment: None,
        }
    }
}

/// The facts that decide a waiting job's turn, and that change while it waits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchedulingState {
    pub held_by: Option<UserName>,
    /// An admin has put the job before all others.
    pub urgent: bool,
    /// The job's dependencies that are not met yet.
    pub awaiting: Vec<Dependency>,
    /// Since this time, nothing of the job's own has kept it from starting.
    pub ready_at: Timestamp,
    /// The job was the first of its owner's in its queue when it started. The owner's next job
    /// gains age from then on.
    pub was_in_turn: bool,
    /// The lost nodes on which the job's last attempt may still be writing to a shared folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost_on: Vec<NodeName>,
    /// The job waits unbuilt, since it has nowhere to build until Slurm starts it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_build_put_off: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocation: Option<Box<Allocation>>,
    /// How long the attempt ran by its nodes' timers. This is set only if the server's clock
    /// disagrees, or if the time is graded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measured_ms: Option<u64>,
    /// The job is a member of a group, and has been held or changed by itself. So it does not stand
    /// for the members that have yet to be made.
    #[serde(
        default,
        rename = "is_steered_alone",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub was_changed_alone: bool,
    /// The job was accepted before users had a quota on all that they store, and is not held to
    /// that quota.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub predates_quota: bool,
    /// The workers that started the present attempt can all move its time limit. A task outlives an
    /// upgrade of its worker, so what a node says today does not tell this.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_extendable: bool,
    /// The plan's time limit includes this many seconds that only the present attempt was given.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub extended_s: u32,
    /// The job is stopping because somebody has asked for another attempt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_requeue_requested: bool,
    /// This many attempts have ended on such a request.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub requested_requeues: u32,
    /// This many of those, counting back from the latest, came soon after their attempt began.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub quick_requeues: u32,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl SchedulingState {
    /// Returns the state of a job that was submitted at `now`.
    pub(super) fn new(awaiting: Vec<Dependency>, now: Timestamp) -> Self {
        Self {
            held_by: None,
            urgent: false,
            awaiting,
            ready_at: now,
            was_in_turn: false,
            lost_on: Vec::new(),
            is_build_put_off: false,
            allocation: None,
            measured_ms: None,
            was_changed_alone: false,
            predates_quota: false,
            is_extendable: false,
            extended_s: 0,
            is_requeue_requested: false,
            requested_requeues: 0,
            quick_requeues: 0,
        }
    }
}
