//! What a job in one of Slurm's queues asks of Slurm, and what it gets.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{Job, JobId, Name, NodeAssignment, NodeName, Queue, Timestamp};

/// An array is built in an allocation of its own, which asks for no more time than this.
const ARRAY_BUILD_S: u32 = 300;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllocationRequest {
    pub partition: Option<Name>,
    pub account: Option<Name>,
    pub qos: Option<Name>,
    pub ranks: u32,
    pub threads: u32,
    pub nodes: Option<u32>,
    pub memory_mb: Option<u64>,
    pub exclusive: bool,
    pub time_limit_s: u32,
    /// The time for staging and building comes on top of the limit, up to this.
    pub most_time_s: Option<u32>,
    pub builds: bool,
}

impl AllocationRequest {
    pub fn new(job: &Job, queue: &Queue) -> Self {
        let plan = &job.plan;
        let whole = Self {
            partition: queue.partition.clone(),
            account: queue.account.clone(),
            qos: queue.qos.clone(),
            ranks: plan.ranks,
            threads: plan.threads,
            nodes: plan.nodes,
            memory_mb: plan.memory_mb,
            exclusive: plan.exclusive,
            time_limit_s: plan.time_limit_s,
            most_time_s: queue.max_time_s,
            builds: plan.build.is_some() && job.member.is_none(),
        };
        if plan.job_group.is_none() {
            return whole;
        }
        let time_limit_s = plan.time_limit_s.min(ARRAY_BUILD_S);
        Self {
            ranks: 1,
            threads: 1,
            nodes: None,
            // The build's own memory comes on top of this.
            memory_mb: plan.memory_mb.map(|_| 1),
            exclusive: false,
            time_limit_s,
            ..whole
        }
    }

    pub fn cores(&self) -> u32 {
        self.ranks.saturating_mul(self.threads)
    }
}

/// One job of Slurm's, from the decision to submit it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    /// Tells it from the job's other allocations.
    pub asked_at: Timestamp,
    pub ask: AllocationRequest,
    pub slurm_id: Option<u64>,
    /// Empty until all of its nodes have connected.
    pub guests: Vec<AllocatedNode>,
}

/// A node that is there for one job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllocatedNode {
    pub part: NodeAssignment,
    pub address: Option<IpAddr>,
    #[serde(default)]
    pub sharing: crate::FolderSharing,
}

impl AllocatedNode {
    /// Slurm may give one machine to several jobs at once.
    pub fn name(host: &NodeName, job: JobId) -> NodeName {
        format!("{host:.40}-j{job}")
            .parse()
            .expect("it has only what a name may have")
    }
}

/// Where a one-job worker is in its allocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllocationSlot {
    pub slurm_id: u64,
    pub index: u32,
    pub nodes: u32,
}
