//! The answer to a dry run of a submission.

use serde::{Deserialize, Serialize};
use skep_model::words::{count, join, seconds};
use skep_model::{FilePath, Name, Waiting};
use utoipa::ToSchema;

/// The job that a submission would make. To change a part of the plan, set the matching field of
/// the spec.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub name: String,
    /// The file that the job starts from.
    pub main: Option<FilePath>,
    /// The number of files that the job gets, once archives are unpacked.
    pub files: u32,
    pub root: String,
    pub build_command: Option<String>,
    /// The program that the job runs. It is null for a script or a command, and when only the build
    /// will tell.
    pub program: Option<FilePath>,
    pub run_command: String,
    pub mpi: String,
    /// The software environment in which the job would be built and run.
    #[serde(default)]
    pub environment: Option<super::PlannedEnvironment>,
    pub ranks: u32,
    /// The number of nodes. If this is null, the job gets as few as it needs.
    pub nodes: Option<u32>,
    pub threads: u32,
    pub time_limit_s: u32,
    pub memory_mb: Option<u64>,
    /// The GPUs on each node.
    #[serde(default)]
    pub gpus: Option<skep_model::GpuRequest>,
    pub queue: Name,
    /// The number of times that the job would run. For an array this is more than one.
    pub jobs: u32,
    /// The numbers of ranks that a scaling study tries. The list is empty for any other job.
    #[serde(default)]
    pub sizes: Vec<u32>,
    /// The reason why the job would wait once it is built, and until when. It is null if the job
    /// would start at once.
    pub waiting: Option<Waiting>,
    pub notes: Vec<String>,
}

impl Plan {
    /// Describes what the job asks for.
    pub fn size(&self) -> String {
        let mut text = String::new();
        if self.jobs > 1 {
            text += &format!("{} jobs of ", self.jobs);
        }
        if self.sizes.is_empty() {
            text += &count(self.ranks, "rank");
        } else {
            text += &format!("{} ranks", join(&self.sizes));
        }
        if self.threads > 1 {
            text += &format!(" of {} threads", self.threads);
        }
        if let Some(nodes) = self.nodes {
            text += &format!(" on {}", count(nodes, "node"));
        }
        if let Some(memory) = self.memory_mb {
            text += &format!(" with {memory} MiB");
        }
        if let Some(gpus) = &self.gpus {
            text += &format!(" and {} a node", gpus.describe());
        }
        format!("{text}, for up to {}", seconds(self.time_limit_s))
    }
}
