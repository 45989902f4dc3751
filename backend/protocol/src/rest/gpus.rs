//! The readings of graphics cards, as the routes about nodes and jobs give them.

use serde::{Deserialize, Serialize};
use skep_model::words::mebibytes;
use skep_model::{NodeName, Timestamp};
use utoipa::ToSchema;

/// One of a node's cards, with its latest readings.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeGpu {
    /// The maker's UUID for the card, or else its device file.
    pub id: String,
    pub model: String,
    /// All of the card's memory in MiB, if that is known.
    pub memory_mb: Option<u64>,
    /// The part of the time in which the card computed, from 0 to 1. It is null if the card does not
    /// say, or if the node is out of touch.
    pub load: Option<f32>,
    pub memory_used_mb: Option<u64>,
}

impl NodeGpu {
    /// Returns words such as `tesla_t4, 40% busy, 1 GiB of 15 GiB`.
    pub fn describe(&self) -> String {
        let load = self.load.map(|load| format!("{:.0}% busy", load * 100.0));
        let sizes: Vec<String> = self
            .memory_used_mb
            .into_iter()
            .chain(self.memory_mb)
            .map(mebibytes)
            .collect();
        let mut parts = vec![self.model.clone()];
        parts.extend(load);
        if !sizes.is_empty() {
            parts.push(sizes.join(" of "));
        }
        parts.join(", ")
    }
}

/// The readings of one card over time.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct GpuHistory {
    pub node: NodeName,
    /// The card's place among those of its node. In a job's metrics, only the job's own cards count.
    pub index: u32,
    pub id: String,
    /// All of the card's memory in MiB, if that is known.
    pub memory_mb: Option<u64>,
    /// The readings, the oldest first.
    pub points: Vec<GpuPoint>,
}

/// What was read of a card from one time until the next point.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct GpuPoint {
    pub at: Timestamp,
    /// The mean part of the time in which the card computed, from 0 to 1.
    pub load: Option<f32>,
    /// The memory in use, in MiB. It is the mean in a node's history, and the peak in a job's.
    pub memory_used_mb: Option<u64>,
}
