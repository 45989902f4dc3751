//! The answer to a dry run of a submission.

use serde::{Deserialize, Serialize};
use skep_model::words::{count, join, seconds};
use skep_model::{FilePath, Name, Waiting};
use utoipa::ToSchema;

/// What a submission would do. A field of the spec replaces each part.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub name: String,
    /// The file that it starts from.
    pub main: Option<FilePath>,
    /// How many files the job gets, once archives are unpacked.
    pub files: u32,
    pub root: String,
    pub build_command: Option<String>,
    /// Null for a script or a command, and when only the build will tell.
    pub program: Option<FilePath>,
    pub run_command: String,
    pub mpi: String,
    pub ranks: u32,
    /// Null for as few as are needed.
    pub nodes: Option<u32>,
    pub threads: u32,
    pub time_limit_s: u32,
    pub memory_mb: Option<u64>,
    pub queue: Name,
    /// How many times it would run: more than once for an array.
    pub jobs: u32,
    /// The numbers of ranks of a scaling study. Empty for any other job.
    #[serde(default)]
    pub sizes: Vec<u32>,
    /// Why it would wait once it is built, and until when. Null if it would start at once.
    pub waiting: Option<Waiting>,
    pub notes: Vec<String>,
}

impl Plan {
    /// What it asks for, for people.
    pub fn size(&self) -> String {
        let threads = (self.threads > 1).then(|| format!(" of {} threads", self.threads));
        let nodes = self
            .nodes
            .map(|nodes| format!(" on {}", count(nodes, "node")));
        let memory = self.memory_mb.map(|memory| format!(" with {memory} MiB"));
        let details: String = [threads, nodes, memory].into_iter().flatten().collect();
        let jobs = if self.jobs > 1 {
            format!("{} jobs of ", self.jobs)
        } else {
            String::new()
        };
        let ranks = if self.sizes.is_empty() {
            count(self.ranks, "rank")
        } else {
            format!("{} ranks", join(&self.sizes))
        };
        format!(
            "{jobs}{ranks}{details}, for up to {}",
            seconds(self.time_limit_s)
        )
    }
}
