//! Why a job has not started yet.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Timestamp;

/// Why a job has not started. Later releases may add reasons.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WaitReason {
    /// The nodes that are up could not hold the job even if they were idle.
    Nodes,
    /// Too few cores are free.
    Cores,
    /// Too little memory is free.
    Memory,
    /// Too few GPUs are free.
    Gpus,
    /// Jobs of higher priority start first.
    QueueOrder,
    /// The job's nodes are set aside for others or for maintenance, or its own reservation has not
    /// begun.
    Reservation,
    /// The owner's running jobs have the most cores or GPUs that the queue allows.
    UserLimit,
    /// The job's array runs as many members as it may at once.
    ArrayLimit,
    Held,
    EarliestStart,
    Dependency,
    /// The job's queue or reservation has been changed, and no longer takes it.
    Stranded,
    /// The job's owner stores more than their quota.
    Storage,
    /// Other builds come first.
    Build,
    /// The job is to run again, once its lost attempt is known to have stopped.
    LostAttempt,
    /// Slurm decides when the job starts. The message has Slurm's own reason.
    Slurm,
    /// The job's software environment is still being built. The message names the job that builds it.
    Environment,
    /// This client does not know the reason, because it is from a later release.
    #[serde(other)]
    Other,
}

/// Why a job waits, and when it may start.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Waiting {
    pub reason: WaitReason,
    pub message: String,
    /// The job's place in the queue, counted from 1. It is null while the job waits for its build
    /// or for Slurm.
    pub position: Option<u32>,
    /// When the job starts if every job before it uses its whole time limit. The estimate is rough
    /// far back in the queue. It is null if the job waits for a person or for a node.
    pub estimated_start: Option<Timestamp>,
}

impl Waiting {
    /// Describes a wait that has no place in the queue and no estimated start.
    pub fn new(reason: WaitReason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            position: None,
            estimated_start: None,
        }
    }
}
