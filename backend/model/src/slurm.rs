//! What a job in one of Slurm's queues asks of Slurm, and what it gets.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{GpuRequest, Job, JobId, Name, NodeAssignment, NodeName, Queue, Timestamp};

/// A group is built in an allocation of its own, which asks for no more time than this.
const ARRAY_BUILD_S: u32 = 300;

/// What Skep asks `sbatch` for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllocationRequest {
    pub partition: Option<Name>,
    pub account: Option<Name>,
    pub qos: Option<Name>,
    pub ranks: u32,
    pub threads: u32,
    pub nodes: Option<u32>,
    pub memory_mb: Option<u64>,
    /// The cards on each node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<GpuRequest>,
    /// Slurm is asked for this many cards of that model in all, and decides which node has how many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total_gpus: Option<u32>,
    /// That total is this many for each rank, and they must be on the rank's own node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus_per_task: Option<u32>,
    pub exclusive: bool,
    pub time_limit_s: u32,
    /// The time for staging and building is added to the time limit, but the sum never exceeds
    /// this.
    pub most_time_s: Option<u32>,
    /// Whether the job is built within this allocation.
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
            gpus: plan.needs.gpus.clone(),
            total_gpus: plan.total_gpus,
            gpus_per_task: plan.gpus_per_task(),
            exclusive: plan.exclusive,
            time_limit_s: plan.time_limit_s,
            most_time_s: queue.max_time_s,
            builds: plan.build.is_some() && job.member.is_none(),
        };
        if !job.is_group() {
            return whole;
        }
        let time_limit_s = plan.time_limit_s.min(ARRAY_BUILD_S);
        Self {
            ranks: 1,
            threads: 1,
            nodes: None,
            // The build's own memory comes on top of this.
            memory_mb: plan.memory_mb.map(|_| 1),
            // Only nodes with cards may have the compiler for them.
            gpus: plan.needs.gpus.as_ref().map(|gpus| gpus.with_count(1)),
            total_gpus: None,
            gpus_per_task: None,
            exclusive: false,
            time_limit_s,
            ..whole
        }
    }

    /// Returns the fewest cards that Slurm will give.
    pub fn least_gpus(&self) -> u32 {
        let per_node = self.gpus.as_ref().map_or(0, |gpus| gpus.count);
        self.total_gpus
            .unwrap_or(per_node.saturating_mul(self.nodes.unwrap_or(1)))
    }

    pub fn cores(&self) -> u32 {
        self.ranks.saturating_mul(self.threads)
    }
}

/// Names one allocation of one job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct AllocationId {
    pub job: JobId,
    pub asked_at: Timestamp,
}

impl AllocationId {
    /// Returns the id of the allocation that the job waits for or has.
    pub fn of(job: &Job) -> Option<Self> {
        Some(Self {
            job: job.id,
            asked_at: job.allocation()?.asked_at,
        })
    }
}

/// One job in Slurm. It exists from the moment at which Skep decides to submit it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    /// This time tells the allocation from the job's other allocations.
    pub asked_at: Timestamp,
    pub ask: AllocationRequest,
    pub slurm_id: Option<u64>,
    /// This list is empty until all of the allocation's nodes have connected.
    #[serde(rename = "guests")]
    pub nodes: Vec<AllocatedNode>,
}

/// A node that Slurm has given to one job. It is no member of the cluster.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllocatedNode {
    #[serde(rename = "part")]
    pub assignment: NodeAssignment,
    pub address: Option<IpAddr>,
    #[serde(default)]
    pub sharing: crate::FolderSharing,
}

impl AllocatedNode {
    /// Returns the node's name. It includes the job, because Slurm may give one machine to several
    /// jobs at once.
    pub fn name(host: &NodeName, job: JobId) -> NodeName {
        format!("{host:.40}-j{job}")
            .parse()
            .expect("it has only what a name may have")
    }
}

/// The place of a worker that Slurm has started, among the nodes of its allocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllocationSlot {
    pub slurm_id: u64,
    pub index: u32,
    pub nodes: u32,
}
