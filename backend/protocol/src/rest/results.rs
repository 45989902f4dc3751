//! The bodies of the routes about what a job has written, and what was found out about it.

use serde::{Deserialize, Serialize};
use skep_model::{FileOrigin, FilePath, NodeName, Phase, Stream, Timestamp};
use utoipa::ToSchema;

use super::Job;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct File {
    pub path: FilePath,
    pub size: u64,
    pub executable: bool,
    pub origin: FileOrigin,
    /// When it was last written, if that is known.
    #[serde(default)]
    pub modified_at: Option<Timestamp>,
    /// The BLAKE3 hash of its content. Null while the file is only on the job's node.
    #[serde(default)]
    pub digest: Option<skep_model::Digest>,
}

/// An image that a job has written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Image {
    pub path: FilePath,
    /// Changes with its content.
    pub digest: String,
}

/// A text frame of a job's WebSocket. Ignore types that you do not know.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum LiveFrame {
    /// Sent whenever the job changes. With a final state it is the last frame.
    Job {
        job: Box<Job>,
    },
    Output(Output),
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Output {
    pub phase: Phase,
    /// Of that phase, from 1.
    #[serde(default)]
    pub attempt: u32,
    pub node: NodeName,
    /// Null for a compiler, a shell or `mpirun` itself.
    pub rank: Option<u32>,
    pub stream: Stream,
    /// Whole lines, unless the program paused within one.
    pub text: String,
    /// Pass this as `offset` to continue after this frame.
    pub offset: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    pub findings: Vec<skep_model::Finding>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Profiles {
    /// One for each `mpirun`, in order. Of more than 8, the last and the longest of the others.
    pub launches: Vec<skep_model::Profile>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobMetrics {
    /// What it has booked.
    pub cores: u32,
    /// At most 240, oldest first. A job of less than two seconds may have none.
    pub points: Vec<JobPoint>,
    /// While it runs, sentences on what it wastes or nearly lacks. When it ends they are among its notes.
    pub remarks: Vec<String>,
}

/// Over all of the job's nodes.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobPoint {
    pub at: Timestamp,
    /// The mean number that it kept busy until the next point.
    pub cores: f32,
    /// The most until the next point.
    pub memory_mb: u64,
}
