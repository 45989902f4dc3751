//! How a job is laid over nodes.

use serde::{Deserialize, Serialize};

use crate::words::count;
use crate::{Gpu, NodeName, Resources};

/// What one node is to give a job, before the node is chosen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeShare {
    pub ranks: u32,
    /// This is less than ranks × threads when the job is oversubscribed.
    pub cores: u32,
}

/// How a job may be laid over nodes. It is chosen at submission.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// The job runs on any nodes, with a core for every thread.
    Packed,
    /// The job has one node for each share. The largest share comes first.
    Shares(Vec<NodeShare>),
}

/// What one node has given a job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeAssignment {
    pub node: NodeName,
    pub ranks: u32,
    #[serde(flatten)]
    pub resources: Resources,
    /// The job alone has these cards.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<Gpu>,
}

impl NodeAssignment {
    /// Returns words such as `bee1 (4 cores, 1 GPU)`.
    pub fn describe(&self) -> String {
        let cores = count(self.resources.cores, "core");
        match self.gpus.len() as u64 {
            0 => format!("{} ({cores})", self.node),
            gpus => format!("{} ({cores}, {})", self.node, count(gpus, "GPU")),
        }
    }
}
