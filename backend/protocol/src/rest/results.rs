//! The bodies of the routes about what a job has written, and what was found out about it.

use serde::{Deserialize, Serialize};
use skep_model::{FileOrigin, FilePath, NodeName, Phase, Stream, Timestamp};
use utoipa::ToSchema;

use super::Job;

/// One of a job's files.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct File {
    pub path: FilePath,
    pub size: u64,
    pub executable: bool,
    pub origin: FileOrigin,
    /// The time at which the file was last written, if that is known.
    #[serde(default)]
    pub modified_at: Option<Timestamp>,
    /// The BLAKE3 hash of the file's content. It is null while the file is only on the job's node.
    #[serde(default)]
    pub digest: Option<skep_model::Digest>,
}

/// An image that a job has written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Image {
    pub path: FilePath,
    /// A value that changes whenever the image's content does.
    pub digest: String,
}

/// A text frame of a job's WebSocket. Ignore types that you do not know.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum LiveFrame {
    /// The job's present state. It is sent whenever the job changes, and with a final state it is
    /// the last frame.
    Job {
        job: Box<Job>,
    },
    Output(Output),
    #[serde(other)]
    Other,
}

/// A piece of a job's output.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Output {
    pub phase: Phase,
    /// The attempt at this phase that wrote the text, counted from 1.
    #[serde(default)]
    pub attempt: u32,
    pub node: NodeName,
    /// The rank that wrote the text. It is null for a compiler, a shell or `mpirun` itself.
    pub rank: Option<u32>,
    pub stream: Stream,
    /// The text is made of whole lines, unless the program paused within one.
    pub text: String,
    /// The text is only `mpirun`'s report that a rank has failed. A finding usually says that better.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_boilerplate: bool,
    /// Pass this as `offset` to continue after this frame.
    pub offset: u64,
}

/// The problems that Skep has found in a job.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    pub findings: Vec<skep_model::Finding>,
    /// A finding says why a rank failed, so the output that `is_boilerplate` adds nothing.
    #[serde(default)]
    pub explains_failure: bool,
}

/// The profiles of a job, which say where its ranks spent their time.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Profiles {
    /// One profile for each `mpirun`, in order. If there were more than 8, only the last and the
    /// longest of the others are kept.
    pub launches: Vec<skep_model::Profile>,
}

/// A job's use of cores and memory over time.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobMetrics {
    /// The number of cores that the job has booked.
    pub cores: u32,
    /// At most 240 readings, the oldest first. A job of less than two seconds may have none.
    pub points: Vec<JobPoint>,
    /// The readings of up to 32 of the job's cards. A card that gives none is left out.
    #[serde(default)]
    pub gpus: Vec<super::GpuHistory>,
    /// Sentences on what a running job wastes or nearly lacks. When the job ends, they are among
    /// its notes.
    pub remarks: Vec<String>,
}

/// One reading of a job's use, summed over all of its nodes.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobPoint {
    pub at: Timestamp,
    /// The mean number of cores that the job kept busy until the next point.
    pub cores: f32,
    /// The most memory that the job used until the next point, in MiB.
    pub memory_mb: u64,
}
